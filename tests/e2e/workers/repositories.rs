//! How code gets to a worker and back.

use super::*;

#[test]
fn large_files_travel_in_pieces_both_ways() {
    let Some(cluster) = Cluster::start() else { return };
    let _worker = cluster.worker("far", &[]);
    let rig = project(obey);
    rig.sh("head -c 3000000 /dev/urandom >there");
    let task = "head -c 2500000 /dev/urandom >back; sha1sum there back >sums";
    cluster.map(&rig, &["-y"], &[task]).ends(0, &[]);
    rig.sh("sha1sum -c sums");
}

#[test]
fn a_change_outside_the_workspace_is_refused_and_the_agent_goes_on() {
    let Some(cluster) = Cluster::start() else { return };
    let _worker = cluster.worker("far", &["-y"]);
    let rig = project(obey);
    rig.sh("mkdir sub; touch sub/kept; git add .; git commit -qm Sub");
    let ran = cluster.map(
        &rig,
        &["-y", "-C", "sub"],
        &["echo bad >../a; touch lost\ncat ../a; touch new"],
    );
    assert_has(&ran.ends(0, &[]).stdout, &["refused: a is outside the workspace", "| first"]);
    assert_eq!(rig.sh("git status --short"), "?? sub/new\n");
}

#[test]
fn what_cannot_work_is_named_before_any_request() {
    let Some(mut cluster) = Cluster::start() else { return };
    let rig = project(obey);
    cluster
        .map(&rig, &["-y"], &["true"])
        .ends(2, &["has no worker", "posse worker --queue builds"]);
    let _worker = cluster.worker("far", &[]);
    rig.write(
        "~/.posse/settings.json",
        r#"{"worktree": {"setup": "echo no such package; exit 3"}}"#,
    );
    cluster
        .map(&rig, &["-y"], &["true"])
        .ends(1, &["the worker far", "worktree.setup", "no such package"]);
    eventually("its slot is free", || {
        cluster.run(&rig, &["workers", "builds"]).stdout.contains(" 0/")
    });
    cluster.kill_server();
    cluster
        .map(&rig, &["-y"], &["true"])
        .ends(2, &["cannot reach Temporal at 127.0.0.1", "start-dev"]);
    assert!(rig.server.requests().is_empty());
}
