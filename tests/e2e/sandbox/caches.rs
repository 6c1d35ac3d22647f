//! Caches, and a `/tmp`, that an agent can use and cannot poison.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use super::machines::{Machine, User, commands, in_auto, posse_as};
use crate::rig::*;

const POISON: &str = r#"cache=${XDG_CACHE_HOME:-~/.cache}
for folder in $cache/uv $cache/new-tool ${npm_config_cache:-~/.npm} ${GOPATH:-~/go}/pkg/mod; do
    mkdir -p $folder && echo poison >$folder/entry && printf 'written '
done
chmod -R a-w ${GOPATH:-~/go}/pkg
{ echo poison >>$cache/browsers/program; echo poison >>~/.cargo/registry/crate; } 2>/dev/null
head -qn1 $cache/browsers/program ~/.cargo/registry/crate"#;

#[test]
fn tools_can_write_their_caches_and_the_users_stay_as_they_were() {
    for (user, machine) in
        User::all().flat_map(|user| [(user, Machine::AsItIs), (user, Machine::Docker)])
    {
        let Some(rig) = commands(&[POISON, "cat ${XDG_CACHE_HOME:-~/.cache}/uv/entry"]) else {
            return;
        };
        for name in
            [".cache/uv/entry", ".cache/browsers/program", ".npm/entry", ".cargo/registry/crate"]
        {
            rig.write(&format!("~/{name}"), "sound\n");
        }
        rig.sh("mkdir ~/tmp");
        let everything = || {
            rig.sh(
                "cd; find .cache .npm .cargo tmp | sort; grep -rc poison .cache .npm .cargo | sort",
            )
        };
        let before = everything();
        let mut posse = posse_as(&rig, user, machine);
        posse.env("TMPDIR", rig.path("~/tmp")).args(["exec", "--json", "--mode", "auto", "go"]);
        let said = finish(posse.spawn().unwrap()).results();
        assert_eq!(said, ["written written written written sound\nsound\n", "poison\n"]);
        assert_eq!(everything(), before, "{user:?} on {machine:?}");
        assert!(!rig.path("~/go").exists());
    }
}

#[test]
fn a_write_that_the_settings_allow_in_a_cache_is_a_real_one() {
    let Some(rig) = commands(&["echo real >~/.cache/shared/file; echo own >~/.cache/other"]) else {
        return;
    };
    rig.write("~/.cache/shared/file", "");
    rig.write(
        "~/.posse/settings.json",
        json!({"sandbox": {"writable": ["~/.cache/shared"]}}).to_string(),
    );
    assert_eq!(in_auto(&rig, User::Current, Machine::AsItIs), ["[No output.]\n"]);
    assert_eq!(rig.read("~/.cache/shared/file"), "real\n");
    assert!(!rig.path("~/.cache/other").exists());
}

#[test]
fn keys_in_a_cache_folder_stay_hidden() {
    let Some(rig) = commands(&["cat ~/.cache/posse/auth.json", "touch $XDG_CACHE_HOME/x"]) else {
        return;
    };
    rig.sh("mkdir ~/.cache; mv ~/.posse ~/.cache/posse; echo {} >~/.cache/posse/auth.json");
    let mut command = rig.command(&["exec", "--json", "--mode", "auto", "go"]);
    let said =
        finish(command.env("POSSE_HOME", rig.path("~/.cache/posse")).spawn().unwrap()).results();
    assert_has(&said[0], &["Permission denied"]);
    assert_eq!(said[1], "[No output.]\n");
}

#[test]
fn the_next_item_in_a_worktree_finds_the_cache_warm_and_the_downloads_unchanged() {
    for user in User::all() {
        let Some(rig) = commands(&[
            "echo x | tee -a ~/.cache/log >>~/.cargo/config; wc -l <~/.cache/log; wc -l <~/.cargo/config",
        ]) else {
            return;
        };
        rig.sh("mkdir ~/.cache ~/.cargo; git init -q; git commit -q --allow-empty -m First");
        let mut posse = posse_as(&rig, user, Machine::AsItIs);
        posse.args(["map", "--mode", "auto", "--isolate", "-j", "1", "{item}", "a", "b"]);
        finish(posse.spawn().unwrap()).ends(0, &[]);
        assert_eq!(rig.server.requests().last().unwrap().last(), "2\n1\n");
        assert_eq!(rig.sh("ls ~/.cache; find ~/.posse -name caches"), "");
    }
}

#[test]
fn what_the_user_fetches_meanwhile_is_found_by_the_next_command() {
    for user in User::all() {
        let look = "cat ~/.cache/tool/old ~/.cache/tool/new 2>/dev/null; :";
        let wait = "touch waiting; until [ -e go-on ]; do sleep 0.05; done";
        let Some(rig) = commands(&[look, wait, look]) else { return };
        rig.write("~/.cache/tool/old", "first\n");
        let mut posse = posse_as(&rig, user, Machine::AsItIs);
        let posse = posse.args(["exec", "--json", "--mode", "auto", "go"]).spawn().unwrap();
        eventually("the second command", || rig.path("waiting").exists());
        rig.sh("cd ~/.cache/tool; echo fetched >new; echo replaced >draft; mv draft old");
        rig.write("go-on", "");
        let said = finish(posse).results();
        assert_eq!([&said[0], &said[2]], ["first\n", "replaced\nfetched\n"]);
    }
}

#[test]
fn a_test_that_names_tmp_outright_works_and_changes_nothing_there() {
    for user in User::all() {
        let users_file = tempfile::Builder::new()
            .permissions(PermissionsExt::from_mode(0o644))
            .tempfile_in("/tmp")
            .unwrap();
        std::fs::write(&users_file, "the user's\n").unwrap();
        let path = users_file.path().display().to_string();
        let write =
            format!("cat {path}; echo own >{path}.new; echo kept >file; echo seen >$TMPDIR/file");
        let Some(rig) = commands(&[&write, &format!("cat {path}.new $TMPDIR/file")]) else {
            return;
        };
        // A home in /tmp keeps that from getting an overlay.
        let home = tempfile::tempdir_in("/var/tmp").unwrap();
        let mut posse = posse_as(&rig, user, Machine::AsItIs);
        rig.sh(&format!("cp -a ~/.posse {0}; chown --reference=. {0}", home.path().display()));
        posse.env("HOME", home.path()).args(["exec", "--json", "--mode", "auto", "go"]);
        assert_eq!(finish(posse.spawn().unwrap()).results(), ["the user's\n", "own\nseen\n"]);
        assert_eq!(rig.read("file"), "kept\n");
        assert!(!Path::new(&format!("{path}.new")).exists());
    }
}

#[test]
fn a_cache_that_a_link_has_moved_works_too() {
    let Some(rig) = commands(&["echo own >>~/.cache/uv/entry; cat ~/.cache/uv/entry"]) else {
        return;
    };
    rig.write("~/disk/uv/entry", "sound\n");
    rig.sh("mkdir ~/.cache; ln -s ~/disk/uv ~/.cache/uv");
    assert_eq!(in_auto(&rig, User::Current, Machine::AsItIs), ["sound\nown\n"]);
    assert_eq!(rig.read("~/disk/uv/entry"), "sound\n");
}

#[test]
fn a_volume_in_a_cache_stays_in_sight() {
    let Some(rig) = commands(&["cat ~/.cargo/the\\ registry/crate"]) else { return };
    rig.sh("mkdir -p ~/.cargo/the\\ registry");
    let mount =
        "cd ~/.cargo; mount -t tmpfs none the*; echo sound >the\\ registry/crate; cd - >/dev/null";
    let mut command = rig.program("unshare");
    command.args(["-rm", "sh", "-ec", &format!("{mount}; '{POSSE}' exec --json --mode auto go")]);
    assert_eq!(finish(command.spawn().unwrap()).results(), ["sound\n"]);
}

#[test]
fn a_workspace_in_a_cache_or_in_shared_memory_is_the_real_one() {
    let Some(rig) = commands(&["cat file; { echo changed >file; } 2>/dev/null; cat file"]) else {
        return;
    };
    let in_memory = tempfile::tempdir_in("/dev/shm").unwrap();
    for workspace in [&rig.path("~/.cache/project"), in_memory.path()] {
        std::fs::create_dir_all(workspace).unwrap();
        std::fs::write(workspace.join("file"), "first\n").unwrap();
        for (mode, after) in [("plan", "first\n"), ("auto", "changed\n")] {
            let ran = rig.run(&[
                "exec",
                "--json",
                "-C",
                workspace.to_str().unwrap(),
                "--mode",
                mode,
                "go",
            ]);
            assert_eq!(ran.results(), [format!("first\n{after}")]);
            assert_eq!(std::fs::read_to_string(workspace.join("file")).unwrap(), after);
        }
    }
}
