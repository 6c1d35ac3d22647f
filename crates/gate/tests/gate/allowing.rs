//! What a command pattern allows, and what none does.

use crate::Kind::{Allow, Ask};
use crate::{allowing, assert_lines, command, judge, judge_line, kind, question};

#[test]
fn a_pattern_matches_whole_words() {
    let table: [(&str, &[&str], &[&str]); 10] = [
        (
            "git status",
            &["git status", " git \t'status' # why", "git \\\n status\n"],
            &["git status -s", "git statuses", "'git status'", "./git status", "GIT status"],
        ),
        ("cargo test *", &["cargo test", "cargo test -p 'a b'"], &["cargo testx", "cargo"]),
        (
            "npm run test:*",
            &["npm run test:unit -- x", "npm run test", "npm run test -- x"],
            &["npm run tests", "npm run build", "npm run"],
        ),
        ("git -C * log:*", &["git -C a log", "git -C a log -1"], &["git -C a logs"]),
        ("sudo apt:*", &["sudo apt update"], &["sudo aptitude", "sudo rm apt"]),
        ("sudo:*", &[], &["sudo rm x"]),
        ("echo 'a:*'", &["echo 'a:*'"], &["echo a", "echo a b"]),
        ("docker * ls", &["docker image ls"], &["docker ls", "docker image ls -a"]),
        ("rm '*.o'", &["rm *.o"], &["rm a.o"]),
        ("echo \"a;b\"", &["echo a\\;b"], &["echo a;b"]),
    ];
    for (pattern, covered, others) in table {
        let gate = allowing(&[&format!("bash({pattern})")]);
        assert_lines(&gate, Allow, covered);
        assert_lines(&gate, Ask, others);
    }
}

#[test]
fn an_allowed_command_carries_no_other_in_a_command_or_a_monitor() {
    for rule in ["bash(git status)", "bash(git status *)"] {
        let gate = allowing(&[rule]);
        for tool in ["bash", "jobs"] {
            let verdict = |line: String| kind(&judge(&gate, tool, &command(&line)));
            for joint in [" && ", "; ", " | ", "\n", " || ", " & ", " |& ", " # a\n", " # \\\n"] {
                assert_eq!(verdict(format!("git status{joint}git status")), Allow, "{joint:?}");
                assert_eq!(verdict(format!("git status{joint}touch M")), Ask, "{joint:?}");
                assert_eq!(verdict(format!("touch M{joint}git status")), Ask, "{joint:?}");
            }
        }
    }
}

#[test]
fn quoted_syntax_and_harmless_plumbing_run_unasked() {
    let lines = [
        "cat a | grep 'x;y'",
        r#"grep "a && b | c > d" a"#,
        r"grep '$(a) `b`' a\;b",
        r#"grep "\$(a)" $'\t' é語"#,
        "cat a 2>&1 >/dev/null | grep x 2>/dev/null >&2",
        "grep x <a; grep x <<<text",
        "cat <<'EOF'\n$(touch M)\nEOF",
        "cat <<EOF\n$USER\nEOF",
        r#"cat *.{md,rs} "$HOME/a" ${file:-a} $((1 + 2))"#,
        r#"for file in *.md; do cat "$file"; done"#,
        "if [[ -f a ]]; then (cat a); else { cat b; }; fi",
        "LC_ALL=C grep x a",
    ];
    assert_lines(&allowing(&["bash(cat *)", "bash(grep *)"]), Allow, &lines);
}

/// No pattern allows `lines`, and the message gives `reason`. A bare `bash` allows them.
#[track_caller]
fn assert_beyond_patterns(reason: &str, lines: &[&str]) {
    let widest = allowing(&["bash(*)"]);
    assert_lines(&widest, Ask, lines);
    for line in lines {
        let (proposed, message) = question(judge_line(&widest, line));
        assert!(proposed.is_empty() && message.contains(reason), "{line:?}: {message}");
    }
    assert_lines(&allowing(&["bash"]), Allow, lines);
}

#[test]
fn no_pattern_allows_a_substitution() {
    let lines = [
        "echo $(ls)",
        "echo \"a $(ls)\"",
        "echo `ls`",
        "cat <(ls)",
        "ls > >(cat)",
        "a=$(ls) ls",
        "echo ${a:-$(ls)}",
        "echo \"${a:-`ls`}\"",
        "cat <<<$(ls)",
        "cat <<EOF\n`ls`\nEOF",
        "cat <<EOF\n'$(ls)'\nEOF",
        "for a in $(ls); do ls; done",
        "case $(ls) in a) ls;; esac",
        "[[ -n $(ls) ]] && ls",
    ];
    assert_beyond_patterns("has a substitution", &lines);
}

#[test]
fn no_pattern_allows_a_redirect_to_a_file() {
    let lines = [
        "ls >M",
        "ls >>M",
        "ls 2>M",
        "ls &>M",
        "ls &>>M",
        "ls >&M",
        "ls >|M",
        "ls <>M",
        ">M ls",
        ">M",
        "ls >$file",
        "ls >/dev/null/../M",
        "{ ls; } >M",
        "while ls; do ls; done >M",
        "cat <<EOF >M\na\nEOF",
    ];
    assert_beyond_patterns("redirects to a file", &lines);
    assert_beyond_patterns("network address", &["cat </dev/tcp/example.invalid/1", "cat <$a"]);
}

#[test]
fn no_pattern_allows_text_to_be_run() {
    let lines = [
        "eval ls",
        "command eval ls",
        "sh -c ls",
        "/bin/bash -euo pipefail -c ls",
        "timeout 5 zsh -lc ls",
        "ls | xargs sh -c ls",
        "echo ls | sh",
        "bash <<EOF\nls\nEOF",
        "echo ls | source /dev/stdin",
        "trap ls EXIT",
        "watch ls",
    ];
    assert_beyond_patterns("runs text as commands", &lines);
    assert_beyond_patterns("known only when it runs", &["$a", "l? a", "timeout $a ls"]);
    assert_beyond_patterns("defines a function", &["ls() { pwd; }; ls"]);
    assert_beyond_patterns("as code", &["echo $((a))", "[[ $a -eq 1 ]] && ls", "let a"]);
    let lines = ["PATH=. ls", "env LD_PRELOAD=a ls", "export GIT_PAGER=a", "BASH_ENV=a; ls"];
    assert_beyond_patterns("can change what runs", &lines);
}

#[test]
fn no_pattern_allows_an_option_that_runs_a_program_or_writes_a_file() {
    let lines = [
        r"find . -exec ls {} \;",
        "find . -execdir ls {} +",
        "find . '-del'ete",
        "find . -{print,delete}",
        "find . -fprint M",
        "fd -Hx ls",
        "rg --pre=ls a",
        "sort -ro M a",
        "sort --out=M a",
        "sed -ni.bak p a",
        "git -c core.pager=ls log",
        "git -C a diff --output=M",
        "git rebase -x ls",
        "tar xf a --to-command=ls",
        "env -S 'ls a'",
        "nice /usr/bin/find . -delete",
    ];
    assert_beyond_patterns("which can run a program or write a file", &lines);
    // A repository can hold a file called `-delete`.
    let lines = ["find . $a", "ls | xargs sort", "find *", "sort ?oM", "sort [-]oM", "git d?ff"];
    assert_beyond_patterns("may turn into an option", &lines);

    let lookalikes = [
        "find . -name '*.rs' -executable",
        "sort -to ./* src/*.txt",
        "sed -n 1p a",
        "git log --oneline -c -- '*.rs'",
        "rg --pretty a",
        "grep -o a *",
        "bash script.sh -c",
    ];
    assert_lines(&allowing(&["bash(*)"]), Allow, &lookalikes);
}

#[test]
fn no_pattern_allows_what_does_not_parse() {
    let lines = ["echo 'a", "ls &&", "if ls", "ls )", "ls\0", "ls \\", "cat <<''", "echo ${"];
    assert_beyond_patterns("does not parse", &lines);
    assert_beyond_patterns("names no command", &["", "# ls", "a=1"]);
}

#[test]
fn no_pattern_allows_an_expansion_that_the_parser_loses_after_a_here_document_mark() {
    let expansions = ["$((a))", "\"$(( (a) ))\"", "$[a]", "$[ a ]", "$(ls)", "${!a}", "$((1 + a))"];
    let lines = expansions.map(|expansion| format!("cat <<EOF; echo {expansion}\nEOF"));
    assert_lines(&allowing(&["bash(*)"]), Ask, &lines);
}

#[test]
fn only_a_harmless_wrapper_needs_no_rule() {
    let gate = allowing(&["bash(ls *)"]);
    assert_lines(&gate, Allow, &["timeout -k 1 5 ls", "env A=1 nice -n 5 ls", "time ls"]);
    assert_lines(&gate, Ask, &["sudo ls", "nohup ls", "ls | xargs ls", "./env ls", "env"]);
}

#[test]
fn a_wrappers_rule_allows_only_a_command_that_it_names() {
    let gate = allowing(&["bash(timeout *)", "bash(sudo *)", "bash(ls *)", "bash(doas apt *)"]);
    assert_lines(&gate, Allow, &["sudo ls", "doas apt update"]);
    assert_lines(&gate, Ask, &["timeout 5 touch M", "sudo touch M", "apt update", "doas ls"]);
}
