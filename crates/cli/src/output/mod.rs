//! What a run prints: the answer or events on stdout, progress and a summary on stderr.

mod bar;
mod json;
mod progress;
mod stream;
mod table;
mod tally;

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::Arc;

use posse::{AgentId, Event, EventKind, MapItem, Outcome, Status, text};
use posse_protocol::Snapshot;
use posse_tui::{AgentRows, ItemAgents};

use crate::arguments::{OutputFlags, SessionFlags};
use crate::signals::Signal;
use bar::Bar;
use json::Lines;
use progress::Progress;
pub use stream::Stream;
pub use table::table;
use tally::Tally;

/// How a run ended.
pub enum End {
    Task(Arc<Outcome>),
    /// The provider or the journal failed, and the task is left for a resume.
    Broken(String),
    Signalled(Signal),
    NotReady(String),
}

impl End {
    pub fn of(outcome: Result<Arc<Outcome>, posse_protocol::Error>) -> Self {
        outcome.map_or_else(|error| Self::Broken(error.to_string()), Self::Task)
    }

    pub fn signal(&self) -> Option<Signal> {
        if let Self::Signalled(signal) = self { Some(*signal) } else { None }
    }
}

/// Whether a run goes on with the session's last task, whose faults then still count.
#[derive(Clone, Copy, PartialEq)]
pub enum Task {
    New,
    Continued,
}

/// What users and scripts are told of an [`End`].
struct Verdict<'a> {
    status: &'static str,
    code: u8,
    answer: Option<&'a str>,
    error: Option<&'a str>,
}

impl<'a> Verdict<'a> {
    fn of(end: &'a End) -> Self {
        let failure = |status, code, error| Self { status, code, answer: None, error };
        match end {
            End::Task(task) if task.status.answered() => {
                Self { status: "done", code: 0, answer: Some(&task.result), error: None }
            }
            End::Task(task) if task.status == Status::Aborted => {
                failure("limit", 3, task.error.as_deref())
            }
            End::Task(task) => failure("failed", 1, task.error.as_deref()),
            End::Broken(cause) => failure("failed", 1, Some(cause)),
            End::NotReady(cause) => failure("failed", 2, Some(cause)),
            End::Signalled(signal) => {
                failure("interrupted", signal.exit_code(), Some("a signal interrupted the run"))
            }
        }
    }
}

pub struct Output {
    stdout: Stream<io::Stdout>,
    stderr: Stream<io::Stderr>,
    json: Option<Lines>,
    progress: Progress,
    /// On a terminal.
    rows: Option<AgentRows>,
    /// For `posse map`, in place of the rows.
    bar: Option<Bar>,
    items: ItemAgents,
    tally: Tally,
    strict: bool,
    stored: bool,
    session: Option<String>,
    /// What a resume needs again.
    flags: String,
}

impl Output {
    pub fn of(flags: &OutputFlags, session: &SessionFlags) -> Self {
        Self {
            flags: session.loosening_flags(),
            stored: true,
            ..Self::new(flags.json, flags.strict)
        }
    }

    /// For a session that is not kept, and so has no id worth telling.
    pub fn new(json: bool, strict: bool) -> Self {
        Self {
            stdout: Stream::new(io::stdout()),
            stderr: Stream::new(io::stderr()),
            json: json.then(Lines::default),
            progress: Progress::default(),
            rows: None,
            bar: None,
            items: ItemAgents::default(),
            tally: Tally::default(),
            strict,
            stored: false,
            session: None,
            flags: String::new(),
        }
    }

    pub fn for_map(self) -> Self {
        Self { bar: Some(Bar::new(self.json.is_none())), ..self }
    }

    pub fn started(mut self, snapshot: &Snapshot, task: Task) -> Self {
        self.tally = Tally::of(snapshot);
        if task == Task::New {
            self.tally.forget_faults();
        }
        self.progress.learn_names(&snapshot.agents);
        if let Some(json) = &mut self.json {
            self.stdout.line(&json.started(snapshot));
        }
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        if self.json.is_none() && self.bar.is_none() && io::stderr().is_terminal() && !is_dumb {
            self.rows = Some(AgentRows::new(snapshot));
        }
        self.session = self.stored.then(|| snapshot.session.id.clone());
        self
    }

    pub fn event(&mut self, event: &Event) {
        self.tally.count(event);
        let is_hidden = self.items.hides(event);
        if !is_hidden && let Some(rows) = &mut self.rows {
            rows.follow(event);
        }
        if let Some(bar) = &mut self.bar {
            let line = bar.follow(&event.kind, self.tally.usage);
            if let Some(line) = line.filter(|_| self.json.is_none()) {
                self.stderr.line(&line);
            }
        }
        // One refusal shows what flag is missing, and the summary counts the rest.
        let is_first_refusal = self.tally.refused == 1
            && matches!(event.kind, EventKind::ToolFinished { refused: true, .. });
        match (&mut self.json, &mut self.rows) {
            _ if event.kind.is_for_screens() => {}
            (Some(json), _) => self.stdout.line(&json.event(event)),
            _ if is_hidden && !is_first_refusal => {}
            _ if self.bar.is_some()
                && matches!(event.kind, EventKind::Completed { .. } | EventKind::Failed { .. }) => {
            }
            // A sub-agent's row shows these.
            (_, Some(_))
                if event.agent != AgentId::MAIN
                    && matches!(
                        event.kind,
                        EventKind::Started(_) | EventKind::ToolCalled { .. }
                    ) => {}
            (_, Some(rows)) => self.progress.show(event, &mut |line| rows.print(line)),
            _ => self.progress.show(event, &mut |line| self.stderr.line(line)),
        }
    }

    /// Prints one line: its status, the item and the answer, with tabs between them.
    pub fn item(&mut self, item: &MapItem) {
        let plain =
            |field: &str| text::printable(field.trim()).replace('\t', " ").replace('\n', "\\n");
        let line = match &mut self.json {
            Some(json) => json.item(item),
            None => {
                // Line breaks in JSON are only layout.
                let compact = serde_json::from_str::<serde_json::Value>(&item.answer)
                    .ok()
                    .filter(|value| value.is_object() || value.is_array());
                let branch = item
                    .changes
                    .as_deref()
                    .and_then(|changes| changes.split(',').next())
                    .filter(|start| start.contains("branch"));
                let cause = item.error.as_ref().map(|error| {
                    branch.map_or(error.clone(), |branch| format!("{error} [{branch}]"))
                });
                let answer = cause
                    .or(compact.map(|value| value.to_string()))
                    .unwrap_or_else(|| item.answer.clone());
                format!("{}\t{}\t{}", item.status, plain(&item.item), plain(&answer))
            }
        };
        self.stdout.line(&line);
    }

    /// Whether it should be flushed now and then, though nothing has happened.
    pub fn is_animated(&self) -> bool {
        self.rows.is_some()
    }

    pub fn flush(&mut self) {
        if let Some(rows) = &mut self.rows {
            rows.draw();
        }
        let has_output = !self.stderr.is_flushed() || !self.stdout.is_flushed();
        let mut flush = || {
            self.stderr.flush();
            self.stdout.flush();
        };
        match &self.bar {
            Some(bar) if has_output => bar.around(flush),
            _ => flush(),
        }
    }

    pub fn finish(mut self, end: &End) -> ExitCode {
        self.rows = None;
        let (is_map, counts) = (self.bar.is_some(), self.bar.take().and_then(|bar| bar.counts));
        self.tally.failed_items = counts.map(|counts| counts.failed as usize);
        let mut verdict = Verdict::of(end);
        let has_failed_items = counts.is_some_and(|counts| counts.failed > 0);
        if has_failed_items && verdict.code == 0 {
            verdict = Verdict { status: "failed", code: 1, ..verdict };
        }
        if self.strict && verdict.code == 0 && !self.tally.is_clean() {
            let error = Some("a call was refused or a sub-agent failed, and --strict is set");
            verdict = Verdict { status: "failed", code: 1, error, ..verdict };
        }
        match (&mut self.json, verdict.answer) {
            (Some(json), _) => self.stdout.line(&json.completed(&verdict, &self.tally)),
            (None, _) if is_map => {
                let summary = if let End::Task(outcome) = end {
                    Some(text::printable(&outcome.result))
                } else {
                    None
                };
                summary
                    .or(counts.map(|counts| counts.to_string()))
                    .into_iter()
                    .for_each(|line| self.stderr.line(&line));
            }
            (None, Some(answer)) if answer.trim().is_empty() => {
                self.stderr.line("warning: the model's answer was empty");
            }
            (None, Some(answer)) if io::stdout().is_terminal() => {
                self.stdout.line(text::printable(answer).trim_end());
            }
            (None, Some(answer)) => self.stdout.line(answer.strip_suffix('\n').unwrap_or(answer)),
            (None, None) => self.progress.show_held_text(&mut |line| self.stderr.line(line)),
        }
        self.flush();
        if let Some(error) = verdict.error {
            self.stderr.line(&format!("error: {}", text::printable(error)));
        }
        if let Some(error) = self.stdout.failure() {
            self.stderr.line(&format!("error: cannot write to standard output: {error}"));
            verdict.code = verdict.code.max(1);
        }
        let is_kept = matches!(end, End::Broken(_)) || end.signal() == Some(Signal::Terminate);
        if self.session.is_some() && is_kept {
            self.stderr.line("The task is kept.");
        }
        if !matches!(end, End::NotReady(_)) {
            let is_at_limit =
                matches!(end, End::Task(outcome) if outcome.status == Status::Aborted);
            let (command, rest) = match (is_map, is_at_limit) {
                (true, true) => ("map", ", with a larger limit"),
                (true, false) => {
                    ("map", if has_failed_items && !is_kept { " --retry-failed" } else { "" })
                }
                _ if is_kept => ("exec", ""),
                (false, true) => ("exec", r#" "go on", with a larger limit"#),
                (false, false) => ("exec", r#" "go on""#),
            };
            let resume = self.session.as_ref().filter(|_| !is_map || verdict.code != 0);
            self.stderr.line(&self.tally.summary(
                resume.map(|id| format!("posse {command}{} --resume {id}{rest}", self.flags)),
            ));
        }
        self.flush();
        verdict.code.into()
    }
}

/// Prints one line on stdout at once.
pub fn say(line: &str) {
    let mut stdout = Stream::new(io::stdout());
    stdout.line(line);
    stdout.flush();
}

pub fn warn(message: &str) {
    let mut stderr = Stream::new(io::stderr());
    stderr.line(&format!("warning: {}", text::printable(message)));
    stderr.flush();
}
