//! Cargo: giving a worktree its own build folder, if the user has set up a shared one.
//!
//! Cargo tells a package's copies apart only by their files' times. With one folder for all, a
//! worktree would run the tests that another has just built.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use super::prelude::Prelude;
use crate::git::path_word;

/// Each setting, and the variables that give it. The first variable overrules every other source.
const SETTINGS: [(&str, &[&str]); 2] = [
    ("target-dir", &["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"]),
    ("build-dir", &["CARGO_BUILD_BUILD_DIR"]),
];

/// Points each build folder that the user has configured at a folder in `private`.
pub(super) fn set_up(prelude: &mut Prelude, workspace: &Path, private: &Path) {
    // A worktree in posse's home also gets the configuration in the folders above that home.
    let folders =
        workspace.ancestors().chain(private.ancestors()).map(|folder| folder.join(".cargo"));
    let in_home = env::var_os("HOME").map(|home| Path::new(&home).join(".cargo"));
    let folders = folders.chain(env::var_os("CARGO_HOME").map(PathBuf::from).or(in_home));
    let files = folders.flat_map(|folder| [folder.join("config.toml"), folder.join("config")]);
    let configuration: String = files.filter_map(|file| fs::read_to_string(file).ok()).collect();

    for (setting, variables) in SETTINGS {
        let is_set_in = |line: &str| !line.trim_start().starts_with('#') && line.contains(setting);
        if configuration.lines().any(is_set_in)
            || variables.iter().any(|name| env::var_os(name).is_some())
        {
            prelude.set(variables[0], &path_word(&private.join(setting)));
        }
    }
}
