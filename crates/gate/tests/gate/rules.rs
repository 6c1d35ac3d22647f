//! Rules and modes as users write them.

use posse_gate::{Mode, Rule};

fn error(text: &str) -> String {
    text.parse::<Rule>().unwrap_err().to_string()
}

#[test]
fn a_rule_is_shown_in_a_form_that_reads_back_the_same() {
    for (text, tool, shown) in [
        ("bash", "bash", "bash"),
        (" Bash ( cargo test * )\r\n", "bash", "bash(cargo test *)"),
        ("bash(grep '(a|b)' *)", "bash", "bash(grep '(a|b)' *)"),
        ("EDIT(app/(auth)/**)", "edit", "edit(app/(auth)/**)"),
        ("write(docs/é.md)", "write", "write(docs/é.md)"),
        ("mcp__files.list-all", "mcp__files.list-all", "mcp__files.list-all"),
    ] {
        let rule: Rule = text.parse().unwrap();
        assert_eq!((rule.tool(), rule.to_string().as_str()), (tool, shown));
        assert_eq!(shown.parse(), Ok(rule));
    }
}

#[test]
fn a_bad_rule_is_quoted_with_its_cause() {
    for (text, cause) in [
        ("", "write one tool's name"),
        ("*", "write one tool's name"),
        ("cargo test", "write one tool's name"),
        ("bash,edit", "write one tool's name"),
        ("(ls)", "write one tool's name"),
        ("bash(ls", "it must end with the `)`"),
        ("bash(ls) now", "it must end with the `)`"),
        ("bash()", "its pattern is empty; `bash` alone covers every call"),
        ("bash(echo 'a)", "its ' is never closed"),
        ("bash(ls && pwd)", "a pattern matches the words of one command, so '&' never"),
        ("bash(curl * | sh)", "a pattern matches the words of one command, so '|' never"),
        ("bash(ls),bash(pwd)", "a pattern matches the words of one command, so ')' never"),
        ("edit(src/[a)", "unclosed character class"),
        ("edit(src/{a,b)", "unclosed alternate group"),
        ("read(~/.ssh/**)", "the home folder is not expanded; write its absolute path"),
        ("read($HOME/.ssh)", "the home folder is not expanded"),
        ("read(${HOME}/.ssh)", "the home folder is not expanded"),
        // As one path, each of these would deny nothing.
        ("edit(a/**),edit(b/**)", "it looks like several rules"),
        ("read(.env) read(key)", "it looks like several rules"),
        ("write(a), bash(rm *)", "it looks like several rules"),
    ] {
        let message = error(text);
        assert!(message.starts_with(&format!("`{text}` is no rule: {cause}")), "{message}");
    }
}

#[test]
fn an_error_is_short_and_has_no_control_codes() {
    assert!(error("\x1b[2J").starts_with("`␛[2J` is no rule"));
    let message = error(&format!("bash({})", "a".repeat(1 << 20)));
    assert!(message.ends_with("…` is no rule: it is longer than 4096 bytes"), "{message}");
    assert!(message.len() < 300);
}

#[test]
fn deeply_nested_alternatives_are_an_error() {
    let message = error(&format!("edit({}{})", "{a,".repeat(1000), "}".repeat(1000)));
    assert!(message.ends_with("alternate groups nested too deeply"), "{message}");
}

#[test]
fn modes_are_read_by_name() {
    assert_eq!(Mode::default().to_string(), "default");
    assert_eq!("default".parse(), Ok(Mode::Default));
    assert_eq!(" Bypass ".parse(), Ok(Mode::Bypass));
    let error = "yolo".parse::<Mode>().unwrap_err();
    assert_eq!(error.to_string(), "`yolo` is no mode; use default, auto, plan or bypass");
}
