//! What a run prints: the answer or events on stdout, progress and a summary on stderr.

mod json;
mod progress;
mod stream;
mod table;
mod tally;

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::Arc;

use posse::{AgentId, Event, EventKind, Outcome, Posse, Status, text};

use posse_tui::AgentRows;

use crate::signals::Signal;
use json::Lines;
use progress::Progress;
pub use stream::Stream;
pub use table::table;
use tally::Tally;
pub use tally::cost;

/// How a run ended.
pub enum End {
    Task(Arc<Outcome>),
    /// The provider or the journal failed, and the task is left for a resume.
    Broken(String),
    Signalled(Signal),
    NotReady(String),
}

impl End {
    pub fn of(outcome: Result<Arc<Outcome>, posse::Error>) -> Self {
        outcome.map_or_else(|error| Self::Broken(error.to_string()), Self::Task)
    }

    pub fn signal(&self) -> Option<Signal> {
        if let Self::Signalled(signal) = self { Some(*signal) } else { None }
    }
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
    tally: Tally,
    strict: bool,
    stored: bool,
    session: Option<String>,
}

impl Output {
    pub fn new(json: bool, strict: bool) -> Self {
        Self {
            stdout: Stream::new(io::stdout()),
            stderr: Stream::new(io::stderr()),
            json: json.then(Lines::default),
            progress: Progress::default(),
            rows: None,
            tally: Tally::default(),
            strict,
            stored: true,
            session: None,
        }
    }

    /// For a session that is not kept, and so has no id worth telling.
    pub fn unstored(self) -> Self {
        Self { stored: false, ..self }
    }

    pub fn started(mut self, posse: &Posse, has_prompt: bool) -> Self {
        if let Some(past) = posse.resumed_from() {
            let is_same_task = !has_prompt || past.unfinished().next() == Some(AgentId::MAIN);
            self.tally = Tally::after(past, is_same_task);
            self.progress.learn_names(past);
        }
        if let Some(json) = &mut self.json {
            self.stdout.line(&json.started(posse));
        }
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        if self.json.is_none() && io::stderr().is_terminal() && !is_dumb {
            self.rows = Some(AgentRows::new(posse.resumed_from()));
        }
        self.session = self.stored.then(|| posse.session_id().to_owned());
        self
    }

    pub fn event(&mut self, event: &Event) {
        self.tally.count(event);
        self.rows.iter_mut().for_each(|rows| rows.follow(event));
        match (&mut self.json, &mut self.rows) {
            _ if event.kind.is_for_screens() => {}
            (Some(json), _) => self.stdout.line(&json.event(event)),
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

    /// Whether it should be flushed now and then, though nothing has happened.
    pub fn is_animated(&self) -> bool {
        self.rows.is_some()
    }

    pub fn flush(&mut self) {
        self.rows.iter_mut().for_each(AgentRows::draw);
        self.stderr.flush();
        self.stdout.flush();
    }

    pub fn finish(mut self, end: &End) -> ExitCode {
        self.rows = None;
        let mut verdict = Verdict::of(end);
        if self.strict && verdict.code == 0 && !self.tally.is_clean() {
            let error = Some("a call was refused or a sub-agent failed, and --strict is set");
            verdict = Verdict { status: "failed", code: 1, error, ..verdict };
        }
        match (&mut self.json, verdict.answer) {
            (Some(json), _) => self.stdout.line(&json.completed(&verdict, &self.tally)),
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
        if self.stored && is_kept {
            self.stderr.line("The task is kept. At a resume, give any -y or --allow again.");
        }
        if !matches!(end, End::NotReady(_)) {
            let rest = match end {
                _ if is_kept => "",
                End::Task(outcome) if outcome.status == posse::Status::Aborted => {
                    r#" "go on", with a larger limit"#
                }
                _ => r#" "go on""#,
            };
            self.stderr
                .line(&self.tally.summary(self.session.as_ref().map(|id| format!("{id}{rest}"))));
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
