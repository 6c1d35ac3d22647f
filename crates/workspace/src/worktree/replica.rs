//! One of two worktrees on different machines that are kept the same.
//!
//! Any change can travel as git objects. That takes seven runs of git, which is longer than the trip
//! itself, so a small change travels as the files themselves (see `small_changes`).

mod listing;
mod new_files;
mod small_changes;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::unistd::{UnlinkatFlags, unlinkat};
use posse_core::text::shell_word;
use posse_core::{Place, Sandbox};
use serde::{Deserialize, Serialize};

use self::listing::Listing;
pub use self::small_changes::ChangedFile;
use super::{Paths, Worktree};
use crate::file_lock::FileLock;
use crate::folders::{copy_index, is_reached_directly};
use crate::git::{Scan, tree_of};
use crate::open::PinnedPath;
use crate::project::Project;
use crate::repository_info::refs_below;
use crate::{NamedObject, RepositoryInfo, Result, failed};

/// The most bytes of git objects that travel at once.
pub const MAX_PACK_BYTES: usize = 100 << 20;
/// Larger files than this in all are not compressed to see whether they fit, as that takes minutes.
const MAX_CHANGED_BYTES: u64 = 4 * MAX_PACK_BYTES as u64;
const TOO_LARGE: &str = "the files to send are over 100 MiB";
/// A pack has a header and a checksum, even with no objects.
const EMPTY_PACK_BYTES: usize = 32;
/// Thousands of small packs would slow the user's git down, so a small one is unpacked.
const MAX_UNPACKED_BYTES: usize = 1 << 20;

/// All that git keeps of a worktree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileState {
    /// The commit that the agent has checked out.
    pub head: String,
    /// The tree of the files, or a commit of that tree.
    pub tree: String,
}

impl FileState {
    /// The objects that a repository has if it has this state.
    pub fn objects(&self) -> Vec<String> {
        vec![self.head.clone(), self.tree.clone()]
    }
}

/// Whose objects a pack has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sender {
    /// The pack may hold the project's whole history, with the oddities that old commits have.
    Session,
    /// A worker runs whatever agents write, so each object is checked.
    Worker,
}

/// A worktree whose files follow those of another.
pub struct Replica {
    pub(crate) worktree: Worktree,
    peer: Sender,
    /// The files as the peer last had them. Without this, git must find the next change.
    listing: Option<Listing>,
    /// The listing that found a change not to be small. It saves [`Replica::state`] a second walk.
    unsent_listing: Option<Listing>,
    /// Whether a listing can stand in for git in this worktree.
    can_be_listed: bool,
    /// The last tree that was found to have no filtered file.
    unfiltered_tree: Option<String>,
    /// The paths that have travelled in small changes since the index was last written.
    unindexed: BTreeSet<PathBuf>,
}

impl Replica {
    pub(crate) fn new(worktree: Worktree, peer: Sender) -> Self {
        Self {
            worktree,
            peer,
            listing: None,
            unsent_listing: None,
            can_be_listed: true,
            unfiltered_tree: None,
            unindexed: BTreeSet::new(),
        }
    }

    /// Gives the session a second view of the worktree that has `place`. The view has its own index,
    /// so to the worktree's owner, whatever arrives looks like the agent's own changes.
    pub(crate) async fn beside(project: &Arc<Project>, place: &Place) -> Result<Self> {
        let inside = place.folder.strip_prefix(project.home.join("worktrees")).map_err(failed)?;
        let name = inside.iter().next().unwrap_or_default().to_string_lossy();
        let owners = Paths::of(project, &name);
        let paths = Paths { state: owners.state.join("replica"), ..owners.clone() };
        let lock = Arc::new(FileLock::on_new_folder(&paths.state).await?);
        // A kill may have left git's lock file.
        crate::folders::remove(&paths.index().with_extension("lock"))?;
        copy_index(&owners.index(), &paths.index())?;
        let mut worktree = Worktree::unmade(project, paths, lock);
        let no_head = || failed("the worktree has no commit checked out");
        worktree.claim.head = worktree.agents_head().await.ok_or_else(no_head)?;
        worktree.indexed = Some(worktree.git(&worktree.paths.index()).text(&["write-tree"]).await?);
        Ok(Self::new(worktree, Sender::Worker))
    }

    fn is_on_worker(&self) -> bool {
        self.peer == Sender::Session
    }

    /// Whether a new worktree runs `worktree.setup`.
    pub fn has_setup(&self) -> bool {
        self.worktree.project.options.setup.is_some()
    }

    /// The top of the worktree.
    pub fn top(&self) -> &Path {
        &self.worktree.paths.folder
    }

    /// The top of the checkout that the worktree was made from.
    pub fn checkout(&self) -> &Path {
        &self.worktree.project.repository.top
    }

    /// A folder outside the files that the worktree's commands can read, and no others can.
    pub fn state_folder(&self) -> &Path {
        &self.worktree.paths.state
    }

    /// Where the agent works, and what its commands need there.
    pub fn place(&mut self) -> Result<Place> {
        self.worktree.place()
    }

    /// Stores the files as they are now.
    ///
    /// # Errors
    ///
    /// On a worker, it fails if the change is far too large to travel. The changed files are then
    /// gone, until the session's next state brings back what they were.
    pub async fn state(&mut self) -> Result<FileState> {
        // The listing comes first, so that a change during git's scan is sent again and not missed.
        let listing = self.list_anew().await;
        let worktree = &mut self.worktree;
        if let Some(head) = worktree.agents_head().await
            && head != worktree.claim.head
        {
            worktree.claim.head = head;
            worktree.indexed = None;
        }
        let head = worktree.claim.head.clone();
        if worktree.indexed.is_none() {
            worktree.reset_index(&head).await?;
        }
        let scan = worktree.scan().await?;
        self.unindexed.extend(scan.modified.iter().chain(&scan.added).cloned());
        if self.is_on_worker() && self.remove_if_too_large(&scan)? {
            self.index_known_changes().await?;
            return Err(failed(TOO_LARGE));
        }
        let tree = self.index_known_changes().await?;
        if let Some(listing) = listing {
            self.adopt_listing(listing, &scan, &tree).await;
        }
        Ok(FileState { head, tree })
    }

    fn remove_if_too_large(&self, scan: &Scan) -> Result<bool> {
        let changed = scan.modified.iter().chain(&scan.added);
        let reachable = changed.filter(|path| is_reached_directly(self.top(), path));
        let files: Vec<_> = reachable.map(|path| self.top().join(path)).collect();
        let sizes = files.iter().filter_map(|file| Some(file.symlink_metadata().ok()?.len()));
        if sizes.fold(0, u64::saturating_add) <= MAX_CHANGED_BYTES {
            return Ok(false);
        }
        for file in files.iter().filter(|file| file.is_file()) {
            // A process of the agent's may still run, and could put a link in the way.
            let pinned = PinnedPath::find(file)?;
            unlinkat(&pinned.folder, pinned.name, UnlinkatFlags::NoRemoveDir).map_err(failed)?;
        }
        Ok(true)
    }

    async fn index_known_changes(&mut self) -> Result<String> {
        let tree = self.worktree.index_paths(&self.unindexed).await?;
        self.unindexed.clear();
        Ok(tree)
    }

    /// Stores the objects in `pack`, and changes the files from their last known state to `state`.
    ///
    /// # Errors
    ///
    /// Fails with no file changed if an object is not valid, or if a change is in `.git` or outside
    /// the workspace.
    pub async fn take(&mut self, state: &FileState, pack: &[u8]) -> Result<()> {
        require_ids(&state.objects())?;
        let project = self.worktree.project.clone();
        project.unpack(pack, self.peer).await?;
        let from = match self.worktree.indexed {
            Some(_) => self.index_known_changes().await?,
            None => self.state().await?.tree,
        };
        let has_new_head = state.head != self.worktree.claim.head;
        if !self.is_on_worker() {
            self.require_changes_in_workspace(&from, &state.tree).await?;
            if has_new_head
                && project.git().text(&["cat-file", "-t", &state.head]).await? != "commit"
            {
                return Err(failed("its HEAD is no commit"));
            }
        }
        self.switch(&from, &state.tree).await?;
        if has_new_head {
            self.worktree.claim.head.clone_from(&state.head);
            self.worktree.register().await?;
        }
        Ok(())
    }

    /// With two trees, git writes only the files that differ. [`Worktree::switch_to`] does not serve,
    /// as it removes files before git has checked their paths.
    async fn switch(&mut self, from: &str, to: &str) -> Result<()> {
        if from != to {
            let index = self.worktree.paths.index();
            self.listing = None;
            self.unsent_listing = None;
            self.worktree.indexed = None;
            self.worktree.git(&index).bytes(&["read-tree", "--reset", "-u", from, to]).await?;
            self.worktree.indexed = Some(to.to_owned());
        }
        Ok(())
    }

    async fn require_changes_in_workspace(&self, from: &str, to: &str) -> Result<()> {
        let project = &self.worktree.project;
        if project.prefix().as_os_str().is_empty() {
            return Ok(());
        }
        let changes = project.git().changes(from, to).await?;
        changes.iter().try_for_each(|change| self.require_in_workspace(&change.path))
    }

    fn require_in_workspace(&self, path: &Path) -> Result<()> {
        if path.starts_with(self.worktree.project.prefix()) {
            return Ok(());
        }
        Err(failed(format!("{} is outside the workspace", path.display())))
    }

    /// Packs the objects of `state` for a repository that has the `known` ones and all below them.
    ///
    /// # Errors
    ///
    /// Fails if the pack is over [`MAX_PACK_BYTES`].
    pub async fn pack(&self, state: &FileState, known: &[String]) -> Result<Vec<u8>> {
        self.pack_objects(state.objects(), known).await
    }

    /// Like [`Replica::pack`], for the `wanted` objects and all below them.
    pub async fn pack_objects(&self, wanted: Vec<String>, known: &[String]) -> Result<Vec<u8>> {
        if wanted.iter().all(|id| known.contains(id)) {
            return Ok(Vec::new());
        }
        require_ids(known)?;
        let lacking = known.iter().flat_map(|id| [format!("^{id}"), format!("^{}", tree_of(id))]);
        let lines: Vec<_> = wanted.into_iter().chain(lacking).collect();
        let git = self.worktree.project.git();
        let mut input = tempfile::NamedTempFile::new_in(git.scratch)?;
        std::io::Write::write_all(&mut input, (lines.join("\n") + "\n").as_bytes())?;
        let rest = format!(
            "pack-objects -q --revs --thin --stdout <{} | head -c {}",
            shell_word(&input.path().to_string_lossy()),
            MAX_PACK_BYTES + 1
        );
        let mut output = git.run_in_shell(&rest).await?;
        if output.stdout.len() > MAX_PACK_BYTES {
            return Err(failed(TOO_LARGE));
        }
        // The exit code is that of `head`.
        if output.stdout.len() < EMPTY_PACK_BYTES {
            output.code = None;
        }
        output.checked("git pack-objects")
    }

    /// Whether git ignores `path`, so that a file there would never travel.
    pub async fn ignores(&self, path: &Path) -> bool {
        let index = self.worktree.paths.index();
        let asking = ["check-ignore", "-q", "--", &path.to_string_lossy()];
        self.worktree.git(&index).run(&asking).await.is_ok_and(|output| output.code == Some(0))
    }

    /// A tracked file that git passes through a filter, such as that of LFS, if there is one.
    pub async fn filtered_file(&self) -> Option<String> {
        let index = self.worktree.paths.index();
        let asking = ["ls-files", "--", ":(exclude,attr:!filter)", ":(exclude,attr:-filter)"];
        let listed = self.worktree.git(&index).text(&asking).await.ok()?;
        listed.lines().next().map(str::to_owned)
    }

    /// The branches and tags that lead to `head`, or to commits below it.
    pub async fn refs_below(&self, head: &str) -> Result<Vec<NamedObject>> {
        refs_below(&self.worktree.project, head).await
    }

    /// Describes the repository for a worker that is to get the commit `head`.
    pub async fn repository(&self, head: &str) -> Result<RepositoryInfo> {
        RepositoryInfo::of(&self.worktree.project, head).await
    }
}

impl Project {
    pub(crate) async fn unpack(&self, pack: &[u8], sender: Sender) -> Result<()> {
        if pack.is_empty() {
            return Ok(());
        }
        let mut arguments = if pack.len() <= MAX_UNPACKED_BYTES {
            vec!["unpack-objects", "-q"]
        } else {
            vec!["index-pack", "--stdin", "--fix-thin"]
        };
        if sender == Sender::Worker {
            arguments.push("--strict");
        }
        self.git().run_with_input(&arguments, pack).await.map(drop)
    }
}

/// Ids come from another machine, and git would take other text for an option or a revision.
pub(crate) fn require_ids(ids: &[String]) -> Result<()> {
    let is_id =
        |id: &String| matches!(id.len(), 40 | 64) && id.bytes().all(|b| b.is_ascii_hexdigit());
    if ids.iter().all(is_id) { Ok(()) } else { Err(failed("the id of an object is not valid")) }
}

/// The bounds of a worker's `sandbox`, opened for the commands that work in `place`.
pub fn opened_for(sandbox: &Sandbox, place: &Place) -> Sandbox {
    let mut opened = sandbox.clone();
    opened.readable.extend_from_slice(&place.separation.readable);
    opened.writable.push(place.folder.clone());
    opened.writable.extend_from_slice(&place.also_writable);
    opened.cache_folder.clone_from(&place.separation.cache_folder);
    opened
}
