//! What one item of an isolated map costs, beside one `git status`: `cargo bench --bench items`.
//!
//! Numbers after `--` choose other sizes of the repository. It reads `/proc`, so it needs Linux.

#![allow(clippy::unwrap_used, clippy::disallowed_methods, reason = "a benchmark starts programs")]
#![allow(dead_code, reason = "the rig is shared with the end-to-end tests")]

#[path = "../e2e/rig.rs"]
mod rig;

use std::collections::HashMap;
use std::sync::mpsc::sync_channel;
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use posse_testkit::Response;
use serde_json::json;

use rig::{Rig, finish};

/// The cost of an item is the mean over so many, from each of these on.
const SPAN: usize = 50;
const STARTS: [usize; 2] = [10, 1000];
const WIDTH: &str = "2";
const STATUS_RUNS: u32 = 20;
/// The unit of the times in `/proc`.
const TICK: Duration = Duration::from_millis(10);

/// The CPU time of the process `root` and of all its descendants, living or not.
fn cpu_of_tree(root: u32) -> Duration {
    let mut all: HashMap<u32, (u32, u32)> = HashMap::new();
    for entry in std::fs::read_dir("/proc").unwrap().flatten() {
        let Ok(id) = entry.file_name().to_string_lossy().parse() else { continue };
        let Ok(stat) = std::fs::read_to_string(entry.path().join("stat")) else { continue };
        let fields: Vec<_> = stat.rsplit(") ").next().unwrap().split(' ').collect();
        let ticks = fields[11..15].iter().map(|field| field.parse::<u32>().unwrap()).sum();
        all.insert(id, (fields[1].parse().unwrap(), ticks));
    }
    let ancestors = |id: u32| std::iter::successors(Some(id), |id| Some(all.get(id)?.0));
    let tree = all.iter().filter(|(id, _)| ancestors(**id).any(|ancestor| ancestor == root));
    TICK * tree.map(|(_, (_, ticks))| ticks).sum::<u32>()
}

fn cpu_of_status(rig: &Rig) -> Duration {
    let cpu = || {
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
        Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds() as u64)
    };
    let before = cpu();
    for _ in 0..STATUS_RUNS {
        finish(rig.program("git").arg("status").spawn().unwrap()).ends(0, &[]);
    }
    (cpu() - before) / STATUS_RUNS
}

/// `dependencies` is the number of files in `node_modules`.
fn measure(files: usize, dependencies: usize) {
    let path = |number: usize| format!("d{}/f{number}", number / 100);
    let (tell, reached) = sync_channel(0);
    let rig = Rig::new(move |seen| {
        let number: usize = seen.task().parse().unwrap();
        if seen.turn() > 0 {
            return Response::text("done");
        }
        if STARTS.iter().any(|start| [*start, start + SPAN].contains(&number)) {
            tell.send(()).unwrap();
        }
        Response::call("bash", json!({"command": format!("echo more >>{}", path(number))}))
    });
    (0..files).for_each(|number| rig.write(&path(number), format!("{number}\n").repeat(50)));
    (0..dependencies).for_each(|number| rig.write(&format!("node_modules/{}", path(number)), "1"));
    rig.write(".gitignore", "node_modules\n");
    rig.sh(
        "git init -q; git config gc.auto 0; git add .; git commit -qm Files; sleep 2; git status",
    );
    let status = cpu_of_status(&rig);
    println!(
        "{files} files and {dependencies} of dependencies: one git status takes {status:.1?} of CPU"
    );

    // Some items follow the last span, so that the end of the run is no part of it.
    let items: Vec<_> = (0..STARTS[1] + SPAN + 10).map(|number| number.to_string()).collect();
    let mut command = rig.command(&["map", "-y", "--isolate", "-j", WIDTH, "{item}"]);
    let run = command.args(items).spawn().unwrap();
    for start in STARTS {
        let [before, after] =
            [(); 2].map(|()| reached.recv().map(|()| cpu_of_tree(run.id())).unwrap());
        let item = (after - before) / SPAN as u32;
        let worktrees = rig.path("~/.posse/worktrees").read_dir().unwrap().count();
        let size = rig.sh("du -cm --summarize ~/.posse/worktree* 2>/dev/null | tail -n1 | cut -f1");
        println!(
            "  from item {start}: {item:.1?} an item, or {:.1} statuses; {worktrees} worktrees in {} MiB",
            item.div_duration_f64(status),
            size.trim()
        );
    }
    finish(run).ends(0, &[]);
}

fn main() {
    let chosen: Vec<usize> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    if chosen.is_empty() {
        measure(5000, 0);
        measure(50_000, 0);
        measure(5000, 20_000);
    }
    chosen.into_iter().for_each(|files| measure(files, 0));
}
