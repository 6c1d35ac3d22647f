//! Finding the shell, and how it is given a command.

use std::ffi::{CStr, CString};
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};
use posse_core::ProcessError;

// The command arrives on the shell's input, because arguments show in `pgrep -f` and are limited
// in size. It is evaluated whole, so messages count its lines from 1.
const BASH_LOADER: &CStr = c"IFS= read -rd '' __text || :; exec </dev/null; eval -- \"$__text\"";
const POSIX_LOADER: &CStr = c"__text=$(command -p cat); exec </dev/null; eval \"$__text\"";

#[derive(Debug)]
pub(crate) struct Shell {
    /// The absolute path of the shell.
    pub path: PathBuf,
    pub name: String,
    /// The arguments that make the shell run the command on its input. The first is the shell's
    /// name.
    pub arguments: Vec<CString>,
}

impl Shell {
    /// The `configured` shell, else bash, else `sh`.
    pub fn find(configured: Option<&str>) -> Result<Self, ProcessError> {
        let path = match configured {
            Some(shell) => locate(shell).ok_or_else(|| {
                ProcessError::new(format!(
                    "The shell `{shell}` does not exist or is not executable. Set `shell` in settings.json to an \
                     installed one, or remove the setting to use bash."
                ))
            })?,
            // Where there is no shell at all, only the commands fail.
            None => locate("bash").or_else(|| locate("sh")).unwrap_or_else(|| "/bin/sh".into()),
        };
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut arguments = vec![CString::new(name.clone()).unwrap_or_default()];
        if name == "bash" {
            // Without `--norc`, some builds read ~/.bashrc whenever posse was started over ssh.
            arguments.extend([c"--norc".into(), c"-c".into(), BASH_LOADER.into()]);
        } else {
            arguments.extend([c"-c".into(), POSIX_LOADER.into()]);
        }
        Ok(Self { path, name, arguments })
    }

    /// The system's `sh`, which reads its input as a script. Where `sh` is dash, it starts much
    /// faster than bash.
    pub fn portable() -> Self {
        Self { path: "/bin/sh".into(), name: "sh".into(), arguments: vec![c"sh".into()] }
    }
}

fn locate(shell: &str) -> Option<PathBuf> {
    if shell.contains('/') {
        return std::path::absolute(shell).ok().filter(|path| is_executable(path));
    }
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&search_path)
        // A relative entry would let a cloned project supply the shell.
        .filter(|folder| folder.is_absolute())
        .chain(["/bin".into(), "/usr/bin".into()])
        .map(|folder| folder.join(shell))
        .find(|path| is_executable(path))
}

fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, AccessFlags::X_OK).is_ok()
}
