//! Agents' edits, commands, the user's own edits, undo, redo and kills, in an order that a seed picks.

use std::time::Duration;

use super::*;
use crate::rig::{assert_has, eventually, finish};

const FILES: usize = 3;
/// Everyone has lines of their own that are far apart, so no undo may collide.
const PLACES: usize = 12;
const BULK: usize = 30;

fn text_of(places: &[String]) -> String {
    places.iter().map(|place| format!("{place}\n-\n-\n-\n")).collect()
}

/// Runs posse, and kills it after `delay` unless it has ended.
fn killed(rig: &Rig, arguments: &[&str], delay: Duration) {
    let mut child = rig.command(arguments).spawn().unwrap();
    std::thread::sleep(delay);
    child.kill().unwrap();
    finish(child);
    eventually("its processes are gone", || rig.processes().is_empty());
}

fn count(rig: &Rig, record: &str) -> usize {
    let journal = rig.run(&["sessions", "export", "s"]).ends(0, &[]).stdout.clone();
    journal.matches(&format!("{{\"{record}\":")).count()
}

/// One task's change: the file, the place, and what was there before and after.
type Change = (usize, usize, String, String);

#[test]
fn the_users_bytes_are_never_lost() {
    for seed in 0..3 {
        let mut random = fastrand::Rng::with_seed(seed);
        let rig = Rig::new(obey);
        let place = |file, at| format!("f{file}p{at}z");
        let mut files: Vec<Vec<_>> =
            (0..FILES).map(|file| (0..PLACES).map(|at| place(file, at)).collect()).collect();
        (0..FILES).for_each(|file| rig.write(&format!("f{file}"), text_of(&files[file])));
        rig.run(&["exec", "--session-id", "s", "hello"]).ends(0, &[]);
        let (mut done, mut undone): (Vec<Change>, Vec<Change>) = Default::default();

        for step in 0..16 {
            let (file, action) = (random.usize(..FILES), random.usize(..6));
            let fresh = format!("s{step}z");
            if action == 0 {
                files[file][1 + 2 * random.usize(..PLACES / 2)] = fresh;
                rig.write(&format!("f{file}"), text_of(&files[file]));
            } else if action <= 2 {
                let at = 2 * random.usize(..PLACES / 2);
                let old = std::mem::replace(&mut files[file][at], fresh.clone());
                // The many new files make an undo long enough for a kill to land inside it.
                let prompt = match action {
                    1 => format!("edit f{file} {old} {fresh}"),
                    _ => format!("run sed -i s/{old}/{fresh}/ f{file}; touch {fresh}{{1..{BULK}}}"),
                };
                rig.run(&["exec", "-y", "--resume", "s", &prompt]).ends(0, &[]);
                done.push((file, at, old, fresh));
                undone.clear();
            } else {
                let is_redo = action == 5;
                let (from, to) =
                    if is_redo { (&mut undone, &mut done) } else { (&mut done, &mut undone) };
                if from.is_empty() {
                    continue;
                }
                let arguments = &["undo", "s", "--redo"][..2 + usize::from(is_redo)];
                let begun = count(&rig, "restoring");
                killed(&rig, arguments, Duration::from_millis(random.u64(0..250)));
                // The user goes on working before anything is finished.
                let at = 1 + 2 * random.usize(..PLACES / 2);
                let name = format!("f{file}");
                rig.write(&name, rig.read(&name).replace(&files[file][at], &fresh));
                files[file][at] = fresh;
                if count(&rig, "restoring") == begun {
                    rig.run(arguments).ends(0, &[]);
                } else {
                    rig.run(&["exec", "--resume", "s", "anything new?"]).ends(0, &[]);
                    assert_has(&last_request(&rig), &["The user has"]);
                }
                assert_eq!(count(&rig, "restored"), begun + 1, "seed {seed}");
                let change = from.pop().unwrap();
                files[change.0][change.1] =
                    if is_redo { change.3.clone() } else { change.2.clone() };
                to.push(change);
            }
            for (file, places) in files.iter().enumerate() {
                assert_eq!(
                    rig.read(&format!("f{file}")),
                    text_of(places),
                    "seed {seed}, step {step}"
                );
            }
            for name in rig.sh("ls -A").lines().filter(|name| !name.starts_with('f')) {
                let is_of_task = done.iter().any(|change| name.starts_with(&change.3));
                assert!(is_of_task, "seed {seed}, step {step}: {name}");
            }
        }
    }
}

#[test]
fn a_task_that_was_killed_is_undone_without_what_the_user_wrote_afterwards() {
    let rig = Rig::new(obey);
    let prompt = "run echo written >made; sleep 600";
    let mut child = rig.command(&["exec", "-y", prompt]).spawn().unwrap();
    // A span is a file with a number for a name, and it appears whole.
    let spans = "grep -als written ~/.posse/sessions/checkpoints/*/sessions/*/[0-9]* || true";
    eventually("the change is stored", || !rig.sh(spans).is_empty());
    child.kill().unwrap();
    finish(child);
    rig.write("mine", "mine");
    rig.run(&["undo"]).ends(0, &[]);
    assert_eq!(rig.sh("ls"), "mine\n");
}

/// So many files take seconds to undo, and a kill after the first lands long before the last.
const MANY_FILES: &str = "run touch f{1000..1999}";

#[test]
fn a_rewind_of_both_that_was_killed_is_finished_at_the_resume() {
    let rig = Rig::new(obey);
    let mut tty = open(&rig, &["--session-id", "s"]);
    task(&tty, "run touch earlier");
    task(&tty, MANY_FILES);
    tty.say("/rewind").sees("Go back to before").press("1").sees("What goes back?").press("1");
    eventually("the undo has begun", || !rig.path("f1000").exists());
    let session = tty.forked().unwrap_or(tty.child.id());
    rig.sh(&format!("kill -9 {session}"));
    tty.child.wait().unwrap();
    assert!(rig.path("f1999").exists());

    rig.run(&["exec", "--resume", "s", "instead"]).ends(0, &[]);
    assert_eq!(rig.sh("ls -A"), "earlier\n");
    let request = last_request(&rig);
    assert!(request.contains("touch earlier") && !request.contains("1999"), "{request}");
}

#[test]
fn repeating_a_killed_undo_finishes_it_and_says_so() {
    let rig = Rig::new(obey);
    rig.run(&["exec", "-y", "--session-id", "s", "run touch earlier"]).ends(0, &[]);
    rig.run(&["exec", "-y", "--resume", "s", MANY_FILES]).ends(0, &[]);
    let mut child = rig.command(&["undo"]).spawn().unwrap();
    eventually("the undo has begun", || !rig.path("f1000").exists());
    child.kill().unwrap();
    finish(child);
    assert_has(
        &rig.run(&["undo"]).ends(0, &[]).stdout,
        &["Finished the undo that was interrupted."],
    );
    assert_eq!(rig.sh("ls -A"), "earlier\n");
}
