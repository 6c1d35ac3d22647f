//! The rules that come with a question, and the message for when nobody can be asked.

use posse_core::Action;

use crate::Kind::{Allow, Ask};
use crate::{allowing, command, edit, judge, judge_line, kind, other, question, rules};

/// What is proposed for a call, having checked that it allows the call once it is read from text.
#[track_caller]
fn proposed(tool: &str, action: &Action) -> Vec<String> {
    let gate = allowing(&["bash(pwd)"]);
    let (proposed, _) = question(judge(&gate, tool, action));
    gate.allow_for_session(&rules(&proposed.iter().map(String::as_str).collect::<Vec<_>>()));
    let expected = if proposed.is_empty() { Ask } else { Allow };
    assert_eq!(kind(&judge(&gate, tool, action)), expected, "{action:?}");
    proposed
}

#[test]
fn arguments_are_left_open_only_where_the_start_says_what_happens() {
    for (line, pattern) in [
        ("ls -la src", "ls *"),
        ("cargo test -p a", "cargo test *"),
        ("A=1 timeout 5 cargo test", "cargo test *"),
        ("npm run build -- -w", "npm run build *"),
        ("sudo ls /root", "sudo ls *"),
        ("rm -r build", "rm -r build"),
        ("rm *.o", "rm '*.o'"),
        ("git push origin main", "git push origin main"),
        ("git -C a status", "git -C a status"),
        ("uv run a.py", "uv run a.py"),
        ("python3 -c \"print('a')\" ''", r"python3 -c 'print('\''a'\'')' ''"),
        ("python3 -c 'a(1), b(2)'", "python3 -c 'a(1), b(2)'"),
    ] {
        assert_eq!(proposed("bash", &command(line)), [format!("bash({pattern})")]);
    }
}

#[test]
fn a_test_runner_or_a_linter_is_proposed_with_any_arguments() {
    for program in [
        "pytest",
        ".venv/bin/pytest",
        "python -m pytest",
        ".venv/bin/python3.12 -m unittest",
        "uv run pytest",
        "uv run --frozen python -m mypy",
        "poetry run ruff",
        "./node_modules/.bin/eslint",
        "npx -y vitest",
        "npx playwright test",
        "pnpm exec tsc",
        "bundle exec rspec",
    ] {
        let line = command(&format!("{program} -x 'tests/a.py::b[1]'"));
        assert_eq!(proposed("bash", &line), [format!("bash({program} *)")]);
    }
}

#[test]
fn what_only_names_a_test_runner_is_proposed_as_it_is() {
    for line in [
        "python -m pip install pytest",
        "python a.py -m pytest",
        "uv run --with pytest a.py",
        "npx someone/jest a",
        "npx playwright install",
        "rm pytest",
        "npx",
    ] {
        assert_eq!(proposed("bash", &command(line)), [format!("bash({line})")]);
    }
}

#[test]
fn a_test_runner_whose_arguments_could_run_anything_is_proposed_as_it_is() {
    for line in ["tox -e py", "python -m tox", "npm exec jest a", "./gradlew test", "node --test"] {
        assert_eq!(proposed("bash", &command(line)), [format!("bash({line})")]);
    }
}

#[test]
fn a_rule_that_is_removed_allows_nothing_more() {
    let gate = allowing(&["bash(ls *)", "bash(pwd)", "bash(ls *)"]);
    let rule = &rules(&["bash(ls *)"])[0];
    assert!(gate.remove_allow_rule(rule));
    assert!(!gate.remove_allow_rule(rule));
    assert_eq!(gate.allow_rules(), rules(&["bash(pwd)"]));
    assert_eq!(kind(&judge_line(&gate, "ls")), Ask);
}

#[test]
fn each_command_that_lacks_a_rule_gets_one() {
    let line = command("pwd && cat a | wc -l; cat b");
    assert_eq!(proposed("bash", &line), ["bash(cat *)", "bash(wc *)"]);
}

#[test]
fn a_rule_that_nobody_could_read_is_not_proposed() {
    let many: String = (0..17).map(|n| format!("touch {n};")).collect();
    let long = format!("touch {}", "a".repeat(400));
    for line in [&many, &long, "touch 'a\nb'", "touch '\x1b[2J'", "touch \u{202e}a"] {
        assert_eq!(proposed("bash", &command(line)), [""; 0]);
    }
    assert_eq!(proposed("edit", &edit("a\x1b[2J")), [""; 0]);
}

#[test]
fn an_edit_gets_a_rule_for_its_one_file() {
    for (path, rule) in [
        ("src/a.rs", "edit(src/a.rs)"),
        ("app/(a)/[id]/*.ts", r"edit(app/(a)/\[id\]/\*.ts)"),
        ("a (1) copy(2).txt", "edit(a (1) copy(2).txt)"),
        ("1) a.txt", r"edit(1\) a.txt)"),
        ("~/a ", "edit([~]/a[ ])"),
    ] {
        assert_eq!(proposed("write", &edit(path)), [rule]);
    }
}

#[test]
fn another_tool_gets_its_name() {
    assert_eq!(proposed("Deploy", &other()), ["deploy"]);
    assert_eq!(proposed("bash(rm *)", &other()), [""; 0]);
}

#[test]
fn with_nobody_to_ask_the_message_names_the_flag() {
    let message = |line| question(judge_line(&allowing(&[]), line)).1;
    assert_eq!(
        message("cargo test | tail"),
        "Refused: this call needs approval, and there is nobody to ask. The user can allow it with \
         `--allow 'bash(cargo test *)' --allow 'bash(tail *)'`. Do not retry it or work around it. \
         Go on with what you can do without it, and report the refusal and that flag."
    );
    assert_eq!(
        message("ls >M"),
        "Refused: this call needs approval, and there is nobody to ask. No pattern covers it, \
         because the line redirects to a file. The user can allow it with `-y`, or with \
         `--allow 'bash'` for all commands. Do not retry it or work around it. Go on with what you \
         can do without it, and report the refusal and that flag."
    );
    for (path, flag) in [("it's", r"`--allow 'edit(it'\''s)'`"), ("a\nb", "`-y`")] {
        let (_, message) = question(judge(&allowing(&[]), "edit", &edit(path)));
        assert!(message.contains(flag), "{message}");
    }
}
