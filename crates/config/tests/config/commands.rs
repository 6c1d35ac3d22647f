use posse_config::commands::{Commands, Piece};

use crate::{Scratch, saved_forms};

fn load(scratch: &Scratch) -> Commands {
    Commands::load(Some(&scratch.home), &scratch.path("w"))
}

fn fill(template: &str, arguments: &str) -> Result<Vec<Piece>, String> {
    let scratch = Scratch::new();
    scratch.write("w/.claude/commands/c.md", template);
    load(&scratch).find("c")?.unwrap().fill(arguments)
}

fn prose(template: &str, arguments: &str) -> String {
    let text = |piece| match piece {
        Piece::Text(text) => text,
        Piece::Snippet(line) => panic!("a snippet: {line}"),
    };
    fill(template, arguments).unwrap().into_iter().map(text).collect()
}

fn snippet(line: &str, arguments: &str) -> Result<String, String> {
    match fill(&format!("!`{line}`"), arguments)?.remove(1) {
        Piece::Snippet(line) => Ok(line),
        text => panic!("no snippet: {text:?}"),
    }
}

#[test]
fn placeholders_are_filled_in_once_and_prices_stay() {
    let template = "$1|$2|$4|$ARGUMENTS[2]|${@:2}|${@:1:1}|$@|$100 $2.50 $ $HOME";
    let filled = "#12|a b||don't|a b don't|#12|#12 \"a b\" don't|$100 $2.50 $ $HOME";
    assert_eq!(prose(template, "#12 \"a b\" don't"), filled);
    assert_eq!(prose("Do $ARGUMENTS, $2!`x`", "$2 !`date`"), "Do $2 !`date`, !`date`!`x`");
    assert_eq!(prose("${1} ${2:-main} ${@:-all} $5 ${HOME}", "a"), "a main a $5 ${HOME}");
    assert_eq!(prose("No place.", "more"), "No place.\n\nmore");
}

#[test]
#[expect(clippy::disallowed_methods, reason = "only a real shell shows what a line means")]
fn an_argument_stays_text_in_a_real_shell() {
    let mut random = fastrand::Rng::with_seed(1);
    let parts =
        ["'", "\"", "$(echo X)", "`echo X`", ";", "\\", "*", "$1", "#", "é", "a", "~", "!", "|"];
    for _ in 0..60 {
        let word: String = (0..4).map(|_| random.choice(parts).unwrap()).collect();
        let word = format!("w{word}");
        let line = snippet(r#"printf '%s\n' "<$ARGUMENTS>" '<$@>' \"$ARGUMENTS"#, &word).unwrap();
        let ran = std::process::Command::new("bash").args(["-c", &line]).output().unwrap();
        let words = word.replace(' ', "\n");
        let printed = String::from_utf8(ran.stdout).unwrap();
        assert_eq!(printed, format!("<{word}>\n<{word}>\n\"{words}\n"), "{line}");
    }
}

#[test]
fn a_snippet_shows_rules_its_real_words_and_refuses_what_it_cannot_quote() {
    assert_eq!(snippet("gh pr view $ARGUMENTS", "12 --json x").unwrap(), "gh pr view 12 --json x");
    assert_eq!(snippet("ls $1", "'a b'").unwrap(), "ls 'a b'");
    assert_eq!(snippet("awk '{print $2}' $1", "f g").unwrap(), "awk '{print $2}' f");
    assert!(snippet("bash -c \"echo $1\"", "'a; b'").unwrap_err().contains("cannot be put safely"));
    assert_eq!(snippet("echo \"$(cat $1)\"", "a.txt").unwrap(), "echo \"$(cat a.txt)\"");
    assert!(snippet("echo \"$(cat $1)\"", "a;b").unwrap_err().contains("cannot be put safely"));
    assert_eq!(fill("a\n```!\nx\ny\n```\nb", "").unwrap()[1], Piece::Snippet("x\ny".into()));
}

#[test]
fn a_file_works_however_it_was_saved_and_with_loose_yaml() {
    let scratch = Scratch::new();
    for header in [
        "description: Fix: it\nargument-hint: [a] [b]",
        "description: 'Fix: it'\nargument-hint: \"[a] [b]\"",
    ] {
        for form in saved_forms(&format!("---\n{header}\n---\nFix\n$1\n")) {
            scratch.write("w/.posse/commands/fix.md", form);
            let commands = load(&scratch);
            let command = commands.find("fix").unwrap().unwrap();
            assert_eq!((&*command.description, &*command.argument_hint), ("Fix: it", "[a] [b]"));
            assert_eq!(command.fill("x").unwrap(), [Piece::Text("Fix\nx".into())]);
        }
    }
}

#[test]
fn the_projects_command_wins_and_a_broken_one_names_its_cause() {
    let scratch = Scratch::new();
    let files =
        ["pi/prompts/a", "home/commands/b", "w/.pi/prompts/b", "w/.claude/commands/git/review"];
    for file in files.into_iter().chain(["home/commands/broken", "w/.claude/commands/git/push"]) {
        scratch.write(&format!("{file}.md"), file);
    }
    scratch.write("w/.claude/commands/broken.md", "---\nnever closed");
    scratch.write("w/.agents/skills/s/SKILL.md", "---\ndisable-model-invocation: true\n---\nskill");
    scratch.write("w/.pi/skills/lone.md", "lone");
    let commands = load(&scratch);
    let found = |name| commands.find(name).unwrap().map(|command| command.description.clone());
    for (name, file) in
        [("a", files[0]), ("my:b", files[2]), ("git:review", files[3]), ("skill:s", "skill")]
    {
        assert_eq!(found(name).unwrap(), file);
    }
    assert_eq!((found("push").is_some(), found("nope")), (true, None));
    assert_eq!(found("lone").unwrap(), "lone");
    scratch.write("w/.claude/commands/hg/push.md", "other");
    scratch.link("w/.claude/commands/init.md", scratch.write("id_rsa", "key"));
    assert_eq!(load(&scratch).find("push").unwrap_err(), "/push could be /git:push or /hg:push");
    assert!(load(&scratch).find("init").unwrap_err().contains("a link out of the project"));
    assert!(found("review").unwrap().contains("several agents"));
    assert!(commands.find("broken").unwrap_err().contains("frontmatter never ends"));
}
