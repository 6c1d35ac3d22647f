//! Lists the functions that ordinary runs need, for `crates/cli/build.rs`.

use std::collections::BTreeSet;

use crate::rig::{Rig, finish};

const HEADING: &str = "# Generated: docs/speed.md says how, and build.rs why.\n";

pub fn write(rig: &Rig, posse: &str) {
    let mut names = BTreeSet::new();
    for (task, is_secure) in [
        ("reply 2000", true),
        ("read 200", false),
        ("bash 2", false),
        ("agents 20", false),
        ("map 5", false),
    ] {
        let mut valgrind = rig.program("valgrind");
        valgrind.args([
            "--tool=callgrind",
            "--demangle=no",
            "--compress-strings=no",
            "--callgrind-out-file=calls",
            posse,
        ]);
        valgrind.args(crate::arguments(task, is_secure)).envs(crate::tls::variables(rig));
        // Under valgrind no watchdog can start, so the commands fail. The code around them has run by then.
        finish(valgrind.spawn().unwrap());
        let mut is_ours = false;
        for line in rig.read("calls").lines() {
            match line.split_once('=') {
                Some(("ob", object)) => is_ours = object == posse,
                Some(("fn", name)) if is_ours => names.extend(pattern(name)),
                _ => {}
            }
        }
    }
    assert!(names.len() > 1000, "build it with its symbols: docs/speed.md says how");
    let lines: String = names.into_iter().map(|name| name + "\n").collect();
    std::fs::write(
        concat!(env!("CARGO_MANIFEST_DIR"), "/hot-functions.txt"),
        [HEADING, &lines].concat(),
    )
    .unwrap();
}

/// Without the hash at the end of a Rust name, which differs from one build to the next.
fn pattern(name: &str) -> Option<String> {
    let name = name.split('\'').next()?.split(".llvm.").next()?;
    let is_symbol = !name.starts_with(['(', '0']);
    is_symbol.then(|| {
        name.rsplit_once("17h").map_or(name.to_owned(), |(start, _)| format!("{start}17h*"))
    })
}
