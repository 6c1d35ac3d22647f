//! `posse wait`: prints a detached run as if it ran here, and exits as it does.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::ExitCode;

use posse::AgentId;
use posse_protocol::socket;
use posse_report::Transcripts;

use super::{Found, POLL_INTERVAL};
use crate::arguments::Wait;
use crate::background::{Logged, RunLog};
use crate::output::{End, Output};
use crate::review::Stored;
use crate::setup::{self, Failure};

pub fn wait(arguments: &Wait) -> ExitCode {
    replay(arguments).unwrap_or_else(|failure| setup::finish(Err(failure)))
}

fn replay(Wait { target, json }: &Wait) -> Result<ExitCode, Failure> {
    let session = Found::of(&target.id, &target.place.workspace)?;
    let id = &session.id;
    let file = File::open(RunLog::path(&session.home, id)).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => format!(
            "the latest run of {id} was not started with --detach. `posse attach {id}` and `posse sessions show {id}` show it"
        ),
        _ => format!("cannot read the log of {id}: {error}"),
    })?;
    let mut log = Tail { file: BufReader::new(file), session: &session };
    let version = log.next_line(|| {})?.unwrap_or_default();
    if version.trim_ascii_end() != socket::VERSION.as_bytes() {
        return Err(format!(
            "another version of posse ran {id}; `posse sessions show {id}` has its results"
        )
        .into());
    }
    let Some(Logged::Began { manner, snapshot, task }) = log.next(|| {})? else {
        return Err(format!("the log of {id} is damaged").into());
    };
    let mut output = Output::in_manner(manner, *json).started(&snapshot, task);
    // The log is still worth printing if the store cannot be read.
    let reverted = reverted_agents(id, &target.place.workspace).unwrap_or_default();
    output.begin_replay();
    let end = loop {
        let before_waiting = || {
            output.end_replay();
            output.flush();
        };
        match log.next(before_waiting)? {
            Some(Logged::Event(event)) => output.event(&event),
            Some(Logged::Item { mut item, duration_ms }) => {
                item.duration_ms = duration_ms;
                if item.id.is_some_and(|agent| reverted.contains(&agent)) {
                    output.reverted_item(&item);
                } else {
                    output.item(&item);
                }
            }
            Some(Logged::Ended(end)) => break end,
            Some(Logged::Began { .. }) | None => {
                break End::Broken("the run was killed".to_owned());
            }
        }
    };
    Ok(output.finish(&end))
}

/// A revert happens between runs, so only the journal has it, and the log does not.
fn reverted_agents(session: &str, here: &Path) -> Result<HashSet<AgentId>, Failure> {
    let review = Stored::find(session, here)?.review(Transcripts::LeftOut)?;
    Ok(review.rows.iter().filter(|row| row.is_reverted).filter_map(|row| row.id).collect())
}

/// Reads a log that may still grow.
struct Tail<'a> {
    file: BufReader<File>,
    session: &'a Found,
}

impl Tail<'_> {
    fn next(&mut self, before_waiting: impl FnMut()) -> Result<Option<Logged>, Failure> {
        let Some(line) = self.next_line(before_waiting)? else { return Ok(None) };
        let damaged = |error| format!("the log of {} is damaged: {error}", self.session.id);
        Ok(Some(serde_json::from_slice(&line).map_err(damaged)?))
    }

    /// Returns `None` if the log's writer is gone. A kill may have cut its last line short.
    fn next_line(&mut self, mut before_waiting: impl FnMut()) -> io::Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        loop {
            self.file.read_until(b'\n', &mut line)?;
            if line.ends_with(b"\n") {
                return Ok(Some(line));
            }
            // The writer holds a lock on its log, because it outlives its lock on the session.
            if self.file.get_ref().try_lock_shared().is_ok() {
                self.file.read_until(b'\n', &mut line)?;
                return Ok(line.ends_with(b"\n").then_some(line));
            }
            before_waiting();
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}
