//! What a checkpoint costs, beside `git status`: `cargo bench --bench checkpoints [-- FILES]`.

#![allow(clippy::unwrap_used, clippy::disallowed_methods, reason = "a benchmark starts programs")]

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use posse_process::{LocalProcesses, Options};
use posse_workspace::{CheckpointOptions, Checkpoints, Scope};

fn sh(folder: &Path, line: &str) {
    let mut command = Command::new("sh");
    command.args(["-ec", line]).current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null");
    assert!(command.output().unwrap().status.success(), "{line}");
}

async fn median(runs: usize, mut run: impl AsyncFnMut()) -> Duration {
    let mut times = Vec::new();
    for _ in 0..runs {
        let began = Instant::now();
        run().await;
        times.push(began.elapsed());
    }
    times.sort();
    times[runs / 2]
}

/// Watches one call, which appends a line to `changed`.
async fn call(checkpoints: &Arc<Checkpoints>, scope: Scope, changed: Option<&Path>) {
    let watch = checkpoints.watch(scope).await;
    assert!(watch.notices().is_empty(), "{:?}", watch.notices());
    if let Some(file) = changed {
        fs::write(file, fs::read_to_string(file).unwrap() + "more\n").unwrap();
    }
    watch.end().await;
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let files = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(50_000);
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().canonicalize().unwrap();
    let workspace = root.join("project");
    for number in 0..files {
        let folder = workspace.join(format!("d{}/e{}", number / 1000, number / 20));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(format!("f{number}")), format!("line {number}\n").repeat(200))
            .unwrap();
    }
    fs::write(workspace.join(".gitignore"), "/target\n*.log\n.env\n").unwrap();
    let commit = "git -c gc.auto=0 -c user.name=A -c user.email=a@b commit -qm Files";
    sh(&workspace, &format!("git init -q; git add .; {commit}; sleep 1; git status; sync"));

    let options = CheckpointOptions {
        folder: root.join("checkpoints"),
        workspace: workspace.as_path().into(),
        session: "bench".to_owned(),
        home: None,
        secrets: Vec::new(),
    };
    let processes = Arc::new(LocalProcesses::new(Options { shell: None, watchdog: None }).unwrap());
    let open = || Checkpoints::new(options.clone(), processes.clone());
    let checkpoints = open();
    let file = workspace.join("d0/e0/f0");

    let status = median(9, async || sh(&workspace, "git status")).await;
    println!("git status on {files} files: {status:.1?}");
    println!("Each row but the last has the checkpoints before and after one call.");
    let show = |what: &str, time: Duration| {
        println!("{what}: {time:.1?} ({:.2} times git status)", time.div_duration_f64(status));
    };
    show(
        "the first command",
        median(1, async || call(&checkpoints, Scope::Anything, None).await).await,
    );
    for (what, scope, changed) in [
        ("a command that changes nothing", Scope::Anything, None),
        ("a command that changes a file", Scope::Anything, Some(&*file)),
        ("an edit", Scope::Paths(vec![file.clone()]), Some(&*file)),
    ] {
        show(what, median(9, async || call(&checkpoints, scope.clone(), changed).await).await);
    }
    show(
        "the first command of a later run",
        median(9, async || call(&open(), Scope::Anything, None).await).await,
    );
    show(
        "undo",
        median(1, async || assert_eq!(checkpoints.undo(&[0]).await.unwrap().len(), 1)).await,
    );
}
