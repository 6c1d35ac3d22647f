//! Where a deny rule finds its command.

use posse_gate::Mode;

use crate::Kind::{Allow, Deny};
use crate::{assert_lines, denying, gate};

#[track_caller]
fn assert_denied(lines: &[&str]) {
    for &mode in Mode::ALL {
        assert_lines(&gate(mode, &["bash(*)"], &["bash(touch *)"]), Deny, lines);
    }
}

#[test]
fn one_denied_command_denies_the_line() {
    assert_denied(&[
        "touch",
        "ls && touch M",
        "ls | touch M &",
        "ls\ntouch M >log",
        "! (ls; { touch M; })",
        "( (touch M) )",
        "if ls; then ls; elif ls; then ls; else touch M; fi",
        "until touch M; do ls; done",
        "for ((;;)); do touch M; done",
        "case a in a) touch M;; esac",
        "f() { touch M; }",
        "coproc touch M",
    ]);
}

#[test]
fn it_is_found_inside_a_substitution() {
    assert_denied(&[
        "echo $(touch M)",
        "echo \"$(echo \"$(touch M)\")\"",
        r"echo `echo \`touch M\``",
        "cat <(touch M)",
        "ls > >(touch M)",
        "ls >$(touch M)",
        "echo ${a:-$(touch M)}",
        "echo $((1 + $(touch M)))",
        "echo $(case a in a) touch M;; esac)",
        "[[ -n $(touch M) ]]",
        "cat <<<$(touch M)",
        "cat <<EOF\n`touch M`\nEOF",
        "cat <<EOF; echo $((1 + $(touch M)))\nEOF",
        "cat <<EOF $(touch M)\na\nEOF",
    ]);
}

#[test]
fn it_is_found_in_and_behind_an_assignment() {
    assert_denied(&[
        "A=1 B='c d' touch M",
        "PATH=. touch M",
        "a=$(touch M)",
        "export a=`touch M`",
        "a=(1 $(touch M))",
        "a[$(touch M)]=1",
        "a='touch M'; $a",
    ]);
}

#[test]
fn it_is_found_behind_a_wrapper() {
    assert_denied(&[
        "env touch M",
        "/usr/bin/env -i -u A B=1 touch M",
        "env -S 'touch M'",
        "timeout --signal KILL -k1 5 touch M",
        "sudo -u root nice -n 5 nohup touch M",
        "time -p command touch M",
        "exec touch M",
        "ls | xargs -n 1 touch",
        "ls | xargs -I{} touch {}",
        "flock lock -c 'touch M'",
        r"find . -exec touch {} \;",
        "git rebase --exec 'touch M'",
    ]);
    assert_lines(&denying(&["bash(sudo *)"]), Deny, &["sudo ls", "env A=1 sudo ls"]);
}

#[test]
fn it_is_found_in_text_that_is_run_or_does_not_parse() {
    assert_denied(&[
        "eval 'ls; touch M'",
        r#"bash -ec 'sh -c "touch M"'"#,
        "echo 'touch M' | sh",
        "sh <<'EOF'\ntouch M\nEOF",
        "trap 'touch M' EXIT",
        // bash runs the lines before a syntax error.
        "touch M\nfi",
        "touch M\necho 'a",
    ]);
}

#[test]
fn its_spelling_does_not_matter() {
    assert_denied(&[
        "/usr/bin/touch M",
        r"\touch M",
        "t'ou'\"ch\" M",
        r"$'\x74ouch' M",
        "tou\\\nch M",
        "{touch,M}",
        "${a:-touch} M",
        "$a touch M",
        "touch${IFS}M",
    ]);
    for rule in ["bash(git push *)", "bash(git push:*)"] {
        let gate = denying(&[rule]);
        assert_lines(&gate, Deny, &["git push", "git -C a --no-pager push -f"]);
        assert_lines(&gate, Allow, &["git pushed", "git log push", "git stash push"]);
    }
}

#[test]
fn a_mere_mention_is_not_denied() {
    let lines = [
        "echo touch M",
        "grep 'a; touch M' a # touch M",
        "echo '$(touch M)' >log",
        "retouch M",
        "command -v touch",
        "cat >a <<'EOF'\ntouch M\nEOF",
        "git commit -m \"$(cat <<'EOF'\nDon't touch M (yet)\nEOF\n)\"",
    ];
    assert_lines(&denying(&["bash(touch *)"]), Allow, &lines);
}
