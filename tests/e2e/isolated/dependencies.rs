//! What a worktree is given beyond git's files, and what the next item finds in it.

use super::*;
use crate::rig::assert_has;

const INSTALLED: &str =
    "printf 'node_modules\\n*.gen\\nbig\\ndist\\n*.log\\n' >.gitignore; echo code >code
    mkdir -p node_modules/dep dist; echo original >node_modules/dep/index.js
    echo \"root=$PWD\" >paths.gen; echo built >dist/out";

#[test]
fn each_item_finds_the_users_dependencies_whatever_the_last_did_to_them() {
    let rig = project(INSTALLED);
    let spoil = "echo spoilt | tee -a node_modules/dep/index.js node_modules/new dist/out code; rm paths.gen; mkdir empty; touch junk; exit";
    let look = "cat node_modules/dep/index.js dist/out code >$TMP; ls . node_modules >>$TMP; grep -c \"=$PWD$\" paths.gen >>$TMP; mv $TMP seen";
    let look = format!("TMP=~/seen; {look}");
    let ran = map(&rig, &["-j1", "--check", "test ! -e junk"], &[spoil, &look]);
    assert_eq!(statuses(&ran), ["check_failed", "completed"]);
    assert_eq!(
        rig.read("seen"),
        "original\nbuilt\ncode\n.:\ncode\ndist\nnode_modules\npaths.gen\n\nnode_modules:\ndep\n1\n"
    );
    assert_eq!(rig.sh("cat node_modules/*/*; git status --short"), "original\n?? seen\n");
}

#[test]
fn dependencies_and_caches_are_no_work_even_if_git_does_not_ignore_them() {
    let rig = project("touch code");
    rig.sh("mkdir node_modules .venv; touch node_modules/dep .venv/pyvenv.cfg");
    let work = "mkdir __pycache__ target; touch new __pycache__/a target/CACHEDIR.TAG; echo more >>node_modules/dep";
    let ran =
        map(&rig, &["--json", "--branch", "out", "--check", "test -e .venv/pyvenv.cfg"], &[work]);
    assert_has(
        &ran.ends(0, &[]).stdout,
        &["What it changed in its copy of node_modules is not kept"],
    );
    assert_eq!(rig.sh("git diff --name-only main out; cat node_modules/dep"), "new\n");
}

#[test]
fn worktrees_are_as_many_as_run_at_once_and_are_set_up_once_and_keep_their_caches() {
    let rig = project("printf 'target\\n*.log\\n' >.gitignore");
    rig.write("~/.posse/settings.json", r#"{"worktree": {"setup": "pwd >>~/set-up; touch made"}}"#);
    let work = |number| {
        format!(
            "mkdir -p target; touch target/CACHEDIR.TAG target/{number}; ls target | wc -l >{number}"
        )
    };
    let items: Vec<_> = (0..12).map(work).collect();
    let check = "ls ~/.posse/worktrees | wc -l >>~/counts; test -e made && date >check.log";
    map(&rig, &["-j2", "--check", check], &items.iter().map(String::as_str).collect::<Vec<_>>())
        .ends(0, &[]);
    assert_eq!(
        rig.sh("wc -l <~/set-up; sort -n ~/counts | tail -1; git status --short | wc -l"),
        "2\n2\n12\n"
    );
    assert!(rig.sh("cat [0-9]* | sort -n | tail -1").trim().parse::<u32>().unwrap() >= 7);
    assert_nothing_is_left(&rig);
}

#[test]
fn what_setup_made_is_made_again_once_an_item_has_changed_it() {
    let rig = project("printf 'tool\\n.env\\n' >.gitignore; echo mine >.env; echo locked >lock");
    let setup = "echo fresh >tool; echo again >>lock; ln -s ~/.gitconfig .env";
    rig.write("~/.posse/settings.json", json!({"worktree": {"setup": setup}}).to_string());
    map(&rig, &["-j1"], &["echo worn >tool", "test -L .env && cat tool lock >seen"]).ends(0, &[]);
    assert_eq!(rig.sh("cat seen; git status --short"), "fresh\nlocked\nagain\n?? seen\n");
}

#[test]
fn an_ignored_file_that_an_agent_made_is_kept_and_is_not_the_next_items() {
    let rig = project(INSTALLED);
    let ran = map(&rig, &["-j1", "--json"], &["echo found >report.log", "ls *.log >seen"]);
    assert_has(
        &ran.ends(0, &[]).stdout,
        &["What git does not keep is in ", "/files: report.log\""],
    );
    assert_eq!(rig.sh("cat seen ~/.posse/kept/*/files/*"), "found\n");
}

#[test]
fn a_large_ignored_file_is_left_out_until_the_settings_name_it_and_the_error_says_so() {
    let rig = project(&format!("{INSTALLED}; truncate -s 40M big"));
    let ran = map(&rig, &["--check", "wc -c big"], &["true"]);
    assert_has(
        &ran.ends(1, &[]).stdout,
        &["but lacks big", "`worktree.copy` and `worktree.setup`"],
    );
    rig.write("~/.posse/settings.json", r#"{"worktree": {"copy": ["big"]}}"#);
    rig.run(&["map", "-y", "--resume", "last", "--retry-failed"]).ends(0, &[]);
}

#[test]
fn variables_links_and_checks_that_name_the_checkout_lead_to_the_worktree() {
    let rig = project("echo link >.gitignore; echo old >code; ln -s $PWD/code link");
    let top = rig.path("").canonicalize().unwrap();
    let check = format!("cat link $SOURCE {}/code >~/seen", top.display());
    let mut command =
        rig.command(&map_arguments(&["-y", "--isolate", "--check", &check], &["echo new >code"]));
    crate::rig::finish(command.env("SOURCE", top.join("code")).spawn().unwrap()).ends(0, &[]);
    assert_eq!(rig.read("~/seen"), "new\nnew\nnew\n");
}

#[test]
fn the_sandbox_hides_the_checkouts_tracked_files_and_says_so() {
    let rig = project(&format!("{INSTALLED}; truncate -s 40M big; mkdir src; echo secret >src/a"));
    if !rig.has_sandbox() {
        return;
    }
    let look = "cd ~/../project; cat code src/a; head -c1 big | wc -c; cd - >/dev/null; git log --format=%s";
    let top = rig.path("").canonicalize().unwrap();
    let look =
        look.replace("cd ~/../project; cat code", &format!("cd {0}; cat {0}/code", top.display()));
    rig.run(&map_arguments(&["--mode", "auto", "--isolate"], &[&look])).ends(0, &[]);
    let result = rig.server.requests().pop().unwrap().last().to_owned();
    assert!(result.starts_with("1\nFirst\n[stderr]"), "{result}");
    assert_has(
        &result,
        &["code: Permission denied", "src/a: Permission denied", "`worktree.copy`"],
    );
}

#[test]
fn an_items_temporary_folder_goes_with_it() {
    let rig = project("touch a");
    if !rig.has_sandbox() {
        return;
    }
    let work = |number| format!("touch $TMPDIR/large; ls $TMPDIR/.. | wc -l >{number}");
    let flags = ["--mode", "auto", "--isolate", "-j1"];
    rig.run(&map_arguments(&flags, &[&work(1), &work(2), &work(3)])).ends(0, &[]);
    assert_eq!(rig.sh("cat 1 2 3"), "1\n1\n1\n");
}

#[test]
fn a_worktree_of_a_repository_of_dotfiles_has_no_keys() {
    for ignored in ["", ".p*"] {
        let rig = workers(|_, _| None);
        rig.write("~/.pi/agent/auth.json", "{}");
        rig.sh(&format!("cd; git init -q; echo '{ignored}' >.gitignore; git add .gitignore; git commit -qm First"));
        let home = rig.path("~/").display().to_string();
        map(&rig, &["-C", &home], &["find . -name '*.json' -o -name .gitconfig >seen"])
            .ends(0, &[]);
        assert_eq!(rig.read("~/seen"), "./.gitconfig\n");
    }
}

#[test]
fn files_that_are_moved_or_added_into_a_folder_of_ignored_ones_are_work() {
    let rig = project(
        "echo .DS_Store >.gitignore; mkdir lib pkg vendor; touch lib/.DS_Store; echo code >pkg/a",
    );
    let items = ["mv pkg lib/; echo new >vendor/b", "cat lib/pkg/a vendor/b >seen"];
    let ran = map(&rig, &["-j1"], &items);
    ran.ends(0, &[]);
    assert!(!ran.stderr.contains("not kept"), "{}", ran.stderr);
    assert_eq!(rig.sh("cat seen; ls -A lib"), "code\nnew\n.DS_Store\npkg\n");
}

#[test]
fn a_passed_item_warns_of_what_it_changed_that_is_not_merged() {
    let rig = project(&format!("{INSTALLED}; echo .reports >>.gitignore"));
    let small = "mkdir .reports; echo 1 >.reports/a; echo 2 >dist/helper; chmod 555 .reports";
    let large = "truncate -s 2M dist/bundle; echo patched >node_modules/dep/index.js";
    map(&rig, &["-j1"], &[small, large]).ends(
        0,
        &[
            "/files: .reports/, dist/",
            "too large to be kept: dist/",
            "its copy of node_modules is not kept",
        ],
    );
    assert_eq!(rig.sh("cd ~/.posse/kept/*/files; cat .reports/* dist/*"), "1\n2\n");
}

#[test]
fn what_an_agent_left_running_is_ended_before_its_check() {
    let rig = project("touch a");
    let work = "echo good >a; (until test -e ~/checked; do sleep 0.01; done; echo bad >a) >/dev/null 2>&1 &";
    map(&rig, &["--check", "grep good a && touch ~/checked && sleep 0.3"], &[work]).ends(0, &[]);
    assert_eq!(rig.read("a"), "good\n");
}
