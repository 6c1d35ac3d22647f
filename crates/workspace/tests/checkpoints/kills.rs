//! A process that is killed in the middle of a span, or of an undo.

use std::path::Path;
use std::process::{Child, Command, Stdio};

use posse_workspace::Scope;

use crate::rig::{Rig, paths, tasks, wait_until};

const ROOT: &str = "CHECKPOINTS_TEST_ROOT";

/// A second process that runs one test of this file. Dropping this kills it.
struct Victim(Child);

impl Victim {
    fn start(test: &str, rig: &Rig) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        Self(command.arg(test).env(ROOT, &rig.root).stdout(Stdio::null()).spawn().unwrap())
    }

    /// The rig of the first process, if this is the second.
    fn rig() -> Option<Rig> {
        std::env::var_os(ROOT).map(|root| Rig::at(Path::new(&root)))
    }
}

impl Drop for Victim {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[tokio::test]
async fn a_killed_command_can_be_undone_without_the_users_later_edits() {
    if let Some(rig) = Victim::rig() {
        let _watch = rig.begin().watch(Scope::Anything).await;
        rig.write("file", "one\n2\n3\n");
        wait_until(async || false).await;
    }
    let rig = Rig::new("seq 3 >file");
    let victim = Victim::start("a_killed_command_can_be_undone", &rig);
    let checkpoints = rig.open("one");
    wait_until(async || checkpoints.diff(&[1]).await.unwrap().text.contains("+one")).await;
    drop(victim);
    rig.write("file", "one\n2\nmine\n");
    rig.write("notes", "mine\n");
    assert_eq!(paths(&checkpoints.undo(&[1]).await.unwrap()), ["file"]);
    assert_eq!(rig.read("file"), "1\n2\nmine\n");
}

#[tokio::test]
async fn a_killed_undo_is_finished_or_taken_back_before_the_next_watch() {
    if let Some(rig) = Victim::rig() {
        rig.open("one").undo(&[1]).await.unwrap();
        return;
    }
    for (users_edit, expected, is_undone) in
        [("true", "old\nold\nold\n", true), ("echo mine >c", "new\nnew\nmine\n", false)]
    {
        // The many files make the undo long enough for the kill to land inside it.
        let rig = Rig::new("mkdir between; echo old | tee a b c $(seq -f between/%g 500)");
        let checkpoints = rig.begin();
        rig.command(&checkpoints, "echo new | tee a b c between/*").await;
        let victim = Victim::start("a_killed_undo_is_finished", &rig);
        wait_until(async || rig.read("a") == "old\n").await;
        drop(victim);
        assert_eq!(rig.read("c"), "new\n");
        rig.sh(users_edit);

        let other = rig.open("two");
        rig.command(&other, "true").await;
        assert_eq!(rig.sh("cat a b c; ls -A"), format!("{expected}a\nb\nbetween\nc\n"));
        assert_eq!(rig.sh("ls -A between | wc -l").trim(), "500");
        assert_eq!(rig.sh("sort -u between/*"), rig.read("a"));
        assert_eq!(tasks(&other).await, []);
        assert_eq!(tasks(&checkpoints).await, [(1, is_undone)]);
    }
}
