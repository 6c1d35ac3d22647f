//! The answers to a reviewer's first questions: did it work, and what needs me?

use posse_core::stored::FileChange;
use posse_core::{changes, text};
use serde::Serialize;

use crate::causes::{self, Cause};
use crate::review::Review;
use crate::row::{Group, Row, RowKind};

/// How a session stands as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// A posse is at work on it.
    Running,
    /// All of its work is done, and well.
    Passed,
    /// Its task, its script or one of its items has failed.
    Failed,
    /// Nothing has failed, but work is left and no posse runs it.
    Unfinished,
}

/// How many of the items and sub-agents stand how.
#[derive(Clone, Copy, Debug, Serialize)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Counts {
    pub total: usize,
    pub passed: usize,
    pub failed: usize,
    pub open: usize,
    /// These have passed, and changed nothing.
    pub unchanged: usize,
}

/// Something that the user should look at or do.
#[derive(Serialize)]
pub struct Attention {
    /// A sentence that says what.
    pub text: String,
    /// A command that deals with it.
    pub command: Option<String>,
    /// The page's filter that shows the rows that it is about.
    pub filter: Option<&'static str>,
}

/// A review in a few lines.
pub struct Overview {
    /// How the session stands.
    pub verdict: Verdict,
    /// The same in a few words, such as `47 of 50 items passed`.
    pub headline: String,
    /// The counts.
    pub counts: Counts,
    /// The files that the run has changed, or `None` if it recorded nothing about that.
    pub files: Option<Vec<FileChange>>,
    /// Whether some changes are not among those, as a command outside a worktree made them.
    pub may_have_more_changes: bool,
    /// What needs the user.
    pub attention: Vec<Attention>,
    /// The failures by their causes.
    pub causes: Vec<Cause>,
}

impl Review {
    /// Sums the review up.
    pub fn overview(&self) -> Overview {
        let count = |is_counted: fn(&Row) -> bool| {
            self.counted_rows().filter(|row| is_counted(row)).count()
        };
        let counts = Counts {
            total: count(|_| true),
            passed: count(|row| row.group == Group::Passed),
            failed: count(|row| row.group == Group::Failed),
            open: count(|row| row.group == Group::Open),
            unchanged: count(Row::is_unchanged),
        };
        let has_work = self.state.unfinished().next().is_some();
        let main_group = self.main_row().map(|main| main.group);
        let script_group = self.workflow.as_ref().map(|workflow| workflow.group);
        let verdict = if self.session.is_running && has_work {
            Verdict::Running
        } else if self.has_failed_script()
            || main_group.map_or(counts.failed > 0, |group| group == Group::Failed)
        {
            Verdict::Failed
        } else if has_work
            || main_group.map_or(counts.open > 0, |group| group != Group::Passed)
            || script_group == Some(Group::Stopped)
        {
            Verdict::Unfinished
        } else {
            Verdict::Passed
        };
        let may_have_more_changes = self.rows.iter().any(Row::has_untracked_changes);
        let is_known = !self.patches.is_empty() || !may_have_more_changes;
        Overview {
            verdict,
            headline: self.headline(verdict, counts),
            counts,
            files: is_known.then(|| changes::files_of(&self.patches)),
            may_have_more_changes,
            attention: self.attention(verdict, counts),
            causes: causes::group(&self.rows),
        }
    }

    pub(crate) fn main_row(&self) -> Option<&Row> {
        self.rows.iter().find(|row| row.kind == RowKind::Main)
    }

    fn has_failed_script(&self) -> bool {
        self.workflow.as_ref().is_some_and(Row::is_failed_script)
    }

    /// The row whose answer is that of the whole session.
    pub(crate) fn answering_row(&self) -> Option<&Row> {
        self.main_row().or(self.workflow.as_ref())
    }

    /// What the counts are of.
    pub(crate) fn noun(&self) -> &'static str {
        let is_item = |row: &Row| row.kind == RowKind::Item && row.call.is_none();
        if self.workflow.is_none() && self.counted_rows().all(is_item) { "item" } else { "agent" }
    }

    fn headline(&self, verdict: Verdict, counts: Counts) -> String {
        let Some(main) = self.main_row() else {
            let all = text::counted(counts.total, self.noun());
            if self.has_failed_script() {
                return format!("The script failed, and {} of {all} passed", counts.passed);
            }
            let so_far = if verdict == Verdict::Running { " so far" } else { "" };
            return format!("{} of {all} passed{so_far}", counts.passed);
        };
        match verdict {
            Verdict::Running => "The task is under way",
            Verdict::Passed => "The task is done",
            Verdict::Failed => "The task failed",
            Verdict::Unfinished if main.group == Group::Stopped => "The task was stopped",
            Verdict::Unfinished => "The task is not finished",
        }
        .to_owned()
    }

    fn attention(&self, verdict: Verdict, counts: Counts) -> Vec<Attention> {
        let mut all = Vec::new();
        let mut add = |text, command, filter| all.push(Attention { text, command, filter });
        let some = |count| text::counted(count, self.noun());
        let can_resume = self.suggests_commands && !self.session.is_running;
        let resume = can_resume.then(|| self.resume_command());
        if counts.failed > 0 {
            let retry = resume.as_ref().filter(|_| self.map.is_some());
            let retry = retry.map(|resume| format!("{resume} --retry-failed"));
            add(format!("{} failed.", some(counts.failed)), retry, Some("failed"));
        }
        let is_script_stopped =
            self.workflow.as_ref().is_some_and(|row| row.group == Group::Stopped);
        if self.has_failed_script() {
            let edited = resume.map(|resume| format!("{resume} FILE"));
            add(
                "The script threw an error. A fixed one reuses what is done.".to_owned(),
                edited,
                None,
            );
        } else if verdict != Verdict::Running && counts.open > 0 {
            add(format!("{} not done yet.", some(counts.open)), resume, Some("open"));
        } else if verdict != Verdict::Running
            && (is_script_stopped || self.state.unfinished().next().is_some())
        {
            add("The run was interrupted.".to_owned(), resume, None);
        }
        // Where nobody was meant to change anything, no change is no news.
        let has_changes = self.counted_rows().any(|row| row.is_isolated || !row.patches.is_empty());
        let unchanged =
            self.counted_rows().filter(|row| row.kind == RowKind::Item && row.is_unchanged());
        if has_changes && let count @ 1.. = unchanged.count() {
            let items = text::counted(
                count,
                if self.workflows().next().is_some() { "agent" } else { "item" },
            );
            add(format!("{items} passed without changing anything."), None, Some("unchanged"));
        }
        if let count @ 1.. = self.counted_rows().filter(|row| row.is_reverted).count() {
            add(format!("{} reverted since.", some(count)), None, None);
        }
        if self.session.is_running
            && let count @ 1.. = self.state.questions().count()
        {
            add(
                format!("{} to answer in its terminal.", text::counted(count, "question")),
                None,
                None,
            );
        }
        if let count @ 1.. = self.state.refused_calls() {
            add(format!("{} refused.", text::counted(count, "call")), None, None);
        }
        all
    }
}
