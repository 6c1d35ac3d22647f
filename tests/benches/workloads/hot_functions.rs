//! Lists the functions that ordinary runs need, for `crates/cli/build.rs`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use posse::{AgentId, Command, Permit, ProcessEvent, Processes};
use posse_process::{LocalProcesses, Options};

use crate::rig::{Rig, finish};

const HEADING: &str = "# Generated: docs/speed.md says how, and build.rs why.\n";
/// What a watchdog needs comes first, then what every run does, and then what each kind of work adds to that.
const TIERS: [(&str, bool); 7] = [
    (WATCHDOG, false),
    ("reply 2000", false),
    ("bash 2", false),
    ("read 200", false),
    ("reply 1", true),
    ("agents 20", false),
    ("map 5", false),
];
const WATCHDOG: &str = "watchdog";
const BINARY: &str = "deps/posse";

pub fn write(rig: &Rig, posse: &str) {
    let symbols =
        rig.sh(&format!("cd \"$(dirname '{posse}')/deps\"; nm -A --defined-only *.rlib || true"));
    let mut homes = BTreeMap::<_, BTreeSet<_>>::new();
    for line in symbols.lines().filter(|line| line.contains(" t ") || line.contains(" T ")) {
        homes
            .entry(line.rsplit(' ').next().unwrap())
            .or_default()
            .insert(line.split('-').next().unwrap());
    }
    let (mut list, mut listed, mut running) =
        (HEADING.to_owned(), BTreeSet::new(), BTreeSet::from([BINARY]));
    for (task, is_secure) in TIERS {
        // A generic function has a copy in many crates, and without its hash only the crate tells them apart.
        let mut tier = BTreeMap::<&str, BTreeSet<String>>::new();
        let names = functions_run(rig, posse, task, is_secure);
        let homes_of = |name: &String| {
            homes
                .get(&**name)
                .cloned()
                .unwrap_or([if name.starts_with("_ZN") { BINARY } else { "" }].into())
        };
        running.extend(names.iter().map(homes_of).filter(|all| all.len() == 1).flatten());
        for name in &names {
            // Of copies with the very same name, those count whose crates are known to run.
            for home in homes_of(name).intersection(&running) {
                if listed.insert((*home, without_hash(name))) {
                    tier.entry(home).or_default().insert(without_hash(name));
                }
            }
        }
        // No profile sees a command's end from posse's side.
        if task.starts_with("bash") {
            tier.entry("libposse_process").or_default().insert("*".to_owned());
        }
        for (home, names) in tier {
            writeln!(list, "[{home}]\n{}", Vec::from_iter(names).join("\n")).unwrap();
        }
    }
    assert!(listed.len() > 1000, "build it with its symbols: docs/speed.md says how");
    std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/hot-functions.txt"), list).unwrap();
}

/// Under valgrind posse cannot start a watchdog, so commands fail. The code that leads to them has run by then.
fn functions_run(rig: &Rig, posse: &str, task: &str, is_secure: bool) -> BTreeSet<String> {
    let calls = rig.path("calls");
    let line = format!(
        "valgrind --tool=callgrind --demangle=no --compress-strings=no --callgrind-out-file='{}' '{posse}'",
        calls.display()
    );
    rig.write("profiled", format!("#!/bin/sh\nPATH=/usr/bin:/bin exec {line} \"$@\"\n"));
    rig.sh("chmod +x profiled; git init -q");
    if task == WATCHDOG {
        run_a_command(rig);
    } else {
        let mut profiled = rig.program(rig.path("profiled").to_str().unwrap());
        finish(
            profiled
                .args(crate::arguments(task, is_secure))
                .envs(crate::tls::variables(rig))
                .spawn()
                .unwrap(),
        );
    }
    let (mut names, mut is_ours) = (BTreeSet::new(), false);
    for line in rig.read("calls").lines() {
        match line.split_once('=') {
            Some(("ob", object)) => is_ours = object == posse,
            Some(("fn", name)) if is_ours && !name.starts_with(['(', '0']) => {
                names.extend(name.split('\'').next().map(String::from))
            }
            _ => {}
        }
    }
    // Functions with the same code are one, whose section has any of their names.
    let symbols = rig.sh(&format!("nm --defined-only '{posse}'"));
    let symbols = symbols
        .lines()
        .filter_map(|line| Some((line.split(' ').next()?, line.rsplit(' ').next()?)));
    let addresses: BTreeSet<_> =
        symbols.clone().filter(|symbol| names.contains(symbol.1)).map(|symbol| symbol.0).collect();
    symbols
        .filter(|symbol| addresses.contains(symbol.0))
        .map(|symbol| symbol.1.to_owned())
        .collect()
}

fn run_a_command(rig: &Rig) {
    let processes =
        LocalProcesses::new(Options { shell: None, watchdog: Some(rig.path("profiled")) }).unwrap();
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let command = Command::new(AgentId::MAIN, "echo a", rig.path(""));
        let mut process = processes.start(command, &Permit::grant()).await.unwrap();
        while !matches!(process.next().await, ProcessEvent::Exited(_)) {}
        processes.shut_down().await;
    });
}

/// The hash at the end of a Rust name differs from one build to the next.
fn without_hash(name: &str) -> String {
    name.rsplit_once("17h").map_or(name.to_owned(), |(start, _)| format!("{start}17h*"))
}
