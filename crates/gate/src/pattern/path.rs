//! Patterns over paths, such as the `src/**` of `edit(src/**)`.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::shell::is_listed;

/// The usual file system of macOS opens `.env` when it is asked for `.ENV`.
const NAMES_IGNORE_CASE: bool = cfg!(target_os = "macos");

/// A glob over paths, such as `src/**`.
#[derive(Clone, Debug)]
pub(crate) struct PathPattern {
    base: Base,
    glob: GlobSet,
    /// The glob in lower case, on systems whose file names ignore case.
    caseless: Option<GlobSet>,
    /// Whether the pattern starts with `**/`.
    matches_anywhere: bool,
}

/// The folder that the glob starts in.
#[derive(Clone, Copy, Debug)]
enum Base {
    Root,
    Workspace { levels_up: usize },
}

impl PathPattern {
    pub fn allows(&self, path: &Path, workspace: &Path) -> bool {
        self.below_base(path, workspace).is_some_and(|path| self.glob.is_match(path))
    }

    /// Denying a folder also denies its contents, and `**/name` applies outside the workspace too.
    pub fn denies(&self, path: &Path, workspace: &Path) -> bool {
        let lower = |path: &Path| PathBuf::from(path.to_string_lossy().to_lowercase());
        match &self.caseless {
            Some(glob) => self.covers(glob, &lower(path), &lower(workspace)),
            None => self.covers(&self.glob, path, workspace),
        }
    }

    fn covers(&self, glob: &GlobSet, path: &Path, workspace: &Path) -> bool {
        let path = self.below_base(path, workspace).or(self.matches_anywhere.then_some(path));
        path.is_some_and(|path| path.ancestors().any(|part| glob.is_match(part)))
    }

    fn ignoring_case(self, glob: &str) -> Result<Self, String> {
        Ok(Self { caseless: Some(compile(&glob.to_lowercase())?), ..self })
    }

    fn below_base<'a>(&self, path: &'a Path, workspace: &Path) -> Option<&'a Path> {
        let base = match self.base {
            Base::Root => None,
            Base::Workspace { levels_up } => workspace.ancestors().nth(levels_up),
        };
        path.strip_prefix(base.unwrap_or(Path::new("/"))).ok()
    }
}

impl FromStr for PathPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if is_listed("~ $HOME ${HOME}", text.split('/').next().unwrap_or_default()) {
            return Err("the home folder is not expanded; write its absolute path".into());
        }
        let mut parts = Vec::new();
        let mut levels_up = 0;
        for part in text.split('/') {
            match part {
                "" | "." => {}
                ".." => {
                    if parts.pop().is_none() {
                        levels_up += 1;
                    }
                }
                _ => parts.push(part),
            }
        }
        if text.ends_with('/') || parts.is_empty() {
            parts.push("**");
        }
        let glob = parts.join("/");
        let pattern = Self {
            base: if text.starts_with('/') { Base::Root } else { Base::Workspace { levels_up } },
            glob: compile(&glob)?,
            caseless: None,
            matches_anywhere: text.starts_with("**/"),
        };
        if NAMES_IGNORE_CASE { pattern.ignoring_case(&glob) } else { Ok(pattern) }
    }
}

fn compile(glob: &str) -> Result<GlobSet, String> {
    let mut set = GlobSetBuilder::new();
    // `folder/**` covers a listing of the folder too.
    for glob in [Some(glob), glob.strip_suffix("/**")].into_iter().flatten() {
        let glob = GlobBuilder::new(glob).literal_separator(true).build();
        set.add(glob.map_err(|error| error.kind().to_string())?);
    }
    Ok(set.build().map_err(|_| "its pattern is too complex")?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn where_names_ignore_case_a_pattern_denies_every_spelling_and_allows_only_its_own() {
        let glob = "Keys/*.pem";
        let pattern = glob.parse::<PathPattern>().unwrap().ignoring_case(glob).unwrap();
        let workspace = Path::new("/Users/Café");
        let other_spelling = Path::new("/users/CAFÉ/KEYS/a.PEM");
        assert!(pattern.denies(other_spelling, workspace));
        assert!(!pattern.denies(Path::new("/users/CAFÉ/KEYS/a.txt"), workspace));
        assert!(!pattern.allows(other_spelling, workspace));
        assert!(pattern.allows(Path::new("/Users/Café/Keys/a.pem"), workspace));
    }
}
