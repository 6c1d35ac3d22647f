//! Changes that travel as plain files, among those that travel as git objects.

use super::*;

/// Prints all that can be part of the work: each file with its mode and content, and each link.
const SHOW: &str = "git ls-files -co --exclude-standard | sort -u | while read -r name; do \
    if test -L \"$name\"; then echo \"$name>$(readlink \"$name\")\"; \
    elif test -f \"$name\"; then echo \"$name:$(test -x \"$name\" && echo x):$(cksum <\"$name\")\"; fi; \
    done | xargs -d '\\n'";

fn write(path: &str, content: &str) -> String {
    let edit = json!({"path": path, "old_string": "", "new_string": content, "overwrite": true});
    format!("edit {edit}")
}

fn random_step(random: &mut fastrand::Rng, number: usize) -> String {
    let path = ["a", "b", "d", "d/in", "d/e/deep", "odd#name"][random.usize(..6)];
    // A name can be a file at one time and a folder at another.
    let clear = format!("rm -rf '{path}'; mkdir -p $(dirname '{path}')");
    let command = match random.usize(..16) {
        0..=2 => return write(&format!("w{}", number % 3), &number.to_string()),
        3..=5 => format!("echo {} 1<>'{path}'", number % 10),
        6..=7 => format!("{clear}; echo {number} >'{path}'"),
        8 => format!("rm -rf '{path}' w0"),
        9 => format!("test -f '{path}' && chmod +x '{path}'"),
        10 => format!("{clear}; ln -s nowhere{number} '{path}'; rm -f nowhere*"),
        11 => format!("{clear}; seq {} >'{path}'", 40_000 + number),
        12 => format!("mkdir -p d/__pycache__ empty; echo {number} | tee ignored >d/__pycache__/x"),
        13 => "git add -A . ':!*__pycache__*'; git commit -qm Step".to_owned(),
        14 => format!("echo {number} >>w1; mkdir -p empty; echo {number} >empty/filled"),
        _ => "git checkout -q -- a".to_owned(),
    };
    format!("{{ {command}; }} >/dev/null 2>&1; {SHOW}")
}

#[test]
fn any_sequence_of_changes_gives_the_same_files_as_at_home() {
    let Some(cluster) = Cluster::start() else { return };
    let _worker = cluster.worker("far", &["-y"]);
    for seed in 0..3 {
        let mut random = fastrand::Rng::with_seed(seed);
        let steps: Vec<_> = (0..40).map(|number| random_step(&mut random, number)).collect();
        let task = steps.join("\n");
        let [home, far] = [(); 2].map(|()| project(obey));
        for rig in [&home, &far] {
            rig.sh("echo __pycache__ >>.git/info/exclude; git config user.name A; git config user.email a@example.com");
        }
        let at_home = home.run(&["map", "-y", "--isolate", "{item}", &task]);
        let on_worker = cluster.map(&far, &["-y"], &[&task]);
        assert_eq!(answers(&on_worker), answers(&at_home), "seed {seed}: {steps:#?}");
        assert_has(&on_worker.stdout, &["w1::", "w2::"]);
        assert!(!on_worker.stdout.contains("Refused"), "{on_worker:#?}");
        assert_eq!(far.sh(SHOW), home.sh(SHOW), "seed {seed}");
    }
}

#[test]
fn a_small_change_makes_no_git_object_and_a_filtered_file_never_travels_as_it_is() {
    let Some(cluster) = Cluster::start() else { return };
    let _worker = cluster.worker("far", &["-y"]);
    let rig = project(obey);
    rig.sh("git config filter.hide.clean 'tr a-z n-za-m'; git config filter.hide.smudge 'tr a-z n-za-m'");
    rig.sh("echo '*.enc filter=hide' >.gitattributes; git add .; git commit -qm Filter");
    let task = [
        "true",
        "echo small >a",
        "git cat-file -e $(git hash-object a) || echo absent",
        &write("new.enc", "secret"),
        "cat new.enc",
        &write("new.enc", "other"),
        "cat new.enc",
    ];
    let ran = cluster.map(&rig, &["-y"], &[&task.join("\n")]);
    let results = answers(&ran);
    assert_eq!([results[2], results[4], results[6]], ["absent", "frperg", "bgure"], "{ran:#?}");
    assert_eq!(rig.sh("cat a new.enc"), "small\nother");
}

#[test]
fn a_new_mode_stays_where_git_ignores_modes() {
    let Some(cluster) = Cluster::start() else { return };
    let _worker = cluster.worker("far", &["-y"]);
    let rig = project(obey);
    rig.sh("git config core.fileMode false");
    let task = "true\nchmod +x a\necho more >>a\nln -s a link\ntest -x a && echo executable";
    assert_eq!(answers(&cluster.map(&rig, &["-y"], &[task]))[4], "executable");
}

#[test]
fn changes_in_a_submodule_stay_on_the_worker() {
    let Some(cluster) = Cluster::start() else { return };
    let _worker = cluster.worker("far", &["-y"]);
    let rig = project(obey);
    rig.sh("mkdir sub; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub; git commit -qm Sub");
    let task = "git init -q sub; echo 1 >sub/f\necho 2 >sub/f\nrm sub/f\necho kept >b";
    cluster.map(&rig, &["-y"], &[task]).ends(0, &[]);
    assert_eq!(rig.sh("git status --short; ls -A sub"), "?? b\n");
}

#[test]
fn a_new_file_that_any_rule_ignores_stays_on_the_worker() {
    let Some(cluster) = Cluster::start() else { return };
    let _worker = cluster.worker("far", &["-y"]);
    let rig = project(obey);
    rig.sh("mkdir sub built; printf '*.log\\r\\n!kept.log\\n/own\\n' >sub/.gitignore; touch built/tracked");
    rig.sh("git add .; echo built/ >>.gitignore; git commit -qam Rules; echo /notes >>.git/info/exclude");
    let made = ["ignored", "notes", "sub/a.log", "sub/own", "built/new", "sub/kept.log", "own"];
    let mut steps = vec!["true".to_owned()];
    steps.extend(made.map(|path| format!("touch {path}")));
    steps.extend([".", "sub", "built"].map(|path| format!("read {}", json!({"path": path}))));
    let ran = cluster.map(&rig, &["-y"], &[&steps.join("\n")]);
    let listed = [r".git\n.gitignore\na\nbuilt/\nown\nsub/", r".gitignore\nkept.log", "tracked"];
    let results = answers(&ran);
    let mut at_session = results[1 + made.len()..].iter().map(|names| names.split(r"\n"));
    for expected in listed {
        let mut names: Vec<_> = at_session.next().unwrap().collect();
        names.sort();
        assert_eq!(names.join(r"\n"), expected);
    }
}

#[test]
fn changes_are_small_again_after_one_that_left_bytecode_and_needed_git() {
    let Some(cluster) = Cluster::start() else { return };
    let _worker = cluster.worker("far", &["-y"]);
    let rig = project(obey);
    let task = [
        "true",
        "mkdir __pycache__; touch __pycache__/a.pyc ignored; echo new >b",
        "echo small >a",
        "git cat-file -e $(git hash-object a) || echo absent",
    ];
    let ran = cluster.map(&rig, &["-y"], &[&task.join("\n")]);
    assert_eq!(answers(&ran)[3], "absent", "{ran:#?}");
    assert_eq!(rig.sh("ls; cat a b"), "a\nb\nsmall\nnew\n");
}
