//! Runs the commands of `docs/getting-started.md` and `docs/recipes.md`, as those pages have them.

use std::collections::VecDeque;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use posse_testkit::{Latch, MockServer, Response, Seen, SeenMessage};
use serde_json::{Value, json};

use crate::pty::{CTRL_C, Tty};
use crate::rig::{POSSE, Ran, Rig, assert_has, eventually, finish, has};

const GETTING_STARTED: &str = include_str!("../../docs/getting-started.md");
const RECIPES: &str = include_str!("../../docs/recipes.md");
const RECIPE_TITLES: [&str; 3] = ["A migration", "A review in CI", "An overnight run"];

/// The project's modules, in git's order. The model breaks `legacy` unless it gets advice.
const MODULES: [&str; 8] = ["api", "cart", "db", "email", "files", "legacy", "orders", "users"];
const MODULE: &str = r#"import logging


def greet(name):
    return "Hello, %s" % name


def complain():
    logging.warn("Oh no")
"#;
const TESTS: &str = r#"import importlib, pathlib, unittest


class Greetings(unittest.TestCase):
    def test_each_module(self):
        for file in pathlib.Path("src").glob("*.py"):
            self.assertEqual(importlib.import_module("src." + file.stem).greet("you"), "Hello, you")
"#;

/// Somebody who types the commands of a page in order, in a Python project.
struct Reader {
    rig: Rig,
    commands: VecDeque<String>,
    variables: Vec<(&'static str, &'static str)>,
}

impl Reader {
    /// The reader has no key yet. The presets lead to a server that `script` answers for.
    fn of(page: &str, script: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> Self {
        let rig = Rig::new(script);
        let moved = json!({"baseUrl": rig.server.base_url()});
        let providers = json!({"providers": {"anthropic": moved, "openai": moved}});
        rig.write("~/.posse/models.json", providers.to_string());
        for module in MODULES {
            rig.write(&format!("src/{module}.py"), MODULE);
        }
        rig.write("test_greetings.py", TESTS);
        rig.write(".gitignore", "__pycache__\n");
        rig.sh("git init -q; git add .; git commit -qm First");
        Self { rig, commands: commands_of(page), variables: Vec::new() }
    }

    fn of_recipe(title: &str, script: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> Self {
        let recipe = RECIPES.split("\n## ").find(|section| section.starts_with(title)).unwrap();
        let mut reader = Self::of(recipe, script);
        reader.variables.push(("ANTHROPIC_API_KEY", MockServer::KEY));
        reader
    }

    /// Takes the page's next command, which must have `words` in it.
    #[track_caller]
    fn next(&mut self, words: &str) -> Command {
        let line = self.commands.pop_front().expect("the page has no more commands");
        assert_has(&line, &[words]);
        let mut shell = self.rig.program("sh");
        let binaries = Path::new(POSSE).parent().unwrap().display();
        shell.env("PATH", format!("{binaries}:/usr/bin:/bin")).envs(self.variables.clone());
        // The shell gives way to the command, so that only the command gets a terminal's signals.
        shell.args(["-c", &format!("exec {line}")]);
        shell
    }

    #[track_caller]
    fn run(&mut self, words: &str, code: i32) -> Ran {
        let ran = finish(self.next(words).spawn().unwrap());
        ran.ends(code, &[]);
        ran
    }

    #[track_caller]
    fn has_finished(&self) {
        assert!(self.commands.is_empty(), "these were not run: {:?}", self.commands);
        assert_eq!(self.rig.server.refusals(), [] as [String; 0]);
    }

    /// The modules that have `text`, in the user's files or else on `branch`.
    fn modules_with(&self, text: &str, branch: &str) -> Vec<&'static str> {
        let files = self.rig.sh(&format!("git grep -lF '{text}' {branch} -- src || true"));
        MODULES.into_iter().filter(|module| files.contains(&format!("/{module}.py"))).collect()
    }
}

/// A test that fails must leave no detached run behind.
impl Drop for Reader {
    fn drop(&mut self) {
        self.rig.run(&["stop", "last"]);
    }
}

/// The lines of all code blocks. A backslash joins two lines, as in a shell.
fn commands_of(page: &str) -> VecDeque<String> {
    let mut commands = VecDeque::new();
    for block in page.split("```").skip(1).step_by(2) {
        let lines = block.strip_prefix("sh\n").expect("each block must be one that this test runs");
        commands.extend(lines.replace("\\\n", "").lines().map(str::to_owned));
    }
    commands
}

fn module_of(seen: &Seen) -> Option<&'static str> {
    MODULES.into_iter().find(|module| seen.task().contains(&format!("src/{module}.py")))
}

fn all_but(left_out: &[&str]) -> Vec<&'static str> {
    MODULES.into_iter().filter(|module| !left_out.contains(module)).collect()
}

/// Makes the change that a map's task asks for.
fn programmer(seen: &Seen) -> Response {
    let Some(module) = module_of(seen) else { return Response::text("It greets people.") };
    if seen.turn() > 0 {
        return Response::text("Done.");
    }
    let path = format!("src/{module}.py");
    let edit = |old, new| json!({"path": path, "old_string": old, "new_string": new});
    let change = if seen.task().contains("f-strings") {
        edit(r#""Hello, %s" % name"#, r#"f"Hello, {name}""#)
    } else {
        edit("logging.warn(", "logging.warning(")
    };
    let response = Response::call("edit", change);
    if module == "legacy" && !seen.text().contains("Change nothing but") {
        return response.and_call("edit", edit("Hello", "Good morning"));
    }
    response
}

/// How many agents have asked for a first reply about `module`.
fn times_begun(rig: &Rig, module: &str) -> usize {
    let is_first = |seen: &&Seen| seen.turn() == 0 && module_of(seen) == Some(module);
    rig.server.requests().iter().filter(is_first).count()
}

#[test]
fn getting_started_leads_through_the_whole_journey() {
    if !has("python3") {
        return;
    }
    // The last item waits, so that the run is still at work when it is killed.
    let after_the_kill = Latch::new();
    let held = after_the_kill.clone();
    let mut reader = Reader::of(GETTING_STARTED, move |seen| match module_of(seen) {
        Some("users") => programmer(seen).held_until(&held),
        _ => programmer(seen),
    });
    let _not_run = reader.next("cargo install");
    assert_has(&reader.run("posse demo", 0).stdout, &["conflict", "not merged"]);

    let mut login = reader.next("posse login").stdin(Stdio::piped()).spawn().unwrap();
    login.stdin.take().unwrap().write_all(MockServer::KEY.as_bytes()).unwrap();
    finish(login).ends(0, &[]);
    assert_has(&reader.run("posse doctor", 0).stdout, &["anthropic/"]);
    assert_eq!(reader.run("posse exec", 0).stdout, "It greets people.\n");

    reader.run("--limit 5", 0).ends(0, &["the other 3 will likely cost $"]);
    assert_eq!(reader.run("git diff", 0).stdout.matches("+    return f\"").count(), 5);

    let id = reader.run("--detach", 0).stdout.trim().to_owned();
    eventually("only the last item is left", || {
        reader.rig.run(&["ps"]).stdout.contains("6/8 passed, 1 failed")
            && times_begun(&reader.rig, "users") == 1
    });
    reader.rig.write("src/users.py", format!("# My own edit\n{MODULE}"));
    assert_has(&reader.run("posse ps", 0).stdout, &[&id, "working"]);
    let mut terminal = Tty::start(&reader.next("posse attach"), 100, 30);
    terminal.sees("6/8 passed").press(CTRL_C).sees("The session goes on");
    assert!(terminal.child.wait().unwrap().success());

    for (process, _) in reader.rig.processes().iter().filter(|(_, line)| line.contains("--detach"))
    {
        let _ = kill(Pid::from_raw(process.parse().unwrap()), Signal::SIGKILL);
    }
    eventually("no process is left", || reader.rig.processes().is_empty());
    assert_has(&reader.run("posse ps", 0).stdout, &[&id, "interrupted"]);
    after_the_kill.open();
    reader.run("--resume", 0);
    let results = reader.run("posse wait", 1);
    results.ends(1, &["7 passed and 1 failed"]);
    assert_eq!(results.stdout.lines().count(), MODULES.len());
    assert_eq!(reader.modules_with("{name}", ""), all_but(&["legacy"]));
    for module in all_but(&["users"]) {
        assert_eq!(times_begun(&reader.rig, module), 1, "{module}");
    }

    let listing = reader.run("posse sessions show", 0).stdout;
    let mut rows = listing.lines().skip_while(|line| !line.starts_with("AGENT"));
    assert_has(rows.nth(1).unwrap(), &["check_failed", "src/legacy.py"]);
    let page = reader.run("posse report", 0).stdout;
    assert!(page.contains(&id) && Path::new(page.trim()).is_file(), "{page}");

    assert_has(&reader.run("--diff", 0).stdout, &["+++ b/src/orders.py"]);
    reader.run("posse revert", 0);
    assert_eq!(reader.modules_with("{name}", ""), all_but(&["legacy", "orders"]));
    assert_eq!(reader.modules_with("My own edit", ""), ["users"]);
    reader.rig.sh("python3 -m unittest");
    reader.has_finished();
}

#[test]
fn every_recipe_has_a_test() {
    let titles = RECIPES.lines().filter_map(|line| line.strip_prefix("## "));
    assert_eq!(titles.collect::<Vec<_>>(), RECIPE_TITLES);
}

#[test]
fn the_migration_leaves_out_a_bad_item_until_it_is_done_again() {
    if !has("python3") {
        return;
    }
    let mut reader = Reader::of_recipe(RECIPE_TITLES[0], programmer);
    reader.run("--final-check", 1);
    assert_eq!(reader.run("git log", 0).stdout.lines().count(), 7);
    assert_eq!(reader.modules_with("warning(", "migration"), all_but(&["legacy"]));
    assert_eq!(reader.rig.sh("git status --short"), "");

    assert_has(&reader.run("posse sessions show", 0).stdout, &["check_failed", "Good morning"]);
    reader.run("--retry", 0);
    reader.run("git merge", 0);
    assert_eq!(reader.modules_with("warning(", ""), MODULES);
    reader.rig.sh("python3 -m unittest");
    reader.has_finished();
}

/// Lists the changed files, suspects each, and confirms a fault only if the file has it.
fn reviewer(seen: &Seen) -> Response {
    let task = seen.task();
    let has_result = matches!(seen.messages.last(), Some(SeenMessage::Tool { .. }));
    let answer = if task.contains("list the files") {
        assert_has(task, &["origin/main"]);
        json!({"files": ["src/cart.py"]})
    } else if !task.contains("Try to prove that wrong") {
        let claim = "The greeting is wrong.";
        json!({"findings": [{"file": "src/cart.py", "line": 5, "severity": "high", "claim": claim}]})
    } else if has_result {
        json!({"holds": !seen.last().contains("Hello"), "evidence": "I read it."})
    } else {
        return Response::call("read", json!({"path": "src/cart.py"}));
    };
    Response::text(answer.to_string())
}

#[test]
fn the_review_fails_the_job_only_for_a_confirmed_finding() {
    if !has("jq") {
        return;
    }
    for (old, new, confirmed) in [("Oh no", "Oh dear", 0), ("Hello", "Bye", 1)] {
        let mut reader = Reader::of_recipe(RECIPE_TITLES[1], reviewer);
        reader.rig.write("src/cart.py", MODULE.replace(old, new));
        reader.rig.sh("git update-ref refs/remotes/origin/main HEAD; git commit -qam Change");
        reader.run("posse run", 0);
        let review: Value = serde_json::from_str(&reader.rig.read("review.json")).unwrap();
        assert_eq!(review["refuted"], 1 - confirmed);
        reader.run("posse report", 0);
        assert_has(&reader.rig.read("review.md"), &["### posse: ", "Verify", "of \\$2"]);
        reader.run("jq", confirmed);
        reader.has_finished();
    }
}

#[test]
fn the_overnight_run_goes_on_while_its_provider_is_down() {
    if !has("python3") {
        return;
    }
    let mut reader = Reader::of_recipe(RECIPE_TITLES[2], |seen| {
        if seen.model.starts_with("claude") {
            return Response::status(503, "down").header("retry-after", 30);
        }
        programmer(seen)
    });
    reader.variables.push(("OPENAI_API_KEY", MockServer::KEY));
    assert_eq!(reader.run("--detach", 0).stdout, "night\n");
    reader.run("posse wait", 1).ends(1, &["7 passed and 1 failed"]);
    assert_eq!(reader.modules_with("{name}", "f-strings"), all_but(&["legacy"]));
    assert_eq!(reader.rig.sh("git status --short"), "");
    assert!(Path::new(reader.run("posse report", 0).stdout.trim()).is_file());

    let earlier = reader.rig.server.requests().len();
    reader.run("--retry-failed", 1);
    let later = reader.rig.server.requests().split_off(earlier);
    assert!(!later.is_empty() && later.iter().all(|seen| module_of(seen) == Some("legacy")));
    reader.has_finished();
}
