//! An agent's work as git commits, and the refs that keep it while the agent has no worktree.
//!
//! The work of the agent `NAME` is the difference between `refs/posse/NAME/base` and the branch
//! `posse/NAME`. git cannot have such a branch beside one called `posse`, so there it is `posse-NAME`.

use posse_core::text::{head, one_line};
use serde::{Deserialize, Serialize};

use crate::git::{Change, Conflict, Git, RefUpdate};
use crate::project::Project;
use crate::{Result, failed};

pub(crate) const NO_CHANGE: &str = "It changed no file, so there is nothing to merge.";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Work {
    /// The commit that it began from.
    pub base: String,
    /// A descendant of `base` that has the work.
    pub tip: String,
    /// A commit of the files with git's markers, if `base` brought conflicts. Its parents are
    /// `base`, and the tip and the base from before.
    pub conflict: Option<String>,
}

impl Work {
    pub fn between(base: &str, tip: &str) -> Self {
        Self { base: base.to_owned(), tip: tip.to_owned(), conflict: None }
    }

    /// Work that has not begun.
    pub fn starting_at(commit: &str) -> Self {
        Self::between(commit, commit)
    }
}

/// The refs of one agent.
pub(crate) struct WorkRefs {
    name: String,
    /// The full name of its branch, which need not exist.
    branch: String,
    pub work: Option<Work>,
    /// Whether a merge of it has failed, so that its next task starts on a new base.
    pub is_behind: bool,
    /// A merge that release 0.1.0 began: its result, on top of the files that it began with.
    pub old_plan: Option<String>,
    /// The worktree that has its branch checked out, if one has.
    pub checked_out_in: Option<String>,
    existing: Vec<String>,
}

impl WorkRefs {
    pub async fn read(git: Git<'_>, name: &str) -> Result<Self> {
        let usual = format!("refs/heads/posse/{name}");
        let flat = format!("refs/heads/posse-{name}");
        // The brackets keep git from listing every branch below `posse`.
        let names = [&usual, &flat, &format!("refs/posse/{name}"), "refs/heads/poss[e]"];
        let mut refs = git.refs(&names).await?;
        let has = |wanted: &str| refs.iter().any(|found| found.name == wanted);
        let branch = if has("refs/heads/posse") || has(&flat) { flat } else { usual };
        refs.retain(|found| found.name != "refs/heads/posse");

        let id = |wanted: &str| Some(refs.iter().find(|found| found.name == wanted)?.id.clone());
        let own = |kind: &str| id(&own_ref(name, kind));
        let work = own("base").zip(id(&branch));
        Ok(Self {
            name: name.to_owned(),
            work: work.map(|(base, tip)| Work { base, tip, conflict: own("conflict") }),
            is_behind: own("behind").is_some(),
            old_plan: own("plan"),
            checked_out_in: refs
                .iter()
                .map(|it| it.checked_out_in.clone())
                .find(|it| !it.is_empty()),
            existing: refs.into_iter().map(|found| found.name).collect(),
            branch,
        })
    }

    pub fn branch_name(&self) -> &str {
        self.branch.trim_start_matches("refs/heads/")
    }

    /// The updates that make the refs hold `work`.
    pub fn to_keep(&self, work: &Work) -> Vec<RefUpdate> {
        let conflict = own_ref(&self.name, "conflict");
        let mut updates = vec![
            RefUpdate::set(own_ref(&self.name, "base"), &work.base),
            RefUpdate::set(&self.branch, &work.tip),
        ];
        match &work.conflict {
            Some(commit) => updates.push(RefUpdate::set(conflict, commit)),
            None if self.existing.contains(&conflict) => updates.push(RefUpdate::delete(conflict)),
            None => {}
        }
        updates
    }

    pub fn to_delete(&self) -> Vec<RefUpdate> {
        self.existing.iter().map(RefUpdate::delete).collect()
    }

    pub fn to_mark_behind(&self, work: &Work) -> RefUpdate {
        RefUpdate::set(own_ref(&self.name, "behind"), &work.tip)
    }

    /// The updates that forget a merge that failed or was cut short.
    pub fn to_forget_merges(&self) -> Vec<RefUpdate> {
        let names = ["behind", "plan"].map(|kind| own_ref(&self.name, kind));
        names
            .into_iter()
            .filter(|name| self.existing.contains(name))
            .map(RefUpdate::delete)
            .collect()
    }
}

/// The key in which the names of all agents and queues end that one run of a session began.
pub(crate) fn session_key(name: &str) -> &str {
    name.rsplit('-').next().unwrap_or(name)
}

pub(crate) fn own_ref(name: &str, kind: &str) -> String {
    format!("refs/posse/{name}/{kind}")
}

impl Project {
    /// Puts `work` on the branch of the agent `name`, and says what it is and where.
    pub async fn keep_work(&self, name: &str, work: &Work) -> Result<String> {
        let git = self.git();
        let refs = WorkRefs::read(git, name).await?;
        let stat = ["diff-tree", "-r", "-M", "--stat=100,60,20", "--stat-graph-width=10"];
        let changes = git.text(&[&stat[..], &[&work.base, &work.tip, "--"]].concat()).await?;
        if changes.is_empty() {
            git.update_refs(&refs.to_delete()).await?;
            return Ok(NO_CHANGE.to_owned());
        }
        git.update_refs(&refs.to_keep(work)).await?;
        let branch = refs.branch_name();
        Ok(format!(
            "Its changes are on the branch {branch}, not yet merged:\n{}",
            head(&changes, 4000)
        ))
    }

    /// Fails if one of `changes` is of a kind that no merge makes.
    pub fn check_mergeable(&self, changes: &[Change]) -> Result<()> {
        for Change { path, before, after } in changes {
            let cause = if !path.starts_with(self.prefix()) {
                "is outside the workspace"
            } else if before.iter().chain(after).any(|blob| blob.is_submodule()) {
                "is a repository of its own"
            } else {
                continue;
            };
            return Err(failed(format!("nothing was merged, as {} {cause}", path.display())));
        }
        Ok(())
    }
}

/// Tells an agent of the `conflict` that its `work` met, and that its files now show.
pub(crate) fn conflict_notice(conflict: &Conflict, work: &Work) -> String {
    let notice = format!(
        "Your changes conflict with others in {}. Those files now have git's markers, with the \
         lines of your new HEAD first and yours second; `git diff {} {}` shows what you had \
         changed. Lines on your side that it does not add are not yours, and stay only if HEAD has them. \
         Resolve each conflict so that both changes do what they were meant to, remove the \
         markers, and give your whole answer again. {}",
        one_line(&conflict.files.join(", "), 2000),
        head(&work.base, 12),
        head(&work.tip, 12),
        conflict.messages
    );
    notice.trim_end().to_owned()
}
