//! The host's side of an undo and of a rewind. None of it is part of the public API.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use posse_core::stored::{EarlierResult, Restore, Rewind};
use posse_core::{AgentId, ControlError, Entry, InboxId, JournalError, Pending, Record, Step};

use crate::command::HostCommand;
use crate::handle::Registry;
use crate::rewound::without_rewound;

/// A prompt that began a task of the main agent, and is still in its conversation.
pub struct PastPrompt {
    /// The `seq` at which the task was queued.
    pub task: u64,
    /// The `seq` of the step that brought the prompt.
    pub step: u64,
    /// The prompt.
    pub text: Arc<str>,
}

#[doc(hidden)]
impl Registry {
    /// The prompts that a rewind can go back to, oldest first.
    pub async fn past_prompts(&self) -> Result<Vec<PastPrompt>, ControlError> {
        let entries = self.main_entries().await?;
        let mut queued = BTreeMap::new();
        for entry in &entries {
            if let Record::Queued { task: Some(text), .. } = &entry.record {
                queued.insert(InboxId(entry.seq), text.clone());
            }
        }
        let mut prompts = Vec::new();
        for entry in without_rewound(entries) {
            let Record::Stepped(Step::Heard { consumed, .. }) = &entry.record else { continue };
            if let Some((item, text)) = consumed.iter().find_map(|item| queued.remove_entry(item)) {
                prompts.push(PastPrompt { task: item.0, step: entry.seq, text });
            }
        }
        Ok(prompts)
    }

    /// Works out what a rewind to `prompt` must give the main agent again.
    pub async fn plan_rewind(&self, prompt: &PastPrompt) -> Result<Rewind, ControlError> {
        let to = prompt.step;
        let all = self.main_entries().await?;
        let mut notices = notices_about_tasks_before(prompt, &all);
        let entries = without_rewound(all);
        let last_job = entries.iter().rev().find_map(|entry| match entry.record {
            Record::JobStarted { job, .. } if entry.seq < to => Some(job),
            _ => None,
        });
        let mut delivered = BTreeSet::new();
        for entry in &entries {
            let Record::Stepped(step) = &entry.record else { continue };
            if entry.seq < to {
                notices.retain(|(item, _)| !step.consumed().contains(item));
            } else {
                delivered.extend(step.consumed().iter().map(|item| item.0));
            }
        }
        let notices: Vec<_> = notices.into_iter().map(|(_, text)| text).collect();
        let notice = (!notices.is_empty()).then(|| notices.join("\n").into());
        let results = self.results_of_earlier_agents(to, &delivered).await?;
        Ok(Rewind { to, last_job, results, notice })
    }

    /// Whether an agent from before `prompt` has been at work since, and so may have changed files.
    pub async fn has_earlier_work_since(&self, prompt: &PastPrompt) -> Result<bool, ControlError> {
        let PastPrompt { task, step, .. } = *prompt;
        self.look(move |state| {
            let mut earlier = state.listed().filter(|agent| agent.created < step);
            earlier
                .any(|agent| agent.task().is_some() || agent.ended.is_some_and(|(at, _)| at > task))
        })
        .await
    }

    /// The prompt that began the main agent's `task`, even if a rewind has taken it.
    pub async fn prompt_of(&self, task: u64) -> Result<Option<Arc<str>>, ControlError> {
        let queued = self.main_entries().await?.into_iter().find(|entry| entry.seq == task);
        Ok(match queued.map(|entry| entry.record) {
            Some(Record::Queued { task: text, .. }) => text,
            _ => None,
        })
    }

    /// Records a rewind, the start of an undo or a redo, or both in one write. Returns the agents
    /// that the rewind is stopping.
    pub fn go_back(
        &self,
        rewind: Option<Rewind>,
        restore: Option<Restore>,
    ) -> Pending<Result<Vec<AgentId>, ControlError>> {
        self.ask(|respond| HostCommand::GoBack { rewind, restore, respond })
    }

    /// Records the end of the undo or redo. The main agent reads `notice` with its next task.
    pub fn end_restore(&self, notice: Option<Arc<str>>) -> Pending<Result<(), ControlError>> {
        self.ask(|respond| HostCommand::EndRestore(notice, respond))
    }

    async fn main_entries(&self) -> Result<Vec<Entry>, ControlError> {
        self.0.mailbox.journal().read(Some(AgentId::MAIN)).await.map_err(unreadable)
    }

    /// Finds those of the `delivered` entries that end a task of an agent from before the entry `to`.
    async fn results_of_earlier_agents(
        &self,
        to: u64,
        delivered: &BTreeSet<u64>,
    ) -> Result<Vec<EarlierResult>, ControlError> {
        let Some(&oldest) = delivered.first() else { return Ok(Vec::new()) };
        let agents: Vec<_> = self
            .look(move |state| {
                let earlier = state.listed().filter(|agent| agent.created < to);
                let ended = earlier.filter(|agent| agent.ended.is_some_and(|(at, _)| at >= oldest));
                ended.map(|agent| agent.id).collect()
            })
            .await?;
        let mut results = Vec::new();
        for agent in agents {
            let is_first = Box::new(move |entry: &Entry| entry.seq <= oldest);
            let tail = self.0.mailbox.journal().read_tail(agent, is_first);
            for Entry { seq, record, .. } in tail.await.map_err(unreadable)? {
                if let Record::Ended(outcome) = record
                    && delivered.contains(&seq)
                {
                    results.push(EarlierResult { agent, ended: seq, outcome });
                }
            }
        }
        Ok(results)
    }
}

/// All that the main agent has been told, or is to be told, of what became of earlier tasks' changes.
fn notices_about_tasks_before(prompt: &PastPrompt, entries: &[Entry]) -> Vec<(InboxId, Arc<str>)> {
    let mut notices = Vec::new();
    let mut is_about_earlier_task = false;
    for entry in entries {
        match &entry.record {
            Record::Restoring(restore) => {
                is_about_earlier_task =
                    restore.tasks.iter().any(|restored| *restored < prompt.task);
            }
            Record::Restored(Some(notice)) if is_about_earlier_task => {
                notices.push((InboxId(entry.seq), notice.clone()));
            }
            // An earlier rewind's notice has all that was still to be told at that time.
            Record::Rewound(rewind) if entry.seq < prompt.step => {
                notices =
                    Vec::from_iter(rewind.notice.clone().map(|text| (InboxId(entry.seq), text)));
            }
            _ => {}
        }
    }
    notices
}

fn unreadable(error: JournalError) -> ControlError {
    ControlError::Journal(error.to_string())
}
