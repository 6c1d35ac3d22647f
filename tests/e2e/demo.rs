use std::fs;
use std::os::unix::fs::symlink;

use posse_testkit::Response;
use serde_json::Value;

use crate::rig::{Ran, Rig, assert_has, finish};

fn unused_server() -> Rig {
    Rig::new(|_| Response::status(500, "the demo needs no server"))
}

/// Checks the whole story against the files, and returns the demo's folder.
#[track_caller]
fn assert_told_the_truth(rig: &Rig, ran: &Ran) -> String {
    assert_eq!(ran.ends(0, &[]).stderr, "");
    assert_has(
        &ran.stdout,
        &[
            "deploy.sh  check failed → check failed → check failed → not merged\n",
            "setup.sh   check failed → check passed → merged\n",
            "its check exited with 1: still calls say",
        ],
    );
    let resolved = ran.stdout.matches("check passed → conflict → check passed → merged\n");
    assert_eq!(resolved.count(), 1, "{}", ran.stdout);

    let mut words = ran.stdout.split_whitespace();
    let folder = words.find_map(|word| word.strip_suffix("/report.html")).unwrap();
    let in_project = |line: &str| rig.sh(&format!("cd {folder}/project; {line}"));
    assert_eq!(
        in_project("git status --short"),
        " M TODO.md\n M backup.sh\n M build.sh\n M setup.sh\n"
    );
    assert_eq!(
        in_project("cat TODO.md"),
        "- [x] backup.sh\n- [x] build.sh\n- [ ] deploy.sh\n- [x] setup.sh\n"
    );
    assert_eq!(in_project("git grep -l 'say '"), "deploy.sh\nupload.sh\n");
    folder.to_owned()
}

#[test]
fn the_demo_fixes_a_check_resolves_a_conflict_and_leaves_out_a_failure() {
    let rig = unused_server();
    let ran = rig.run(&["demo"]);
    let folder = assert_told_the_truth(&rig, &ran);
    assert_has(ran.stdout.lines().next().unwrap(), &["Only the model is scripted"]);
    assert_has(ran.stdout.lines().last().unwrap(), &["posse login"]);
    assert!(ran.stdout.lines().count() < 24, "{}", ran.stdout);
    assert_eq!(rig.server.connections(), 0);

    let page = fs::read_to_string(format!("{folder}/report.html")).unwrap();
    assert!(page.starts_with("<!") && page.contains("</html>"));
    assert_has(&page, &["1 item failed.", "still calls say"]);
    for command in ["--resume", "posse revert", "posse report"] {
        assert!(!page.contains(command), "the page suggests `{command}`");
    }
    let mut show = rig.command(&["sessions", "show", "last", "--json"]);
    show.current_dir(format!("{folder}/project")).env("POSSE_HOME", format!("{folder}/home"));
    let shown: Value = serde_json::from_str(&finish(show.spawn().unwrap()).stdout).unwrap();
    let failed = &shown["items"][0];
    assert_eq!([&failed["item"], &failed["status"]], ["deploy.sh", "check_failed"]);

    let again = rig.run(&["demo", "-C", "."]);
    assert_ne!(assert_told_the_truth(&rig, &again), folder);
    assert_eq!(rig.sh("ls -A . ~/.posse | grep -v :"), "\nmodels.json\n");
}

#[test]
fn the_demo_needs_only_git_and_sh_and_no_home() {
    let rig = unused_server();
    fs::create_dir(rig.path("bin")).unwrap();
    let demo = || {
        let mut command = rig.command(&["demo"]);
        finish(command.env_remove("HOME").env("PATH", rig.path("bin")).spawn().unwrap())
    };
    demo().ends(2, &["install git"]);
    for program in ["git", "sh"] {
        let installed = rig.sh(&format!("command -v {program}"));
        symlink(installed.trim(), rig.path("bin").join(program)).unwrap();
    }
    assert_told_the_truth(&rig, &demo());
}

#[test]
fn the_users_settings_and_repository_neither_matter_nor_change() {
    let rig = unused_server();
    rig.sh("git init -q; git commit -qm First --allow-empty");
    let fingerprint = || rig.sh("find . ~/.posse -type f | sort | xargs cksum");
    rig.write("~/.posse/settings.json", r#"{"permissions": {"deny": ["edit"]}}"#);
    let before = fingerprint();
    rig.write("~/.config/git/ignore", "*.sh\n");
    rig.write("~/.config/git/attributes", "*.md merge=union\n");
    rig.write(
        "~/.gitconfig",
        "[core]\nautocrlf = true\n[commit]\ngpgsign = true\n[user]\nuseConfigOnly = true\n",
    );
    let mut demo = rig.command(&["demo"]);
    demo.env("GIT_DIR", rig.path(".git")).env("POSSE_HOME", rig.path("~/.posse"));
    assert_told_the_truth(&rig, &finish(demo.spawn().unwrap()));
    assert_eq!(fingerprint(), before);
}
