//! How code gets to a worker and back.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::process::Stdio;

use super::*;

/// Serves the repository of `origin` on loopback, and gives its address.
fn serve(origin: &Rig) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("git://{}/project", listener.local_addr().unwrap());
    let mut daemon = origin.program("git");
    daemon.args(["daemon", "--inetd", "--export-all", "--log-destination=none", "--base-path=.."]);
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten().map(OwnedFd::from) {
            daemon.stdin(stream.try_clone().unwrap()).stdout(stream).stderr(Stdio::null());
            let spawned = daemon.spawn();
            // The client waits until every copy of the socket is closed.
            daemon.stdin(Stdio::null()).stdout(Stdio::null());
            spawned.unwrap().wait().unwrap();
        }
    });
    address
}

/// A clone whose packs are not compressed, so that their text can be found in Temporal.
fn clone_of(source: &str) -> Rig {
    let rig = Rig::new(obey);
    rig.sh(&format!("git clone -q -c core.compression=0 -c fetch.unpackLimit=100 {source} ."));
    rig.sh("git repack -qadF");
    rig
}

#[test]
fn only_what_the_remote_lacks_travels_unless_the_fetch_fails() {
    let Some(cluster) = Cluster::start() else { return };
    let worker = cluster.worker("far", &[]);
    let origin = project(obey);
    origin.sh("echo text-published >published; git add .; git commit -qm Second");
    let address = serve(&origin);
    let rig = clone_of(&address);
    rig.sh("echo text-unpushed >unpushed; git add .; git commit -qm Third; echo text-dirty >dirty");
    let task = "sha1sum published unpushed dirty >sums; git log --format=%s | grep -c 'First'";
    assert_eq!(answers(&cluster.map(&rig, &["-y"], &[task])), ["1"]);
    rig.sh("sha1sum -c sums; rm sums");
    let texts = ["text-published", "text-unpushed", "text-dirty"];
    assert_eq!(texts.map(|text| cluster.has_stored(text)), [false, true, true]);

    // The cache has nothing of a session's, and no command can change it.
    let cache = "cd ~/.posse/worker/caches/*";
    let listed =
        worker.machine.sh(&format!("{cache}; git cat-file --batch-all-objects --batch | cat -v"));
    assert!(listed.contains("text-published") && !listed.contains("text-unpushed"), "{listed}");
    let cache = worker.machine.sh(&format!("{cache}; pwd"));
    let fingerprint =
        || worker.machine.sh(&format!("find {} -type f | xargs sha1sum", cache.trim()));
    let before = fingerprint();
    let task =
        format!("c={}; touch $c/objects/new; echo >>$c/config; rm -rf $c/objects/*", cache.trim());
    cluster.map(&rig, &["-y"], &[&task]).ends(0, &[]);
    assert_eq!(fingerprint(), before);

    let shallow = clone_of(&format!("--depth 1 {address}"));
    let task = "git log --format=%s | tail -1; sha1sum published >sums";
    assert_eq!(answers(&cluster.map(&shallow, &["-y"], &[task])), ["Second"]);
    shallow.sh("sha1sum -c sums");
    assert!(!cluster.has_stored("text-published"));

    rig.sh(&format!("git remote set-url origin {address}-gone"));
    let ran = cluster.map(&rig, &["-y"], &["sha1sum published >sums"]);
    ran.ends(0, &["the worker far gets the whole repository", "git fetch", "project-gone"]);
    rig.sh("sha1sum -c sums");
    assert!(cluster.has_stored("text-published"));

    // No worker can fetch from a folder here.
    let shallow = clone_of(&format!("--depth 1 file://{}", origin.path("").display()));
    assert_eq!(answers(&cluster.map(&shallow, &["-y"], &[task])), ["Second"]);
    shallow.sh("sha1sum -c sums");
}

#[test]
fn tags_branches_and_the_users_own_ignore_rules_travel_and_filters_are_named() {
    let Some(cluster) = Cluster::start() else { return };
    let _worker = cluster.worker("far", &[]);
    let origin = project(obey);
    origin
        .sh("git tag -am Release v1.0; git branch stable; echo '*.bin filter=lfs' >.gitattributes");
    origin.sh("touch model.bin; git add .; git commit -qm Second");
    let rig = clone_of(&serve(&origin));
    rig.write("~/.config/git/ignore", ".venv");
    rig.sh("echo /notes >>.git/info/exclude");
    let task = "git describe --abbrev=0\ngit diff --name-only origin/stable -- '*.bin'\n\
        touch .venv notes kept; git status --short";
    let ran = cluster.map(&rig, &["-y"], &[task]);
    assert_eq!(answers_in(ran.stdout.trim_end()), ["v1.0", "model.bin", "?? kept"]);
    ran.ends(0, &["workers run no git filter", "model.bin"]);
}

#[test]
fn a_repository_over_the_limit_is_refused_with_its_cause() {
    let Some(cluster) = Cluster::start() else { return };
    let _worker = cluster.worker("far", &[]);
    let origin = project(obey);
    let address = serve(&origin);
    let rig = clone_of(&address);
    rig.sh("head -c 101M /dev/zero >large; git add .; git commit -qm Large");
    let ran = cluster.map(&rig, &["-y"], &["true"]);
    ran.ends(1, &["over 100 MiB", "Push them to a remote"]);
    rig.sh(&format!("git remote set-url origin {address}-gone"));
    cluster.map(&rig, &["-y"], &["true"]).ends(1, &["over 100 MiB", "git fetch", "project-gone"]);
    assert!(rig.server.requests().is_empty());
}

#[test]
fn a_history_far_over_the_limit_is_refused_before_it_is_packed() {
    let Some(cluster) = Cluster::start() else { return };
    let _worker = cluster.worker("far", &[]);
    let rig = project(obey);
    rig.sh("truncate -s 410M large; git -c core.looseCompression=0 add large; git commit -qm Add");
    rig.sh("git rm -q large; git commit -qm Remove");
    let ran = cluster.map(&rig, &["-y"], &["true"]);
    ran.ends(1, &["take 410 MiB, which is over 100 MiB", "Push them to a remote"]);
}

#[test]
fn files_folders_links_and_modes_can_take_each_others_places() {
    let Some(cluster) = Cluster::start() else { return };
    let _worker = cluster.worker("far", &[]);
    let rig = project(obey);
    rig.sh("mkdir folder gone; touch folder/in gone/in tool; ln -s gone link; git add .; git commit -qm More");
    let task = "rm -r a folder gone link; mkdir a link; echo x | tee a/in link/in >folder; chmod +x tool\n\
        ls {}\n\
        rm -r a; ln -s folder a";
    let ran = cluster.map(&rig, &["-y"], &[task]);
    assert!(!answers(&ran)[1].contains("gone"), "{ran:#?}");
    assert_eq!(
        rig.sh("test -x tool -a ! -e gone; readlink a; cat folder link/in"),
        "folder\nx\nx\n"
    );
}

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
fn a_change_far_over_the_limit_is_dropped_and_the_agent_goes_on() {
    let Some(cluster) = Cluster::start() else { return };
    let _worker = cluster.worker("far", &[]);
    let rig = project(obey);
    let task = "echo kept >b\necho lost >a; truncate -s 100G huge; echo said\ncat a b; ls";
    let ran = cluster.map(&rig, &["-y"], &[task]);
    let results = answers(&ran);
    assert_has(results[1], &["its changes are dropped", "over 100 MiB", "said"]);
    assert_eq!(results[2], r"first\nkept\na\nb");
    assert_eq!(rig.sh("git status --short"), "?? b\n");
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
        &["echo bad >../a; touch lost\ncat ../a; touch new\necho bad >../a; touch lost\ncat ../a"],
    );
    for pair in answers(&ran).chunks(2) {
        assert_has(pair[0], &["refused: a is outside the workspace"]);
        assert_has(pair[1], &["first"]);
    }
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
