//! Maps, the user's saves and kills, all at once on one set of files.
//!
//! `POSSE_SEEDS=200` runs more seeds, and `POSSE_SEED=17` only one.

use std::fs::OpenOptions;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use super::*;
use crate::rig::{eventually, finish};

const FILES: [&str; 3] = ["one", "two", "three"];
const ITEMS: usize = 8;

/// After a kill or a conflict they do their task again, which starts from the worktree's base.
fn diligent_workers() -> Rig {
    Rig::new(|seen| {
        let has_run = matches!(seen.messages.last(), Some(SeenMessage::Tool { .. }));
        if has_run && !seen.last().contains("nterrupted") {
            return Response::text("It is done.");
        }
        Response::call("bash", json!({"command": seen.task().lines().next()}))
    })
}

/// Appends lines to the files until told to stop, and gives each with its file.
fn keep_saving(rig: &Rig, mut random: fastrand::Rng, is_over: &AtomicBool) -> Vec<(usize, String)> {
    let mut saved = Vec::new();
    while !is_over.load(Ordering::Relaxed) && saved.len() < 60 {
        let (file, line) = (random.usize(..FILES.len()), format!("user {}", saved.len()));
        let mut open = OpenOptions::new().append(true).open(rig.path(FILES[file])).unwrap();
        // A slow save has the file open for a while before it writes.
        if cfg!(target_os = "linux") && random.bool() {
            sleep(Duration::from_millis(random.u64(..30)));
        }
        open.write_all(format!("{line}\n").as_bytes()).unwrap();
        drop(open);
        saved.push((file, line));
        sleep(Duration::from_millis(random.u64(..120)));
    }
    saved
}

/// Runs a map to its end through several kills, and gives the lines that it must have added.
fn keep_killing(rig: &Rig, name: &str, mut random: fastrand::Rng) -> Vec<(usize, String)> {
    let mut lines = Vec::new();
    let mut items = Vec::new();
    for number in 0..ITEMS {
        let line = format!("{name} {number}");
        let first = random.usize(..FILES.len());
        let mut commands = Vec::new();
        for file in (first..FILES.len()).take(random.usize(1..3)) {
            // Some add their line at the top, where they conflict, and some at a place of their own.
            let place =
                if random.bool() { "1".to_owned() } else { format!("/^{}$/", 10 + 10 * number) };
            commands.push(format!("git show HEAD:{0} | sed '{place}a {line}' >{0}", FILES[file]));
            lines.push((file, line.clone()));
        }
        items.push(commands.join("; "));
    }
    let checks = [&[][..], &["--check", "true"], &["--final-check", "true"]][random.usize(..3)];
    let flags = [&["-y", "--isolate", "-j3", "--session-id", name], checks].concat();
    let start = map_arguments(&flags, &items.iter().map(String::as_str).collect::<Vec<_>>());
    let resume = vec!["map", "-y", "--resume", name];

    let has_begun = || rig.server.requests().iter().any(|seen| seen.task().contains(name));
    for arguments in [&start, &resume, &resume, &resume, &resume] {
        let mut run = rig.command(arguments).spawn().unwrap();
        eventually("the map begins", has_begun);
        sleep(Duration::from_millis(random.u64(..900)));
        if random.u8(..4) == 0 {
            let id = nix::unistd::Pid::from_raw(run.id() as i32);
            nix::sys::signal::kill(id, nix::sys::signal::Signal::SIGINT).unwrap();
        } else {
            run.kill().unwrap();
        }
        run.wait().unwrap();
    }
    rig.run(&resume).ends(0, &[]);
    lines
}

#[test]
fn no_line_is_lost_or_doubled() {
    let number = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    let seeds =
        number("POSSE_SEED").map_or(0..number("POSSE_SEEDS").unwrap_or(3), |seed| seed..seed + 1);
    for seed in seeds {
        eprintln!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let rig = committed(diligent_workers(), "seq 99 | tee one two three");
        let is_over = AtomicBool::new(false);
        let [for_user, for_left, for_right] = [(); 3].map(|()| random.fork());
        let expected = std::thread::scope(|scope| {
            let user = scope.spawn(|| keep_saving(&rig, for_user, &is_over));
            let left = scope.spawn(|| keep_killing(&rig, "left", for_left));
            let right = keep_killing(&rig, "right", for_right);
            let left = left.join().unwrap();
            is_over.store(true, Ordering::Relaxed);
            [user.join().unwrap(), left, right].concat()
        });
        for (file, name) in FILES.iter().enumerate() {
            let added = expected.iter().filter(|(to, _)| *to == file).map(|(_, line)| line.clone());
            let mut wanted: Vec<_> = added.chain((1..100).map(|line| line.to_string())).collect();
            let mut found: Vec<_> = rig.read(name).lines().map(str::to_owned).collect();
            wanted.sort();
            found.sort();
            assert_eq!(found, wanted, "seed {seed}, file {name}");
        }
        assert_eq!(
            rig.sh("git status --short | cut -c4- | grep -vxE 'one|two|three' || true"),
            "",
            "seed {seed}"
        );
        assert_eq!(rig.sh("git branch; git worktree list | wc -l"), "* main\n1\n", "seed {seed}");
    }
}

#[test]
fn two_maps_on_one_file_both_land_whole() {
    let rig = project("seq 700 >list");
    let start = |first: usize| {
        let items: Vec<_> =
            (first..first + 30).map(|n| format!("sed -i s/^{n}0$/edit/ list")).collect();
        let items: Vec<_> = items.iter().map(String::as_str).collect();
        rig.command(&map_arguments(&["-y", "--isolate"], &items)).spawn().unwrap()
    };
    for run in [start(1), start(31)] {
        finish(run).ends(0, &["30 passed"]);
    }
    assert_eq!(rig.sh("grep -c edit list; wc -l <list"), "60\n700\n");
    assert_nothing_is_left(&rig);
}

/// A project in which a merge stops at the file `b` until `~/go-on` exists. It has written `a` then.
fn pausing_at_b() -> Rig {
    let rig = committed(workers(|_, _| Some(KEEP_BOTH.into())), "seq 9 | tee a b");
    let pause = "tee ~/smudged; if grep -q nine ~/smudged; then touch ~/paused; until test -e ~/go-on; do sleep 0.01; done; fi";
    rig.sh(&format!(
        "echo 'b filter=f' >.git/info/attributes; git config filter.f.smudge '{pause}'"
    ));
    rig
}

#[test]
fn a_save_in_the_middle_of_a_merge_is_kept() {
    // The second is at the same place as the item's change, so the merge is undone and made again.
    for save in ["s/1/mine/", "s/9/mine/"] {
        let rig = pausing_at_b();
        let run = rig
            .command(&map_arguments(&["-y", "--isolate"], &["sed -i s/9/nine/ a b"]))
            .spawn()
            .unwrap();
        eventually("the merge pauses", || rig.path("~/paused").exists());
        rig.sh(&format!("grep nine a; sed -i {save} b; sed -i s/1/mine/ a; touch ~/go-on"));
        finish(run).ends(0, &[]);
        assert_eq!(
            rig.sh("grep -h '[a-z]' b a | tr '\\n' ' '; ls -A"),
            "mine nine mine nine .git\na\nb\n",
            "{save}"
        );
    }
}

#[test]
fn a_merge_that_a_kill_cut_short_is_finished_by_the_next_posse_and_not_done_again() {
    let rig = pausing_at_b();
    let flags = ["-y", "--isolate", "--session-id", "killed"];
    let mut run = rig.command(&map_arguments(&flags, &["echo nine | tee -a a b"])).spawn().unwrap();
    eventually("the merge pauses", || rig.path("~/paused").exists());
    run.kill().unwrap();
    run.wait().unwrap();
    rig.sh("echo mine >>a; touch ~/go-on");
    map(&rig, &[], &["tail -n1 b >seen"]).ends(0, &[]);
    assert_eq!(
        rig.run(&["map", "-y", "--resume", "killed"]).ends(0, &[]).stdout,
        "completed\techo nine | tee -a a b\tIt is done.\n"
    );
    assert_eq!(rig.sh("grep '[a-z]' a b seen"), "a:nine\na:mine\nb:nine\nseen:nine\n");
    assert_eq!(rig.server.requests().len(), 4);
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_that_is_open_for_writing_is_not_replaced_under_its_writer() {
    let rig = project("seq 9 >a");
    let mut open = OpenOptions::new().append(true).open(rig.path("a")).unwrap();
    let run =
        rig.command(&map_arguments(&["-y", "--isolate"], &["sed -i s/1/one/ a"])).spawn().unwrap();
    let turns = rig.path(".git/posse/turns");
    eventually("the item tries to land", || {
        std::fs::read_dir(&turns).is_ok_and(|mut all| all.next().is_some())
    });
    sleep(Duration::from_millis(300));
    open.write_all(b"mine\n").unwrap();
    drop(open);
    finish(run).ends(0, &[]);
    assert_eq!(rig.sh("grep '[a-z]' a"), "one\nmine\n");
}
