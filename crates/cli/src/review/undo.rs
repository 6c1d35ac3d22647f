//! `posse undo`: takes the changes of a session's last task back out of the workspace.

use std::collections::HashMap;

use posse::undo::{self, Finished};
use posse::{AgentId, Clock, Entry, Journal, State, SystemClock};
use posse_core::Record;
use posse_core::changes::{RestoreReport, first_words};
use posse_core::stored::{Direction, OnCollision, Restore};
use posse_store::SessionJournal;
use posse_workspace::Checkpoints;

use super::Stored;
use crate::arguments::Undo;
use crate::running::Found;
use crate::setup::{CommandResult, Failure, with_processes};

pub fn undo(arguments: &Undo) -> CommandResult {
    let direction = if arguments.redo { Direction::Redo } else { Direction::Undo };
    let on_collision =
        if arguments.keep_colliding { OnCollision::Keep } else { OnCollision::Refuse };
    let stored = Stored::find(&arguments.id, &arguments.place.workspace)?;
    let id = stored.summary.id.clone();
    if stored.summary.is_workflow {
        return Err(
            format!("{id} is a workflow; `posse revert {id} AGENT` takes a merge back").into()
        );
    }
    if stored.summary.is_map {
        return Err(format!("{id} is a map; `posse revert {id} ITEM` takes an item back").into());
    }
    let told = if stored.store.is_running(&stored.summary) {
        let session = Found::of(&id, &arguments.place.workspace)?;
        session.ask(async |client| client.restore(direction, on_collision).await)?.tell(direction)
    } else {
        restore_stored(stored, direction, on_collision)?
    };
    Ok(match direction {
        Direction::Undo => format!("{told}\n`posse undo {id} --redo` brings the changes back."),
        Direction::Redo => told,
    })
}

/// This needs no model, so it writes the journal itself and does not resume the session.
fn restore_stored(
    stored: Stored,
    direction: Direction,
    on_collision: OnCollision,
) -> CommandResult {
    let Stored { home, store, summary } = stored;
    let mut state = State::default();
    let mut replayed = Ok(());
    let mut prompts = HashMap::new();
    let journal = store.resume(&summary, |entry| {
        if let Record::Queued { task: Some(text), .. } = &entry.record
            && entry.agent == AgentId::MAIN
        {
            prompts.insert(entry.seq, first_words(text));
        }
        if replayed.is_ok() {
            replayed = state.apply(&entry);
        }
    })?;
    replayed.map_err(|error| format!("the session is damaged: {error}"))?;
    let other_folder = undo::other_folder(&state);
    let told: CommandResult = with_processes(async |processes| {
        let workspace = other_folder.as_deref().unwrap_or(&summary.workspace).into();
        let checkpoints = undo::checkpoints_of(&home, workspace, &summary.id, processes);
        let mut writer = Writer { journal, seq: state.seq(), checkpoints: &checkpoints };
        if let Some(interrupted) = state.restoring() {
            let report = writer.finish(&interrupted).await;
            // Someone who repeats a command that was killed does not want a second task undone.
            if interrupted.direction == direction {
                return Ok(tell_of_interrupted(&report?, direction));
            }
        }
        let restore = undo::plan(&checkpoints, direction, on_collision).await.map_err(of_work)?;
        writer.record(Record::Restoring(restore.clone().into())).await?;
        let prompt = restore.tasks.first().and_then(|task| prompts.remove(task));
        Ok(RestoreReport { prompt, ..writer.finish(&restore).await? }.tell(direction))
    })?;
    Ok(match other_folder {
        Some(folder) => format!("{}\nThe session last ran in {}.", told?, folder.display()),
        None => told?,
    })
}

fn tell_of_interrupted(report: &RestoreReport, direction: Direction) -> String {
    let finished = match direction {
        Direction::Undo => "Finished the undo that was interrupted.",
        Direction::Redo => "Finished the redo that was interrupted.",
    };
    // The report is empty if the killed process had begun to write the files.
    if report.files.is_empty() && report.left.is_empty() {
        return finished.to_owned();
    }
    format!("{finished}\n{}", report.tell(direction))
}

struct Writer<'a> {
    journal: SessionJournal,
    /// The journal's last entry.
    seq: u64,
    checkpoints: &'a Checkpoints,
}

impl Writer<'_> {
    async fn finish(&mut self, restore: &Restore) -> Result<RestoreReport, Failure> {
        let Finished { report, notice } = undo::carry_out(self.checkpoints, restore).await;
        self.record(Record::Restored(notice)).await?;
        report.map_err(of_work)
    }

    async fn record(&mut self, record: Record) -> Result<(), Failure> {
        self.seq += 1;
        let entry =
            Entry { seq: self.seq, at_ms: SystemClock.now_ms(), agent: AgentId::MAIN, record };
        Ok(self.journal.append(vec![entry]).await?)
    }
}

fn of_work(error: posse::Error) -> Failure {
    Failure::of_work(error.to_string())
}
