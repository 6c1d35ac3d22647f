//! The rules of the repository itself. `docs/architecture.md` gives their reasons.

use std::fs;
use std::path::Path;

/// What each crate may use, besides core.
const MAY_USE: &[(&str, &str)] = &[
    ("acp", "config protocol tools"),
    ("agent", "gate scheduler workspace"),
    (
        "cli",
        "runtime acp config extensions gate mcp process protocol providers report store tui window workers workflow workspace",
    ),
    ("config", "gate"),
    ("core", ""),
    ("extensions", "config protocol tools"),
    ("gate", ""),
    ("jobs", "scheduler"),
    ("mcp", "config process providers tools"),
    ("process", ""),
    ("protocol", "gate"),
    ("providers", ""),
    ("registry", "scheduler jobs"),
    (
        "runtime",
        "agent config extensions gate mcp process protocol providers registry store tools window workflow workspace",
    ),
    ("report", "registry"),
    ("scheduler", ""),
    ("store", ""),
    ("test-features", ""),
    ("testkit", ""),
    ("tools", "workspace"),
    ("tui", "config protocol providers store"),
    ("window", "process providers"),
    ("workers", "config process tools workspace"),
    ("workflow", "config"),
    ("workspace", ""),
];

/// Outside crates that belong in only a few of ours.
const HOMES: &[(&str, &str)] = &[
    ("actix", "registry jobs"),
    ("agent-client-protocol-schema", "acp"),
    ("clap", "cli"),
    ("reqwest", "providers mcp window"),
    ("rmcp", "mcp"),
    ("rquickjs", "extensions workflow"),
    ("rusqlite", "store"),
    ("temporalio-client", "workers"),
    ("temporalio-common", "workers"),
];

fn dependencies(manifest: &str) -> Vec<&str> {
    let tables = manifest.split("\n[").filter_map(|table| table.split_once("]\n"));
    let lines = tables
        .filter(|(name, _)| *name == "dependencies" || name.ends_with(".dependencies"))
        .flat_map(|(_, body)| body.lines());
    lines.filter_map(|line| line.split([' ', '.']).next()).collect()
}

#[test]
fn each_crate_uses_only_what_it_may() {
    let lists = |list: &str, name: &str| list.split(' ').any(|listed| listed == name);
    let mut checked = 0;
    for folder in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates")).unwrap() {
        let folder = folder.unwrap();
        let name = folder.file_name().into_string().unwrap();
        let (_, may_use) = MAY_USE.iter().find(|rule| rule.0 == name).expect("it needs a rule");
        let manifest = fs::read_to_string(folder.path().join("Cargo.toml")).unwrap();
        for used in dependencies(&manifest) {
            let ours = if used == "posse" { Some("runtime") } else { used.strip_prefix("posse-") };
            let allowed = match (ours, HOMES.iter().find(|home| home.0 == used)) {
                (Some(ours), _) => ours == "core" || lists(may_use, ours),
                (None, Some((_, homes))) => lists(homes, &name),
                (None, None) => continue,
            };
            assert!(allowed, "{name} must not use {used}");
            checked += 1;
        }
    }
    assert!(checked > MAY_USE.len(), "the manifests were not understood");
}
