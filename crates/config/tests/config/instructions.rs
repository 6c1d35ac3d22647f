use posse_config::load_instructions;

use crate::{Scratch, saved_forms};

/// The texts and the warnings.
fn load(scratch: &Scratch, workspace: &str) -> (Vec<String>, Vec<String>) {
    let mut warnings = Vec::new();
    let found = load_instructions(&scratch.home, &scratch.path(workspace), &mut warnings);
    let warnings = warnings.iter().map(|warning| scratch.short(warning)).collect();
    (found.into_iter().map(|file| file.text).collect(), warnings)
}

#[test]
fn files_come_from_the_home_and_then_from_the_git_root_down() {
    for marker in ["repo/.git", "repo/.git/HEAD"] {
        let scratch = Scratch::new();
        scratch.write(marker, "");
        let used = ["home/AGENTS.md", "repo/AGENTS.md", "repo/a/CLAUDE.md", "repo/a/b/c/AGENTS.md"];
        for name in used.iter().chain(&["AGENTS.md", "repo/CLAUDE.md", "repo/a/b/c/d/AGENTS.md"]) {
            scratch.write(name, name);
        }
        assert_eq!(load(&scratch, "repo/a/b/c"), (used.map(String::from).into(), vec![]));
    }
}

#[test]
fn outside_a_repository_no_parent_is_read_and_no_file_twice() {
    let scratch = Scratch::new();
    scratch.write("AGENTS.md", "parent");
    scratch.write("home/AGENTS.md", "home");
    assert_eq!(load(&scratch, "home").0, ["home"]);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let scratch = Scratch::new();
    for form in saved_forms("# Café\nBe brief.\n") {
        scratch.write("w/AGENTS.md", form);
        assert_eq!(load(&scratch, "w"), (vec!["# Café\nBe brief.\n".into()], vec![]));
    }
    scratch.write("w/AGENTS.md", b"Caf\xe9");
    assert!(load(&scratch, "w").1[0].starts_with("w/AGENTS.md is not UTF-8"));
}

#[test]
fn text_beyond_the_limit_is_left_out_with_a_warning() {
    let scratch = Scratch::new();
    scratch.write("home/AGENTS.md", "x");
    scratch.write("w/.git", "");
    scratch.write("w/AGENTS.md", "é".repeat(1 << 20));
    scratch.write("w/a/AGENTS.md", "late");
    let (texts, warnings) = load(&scratch, "w/a");
    assert_eq!(texts, ["x".to_owned(), "é".repeat(32 * 1024 - 1)]);
    let reason = "instructions may take 64 KiB in all. Shorten them";
    let expected = ["w/AGENTS.md is cut short", "w/a/AGENTS.md is skipped"];
    assert_eq!(warnings, expected.map(|what| format!("{what}: {reason}")));
}

#[test]
fn a_link_to_a_secret_is_skipped() {
    let secrets = ["home/auth.json", "home/models.json", "home/sessions/db", "pi/models.json"];
    for secret in secrets {
        let scratch = Scratch::new();
        scratch.link("w/step", scratch.write(secret, "sk-1"));
        scratch.link("w/CLAUDE.md", "step");
        let warning = "w/CLAUDE.md is skipped: it is a link to keys or sessions";
        assert_eq!(load(&scratch, "w"), (vec![], vec![warning.into()]));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_link_to_the_environment_is_skipped() {
    let scratch = Scratch::new();
    scratch.link("w/AGENTS.md", "/proc/self/environ");
    let (texts, warnings) = load(&scratch, "w");
    assert_eq!((texts.len(), warnings.len()), (0, 1));
}

#[test]
fn an_ordinary_link_is_followed_and_a_pipe_is_not_opened() {
    let scratch = Scratch::new();
    scratch.pipe("home/AGENTS.md");
    scratch.link("w/AGENTS.md", scratch.write("notes.md", "shared"));
    let (texts, warnings) = load(&scratch, "w");
    assert_eq!(texts, ["shared"]);
    assert!(warnings[0].starts_with("home/AGENTS.md is skipped: it is a pipe"));
}
