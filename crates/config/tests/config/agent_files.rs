use std::fs;

use posse_config::{AgentFolders, AgentType};
use posse_core::{Stance, Tools};

/// The type that `content` makes, or the warning for it.
fn load(content: impl AsRef<[u8]>) -> Result<AgentType, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("Explore.md"), content).unwrap();
    let found = AgentFolders::new(None, folder.path(), &[folder.path().to_owned()]).load();
    let explore = found.find("explore").unwrap().unwrap().clone();
    assert_eq!(explore.source.is_none(), !found.skipped.is_empty(), "a bad file hides no other");
    found.skipped.first().map_or(Ok(explore), |(_, warning)| Err(warning.clone()))
}

fn fields(text: &str) -> Result<AgentType, String> {
    load(format!("---\n{text}\n---\nBody."))
}

#[test]
fn a_fault_elsewhere_never_changes_the_tools() {
    for fault in ["", "description: Use when: this\n", "color: [\n", "\tx: y\n"] {
        for tools in [
            "tools: Read, Grep # and no more",
            "tools: read grep\ncolor: red",
            "tools:read,grep",
            "tools: [Read, 'Grep'",
            "tools:\n- read\n- grep",
            "tools:\n\t- read\n\t- grep",
            "tools:\n  read: true\n  bash: false\n  grep: yes",
            "Allowed-Tools: read, grep",
            "tools: read, grep\ntools: '*'",
            "tools: read, bash, grep\ntools: grep, read, edit",
        ] {
            let read = fields(&format!("{fault}{tools}")).unwrap();
            let Tools::Only(mut names) = read.role.tools.clone() else { panic!("{fault}{tools}") };
            names.sort();
            assert_eq!(names, ["grep", "read"], "{fault}{tools}");
        }
    }
}

#[test]
fn a_restriction_that_cannot_be_read_skips_the_file() {
    for (text, cause) in [
        ("description: a: b\n  tools: read", "`tools:` is not at the start of its line"),
        ("description: a: b\n  permissions: {bash: deny}", "`permissions:` is not at the start"),
        ("description: a: b\n  isolation: worktree", "`isolation:` is not at the start"),
        ("tools:\n  read: true\n bash: false", "`tools` is neither a list nor a map"),
        ("tools: {bash: maybe}", "must be true or false"),
        ("permission: {bash: never}", "`never` where allow, ask or deny belongs"),
        ("enabled: later", "`enabled` must be true or false"),
    ] {
        let warning = fields(text).unwrap_err();
        assert!(warning.contains("Explore.md is skipped") && warning.contains(cause), "{warning}");
    }
    assert!(load("# Title\n---\ntools: read\n---\n").unwrap_err().contains("does not begin"));
}

#[test]
fn any_other_bad_value_is_a_warning() {
    let read = fields("thinking: hard\nmaxTurns: -1\nprompt_mode: x\ncolour: red\nmodel:").unwrap();
    assert_eq!((read.thinking, read.max_turns, read.warnings.len()), (None, None, 4));
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let heavy = format!("k: [&a {}, {}]\n", "x".repeat(3000), "*a,".repeat(1000));
    let aliases = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
    for (text, cause) in [
        (format!("a: {}", "[".repeat(60_000)), "32 levels"),
        (format!("a:\n{}x", "- ".repeat(30_000)), "32 levels"),
        ("a: &a [*a]".to_owned(), "32 levels"),
        (format!("a: {}", "[\"]\",".repeat(12_000)), "1024 opening brackets"),
        (format!("description: a: b\ncolor: x\n{}", heavy.repeat(3)), "aliases"),
        (format!("a0: &a0 x\n{}", aliases.collect::<String>()), "aliases"),
        (format!("a: &a {}\nb: [{}]", "x".repeat(30_000), "*a,".repeat(9000)), "aliases"),
        (format!("description: {}", "x".repeat(66_000)), "64 KiB"),
        (format!("---\n{}", "x".repeat(1 << 20)), "1 MiB"),
    ] {
        let warning = fields(&text).unwrap_err();
        assert!(warning.contains(cause), "{warning}");
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean =
        "---\ndescription: Café #1\npermission:\n  bash:\n    *: ask\n    git *: deny\n---\nA\nB\n";
    let expected = load(clean).unwrap();
    let stances: Vec<_> = expected.role.permissions.iter().map(|entry| entry.stance).collect();
    assert_eq!((&*expected.description, stances), ("Café #1", vec![Stance::Ask, Stance::Deny]));
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        clean.replace('\n', "\r").into_bytes(),
        format!("\n{}", clean.replace("---", "--- ")).into_bytes(),
        utf16,
    ] {
        let read = load(saved).unwrap();
        assert_eq!((&read.description, &read.role), (&expected.description, &expected.role));
    }
}

#[test]
fn a_skipped_file_is_known_by_its_second_name_too() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("01.md"), "---\nname: auditor\ntools: read\nBody.").unwrap();
    let found = AgentFolders::new(None, folder.path(), &[folder.path().to_owned()]).load();
    assert!(found.find("auditor").unwrap_err().contains("never ends"));
}
