use posse_config::InstructionFiles;

use crate::{Scratch, saved_forms};

/// The texts and the warnings.
fn load(scratch: &Scratch, workspace: &str) -> (Vec<String>, Vec<String>) {
    let mut warnings = Vec::new();
    let found =
        InstructionFiles::load(&scratch.home, &scratch.path(workspace), false, &mut warnings)
            .general;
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
        let beside = "repo/CLAUDE.md is not read, as AGENTS.md is beside it. For both, put @AGENTS.md into it";
        assert_eq!(
            load(&scratch, "repo/a/b/c"),
            (used.map(String::from).into(), vec![beside.into()])
        );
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

#[test]
fn imports_are_read_once_and_only_from_prose() {
    let scratch = Scratch::new();
    let main = "See @docs/a.md, @AGENTS.md and **@docs/b.md#part**. Not `@no.md`, x@no.md, @types/node\n\n\
                ```\n@no.md\n```\n\n<!-- @no.md -->\n\n@gone.md";
    scratch.write("w/CLAUDE.md", main);
    scratch.write("w/AGENTS.md", "agents");
    scratch.write("w/docs/a.md", "@b.md @../CLAUDE.md");
    scratch.write("w/docs/b.md", "b");
    scratch.write("w/no.md", "no");
    let (texts, warnings) = load(&scratch, "w");
    assert_eq!(texts, ["agents", main, "@b.md @../CLAUDE.md", "b"]);
    assert_eq!(warnings, ["w/CLAUDE.md does not import gone.md: there is no such file"]);
}

#[test]
fn imports_end_at_a_depth_and_never_reach_keys() {
    let scratch = Scratch::new();
    scratch.write("home/AGENTS.md", "@auth.json @1.md");
    scratch.write("home/auth.json", "sk-1");
    (1..9).for_each(|at| drop(scratch.write(&format!("home/{at}.md"), format!("@{}.md", at + 1))));
    let (texts, warnings) = load(&scratch, "w");
    assert_eq!((texts.len(), texts.concat().contains("sk-1")), (6, false));
    assert!(warnings[1].ends_with("home/5.md does not import 6.md: imports may be 5 deep"));
}

#[test]
fn a_project_imports_from_outside_only_what_the_user_has_trusted() {
    let scratch = Scratch::new();
    scratch.write("first", "FIRST");
    scratch.link("w/link", scratch.write("second", "SECOND"));
    scratch.write("w/AGENTS.md", "@../first");
    assert!(load(&scratch, "w").1[0].contains("that is outside the project"));
    let files = InstructionFiles::load(&scratch.home, &scratch.path("w"), false, &mut Vec::new());
    files.set_trusted(true).unwrap();
    scratch.write("w/AGENTS.md", "@../first @link");
    let (texts, warnings) = load(&scratch, "w");
    assert_eq!((&texts[1..], warnings.len()), (&["FIRST".to_owned()][..], 1));
}

#[test]
fn a_rule_with_paths_holds_only_for_those_however_they_are_written() {
    let headers = [
        "paths: src/**/*.{ts,tsx}, *.css",
        "paths:\n  - \"src/**/*.{ts,tsx}\"\n  - \"*.css\"",
        "paths:\n  - src/**/*.{ts,tsx}\n  - *.css",
    ];
    let scratch = Scratch::new();
    scratch.write("w/.claude/rules/all.md", "everywhere");
    for form in headers.iter().flat_map(|header| saved_forms(&format!("---\n{header}\n---\nweb\n")))
    {
        scratch.write("w/.claude/rules/web/some.md", form);
        assert_eq!(load(&scratch, "w"), (vec!["everywhere".into()], vec![]));
        let files =
            InstructionFiles::load(&scratch.home, &scratch.path("w"), false, &mut Vec::new());
        let counts =
            ["src/a/b.tsx", "x/y.css", "lib/a.ts"].map(|path| files.files_for(path.as_ref()).len());
        assert_eq!(counts, [1, 1, 0]);
    }
}

#[test]
fn a_link_does_not_get_round_the_trust() {
    let scratch = Scratch::new();
    let private = scratch.write("notes/private.md", "PRIVATE");
    scratch.link("w/.claude/rules", private.parent().unwrap());
    scratch.link("w/CLAUDE.local.md", &private);
    let nested = scratch.link("w/sub/AGENTS.md", &private);
    let mut warnings = Vec::new();
    let files = InstructionFiles::load(&scratch.home, &scratch.path("w"), false, &mut warnings);
    assert_eq!((files.general.len(), files.read(&nested, &mut warnings).len()), (0, 0));
    assert!(warnings.iter().all(|warning| warning.contains("outside the project")));
    files.set_trusted(true).unwrap();
    assert_eq!(load(&scratch, "w"), (vec!["PRIVATE".into()], vec![]));
}
