//! Finding what differs between an index and the files, and recording it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Git, fields, path_list, path_of};
use crate::Result;
use crate::folders::{entries, is_folder, is_reached_directly};

/// With more pathspecs than this, git is faster if it lists everything.
const MAX_PATHSPECS: usize = 100;
/// How often a command that reads files is tried. git fails on a file that vanishes or shrinks
/// during the read, but copes with that file on the next try.
const ATTEMPTS: usize = 20;

/// How the files differ from an index. All paths are relative to the top of the working tree.
#[derive(Default)]
pub(crate) struct Scan {
    /// The files of the index that are changed or gone.
    pub modified: Vec<PathBuf>,
    /// The new files that git would add.
    pub added: BTreeSet<PathBuf>,
    /// Everything else that is not in the index: ignored files, files that were left out, empty
    /// folders and other repositories. A folder that holds only such things is one entry.
    pub others: Vec<PathBuf>,
}

impl Git<'_> {
    /// Compares the files with the index, looking at each file once. A path for which `leaves_out`
    /// is true is never among the added files, and such a folder is not even entered.
    pub async fn scan(self, leaves_out: &(dyn Fn(&Path) -> bool + Sync)) -> Result<Scan> {
        let mut scan = Scan::default();
        let mut untracked = Vec::new();
        let list = ["ls-files", "-z", "-t", "--modified", "--others", "--directory"];
        for entry in fields(&self.with_retries(&list, None).await?) {
            let path: PathBuf = tagged_path(entry).components().collect();
            if entry.starts_with(b"?") {
                untracked.push(path);
            } else if !self.files.join(&path).join(".git").exists() {
                // git lists no folder that has taken the place of a file.
                if is_folder(&self.files.join(&path)) {
                    untracked.push(path.clone());
                }
                scan.modified.push(path);
            }
        }
        // git looks at a tracked path even if one of its folders has become a link.
        untracked.retain(|path| is_reached_directly(self.files, path));
        untracked.sort();
        untracked.dedup();
        // An index with an unfinished merge lists a file once for each side.
        scan.modified.dedup();

        let candidates: Vec<_> = untracked.iter().filter(|path| !leaves_out(path)).collect();
        scan.added = self.not_ignored(&candidates).await?;
        let is_candidate =
            |path: &Path| candidates.binary_search_by(|other| other.as_path().cmp(path)).is_ok();
        scan.added.retain(|path| path.ancestors().any(is_candidate) && !leaves_out(path));
        for path in untracked {
            self.collect_others(path, &mut scan);
        }
        Ok(scan)
    }

    /// The new files at or in `paths` that git does not ignore.
    async fn not_ignored(self, paths: &[&PathBuf]) -> Result<BTreeSet<PathBuf>> {
        if paths.is_empty() {
            return Ok(BTreeSet::new());
        }
        let literal = |path: &&PathBuf| Some(format!(":(literal){}", path.to_str()?));
        let pathspecs: Option<Vec<_>> = paths.iter().map(literal).collect();
        let pathspecs = pathspecs.filter(|all| all.len() <= MAX_PATHSPECS).unwrap_or_default();
        let mut list = vec!["ls-files", "-z", "--others", "--exclude-standard", "--"];
        list.extend(pathspecs.iter().map(String::as_str));
        let listed = self.with_retries(&list, None).await?;
        // A name that ends in a slash is a repository. It is skipped, because git would obey that
        // repository's config to look into it.
        let files = fields(&listed).filter(|name| !name.ends_with(b"/"));
        Ok(files.map(|name| path_of(name).to_owned()).collect())
    }

    /// Whether git would add each of the new files `paths`, and would pass none through a filter.
    pub async fn would_add_unfiltered(self, paths: &[&str]) -> Result<bool> {
        let pathspecs: Vec<_> =
            paths.iter().map(|path| format!(":(literal,attr:!filter){path}")).collect();
        let mut list = vec!["ls-files", "-z", "--others", "--exclude-standard", "--"];
        list.extend(pathspecs.iter().map(String::as_str));
        let listed = self.bytes(&list).await?;
        Ok(paths.iter().all(|path| fields(&listed).any(|name| name == path.as_bytes())))
    }

    /// Adds to `scan.others` the parts of the untracked `path` that are not among the added files.
    fn collect_others(self, path: PathBuf, scan: &mut Scan) {
        let next_added = scan.added.range(path.clone()..).next();
        match next_added {
            Some(added) if *added == path => {}
            Some(added) if added.starts_with(&path) => {
                for entry in self.files.join(&path).read_dir().into_iter().flatten().flatten() {
                    self.collect_others(path.join(entry.file_name()), scan);
                }
            }
            _ => scan.others.push(path),
        }
    }

    /// Makes the index hold `paths` as they are now.
    pub async fn update_index(self, paths: impl Iterator<Item = &PathBuf>) -> Result<()> {
        let (reachable, displaced): (Vec<_>, Vec<_>) = paths.partition(|path| {
            is_reached_directly(self.files, path) && !is_folder(&self.files.join(path))
        });
        for (how, paths) in [("--force-remove", displaced), ("--remove", reachable)] {
            if !paths.is_empty() {
                let update = ["update-index", "--add", "--replace", how, "-z", "--stdin"];
                self.with_retries(&update, Some(&path_list(paths))).await?;
            }
        }
        Ok(())
    }

    /// Makes git notice changes to the files that the user has marked as assume-unchanged or
    /// skip-worktree.
    pub async fn clear_assume_unchanged(self) -> Result<()> {
        let listed = self.bytes(&["ls-files", "-z", "-v"]).await?;
        let overlooked = fields(&listed).filter(|entry| b"hsS".contains(&entry[0]));
        let overlooked = overlooked.map(tagged_path);
        // A missing file keeps its mark: it is outside a sparse checkout, and has not been deleted.
        let list = path_list(overlooked.filter(|path| self.files.join(path).exists()));
        if !list.is_empty() {
            for flag in ["--no-assume-unchanged", "--no-skip-worktree"] {
                self.run_with_input(&["update-index", flag, "-z", "--stdin"], &list).await?;
            }
        }
        Ok(())
    }

    /// The submodules whose folders are not empty.
    pub async fn filled_submodules(self) -> Result<Vec<PathBuf>> {
        let listed = self.bytes(&["ls-files", "-z", "--stage"]).await?;
        let submodules = fields(&listed).filter(|entry| entry.starts_with(b"160000"));
        let paths = submodules.filter_map(|entry| entry.splitn(2, |byte| *byte == b'\t').nth(1));
        let is_filled = |path: &&Path| {
            let folder = self.files.join(path);
            is_reached_directly(self.files, path)
                && is_folder(&folder)
                && !entries(&folder).is_empty()
        };
        Ok(paths.map(path_of).filter(is_filled).map(Path::to_owned).collect())
    }

    /// Runs a command that reads files, and tries again if it fails, because other programs may be
    /// changing the files.
    async fn with_retries(self, arguments: &[&str], input: Option<&[u8]>) -> Result<Vec<u8>> {
        let mut attempts = 1;
        loop {
            let output = match input {
                Some(input) => self.run_with_input(arguments, input).await,
                None => self.bytes(arguments).await,
            };
            if output.is_ok() || attempts == ATTEMPTS {
                return output;
            }
            attempts += 1;
        }
    }
}

/// The path in an entry of `ls-files -t` or `-v`, where it follows a letter and a space.
fn tagged_path(entry: &[u8]) -> &Path {
    path_of(entry.get(2..).unwrap_or_default())
}
