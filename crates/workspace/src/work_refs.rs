//! The refs that keep an agent's work while the agent has no worktree.
//!
//! The work of the agent `NAME` is the difference between `refs/posse/NAME/base` and the branch
//! `posse/NAME`. git cannot have such a branch beside a branch called `posse`, so in that case the
//! branch is `posse-NAME`.

use posse_core::text::head;

use crate::Result;
use crate::git::{Git, RefUpdate};
use crate::project::Project;
use crate::work::{NO_CHANGE, Work};

/// The refs of one agent, as they were when they were read.
pub(crate) struct WorkRefs {
    name: String,
    /// The full name of the agent's branch, which need not exist.
    branch: String,
    /// The work that the refs hold, if they hold any.
    pub work: Option<Work>,
    /// Whether a merge of the work has failed, so that the agent's next task starts on a new base.
    pub is_behind: bool,
    /// A merge that release 0.1.0 began. This commit has the merge's result, and its parent has the
    /// files that the merge began with.
    pub old_plan: Option<String>,
    /// The worktree that has the branch checked out, if there is one.
    pub checked_out_in: Option<String>,
    /// The full names of all of the agent's refs that exist.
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
        let own = |kind: &str| id(&posse_ref(name, kind));
        let work = own("base").zip(id(&branch));
        let checked_out = refs.iter().find(|found| !found.checked_out_in.is_empty());
        Ok(Self {
            name: name.to_owned(),
            work: work.map(|(base, tip)| Work { base, tip, conflict: own("conflict") }),
            is_behind: own("behind").is_some(),
            old_plan: own("plan"),
            checked_out_in: checked_out.map(|found| found.checked_out_in.clone()),
            existing: refs.into_iter().map(|found| found.name).collect(),
            branch,
        })
    }

    pub fn branch_name(&self) -> &str {
        self.branch.trim_start_matches("refs/heads/")
    }

    /// The updates that make the refs hold `work`.
    pub fn updates_to_keep(&self, work: &Work) -> Vec<RefUpdate> {
        let conflict = posse_ref(&self.name, "conflict");
        let mut updates = vec![
            RefUpdate::set(posse_ref(&self.name, "base"), &work.base),
            RefUpdate::set(&self.branch, &work.tip),
        ];
        match &work.conflict {
            Some(commit) => updates.push(RefUpdate::set(conflict, commit)),
            None if self.existing.contains(&conflict) => updates.push(RefUpdate::delete(conflict)),
            None => {}
        }
        updates
    }

    pub fn updates_to_delete(&self) -> Vec<RefUpdate> {
        self.existing.iter().map(RefUpdate::delete).collect()
    }

    /// The update that sets [`WorkRefs::is_behind`].
    pub fn update_to_mark_behind(&self, work: &Work) -> RefUpdate {
        RefUpdate::set(posse_ref(&self.name, "behind"), &work.tip)
    }

    /// The updates that forget a merge that failed or was cut short.
    pub fn updates_to_forget_merges(&self) -> Vec<RefUpdate> {
        let names = ["behind", "plan"].map(|kind| posse_ref(&self.name, kind));
        names
            .into_iter()
            .filter(|name| self.existing.contains(name))
            .map(RefUpdate::delete)
            .collect()
    }
}

/// The full name of one of the refs that posse keeps for the agent or queue `name`.
pub(crate) fn posse_ref(name: &str, kind: &str) -> String {
    format!("refs/posse/{name}/{kind}")
}

impl Project {
    /// Saves `work` on the branch of the agent `name`, or deletes the agent's refs if `work`
    /// changes nothing. Returns a report that says what the work is and where.
    pub async fn keep_work(&self, name: &str, work: &Work) -> Result<String> {
        let git = self.git();
        let refs = WorkRefs::read(git, name).await?;
        let stat = ["diff-tree", "-r", "-M", "--stat=100,60,20", "--stat-graph-width=10"];
        let changes = git.text(&[&stat[..], &[&work.base, &work.tip, "--"]].concat()).await?;
        if changes.is_empty() {
            git.update_refs(&refs.updates_to_delete()).await?;
            return Ok(NO_CHANGE.to_owned());
        }
        git.update_refs(&refs.updates_to_keep(work)).await?;
        let branch = refs.branch_name();
        Ok(format!(
            "Its changes are on the branch {branch}, not yet merged:\n{}",
            head(&changes, 4000)
        ))
    }
}
