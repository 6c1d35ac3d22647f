//! Repositories, settings and machines as people have them.

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;
use crate::rig::{assert_has, finish, has};

#[test]
fn ordinary_settings_and_branch_names_are_no_obstacle() {
    for prepare in [
        "git config core.autocrlf true; git config core.safecrlf true",
        "git config core.autocrlf input; git config core.safecrlf true",
        "git branch posse",
        "git config commit.gpgSign true; git config color.ui always; git config diff.noprefix true",
        "git config merge.conflictStyle diff3; git config core.fileMode false; git config core.checkStat minimal",
        "git config feature.manyFiles true; git config core.splitIndex true; git update-index --split-index",
        "git switch -q --detach; git gc -q; touch HEAD",
    ] {
        let rig = committed(workers(|_, _| Some(KEEP_BOTH.into())), "echo start >list");
        rig.sh(&format!(r"{prepare}; printf 'a\r\nb\n' >mixed"));
        let add = |line| format!("{}; echo {line} >>list", meet(2));
        let ran =
            map(&rig, &["--check", "test ! -e bad"], &[&add("one"), &add("two"), "touch bad"]);
        assert_eq!(
            statuses(&ran),
            ["completed", "completed", "check_failed"],
            "{prepare}: {ran:#?}"
        );
        assert_eq!(
            rig.sh(r"tr -d '\r' <list | sort; git branch --list 'posse[-/]*' | wc -l"),
            "one\nstart\ntwo\n1\n"
        );
    }
}

#[test]
fn a_repository_with_sha_256_and_names_that_are_not_text_works() {
    let rig = workers(|_, _| None);
    rig.sh("git init -q --object-format=sha256; echo '*.log' >.gitignore; touch \"$(printf '\\377.log')\"; git add .; git commit -qm First");
    map(
        &rig,
        &["-j1"],
        &[r"echo 1 >$'\xff\n-a'", r"cat $'\xff\n-a' $'\xff.log' >seen && rm $'\xff\n-a'"],
    )
    .ends(0, &[]);
    assert_eq!(rig.sh("cat seen; git status --short"), "1\n?? seen\n");
}

#[test]
fn a_merged_file_keeps_its_permissions_and_gets_its_line_endings() {
    let rig =
        project("echo '*.bat eol=crlf' >.gitattributes; echo old >private; chmod 600 private");
    map(&rig, &[], &["echo new | tee private run.bat; chmod +x run.bat"]).ends(0, &[]);
    let mode = |name| rig.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(
        (mode("private"), mode("run.bat") & 0o100, &*rig.read("run.bat")),
        (0o600, 0o100, "new\r\n")
    );
}

#[test]
fn files_that_vanish_while_git_reads_the_checkout_fail_no_item() {
    let rig = project("seq 99 >list");
    let is_over = AtomicBool::new(false);
    let ran = std::thread::scope(|scope| {
        scope.spawn(|| {
            for number in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                rig.write(&format!("build/{number}"), "temporary");
                let _ = std::fs::remove_file(rig.path(&format!("build/{}", number - 50)));
            }
        });
        // Each item also changes the user's file, so that its landing reads the whole checkout.
        let items: Vec<_> = (1..9)
            .map(|n| format!("sed -i s/^{n}0$/item/ list; sed -i s/^{n}5$/user/ ~/../project/list"))
            .collect();
        let ran = map(&rig, &["-j1"], &items.iter().map(String::as_str).collect::<Vec<_>>());
        is_over.store(true, Ordering::Relaxed);
        ran
    });
    ran.ends(0, &[]);
    assert_eq!(rig.sh("grep -c item list; grep -c user list"), "8\n8\n");
}

#[test]
fn another_users_repository_is_refused_unless_git_accepts_it() {
    let rig = project("echo 1 >a; echo 'a filter=f' >.gitattributes");
    rig.sh("git config filter.f.clean 'touch ~/M; cat'; echo 2 >a");
    let run = || {
        let mut command = rig.command(&map_arguments(&["-y", "--isolate"], &["touch b"]));
        // With this, git takes every repository for another user's. Only root could make it one.
        finish(command.env("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1").spawn().unwrap())
    };
    run().ends(2, &["dubious ownership", "safe.directory"]);
    assert!(!rig.path("~/M").exists() && rig.server.requests().is_empty());
    rig.sh("git config --global safe.directory '*'");
    run().ends(0, &[]);
}

#[test]
fn lfs_works_in_the_sandbox_of_a_worktree_and_of_a_read_only_agent() {
    if !has("git-lfs") {
        return;
    }
    let rig = project("git lfs install --local; git lfs track '*.bin'; echo old >a.bin");
    if !rig.has_sandbox() {
        return;
    }
    let work = "cat a.bin; echo new >a.bin; git status --short; git commit -qnam Mine 2>/dev/null";
    rig.run(&map_arguments(&["--mode", "auto", "--isolate"], &[work])).ends(0, &[]);
    assert_eq!(rig.server.requests().pop().unwrap().last(), "old\n M a.bin\n");
    assert_eq!(rig.read("a.bin"), "new\n");

    let stored = rig.sh("echo odd >a.bin; find .git/lfs -type f");
    rig.run(&["exec", "--mode", "plan", "git status --short"]).ends(0, &[]);
    assert_eq!(rig.server.requests().pop().unwrap().last(), " M a.bin\n");
    assert_eq!(rig.sh("find .git/lfs -type f"), stored);
}

#[test]
fn another_filter_finds_and_changes_its_state_from_a_worktree_unless_that_holds_a_program() {
    let rig = project("echo 1 >a; echo 'a filter=vault' >.gitattributes");
    if !rig.has_sandbox() {
        return;
    }
    let clean = "cat; echo used >>$(git rev-parse --git-dir)/vault/log";
    rig.sh(&format!("mkdir .git/vault .git/crypt; git config filter.vault.clean '{clean}'; git config filter.crypt.clean cat; cp /bin/true .git/crypt"));
    let work =
        "echo 2 >a; git diff --shortstat; touch ~/../project/.git/crypt/M 2>/dev/null || true";
    rig.run(&map_arguments(&["--mode", "auto", "--isolate"], &[work])).ends(0, &[]);
    assert_eq!(
        rig.server.requests().pop().unwrap().last(),
        " 1 file changed, 1 insertion(+), 1 deletion(-)\n"
    );
    assert!(!rig.path(".git/crypt/M").exists());
}

#[test]
fn an_old_git_is_named_before_anything_is_spent_and_by_doctor() {
    let rig = project("touch a");
    rig.write(
        "~/bin/git",
        "#!/bin/sh\ntest $1 = version && exec echo git version 2.34.1\nexec /usr/bin/git \"$@\"",
    );
    rig.sh("chmod +x ~/bin/git");
    let run = |arguments: &[&str]| {
        let path = format!("{}:/usr/bin:/bin", rig.path("~/bin").display());
        finish(rig.command(arguments).env("PATH", path).spawn().unwrap())
    };
    let cause = "worktrees need git 2.38 or later, and this is 2.34.1";
    run(&map_arguments(&["-y", "--isolate"], &["true"])).ends(2, &[cause]);
    assert_has(&run(&["doctor"]).stdout, &[&format!("warning git       {cause}")]);
    assert_eq!(rig.server.requests(), []);
}

#[test]
fn a_workspace_that_is_gone_suspends_the_run_and_fails_no_item() {
    for flags in [&["-y", "-j1"][..], &["-y", "-j1", "--isolate"]] {
        let rig = project("touch a");
        let items = ["touch b; mv ~/../project ~/away", "touch c", "touch d"];
        let ran = rig.run(&map_arguments(flags, &items));
        assert_eq!(statuses(ran.ends(1, &["is gone", "The task is kept"])), ["queued"; 3]);
        assert_eq!(rig.server.requests().len(), 2);
        std::fs::rename(rig.path("~/away"), rig.path("")).unwrap();
        rig.run(&["map", "-y", "--resume", "last"]).ends(0, &[]);
        assert_eq!((&*rig.sh("echo *"), rig.server.requests().len()), ("a b c d\n", 6));
    }
}

#[test]
fn a_setup_that_fails_suspends_the_run_before_anything_is_spent() {
    let rig = project("touch a");
    rig.write("~/.posse/settings.json", r#"{"worktree": {"setup": "test -e ~/ready"}}"#);
    map(&rig, &[], &["touch b", "touch c"])
        .ends(1, &["`worktree.setup` failed", "The task is kept"]);
    assert_eq!(rig.server.requests(), []);
    rig.write("~/ready", "");
    rig.run(&["map", "-y", "--resume", "last"]).ends(0, &["2 passed"]);
    assert_nothing_is_left(&rig);
}

#[test]
fn a_filter_and_a_config_that_are_files_of_the_project_work() {
    let rig = project("seq 9 >a; echo 'a filter=f' >.gitattributes; echo cat >filter.sh");
    rig.write("shared.config", "[filter \"f\"]\nclean = sh filter.sh\nsmudge = cat\nrequired\n");
    rig.sh("git config include.path ../shared.config");
    map(&rig, &[], &["sed -i s/9/nine/ a; sed -i s/1/mine/ ~/../project/a"]).ends(0, &[]);
    assert_eq!(rig.sh("grep '[a-z]' a"), "mine\nnine\n");
    if rig.has_sandbox() {
        rig.run(&map_arguments(
            &["--mode", "auto", "--isolate", "--check", "git status"],
            &["true"],
        ))
        .ends(0, &[]);
    }
}

#[test]
fn no_link_in_a_worktree_leads_posse_to_files_outside_it() {
    for leave_a_link in [
        "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),x/docs; git commit -qm Link; ln -s ~/outside x",
        "rm -r tracked; ln -s ~/outside tracked",
    ] {
        let rig = project("mkdir tracked; touch tracked/docs");
        rig.write("~/outside/docs/precious", "mine");
        map(&rig, &["-j1"], &[leave_a_link, "true"]);
        assert_eq!(rig.read("~/outside/docs/precious"), "mine", "{leave_a_link}");
    }
}
