use posse_testkit::Response;

use crate::rig::Rig;

fn unused_server() -> Rig {
    Rig::new(|_| Response::status(500, "the demo needs no server"))
}

#[test]
fn the_demo_reports_what_is_in_the_files() {
    let rig = unused_server();
    rig.write("README.md", "# Kettle\r\n\r\nBoils water in parallel.\r\n");
    rig.write("COPYING", "Zlib licence\n");
    rig.write("go.mod", "module kettle\n\ngo 1.22\n");
    for name in ["src/a.go", "src/deep/b.go", "tests/c.go"] {
        rig.write(name, "");
    }
    let ran = rig.run(&["demo"]);
    ran.ends(0, &["[layout] told: ", "[checks] completed", "6 agents, 0 refused calls"]);
    let lines: Vec<_> = ran.stdout.lines().collect();
    assert!(lines[0].contains("scripted") && lines[lines.len() - 1].contains("posse exec"));
    for finding in [
        "entries at the top: 5; 2 in src/, 1 in tests/",
        "3 .go, 1 .md, 1 .mod",
        "README.md: Boils water in parallel.",
        "go.mod (lines of text: 2)",
        "COPYING: Zlib licence",
        "tests/ has c.go",
        "machine: Linux ",
    ] {
        assert!(ran.stdout.contains(finding), "no `{finding}` in {}", ran.stdout);
    }
    assert_eq!(rig.server.connections(), 0);
}

#[test]
fn the_demo_works_in_an_empty_folder_and_leaves_nothing() {
    let rig = unused_server();
    std::fs::remove_dir_all(rig.path("~/")).unwrap();
    assert!(rig.run(&["demo"]).ends(0, &[]).stdout.contains("there is no README"));
    assert!(std::fs::read_dir(rig.path("")).unwrap().next().is_none() && !rig.path("~/").exists());
}
