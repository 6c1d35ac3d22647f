//! Python: virtual environments, and editable installs that point at the checkout.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use posse_core::text::shell_word;

use super::prelude::Prelude;
use crate::folders::{entries, name_of};
use crate::git::{path_list, path_word};

/// Python runs this script as it starts. So it also works in the environments that posse cannot
/// copy or does not know of, such as conda's or Poetry's.
const START_UP_HOOK: &str = include_str!("sitecustomize.py");
const MANIFESTS: [&str; 4] = ["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt"];
/// The longest `#!` line that every system accepts.
const MAX_HEADER_BYTES: usize = 127;

pub(super) fn is_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").exists()
}

/// Whether `path` is a folder of bytecode. Python trusts bytecode while its source has the same
/// size, and the same time to the second. posse may change a source within that second, so bytecode
/// must not be kept across such a change.
pub(crate) fn is_bytecode(path: &Path) -> bool {
    path.ends_with("__pycache__")
}

/// Whether `file`, which is in an environment, is of a kind that holds absolute paths.
pub(super) fn may_name_checkout(file: &Path) -> bool {
    let folder = file.parent().unwrap_or(file);
    folder.ends_with("bin")
        || folder.ends_with("site-packages")
        || file.ends_with("pyvenv.cfg")
        || file.ends_with("direct_url.json")
}

/// The activated environments outside the checkout `top`, if they serve the project there.
pub(super) fn outside_environments(top: &Path, workspace: &Path) -> Vec<PathBuf> {
    let has_manifest = |folder: &Path| MANIFESTS.iter().any(|name| folder.join(name).exists());
    let is_python_project = has_manifest(top) || has_manifest(workspace);
    let named = ["VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"].into_iter().filter_map(std::env::var_os);
    let mut environments: Vec<_> = named.map(PathBuf::from).collect();
    environments.dedup();
    environments.retain(|folder| {
        folder.is_absolute()
            && is_environment(folder)
            && folder.canonicalize().is_ok_and(|real| !real.starts_with(top))
            && (is_python_project || points_at(folder, top))
    });
    // Containers often just put an environment's programs on the `PATH`.
    for programs in std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()) {
        let folder = programs.parent().unwrap_or(&programs).to_owned();
        let is_new =
            folder.is_absolute() && !folder.starts_with(top) && !environments.contains(&folder);
        if is_new && is_environment(&folder) && points_at(&folder, top) {
            environments.push(folder);
        }
    }
    environments
}

/// Whether something in `environment` is installed as editable from the checkout `top`.
fn points_at(environment: &Path, top: &Path) -> bool {
    let versions = entries(&environment.join("lib"));
    let mut files = versions.iter().flat_map(|version| entries(&version.join("site-packages")));
    files.any(|file| {
        let name = name_of(&file);
        (name.ends_with(".pth") || name.contains("editable"))
            && fs::read_to_string(file).is_ok_and(|text| text.contains(&*top.to_string_lossy()))
    })
}

/// The script `relocated`, with a first line that works even if Python's new path is long or has a
/// space or a tab in it.
pub(super) fn with_usable_header(original: &[u8], relocated: Vec<u8>) -> Vec<u8> {
    let interpreter = |script: &[u8]| {
        let line = script.strip_prefix(b"#!/")?.split(|byte| *byte == b'\n').next()?;
        Some(format!("/{}", String::from_utf8_lossy(line)))
    };
    let Some((old, new)) = interpreter(original).zip(interpreter(&relocated)) else {
        return relocated;
    };
    let is_python = !old.contains(' ') && name_of(Path::new(&old)).starts_with("python");
    if !is_python || (new.len() < MAX_HEADER_BYTES && !new.contains([' ', '\t'])) {
        return relocated;
    }
    // The shell runs the second line, which for Python is only the start of a string.
    let header = format!("#!/bin/sh\n'''exec' {} \"$0\" \"$@\"\n' '''", shell_word(&new));
    let rest =
        relocated.iter().position(|byte| *byte == b'\n').map_or(&[][..], |at| &relocated[at..]);
    [header.as_bytes(), rest].concat()
}

/// Writes [`START_UP_HOOK`] into `state`, and puts it on `PYTHONPATH`. The hook redirects imports
/// from `checkout` to `worktree`, except for those below a path in `not_relocated`.
pub(super) fn install_start_up_hook(
    prelude: &mut Prelude,
    state: &Path,
    checkout: &Path,
    worktree: &Path,
    not_relocated: &[PathBuf],
) -> io::Result<()> {
    let hook = state.join("python");
    fs::create_dir_all(&hook)?;
    fs::write(hook.join("sitecustomize.py"), START_UP_HOOK)?;
    let mut paths = path_list([checkout, worktree]);
    paths.extend(path_list(not_relocated));
    fs::write(hook.join("paths"), paths)?;
    prelude.set("PYTHONPATH", &format!("{}\"${{PYTHONPATH:+:$PYTHONPATH}}\"", path_word(&hook)));
    Ok(())
}

/// uv would find that the project's files are new, and need the network to install it again.
pub(super) fn turn_off_uv_sync(prelude: &mut Prelude) {
    prelude.set("UV_NO_SYNC", "1");
}
