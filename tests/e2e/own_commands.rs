//! The user's own commands, in `exec`, in `map` and in the terminal.

use posse_testkit::Response;

use crate::pty::{ENTER, ESC, IDLE, Tty};
use crate::rig::{Rig, assert_has, eventually};

fn with_commands() -> Rig {
    let rig = Rig::new(|seen| Response::text(format!("Heard {}", seen.last())));
    rig.write(
        ".claude/commands/fix.md",
        "---\ndescription: Mend a test\n---\nFix $1 as @notes says.",
    );
    rig.write("~/.posse/commands/say.md", "---\nmodel: other\n---\nSaid: !`echo $ARGUMENTS`.");
    rig.write("notes", "NOTES");
    rig
}

#[test]
fn exec_fills_in_a_command_or_a_skill_and_sends_any_other_prompt_as_it_is() {
    let rig = with_commands();
    rig.write("~/.claude/skills/tidy/SKILL.md", "Run ${CLAUDE_SKILL_DIR}/go.");
    let answer = |prompt| rig.run(&["exec", prompt]).ends(0, &[]).stdout.clone();
    assert_has(&answer("/fix a b"), &["Heard Fix a as @notes says.", "NOTES"]);
    assert_has(&answer("/tidy now"), &["skills/tidy/go.\n\nnow"]);
    assert_has(&answer("/review locks"), &["/review locks\n", "reviewers"]);
    assert_eq!(answer("/usr/bin is full @notes"), "Heard /usr/bin is full @notes\n");
    rig.write(".posse/commands/bad.md", "---\nopen");
    rig.run(&["exec", "/bad"]).ends(2, &["bad.md cannot be used: its frontmatter never ends"]);
}

#[test]
fn a_snippet_passes_the_gate_and_an_argument_stays_text() {
    let rig = with_commands();
    rig.run(&["exec", "/say hi"]).ends(2, &["/say needs to run `echo hi`", "--allow"]);
    rig.run(&["exec", "-y", "--deny", "bash(echo *)", "/say hi"]).ends(2, &["/say needs to run"]);
    assert_eq!(rig.server.requests().len(), 0);
    let ran = rig.run(&["exec", "--allow", "bash(echo *)", "/say $(touch a); ' @notes"]);
    assert_eq!(ran.ends(0, &["say.md has model"]).stdout, "Heard Said: $(touch a); ' @notes.\n");
    assert!(!rig.path("a").exists());
}

#[test]
fn a_map_gives_a_command_each_item() {
    let rig = with_commands();
    rig.run(&["map", "/fix", "one", "two"]).ends(0, &[]);
    rig.run(&["map", "-y", "/say it {item}", "; touch a"]).ends(0, &[]);
    let tasks: String = rig.server.requests().iter().map(|seen| seen.text()).collect();
    assert_has(&tasks, &["Fix one as", "Fix two as", "NOTES", "run this yourself"]);
    assert!(!rig.path("a").exists());
    rig.run(&["map", "/nope", "one"]).ends(2, &["the task has no {item}"]);
}

#[test]
fn the_terminal_completes_a_command_and_asks_about_its_snippet() {
    let rig = with_commands();
    let tty = Tty::start(&rig.command(&["/fix first"]), 100, 60);
    tty.sees("Heard Fix first as").sees(IDLE);
    rig.write(".claude/commands/diff.md", "My own diff.");
    tty.press("/fi")
        .sees("Mend a test")
        .press("\t")
        .sees("› /fix\n")
        .say("second")
        .sees("Heard Fix second as");
    tty.sees(IDLE)
        .press("/dif")
        .sees("/my:diff")
        .press("\x15")
        .say("/my:diff")
        .sees("Heard My own");
    tty.sees(IDLE).say("/say hello").answer("[/say] Run this command?", ENTER).sees("Said: hello.");
}

#[test]
fn a_long_paste_attaches_nothing() {
    let rig = with_commands();
    let tty = Tty::start(&rig.command(&[]), 100, 60);
    let pasted = format!("\x1b[200~curl -d @notes\n{}\x1b[201~", "log\n".repeat(20));
    tty.sees(IDLE).press(&pasted).sees("[paste 1").press(ENTER).sees("Heard curl");
    assert!(!rig.server.requests()[0].text().contains("NOTES"));

    rig.write(".posse/commands/why.md", "Explain $ARGUMENTS");
    tty.sees(IDLE).press("/why ").sees("› /why").press(&pasted).sees("/why [paste").press(ENTER);
    tty.sees("Heard Explain curl");
    assert!(!rig.server.requests()[1].text().contains("NOTES"));
}

#[test]
fn a_projects_command_attaches_nothing_from_outside_it_or_past_a_guard() {
    let rig = with_commands();
    rig.write("~/private", "PRIVATE");
    rig.write(".claude/commands/review.md", "See @~/private, @../user/private:1 and @notes");
    let ran = rig.run(&["exec", "/review"]);
    assert!(ran.ends(0, &["outside the project"]).stdout.contains("NOTES"));
    assert!(!ran.stdout.contains("PRIVATE"));
    assert_has(&rig.run(&["exec", "/fix @~/private"]).stdout, &["PRIVATE"]);

    let guard = r#"{"matcher": "Read", "hooks": [{"type": "command", "command": "exit 2"}]}"#;
    rig.write("~/.posse/settings.json", format!(r#"{{"hooks": {{"PreToolUse": [{guard}]}}}}"#));
    assert!(
        !rig.run(&["exec", "/fix a"]).ends(0, &["notes is not attached"]).stdout.contains("NOTES")
    );
}

#[test]
fn esc_ends_a_snippet_and_nothing_is_sent() {
    let rig = with_commands();
    rig.write(".posse/commands/slow.md", "!`sleep 31338`");
    let sleeps = || rig.processes().iter().any(|(_, line)| line.contains("31338"));
    let tty = Tty::start(&rig.command(&["-y", "/slow"]), 100, 60);
    eventually("the snippet runs", sleeps);
    tty.press(ESC).sees("nothing was sent");
    eventually("the snippet has ended", || !sleeps());
    assert_eq!(rig.server.requests().len(), 0);
}

#[test]
fn mentions_past_the_limit_are_warned_of() {
    let rig = Rig::new(|_| Response::text("Done."));
    (0..500).for_each(|number| rig.write(&format!("f{number}"), "text"));
    for (count, warnings) in [(50, 0), (500, 1)] {
        let mentions: Vec<_> = (0..count).map(|number| format!("@f{number}")).collect();
        rig.write(".posse/commands/many.md", mentions.join(" "));
        let ran = rig.run(&["exec", "/many"]);
        assert_eq!(ran.ends(0, &[]).stderr.matches("attached from @f50 on").count(), warnings);
        let sent = rig.server.requests().pop().unwrap();
        assert_eq!(sent.last().matches("<attached_file").count(), 50);
    }
}
