//! `posse undo`: takes the changes of a session's last task back out of the workspace.

use posse::undo::{self, Finished};
use posse::{AgentId, Clock, Entry, Journal, State, SystemClock};
use posse_core::Record;
use posse_core::changes::tell_of_restore;
use posse_core::stored::{Direction, FileChange, Restore};
use posse_store::SessionJournal;
use posse_workspace::Checkpoints;

use super::Stored;
use crate::arguments::Undo;
use crate::running::Found;
use crate::setup::{CommandResult, Failure, with_processes};

pub fn undo(arguments: &Undo) -> CommandResult {
    let direction = if arguments.redo { Direction::Redo } else { Direction::Undo };
    let stored = Stored::find(&arguments.id, &arguments.place.workspace)?;
    let id = &stored.summary.id;
    if stored.summary.is_map {
        return Err(format!("{id} is a map; `posse revert {id} ITEM` takes an item back").into());
    }
    let files = if stored.store.is_running(&stored.summary) {
        let session = Found::of(id, &arguments.place.workspace)?;
        session.ask(async |client| client.restore(direction).await)?
    } else {
        restore_stored(stored, direction)?
    };
    let way_back = match direction {
        Direction::Undo => "\n`posse undo --redo` brings the changes back.",
        Direction::Redo => "",
    };
    Ok(tell_of_restore(direction, &files) + way_back)
}

/// This needs no model, so it writes the journal itself and does not resume the session.
fn restore_stored(stored: Stored, direction: Direction) -> Result<Vec<FileChange>, Failure> {
    let Stored { home, store, summary } = stored;
    let mut state = State::default();
    let mut replayed = Ok(());
    let journal = store.resume(&summary, |entry| {
        if replayed.is_ok() {
            replayed = state.apply(&entry);
        }
    })?;
    replayed.map_err(|error| format!("the session is damaged: {error}"))?;
    with_processes(async |processes| {
        let workspace = summary.workspace.as_path().into();
        let checkpoints = undo::checkpoints_of(&home, workspace, &summary.id, processes);
        let mut writer = Writer { journal, seq: state.seq(), checkpoints: &checkpoints };
        if let Some(interrupted) = state.restoring() {
            let files = writer.finish(&interrupted).await;
            // Someone who repeats a command that was killed does not want a second task undone.
            if interrupted.direction == direction {
                return files;
            }
        }
        let restore = undo::plan(&checkpoints, direction).await.map_err(of_work)?;
        writer.record(Record::Restoring(restore.clone().into())).await?;
        writer.finish(&restore).await
    })?
}

struct Writer<'a> {
    journal: SessionJournal,
    /// The journal's last entry.
    seq: u64,
    checkpoints: &'a Checkpoints,
}

impl Writer<'_> {
    async fn finish(&mut self, restore: &Restore) -> Result<Vec<FileChange>, Failure> {
        let Finished { files, notice } = undo::carry_out(self.checkpoints, restore).await;
        self.record(Record::Restored(notice)).await?;
        files.map_err(of_work)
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
