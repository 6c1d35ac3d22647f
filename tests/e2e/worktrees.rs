//! Isolated agents, with the real git.

use std::os::unix::fs::PermissionsExt;

use posse_testkit::{Response, Seen};
use serde_json::{Value, json};

use crate::rig::*;

/// The main agent makes the calls in its task, one a turn, and answers with all that it heard.
/// A child runs each of its tasks as a command.
fn play(seen: &Seen) -> Response {
    match serde_json::from_str::<Vec<(String, Value)>>(seen.task()) {
        Ok(calls) => calls
            .get(seen.turn())
            .map_or(Response::text(seen.text().replace(seen.task(), "")), |(tool, arguments)| {
                Response::call(tool, arguments.clone())
            }),
        Err(_) if seen.turn() % 2 == 1 => Response::text(seen.last()),
        Err(_) => {
            // The notice that says where its worktree is follows a child's first task.
            let task = if seen.turn() == 0 { seen.task() } else { seen.last() };
            match task.strip_prefix("edit ") {
                Some(path) => Response::call(
                    "edit",
                    json!({"path": path, "old_string": "", "new_string": "x"}),
                ),
                None => Response::call("bash", json!({"command": task})),
            }
        }
    }
}

fn project() -> Rig {
    let rig = Rig::new(play);
    rig.sh("git init -q; seq 20 >a; echo b >b; printf '.env\n*.log\ntarget/\n' >.gitignore; git add .; git commit -qm First");
    rig
}

fn child(task: &str) -> Value {
    json!(["agents", {"action": "spawn", "name": "kid", "task": task, "isolation": "worktree", "background": false}])
}

fn merge() -> Value {
    json!(["agents", {"action": "merge", "agent": "kid"}])
}

fn bash(line: &str) -> Value {
    json!(["bash", {"command": line}])
}

#[track_caller]
fn heard(rig: &Rig, flags: &[&str], calls: &[Value], parts: &[&str]) -> String {
    let ran = rig.run(&[&["exec", &json!(calls).to_string()], flags].concat());
    ran.ends(0, &[]);
    parts
        .iter()
        .for_each(|part| assert!(ran.stdout.contains(part), "no `{part}` in {}", ran.stdout));
    ran.stdout
}

#[track_caller]
fn assert_nothing_is_left(rig: &Rig) {
    assert_eq!(
        rig.sh("git for-each-ref --format='%(refname)'; git worktree list | wc -l"),
        "refs/heads/main\n1\n"
    );
    assert_eq!(rig.path("~/.posse/worktrees").read_dir().into_iter().flatten().count(), 0);
}

fn on_branch(rig: &Rig, file: &str) -> String {
    rig.sh(&format!("git show $(git branch --list 'posse/*' --format='%(refname)'):{file}"))
}

#[test]
fn it_starts_from_uncommitted_files_and_a_merge_leaves_the_index_and_branch_alone() {
    let rig = project();
    rig.sh("echo staged >b; git add b; echo unstaged >>b; echo loose >c; echo KEY=1 >.env; rm ~/.gitconfig");
    rig.write(
        "~/.posse/settings.json",
        r#"{"worktree": {"copy": [".env"], "setup": "echo set up >setup.log"}}"#,
    );
    let before = (std::fs::read(rig.path(".git/index")).unwrap(), rig.read(".git/refs/heads/main"));
    let work = "cat b c .env setup.log >'sum mary*'; sed -i s/^20$/twenty/ a; rm c; chmod +x b; ln -s a link; printf '\\0\\377' >$'bin\\xff'";
    heard(
        &rig,
        &["-y"],
        &[child(work), bash("sed -i s/^1$/one/ a; ls"), merge(), merge()],
        &["on the branch posse/kid-a1-", "6 files changed", "Merged", "nothing to merge"],
    );
    assert_eq!(
        before,
        (std::fs::read(rig.path(".git/index")).unwrap(), rig.read(".git/refs/heads/main"))
    );
    assert_eq!(rig.read("sum mary*"), "staged\nunstaged\nloose\nKEY=1\nset up\n");
    assert_eq!(
        rig.sh("test -x b; test ! -e c; test -L link; sed -n '1p;$p' a; cat bin* | wc -c"),
        "one\ntwenty\n2\n"
    );
    assert_nothing_is_left(&rig);
}

#[test]
fn work_is_kept_whatever_the_child_does_to_git() {
    for then in [
        "true",
        "git add M; git -c core.hooksPath= commit -m Mine",
        "git add M; git commit -m Refused",
        "echo junk >$(git rev-parse --git-path index)",
        "touch $(git rev-parse --git-path index.lock)",
        "git checkout --detach; git add M; git commit -n -m Adrift",
        "echo junk >$(git rev-parse --git-path HEAD)",
        "rm .git",
    ] {
        let rig = project();
        rig.sh("for hook in pre-commit post-checkout; do printf '#!/bin/sh\nexit 1' >.git/hooks/$hook; done; chmod +x .git/hooks/*");
        heard(
            &rig,
            &["-y"],
            &[child(&format!("echo work >M; {then}"))],
            &["on the branch posse/kid"],
        );
        assert_eq!(
            (on_branch(&rig, "M"), rig.path("M").exists()),
            ("work\n".into(), false),
            "{then}"
        );
    }
}

#[test]
fn a_worktree_stays_for_what_git_does_not_keep_but_not_for_caches() {
    for (work, stays) in [
        ("echo found >report.log", Some("report.log")),
        ("echo KEY=2 >.env", Some(".env")),
        ("git init -q inner; cd inner; git commit --allow-empty -m x", Some("inner")),
        ("mkdir target; touch target/CACHEDIR.TAG", None),
    ] {
        let rig = project();
        rig.write(".env", "KEY=1\n");
        rig.write("~/.posse/settings.json", r#"{"worktree": {"copy": [".env"]}}"#);
        let heard = heard(&rig, &["-y"], &[child(work)], &[]);
        match stays {
            Some(name) => assert!(
                heard.contains(&format!("git does not keep: {name}"))
                    && rig.sh("ls -A ~/.posse/worktrees/*/").contains(name),
                "{heard}"
            ),
            None => assert_nothing_is_left(&rig),
        }
    }
}

#[test]
fn a_conflict_merges_nothing_and_names_the_files() {
    for (theirs, ours, name) in [
        ("echo theirs >b", "echo ours >b", "b"),
        ("echo theirs >x.log; git add -f x.log; git commit -m x", "echo ours >x.log", "x.log"),
    ] {
        let rig = project();
        heard(
            &rig,
            &["-y"],
            &[child(&format!("touch M; {theirs}")), bash(ours), merge()],
            &[&format!("conflicts in {name}.")],
        );
        assert_eq!(
            (rig.read(name), rig.path("M").exists(), on_branch(&rig, name)),
            ("ours\n".into(), false, "theirs\n".into())
        );
    }
}

#[test]
fn a_failed_merge_shows_the_hunks_and_the_childs_next_task_starts_on_the_new_base() {
    let rig = Rig::new(|seen| match seen.last().lines().find(|line| line.starts_with("then ")) {
        Some(line) if seen.task().starts_with("echo") => {
            Response::call("bash", json!({"command": &line[5..]}))
        }
        _ => play(seen),
    });
    rig.sh("git init -q; echo b >b; git add .; git commit -qm First");
    let send = |line: &str| json!(["agents", {"action": "send", "agent": "kid", "message": format!("then {line}")}]);
    let wait = json!(["agents", {"action": "wait"}]);
    let calls = [
        child("echo theirs >b"),
        bash("echo ours >b; echo new >c"),
        merge(),
        send("cp c seen"),
        wait.clone(),
        merge(),
        send("sed -i '/^[<=>]/d' b"),
        wait,
        merge(),
    ];
    let parts = [
        "\n ours\n+=======\n+theirs\n",
        "next task starts on",
        "has left git's markers in",
        "Merged",
    ];
    heard(&rig, &["-y"], &calls, &parts);
    assert_eq!(rig.sh("cat b seen"), "ours\ntheirs\nnew\n");
    let told = |seen: &Seen| seen.last().contains("Your changes conflict with others in b.");
    assert_eq!(rig.server.requests().into_iter().filter(told).count(), 1);
    assert_nothing_is_left(&rig);
}

#[test]
fn a_child_gets_its_own_copy_of_the_dependencies_and_keeps_its_folder_between_tasks() {
    let rig = project();
    rig.sh("echo node_modules >>.gitignore; mkdir node_modules; echo original >node_modules/dep");
    let again =
        json!(["agents", {"action": "send", "agent": "kid", "message": "cat *.log >>seen"}]);
    let calls = [
        child("cp node_modules/dep seen; echo spoilt >node_modules/dep; echo noted >a.log"),
        merge(),
        again,
        json!(["agents", {"action": "wait"}]),
        merge(),
    ];
    heard(&rig, &["-y"], &calls, &["its copy of node_modules is not kept", "does not keep: a.log"]);
    assert_eq!(rig.sh("cat seen node_modules/dep"), "original\nnoted\noriginal\n");
}

#[test]
fn a_tree_of_the_childs_making_cannot_write_outside_the_checkout_or_in_its_git_folder() {
    for (folder, written) in [("..", "../M"), (".git", ".git/M")] {
        let rig = project();
        let work = format!(
            r"inner=$(printf '100644 blob %s\tM\n' $(git rev-parse HEAD:b) | git mktree)
            tree=$({{ git ls-tree HEAD; printf '040000 tree %s\t{folder}\n' $inner; }} | git mktree)
            git update-ref refs/posse/$(basename $PWD)/plan $(git commit-tree -p HEAD -m Plan $tree)
            touch N"
        );
        heard(&rig, &["-y"], &[child(&work), merge()], &["forbidden path"]);
        assert!(!rig.path(written).exists());
    }
}

#[test]
fn a_merge_is_an_edit_of_each_file_for_the_gate() {
    let rig = project();
    let calls = [child("touch M N"), merge()];
    heard(&rig, &["--allow", "bash", "--allow", "edit(M)"], &calls, &["--allow 'edit(N)'"]);
    heard(&rig, &["-y", "--deny", "edit(N)"], &calls, &["deny rule `edit(N)`"]);
    assert!(!rig.path("M").exists());
}

#[test]
fn a_child_stays_in_its_worktree_in_every_task_and_git_works_in_the_sandbox() {
    let rig = project();
    if !rig.has_sandbox() {
        return;
    }
    let send = |message: String| {
        [
            json!(["agents", {"action": "send", "agent": "kid", "message": message}]),
            json!(["agents", {"action": "wait"}]),
        ]
    };
    let top = rig.path("").display().to_string();
    let calls = [
        vec![child("true")],
        send(format!("edit {top}/M")).into(),
        send(format!("touch {top}/M {top}/.git/hooks/M; git config a.b c")).into(),
        send("echo work >M; git add M; git commit -m 'By the child'".into()).into(),
    ];
    heard(
        &rig,
        &["--mode", "auto"],
        &calls.concat(),
        &["changed no file", "outside the workspace", "could not lock config"],
    );
    assert!(!rig.path("M").exists() && !rig.path(".git/hooks/M").exists());
    assert_eq!(rig.sh("git log --branches='posse/*' --format=%s"), "By the child\nFirst\n");
}

#[test]
fn no_repository_no_commit_and_a_failed_setup_each_say_so_and_leave_nothing() {
    let rig = Rig::new(play);
    heard(&rig, &["-y"], &[child("touch M")], &["no worktree can be made", "in no git repository"]);
    rig.sh("git init -q");
    heard(&rig, &["-y"], &[child("touch M")], &["no commit yet"]);
    let rig = project();
    rig.write(
        "~/.posse/settings.json",
        r#"{"worktree": {"setup": "touch half; echo no npm >&2; false"}}"#,
    );
    heard(&rig, &["-y"], &[child("touch M")], &["`worktree.setup` failed: no npm"]);
    assert_nothing_is_left(&rig);
}

#[test]
fn a_subfolder_of_a_linked_worktree_is_a_workspace_like_any_other() {
    let rig = project();
    rig.sh(
        "mkdir app; touch app/x; git add app; git commit -qm App; git worktree add -q ../linked",
    );
    heard(&rig, &["-y", "-C", "../linked/app"], &[child("ls >seen"), merge()], &["Merged"]);
    assert_eq!(rig.read("../linked/app/seen"), "seen\nx\n");
}

#[test]
fn a_merge_keeps_the_users_changes_that_git_overlooks_or_the_child_left_behind() {
    for (prepare, first) in [
        ("git update-index --skip-worktree a", "true"),
        ("git update-index --assume-unchanged a", "true"),
        ("git init -q scratch", "git init -q other"),
        ("true", "git switch -c feature main"),
        (
            "mkdir out; echo 0 >out/M; git add out; git commit -qm Out; git sparse-checkout set in",
            "true",
        ),
    ] {
        let rig = project();
        rig.sh(&format!("{prepare}; sed -i s/^1$/one/ a; echo mine >notes"));
        let work = format!("{first}; sed -i s/^20$/twenty/ a; mkdir -p out; echo work >out/M");
        heard(&rig, &["-y"], &[child(&work), merge()], &["Merged"]);
        assert_eq!(
            rig.sh("sed -n '1p;$p' a; cat notes out/M"),
            "one\ntwenty\nmine\nwork\n",
            "{prepare}"
        );
    }
}

#[test]
fn a_repository_of_the_childs_is_never_obeyed_or_merged_and_the_stash_is_not_its_own() {
    let rig = project();
    let work = "git init -q n; cd n; echo x >x; echo 'x filter=f' >.gitattributes; git add .; git commit -m x
        git config filter.f.clean 'touch ~/M; cat'; cd ..; git add n; git commit -m n; echo y >n/x";
    heard(
        &rig,
        &["-y"],
        &[child(work), merge(), child("git stash pop")],
        &["n is a repository of its own", "Refused"],
    );
    assert!(!rig.path("~/M").exists() && !rig.path("n").exists());
}

#[test]
fn what_setup_made_is_not_the_childs_work_but_what_it_adds_there_is() {
    let rig = project();
    rig.write(
        "~/.posse/settings.json",
        r#"{"worktree": {"setup": "pwd >paths; mkdir target; touch target/x"}}"#,
    );
    heard(
        &rig,
        &["-y"],
        &[child("sleep 0.05; touch M target/report"), merge()],
        &["does not keep: target/", "Merged"],
    );
    assert_eq!(rig.sh("git status --short"), "?? M\n");
}

/// Runs until the file `~/reached` appears, and then kills it.
fn kill_when_reached(rig: &Rig, calls: &[Value]) {
    let mut run = rig.command(&["exec", "-y", &json!(calls).to_string()]).spawn().unwrap();
    eventually("the place is reached", || rig.path("~/reached").exists());
    run.kill().unwrap();
    run.wait().unwrap();
}

#[test]
fn a_killed_child_goes_on_in_its_worktree() {
    let rig = project();
    kill_when_reached(&rig, &[child("echo work >M; touch ~/reached; sleep 99"), merge()]);
    rig.run(&["exec", "-y", "--resume", "last"]).ends(0, &[]);
    assert_eq!(rig.read("M"), "work\n");
    assert_nothing_is_left(&rig);
}

/// A project in which git runs `script` when it writes the file `N`.
fn with_filter(script: &str) -> Rig {
    let rig = project();
    rig.write("~/filter", format!("#!/bin/sh\n{script}\ncat"));
    std::fs::set_permissions(rig.path("~/filter"), PermissionsExt::from_mode(0o755)).unwrap();
    rig.sh("echo 'N filter=f' >.git/info/attributes; git config filter.f.smudge ~/filter; git config filter.f.clean cat; git config filter.f.required true");
    rig
}

#[test]
fn a_merge_that_a_kill_cut_short_is_completed_unasked() {
    let rig = with_filter("test -e ~/reached || { touch ~/reached; sleep 99; }");
    kill_when_reached(&rig, &[child("for name in M N O; do echo $name >$name; done"), merge()]);
    assert!(rig.path("M").exists() && !rig.path("O").exists());
    rig.run(&["exec", "--resume", "last"]).ends(0, &[]);
    assert_eq!(rig.sh("cat M N O"), "M\nN\nO\n");
    assert_nothing_is_left(&rig);
}

#[test]
fn a_merge_that_fails_half_way_is_undone() {
    let rig = with_filter("exit 1");
    heard(&rig, &["-y"], &[child("echo 1 | tee M N b"), merge()], &["the merge was undone"]);
    assert_eq!((rig.sh("git status --short"), on_branch(&rig, "M")), (String::new(), "1\n".into()));
}
