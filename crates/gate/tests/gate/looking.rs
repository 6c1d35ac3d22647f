//! A read-only agent on a machine with no sandbox.

use super::*;

#[test]
fn it_may_run_what_only_looks_if_the_rules_allow_that() {
    let looking = ["ls", "cd src && grep -rn x . | sort | head -5", "git log --oneline 2>&1"];
    assert_lines(&gate(Mode::Plan, &["bash"], &[]), Kind::Allow, &looking);
    assert_lines(&gate(Mode::Plan, &[], &[]), Kind::Ask, &looking);
    assert_lines(&gate(Mode::Plan, &["bash"], &["bash(ls *)"]), Kind::Deny, &["ls"]);
}

#[test]
fn no_rule_lets_it_run_anything_else() {
    let writing = [
        "touch x",
        "ls >x",
        "ls; rm x",
        "echo $(rm x)",
        "find . -delete",
        "find . -fprint x",
        "find . -exec rm {} +",
        "sort -o x x",
        "rg --pre rm x",
        "git diff --output=x",
        "git grep -Orm x",
        "git -c core.pager=rm log",
        "git checkout .",
        "./ls",
        "PATH=. ls",
    ];
    assert_lines(&gate(Mode::Plan, &["bash"], &[]), Kind::Ask, &writing);
}
