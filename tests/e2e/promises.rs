//! Holds the commands, flags and tool parameters to what each release promised.

mod fixtures;
#[path = "../promises/listing.rs"]
mod listing;
mod old_script;

use std::collections::BTreeSet;
use std::path::Path;

use posse_testkit::Response;

use crate::pty::Tty;
use crate::rig::{Rig, has};

/// Each subcommand and flag that the help of `command` lists, and so on down.
fn add_flags(rig: &Rig, command: &[&str], lines: &mut BTreeSet<String>) {
    let help = rig.run(&[command, &["-h"]].concat()).stdout;
    let section = |title| {
        help.lines()
            .skip_while(move |line| *line != title)
            .skip(1)
            .take_while(|line| !line.is_empty())
    };
    for line in section("Options:") {
        let flags = line.split_whitespace().take_while(|word| word.starts_with('-'));
        lines.extend(
            flags.map(|flag| {
                [&["posse"], command, &[flag.trim_end_matches(',')]].concat().join(" ")
            }),
        );
    }
    for name in section("Commands:")
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
    {
        add_flags(rig, &[command, &[name]].concat(), lines);
    }
}

#[test]
fn every_flag_and_tool_parameter_of_a_release_is_still_there() {
    if !has("chromium") {
        return;
    }
    let (rig, mut lines) = (Rig::new(|_| Response::text("Done.")), BTreeSet::new());
    add_flags(&rig, &[], &mut lines);
    Tty::start(&rig.command(&["go"]), 100, 40).sees("Done.");
    rig.run(&["exec", "--toolset", "pi", "go"]).ends(0, &[]);
    let requests = rig.server.requests();
    assert_eq!(
        (requests[0].tools.len(), requests[0].size <= 10_000),
        (7, true),
        "{} bytes",
        requests[0].size
    );

    for tool in requests.iter().flat_map(|seen| seen.body["tools"].as_array().unwrap()) {
        let (name, parameters) = (&tool["function"]["name"], &tool["function"]["parameters"]);
        lines.insert(format!("tool {name} requires {}", parameters["required"]));
        for (parameter, schema) in parameters["properties"].as_object().unwrap() {
            lines.insert(format!("tool {name} {parameter} {}", schema["type"]));
            lines.extend(
                schema["enum"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(|value| format!("tool {name} {parameter} = {value}")),
            );
        }
    }
    listing::check(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/promises"),
        "command",
        &lines,
    );
}
