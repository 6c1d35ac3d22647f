//! All that a detached `exec` or `map` would have printed from, kept for `posse wait` to print.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use posse::{Event, MapItem};
use posse_config::Home;
use posse_protocol::{Snapshot, socket};
use serde::{Deserialize, Serialize};

use crate::output::{End, Manner, Output, Printer, Stream, Task};

/// One line of a log. The first line of all is the version of the posse that wrote it.
#[derive(Serialize, Deserialize)]
pub enum Logged {
    Began { manner: Manner, snapshot: Box<Snapshot>, task: Task },
    Event(Box<Event>),
    Item { item: Box<MapItem>, duration_ms: u64 },
    Ended(End),
}

pub struct RunLog {
    file: Stream<File>,
    /// This tells of a run that fails to start, which has not detached yet.
    output: Output,
}

impl RunLog {
    /// It is among the session's artifacts, so that it is deleted with the session.
    pub fn path(home: &Home, session: &str) -> PathBuf {
        home.artifacts_dir(session).join("detached-run.log")
    }

    pub fn remove(home: &Home, session: &str) {
        let _ = fs::remove_file(Self::path(home, session));
    }

    pub fn create(
        home: &Home,
        snapshot: &Snapshot,
        task: Task,
        manner: Manner,
    ) -> io::Result<Stream<File>> {
        let id = &snapshot.session.id;
        fs::create_dir_all(home.artifacts_dir(id))?;
        let file = File::create(Self::path(home, id))?;
        // `posse wait` learns from this lock that the log can still grow.
        file.lock()?;
        let mut file = Stream::new(file);
        file.line(socket::VERSION);
        file.line(&serde_json::to_string(&Logged::Began {
            manner,
            snapshot: snapshot.clone().into(),
            task,
        })?);
        file.flush();
        Ok(file)
    }

    pub fn new(file: Stream<File>, output: Output) -> Self {
        Self { file, output }
    }

    fn add(&mut self, logged: &Logged) {
        self.file.line(&serde_json::to_string(logged).expect("what is logged is JSON"));
    }
}

impl Printer for RunLog {
    fn event(&mut self, event: &Event) {
        use posse::EventKind::{Changed, Reasoning, Text};
        // Streamed text would make the log several times as large, and is never printed.
        if !matches!(event.kind, Text { .. } | Reasoning { .. } | Changed { .. }) {
            self.add(&Logged::Event(event.clone().into()));
        }
    }

    fn item(&mut self, item: &MapItem) {
        self.add(&Logged::Item { item: item.clone().into(), duration_ms: item.duration_ms });
    }

    fn is_animated(&self) -> bool {
        false
    }

    fn flush(&mut self) {
        self.file.flush();
    }

    fn finish(mut self, end: &End) -> ExitCode {
        self.add(&Logged::Ended(end.clone()));
        self.flush();
        self.output.finish(end)
    }
}
