//! Which paths checkpoints leave out, whatever their size: those that git ignores, and posse's own.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::CheckpointOptions;
use super::tracked::GitView;
use super::version::MAX_FILE_BYTES;
use crate::folders::{is_folder, is_plain_path};
use crate::open::read_at_most;

/// The ignore rules that hold in one folder.
#[derive(Clone, Default)]
pub(super) struct Rules {
    /// A later file overrules an earlier one.
    files: Vec<Arc<Gitignore>>,
    /// Rules with the same id judge alike.
    pub id: u64,
    /// Whether the folder itself is ignored, so that only its tracked files are kept.
    ignores_all: bool,
}

impl Rules {
    /// The rules for a folder that is ignored, but has tracked files.
    pub fn ignoring_all(&self) -> Self {
        Self { files: Vec::new(), id: hash_of(self.id), ignores_all: true }
    }
}

/// Reads [`Rules`], and judges paths by them. Its paths start at the workspace.
pub(super) struct Judge {
    workspace: Arc<Path>,
    /// The resolved paths of posse's own files.
    private: Vec<PathBuf>,
    pub git: GitView,
    /// The ignore files that have been compiled, by a hash of their folder and their text.
    compiled: HashMap<u64, Arc<Gitignore>>,
}

impl Judge {
    pub fn new(options: &CheckpointOptions) -> Self {
        let private = options.secrets.iter().chain(&options.home).chain([&options.folder]);
        let resolve = |path| crate::resolve(Path::new("/"), &std::path::absolute(path).ok()?).ok();
        Self {
            workspace: options.workspace.clone(),
            private: private.filter_map(resolve).collect(),
            git: GitView::default(),
            compiled: HashMap::new(),
        }
    }

    /// The rules that come from outside the workspace.
    pub fn outer_rules(&mut self) -> Rules {
        let mut rules = Rules { id: self.git.generation, ..Rules::default() };
        let workspace = self.workspace.clone();
        let repository = self.git.repository.clone();
        let top = repository.as_ref().map_or(&*workspace, |repository| &repository.top);
        let own = repository.as_ref().map(|repository| repository.common_dir.join("info/exclude"));
        for file in self.git.global_excludes.clone().into_iter().chain(own) {
            if let Ok(file) = file.canonicalize() {
                self.add(&mut rules, top, &file);
            }
        }
        let above = workspace.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
        for folder in above.collect::<Vec<_>>().into_iter().rev() {
            self.add(&mut rules, folder, &folder.join(".gitignore"));
        }
        rules
    }

    /// The rules in `folder`, given the `outer` ones. `may_have` says which names are worth a look.
    pub fn rules_in(
        &mut self,
        folder: &Path,
        outer: &Rules,
        may_have: impl Fn(&OsStr) -> bool,
    ) -> Rules {
        let mut rules = outer.clone();
        let is_nested = !folder.as_os_str().is_empty();
        let folder = self.workspace.join(folder);
        if is_nested && may_have(".git".as_ref()) {
            self.add(&mut rules, &folder, &folder.join(".git/info/exclude"));
        }
        if may_have(".gitignore".as_ref()) {
            self.add(&mut rules, &folder, &folder.join(".gitignore"));
        }
        rules
    }

    /// Adds the patterns in `file`, which start at `folder`.
    fn add(&mut self, rules: &mut Rules, folder: &Path, file: &Path) {
        let Ok(bytes) = read_at_most(file, MAX_FILE_BYTES) else { return };
        let key = hash_of((folder, &bytes));
        let workspace = self.workspace.strip_prefix(folder).ok();
        let make = || {
            let text = String::from_utf8_lossy(&bytes);
            let lines = text.trim_start_matches('\u{feff}').lines();
            let all = compile(folder, lines.clone());
            if !ignores(&all, workspace) {
                return Arc::new(all);
            }
            // A rule that ignores the workspace itself, such as `*` in a repository of the user's
            // home, says nothing about the project's files.
            let others = lines.filter(|line| !ignores(&compile(folder, [*line]), workspace));
            Arc::new(compile(folder, others))
        };
        rules.files.push(self.compiled.entry(key).or_insert_with(make).clone());
        rules.id = hash_of((rules.id, key));
    }

    /// Whether `path` is posse's own or git's own.
    pub fn is_private(&self, path: &Path) -> bool {
        let whole = self.workspace.join(path);
        !is_plain_path(path)
            || self.private.iter().any(|private| private.as_os_str() == whole.as_os_str())
    }

    /// Whether `rules`, which are those of its folder, match `path`.
    pub fn matches(&self, rules: &Rules, path: &Path, is_folder: bool) -> bool {
        let whole = self.workspace.join(path);
        let mut answers = rules.files.iter().rev().map(|file| file.matched(&whole, is_folder));
        rules.ignores_all
            || answers.find(|answer| !answer.is_none()).is_some_and(|answer| answer.is_ignore())
    }

    /// Whether the file at `path` is left out. This reads the rules of each folder on its way.
    pub fn leaves_out(&mut self, path: &Path) -> bool {
        let is_tracked = self.git.tracks(path);
        let mut rules = self.outer_rules();
        let mut reached = PathBuf::new();
        for name in path {
            rules = self.rules_in(&reached, &rules, |_| true);
            reached.push(name);
            let is_folder = reached != path || is_folder(&self.workspace.join(path));
            if self.is_private(&reached)
                || (!is_tracked && self.matches(&rules, &reached, is_folder))
            {
                return true;
            }
        }
        false
    }
}

fn compile<'a>(folder: &Path, lines: impl IntoIterator<Item = &'a str>) -> Gitignore {
    let mut builder = GitignoreBuilder::new(folder);
    for line in lines {
        // git also skips a line that is no pattern.
        let _ = builder.add_line(None, line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

/// Whether `rules` ignore the folder at `path`, if there is one below their own.
fn ignores(rules: &Gitignore, path: Option<&Path>) -> bool {
    let folders = path.into_iter().flat_map(Path::ancestors);
    let mut below = folders.filter(|folder| !folder.as_os_str().is_empty());
    below.any(|folder| rules.matched(folder, true).is_ignore())
}

fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
