//! Turning a path that a model gives into the real path that it leads to.

use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

/// This limit and the next are Linux's own.
const MAX_LINKS: usize = 40;
const MAX_PATH_BYTES: usize = 4096;

/// Why a path leads nowhere.
#[derive(Debug, thiserror::Error)]
pub enum ResolveError {
    /// The path is empty.
    #[error("it is empty")]
    Empty,
    /// The path is too long for any system.
    #[error("it is longer than {MAX_PATH_BYTES} bytes")]
    TooLong,
    /// The path starts with `~`, and the user has no home folder.
    #[error("there is no home folder for `~`")]
    NoHome,
    /// The path goes through too many symbolic links.
    #[error("its symbolic links form a loop")]
    Loop,
    /// A part of the path could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Returns where `path` leads: an absolute path with no link, `.` or `..` left.
///
/// A relative path starts at `workspace`, and `~` is the user's home. The file need not exist, nor
/// its folders, and a dangling link leads to where its target would be.
///
/// # Errors
///
/// [`ResolveError`] lists the ways to fail. A missing file is not one of them.
pub fn resolve(workspace: &Path, path: &Path) -> Result<PathBuf, ResolveError> {
    match path.as_os_str().len() {
        0 => return Err(ResolveError::Empty),
        1..=MAX_PATH_BYTES => {}
        _ => return Err(ResolveError::TooLong),
    }
    let absolute = match path.strip_prefix("~") {
        Ok(rest) => std::env::home_dir().ok_or(ResolveError::NoHome)?.join(rest),
        Err(_) => workspace.join(path),
    };
    let mut resolved = PathBuf::from("/");
    follow(&mut resolved, &absolute, &mut 0)?;
    Ok(resolved)
}

/// Takes one step at a time, as the kernel does: `link/..` is the parent of the link's target.
fn follow(resolved: &mut PathBuf, path: &Path, links: &mut usize) -> Result<(), ResolveError> {
    for component in path.components() {
        match component {
            Component::CurDir | Component::Prefix(_) => {}
            Component::RootDir => resolved.push("/"),
            Component::ParentDir => {
                resolved.pop();
            }
            Component::Normal(name) => {
                resolved.push(name);
                let Some(target) = link_target(resolved)? else { continue };
                *links += 1;
                if *links > MAX_LINKS {
                    return Err(ResolveError::Loop);
                }
                resolved.pop();
                follow(resolved, &target, links)?;
            }
        }
    }
    Ok(())
}

fn link_target(path: &Path) -> io::Result<Option<PathBuf>> {
    match path.read_link() {
        Ok(target) => Ok(Some(target)),
        Err(error) if error.raw_os_error() == Some(nix::libc::EINVAL) => Ok(None),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn paths_lead_where_the_kernel_would_go() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let workspace = root.join("ws");
        fs::create_dir_all(workspace.join("a/b")).unwrap();
        symlink("a/b", workspace.join("deep")).unwrap();
        symlink("../not/yet", workspace.join("dangling")).unwrap();
        symlink(workspace.join("deep"), workspace.join("chain")).unwrap();
        for (path, expected) in [
            (".", "ws"),
            ("./a//b/", "ws/a/b"),
            ("new/folder/file", "ws/new/folder/file"),
            ("../x", "x"),
            ("deep/../x", "ws/a/x"),
            ("chain/x", "ws/a/b/x"),
            ("dangling", "not/yet"),
            ("missing/../dangling/x", "not/yet/x"),
            ("~backup", "ws/~backup"),
            ("./~/x", "ws/~/x"),
        ] {
            assert_eq!(resolve(&workspace, path.as_ref()).unwrap(), root.join(expected), "{path}");
        }
        assert_eq!(resolve(&workspace, "/../..".as_ref()).unwrap(), Path::new("/"));
    }

    #[test]
    fn a_tilde_is_the_home() {
        let from_root = |path: &Path| resolve("/".as_ref(), path).ok();
        let expected = std::env::home_dir().and_then(|home| from_root(&home.join("no-such-file")));
        assert_eq!(from_root("~/no-such-file".as_ref()), expected);
    }

    #[test]
    fn paths_that_lead_nowhere_are_errors() {
        let scratch = tempfile::tempdir().unwrap();
        symlink("loop", scratch.path().join("loop")).unwrap();
        fs::write(scratch.path().join("file"), "").unwrap();
        let error = |path: &str| resolve(scratch.path(), path.as_ref()).unwrap_err();
        assert!(matches!(error(""), ResolveError::Empty));
        assert!(matches!(error("loop"), ResolveError::Loop));
        assert!(matches!(error(&"a/../".repeat(1000)), ResolveError::TooLong));
        assert!(matches!(error("a\0b"), ResolveError::Io(_)));
        assert!(matches!(error("file/x"), ResolveError::Io(_)));
    }
}
