//! The script that points Python's imports at a worktree, on random paths and through real Python.

#![allow(clippy::disallowed_methods, reason = "it runs Python")]

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

const HOOK: &str = include_str!("../../crates/workspace/src/dependencies/sitecustomize.py");
/// Puts the paths of the file `asked` into the table of an editable install, as a `.pth` file would.
/// It then runs the hook, and prints the table.
const PROGRAM: &str = r#"
import os, sys, types
finder = sys.modules["__editable___finder"] = types.ModuleType("finder")
with open("asked", "rb") as file:
    finder.MAPPING = {"package": os.fsdecode(file.read()).split("\0")}
sys.path.insert(0, os.getcwd())
import sitecustomize
sys.stdout.buffer.write(os.fsencode("\0".join(finder.MAPPING["package"])))
"#;
const PIECES: [&[u8]; 10] =
    [b"a", b"b", b" ", b"\n", b"\\", b"'", b"a.", b":", "é".as_bytes(), b"\xff"];
const ROUNDS: usize = 10;
const PATHS_IN_A_ROUND: usize = 500;

/// A few names below `top`. They come from few pieces, so that one often starts like another.
fn below(top: &Path, random: &mut fastrand::Rng) -> PathBuf {
    let mut path = top.to_owned();
    for _ in 0..random.usize(1..3) {
        let pieces = (0..random.usize(1..3)).map(|_| random.choice(PIECES).unwrap());
        path.push(OsStr::from_bytes(&Vec::from_iter(pieces).concat()));
    }
    path
}

fn joined(paths: &[PathBuf]) -> Vec<u8> {
    Vec::from_iter(paths.iter().map(|path| path.as_os_str().as_bytes())).join(&0)
}

#[test]
fn python_is_sent_to_the_worktree_for_each_path_of_the_checkout_that_is_not_kept() {
    let Ok(python) = which::which("python3") else {
        assert!(option_env!("CI").is_none(), "there is no python3");
        let _ = writeln!(std::io::stderr(), "skipped: this machine has no python3");
        return;
    };
    let scratch = tempfile::tempdir().unwrap();
    let top = scratch.path().canonicalize().unwrap();
    fs::write(top.join("sitecustomize.py"), HOOK).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..ROUNDS {
        let checkout = below(&top, &mut random);
        let worktree = below(&top.join("worktrees"), &mut random);
        let kept = [(); 2].map(|()| below(&checkout, &mut random));
        let listed = [[checkout.clone(), worktree.clone()], kept.clone()].concat();
        fs::write(top.join("paths"), [joined(&listed), vec![0]].concat()).unwrap();

        let mut asked = listed;
        for _ in 0..PATHS_IN_A_ROUND {
            let mut start = random.choice([&top, &checkout, &kept[0]]).unwrap().clone();
            if random.bool() {
                start.as_mut_os_string().push("a");
            }
            asked.push(below(&start, &mut random));
        }
        fs::write(top.join("asked"), joined(&asked)).unwrap();
        let mut command = Command::new(&python);
        command.args(["-B", "-I", "-S", "-c", PROGRAM]).current_dir(&top);
        // In the locale `C`, a name that is not ASCII takes another way through Python.
        let output = command.env("LC_ALL", ["C", "C.UTF-8"][round % 2]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

        let answers = Vec::from_iter(output.stdout.split(|byte| *byte == 0));
        assert_eq!(answers.len(), asked.len());
        for (path, answer) in asked.iter().zip(answers) {
            let is_kept = kept.iter().any(|folder| path.starts_with(folder));
            let expected = match path.strip_prefix(&checkout) {
                Ok(rest) if !is_kept => worktree.join(rest),
                _ => path.clone(),
            };
            assert_eq!(Path::new(OsStr::from_bytes(answer)), expected, "{path:?} in {checkout:?}");
        }
    }
}
