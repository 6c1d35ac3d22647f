//! What a run prints: the answer or events on stdout, progress and a summary on stderr.

mod bar;
mod ending;
mod estimate;
mod json;
mod printer;
mod progress;
mod stream;
mod table;
mod tally;

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use posse::{AgentId, Event, EventKind, MapItem, MapProgress, text};
use posse_protocol::Snapshot;
use posse_tui::{AgentRows, ItemAgents};
use serde::{Deserialize, Serialize};

use crate::arguments::{OutputFlags, SessionFlags};

use bar::Bar;
pub use ending::End;
use ending::RunResult;
use estimate::Samples;
use json::Lines;
pub use printer::Printer;
use progress::Progress;
pub use stream::Stream;
pub use table::{WORKERS_COLUMN, table};
use tally::Tally;

/// Whether a run goes on with the session's last task, whose faults then still count.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Task {
    New,
    Continued,
}

/// The command whose run is printed.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum RunCommand {
    #[default]
    Exec,
    Map,
    Workflow,
}

impl RunCommand {
    /// What the command runs.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Exec => "task",
            Self::Map => "map",
            Self::Workflow => "workflow",
        }
    }

    /// What follows `posse` on a command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Exec => "exec",
            Self::Map => "map",
            Self::Workflow => "run",
        }
    }
}

/// How a run is printed, apart from whether that is as JSON.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Manner {
    is_strict: bool,
    command: RunCommand,
    /// Whether the run ends with an estimate for the items that are left.
    estimates: bool,
    /// The flags that a resume must be given again.
    resume_flags: String,
}

/// Prints one run: [`Output::started`] first, then its events and items, and [`Output::finish`]
/// last.
pub struct Output {
    stdout: Stream<io::Stdout>,
    stderr: Stream<io::Stderr>,
    json: Option<Lines>,
    progress: Progress,
    /// The live rows of sub-agents, which only a terminal gets.
    rows: Option<AgentRows>,
    /// The progress bar that a map or a workflow has in place of the rows.
    bar: Option<Bar>,
    items: ItemAgents,
    /// The finished items, if the run is to end with an estimate for the rest.
    samples: Option<Samples>,
    /// How many agents may run at once.
    width: u32,
    tally: Tally,
    is_stored: bool,
    session: Option<String>,
    manner: Manner,
}

impl Output {
    pub fn of(flags: &OutputFlags, session: &SessionFlags) -> Self {
        let resume_flags = session.loosening_flags();
        let manner = Manner { is_strict: flags.strict, resume_flags, ..Manner::default() };
        Self::in_manner(manner, flags.json)
    }

    pub fn in_manner(manner: Manner, is_json: bool) -> Self {
        Self {
            json: is_json.then(Lines::default),
            samples: manner.estimates.then(Samples::default),
            is_stored: true,
            manner,
            ..Self::for_unstored_session()
        }
    }

    pub fn manner(&self) -> Manner {
        self.manner.clone()
    }

    /// Makes plain output for a session that is not stored. Its id is not printed, as it cannot be
    /// resumed.
    pub fn for_unstored_session() -> Self {
        Self {
            stdout: Stream::new(io::stdout()),
            stderr: Stream::new(io::stderr()),
            json: None,
            progress: Progress::default(),
            rows: None,
            bar: None,
            items: ItemAgents::default(),
            samples: None,
            width: 1,
            tally: Tally::default(),
            is_stored: false,
            session: None,
            manner: Manner::default(),
        }
    }

    pub fn for_command(mut self, command: RunCommand) -> Self {
        self.manner.command = command;
        self
    }

    pub fn with_estimate(mut self) -> Self {
        self.manner.estimates = true;
        Self { samples: Some(Samples::default()), ..self }
    }

    pub fn started(mut self, snapshot: &Snapshot, task: Task) -> Self {
        if self.manner.command != RunCommand::Exec {
            let bar = if self.json.is_some() { Bar::hidden() } else { Bar::on_stderr() };
            let is_workflow = self.manner.command == RunCommand::Workflow;
            self.bar = Some(if is_workflow { bar.for_workflow() } else { bar });
        }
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
        self.session = self.is_stored.then(|| snapshot.session.id.clone());
        self
    }

    /// Says that the next events have happened earlier, until [`Output::end_replay`].
    pub fn begin_replay(&mut self) {
        if let Some(bar) = &mut self.bar {
            bar.begin_replay();
        }
    }

    pub fn end_replay(&mut self) {
        if let Some(bar) = &mut self.bar {
            bar.end_replay();
        }
    }

    pub fn event(&mut self, event: &Event) {
        self.tally.count(event);
        let is_hidden = self.items.hides(event);
        if !is_hidden && let Some(rows) = &mut self.rows {
            rows.follow(event);
        }
        if is_hidden && let Some(bar) = &mut self.bar {
            bar.follow_item(event);
        }
        if let EventKind::SettingsLoaded { settings }
        | EventKind::SettingsChanged { settings, .. } = event.kind
        {
            self.width = settings.max_concurrent;
        }
        self.update_bar(event);
        if event.kind.is_for_screens() {
            return;
        }
        if let Some(json) = &mut self.json {
            self.stdout.line(&json.event(event));
            return;
        }
        if is_hidden && !self.is_first_refusal(event) {
            return;
        }
        if !self.is_shown_live(event) {
            self.print_progress(event);
        }
    }

    fn update_bar(&mut self, event: &Event) {
        let Some(bar) = &mut self.bar else { return };
        if let Some(line) = bar.follow(&event.kind, self.tally.usage)
            && self.json.is_none()
        {
            self.stderr.line(&line);
        }
    }

    /// The first refusal is printed even for a map's item, because it shows which flag is missing.
    /// The summary counts the rest.
    fn is_first_refusal(&self, event: &Event) -> bool {
        self.tally.refused == 1
            && matches!(event.kind, EventKind::ToolFinished { refused: true, .. })
    }

    /// Whether the bar or a sub-agent's row shows `event`, so that it needs no line.
    fn is_shown_live(&self, event: &Event) -> bool {
        match event.kind {
            EventKind::Completed { .. } | EventKind::Failed { .. } => self.bar.is_some(),
            EventKind::Started(_) | EventKind::ToolCalled { .. } => {
                self.rows.is_some() && event.agent != AgentId::MAIN
            }
            _ => false,
        }
    }

    fn print_progress(&mut self, event: &Event) {
        match &mut self.rows {
            Some(rows) => self.progress.show(event, &mut |line| rows.print(line)),
            None => self.progress.show(event, &mut |line| self.stderr.line(line)),
        }
    }

    /// Prints one line for a map's item: its status, its text and its answer, with tabs between
    /// them.
    pub fn item(&mut self, item: &MapItem) {
        self.item_with_status(item, item.status);
    }

    /// Like [`Output::item`], for an item whose changes the user has taken back since.
    pub fn reverted_item(&mut self, item: &MapItem) {
        self.item_with_status(item, "reverted");
        // An event keeps the status that it had, and a workflow's call has no line.
        if self.json.is_some() || self.manner.command == RunCommand::Workflow {
            self.stderr.line(&format!("Reverted since: {}", text::one_line(&item.item, 200)));
        }
    }

    fn item_with_status(&mut self, item: &MapItem, status: impl Display) {
        if let Some(samples) = &mut self.samples {
            samples.add(item);
        }
        let plain =
            |field: &str| text::printable(field.trim()).replace('\t', " ").replace('\n', "\\n");
        let line = match &mut self.json {
            Some(json) => json.item(item),
            // Its standard output is only the script's result.
            None if self.manner.command == RunCommand::Workflow => return,
            None => {
                let answer = answer_or_error(item);
                format!("{status}\t{}\t{}", plain(&item.item), plain(&answer))
            }
        };
        self.stdout.line(&line);
    }

    /// Whether the output should be flushed at intervals, even when nothing has happened.
    pub fn is_animated(&self) -> bool {
        self.rows.is_some() || self.bar.as_ref().is_some_and(Bar::is_drawn)
    }

    pub fn flush(&mut self) {
        if let Some(rows) = &mut self.rows {
            rows.draw();
        }
        if let Some(bar) = &self.bar {
            bar.draw_items();
        }
        let has_output = !self.stderr.is_flushed() || !self.stdout.is_flushed();
        let mut flush = || {
            self.stderr.flush();
            self.stdout.flush();
        };
        match &self.bar {
            Some(bar) if has_output => bar.hide_while(flush),
            _ => flush(),
        }
    }

    /// Prints the answer, any error and the summary, and returns the exit code.
    pub fn finish(mut self, end: &End) -> ExitCode {
        self.rows = None;
        let command = self.manner.command;
        let phases = self.bar.as_ref().and_then(|bar| bar.phases_line(usize::MAX));
        let counts = self.bar.take().and_then(|bar| bar.counts);
        self.tally.failed_items = counts.map(|counts| counts.failed as usize);

        self.tally.items_left =
            counts.map_or(0, |counts| counts.total - counts.passed - counts.failed);
        let estimate =
            self.samples.as_ref().and_then(|all| all.estimate(self.tally.items_left, self.width));
        let resume = self.resume_command(end, command);

        let mut result = self.result_of(end);
        if let Some(json) = &mut self.json {
            if let Some(estimate) = &estimate {
                self.stdout.line(&json.estimate(estimate, resume.as_deref()));
            }
            self.stdout.line(&json.completed(&result, &self.tally));
        } else if command == RunCommand::Map {
            self.print_map_result(end, counts);
        } else if command == RunCommand::Workflow {
            if let Some(phases) = phases {
                self.stderr.line(&phases);
            }
            self.print_workflow_result(end, result.answer, counts);
        } else {
            self.print_answer(result.answer);
        }
        if let Some(estimate) = estimate {
            self.stderr.line(&estimate.to_string());
        }
        self.flush();

        if let Some(error) = result.error {
            self.stderr.line(&format!("error: {}", text::printable(error)));
        }
        if let Some(error) = self.stdout.failure() {
            self.stderr.line(&format!("error: cannot write to standard output: {error}"));
            result.code = result.code.max(1);
        }
        self.print_summary(end, command, result.code);
        self.flush();
        result.code.into()
    }

    /// A run that has an answer still fails if an item failed, or if `--strict` finds a fault.
    fn result_of<'a>(&self, end: &'a End) -> RunResult<'a> {
        let result = RunResult::of(end);
        if result.code != 0 {
            return result;
        }
        if self.tally.has_failed_items() {
            return RunResult { status: "failed", code: 1, ..result };
        }
        if self.manner.is_strict && !self.tally.is_clean() {
            let error = Some("a call was refused or a sub-agent failed, and --strict is set");
            return RunResult { status: "failed", code: 1, error, ..result };
        }
        result
    }

    fn print_map_result(&mut self, end: &End, counts: Option<MapProgress>) {
        if let End::Task(outcome) = end {
            self.stderr.line(&text::printable(&outcome.result));
        } else if let Some(counts) = counts {
            self.stderr.line(&counts.to_string());
        }
    }

    fn print_workflow_result(
        &mut self,
        end: &End,
        json: Option<&str>,
        counts: Option<MapProgress>,
    ) {
        if let Some(json) = json {
            // A person reads it on a terminal, and a program anywhere else.
            let laid_out = io::stdout().is_terminal().then(|| for_a_person(json));
            self.stdout.line(laid_out.as_deref().unwrap_or(json));
            self.stdout.flush();
        }
        let summary = match end {
            End::Task(outcome) => outcome.changes.clone(),
            _ => counts.map(|counts| counts.to_string()),
        };
        if let Some(summary) = summary {
            self.stderr.line(&text::printable(&summary));
        }
    }

    fn print_answer(&mut self, answer: Option<&str>) {
        let Some(answer) = answer else {
            self.progress.show_held_text(&mut |line| self.stderr.line(line));
            return;
        };
        if answer.trim().is_empty() {
            self.stderr.line("warning: the model's answer was empty");
        } else if io::stdout().is_terminal() {
            self.stdout.line(text::printable(answer).trim_end());
        } else {
            self.stdout.line(answer.strip_suffix('\n').unwrap_or(answer));
        }
    }

    fn print_summary(&mut self, end: &End, command: RunCommand, exit_code: u8) {
        if matches!(end, End::NotReady(_)) {
            return;
        }
        if self.session.is_some() && end.keeps_task() {
            self.stderr.line("The task is kept.");
        }
        let is_finished_map =
            command != RunCommand::Exec && exit_code == 0 && self.tally.items_left == 0;
        if command != RunCommand::Exec
            && self.json.is_none()
            && let Some(id) = &self.session
        {
            self.stderr.line(&format!("To review: posse sessions show {id}, or posse report {id}"));
        }
        let resume = if is_finished_map { None } else { self.resume_command(end, command) };
        self.stderr.line(&self.tally.summary(resume));
    }

    /// Returns the command line that continues the session, if the session is stored.
    fn resume_command(&self, end: &End, command: RunCommand) -> Option<String> {
        let id = self.session.as_ref()?;
        let name = command.name();
        let rest = match command {
            _ if end.keeps_task() => "",
            RunCommand::Exec if end.is_at_limit() => r#" "go on", with a larger limit"#,
            RunCommand::Exec => r#" "go on""#,
            _ if end.is_at_limit() => ", with a larger budget",
            _ if self.samples.is_some() && self.tally.items_left > 0 => "",
            _ if self.tally.has_failed_items() => " --retry-failed",
            RunCommand::Workflow if end.has_failed() => " FILE, once the script is fixed",
            RunCommand::Map | RunCommand::Workflow => "",
        };
        Some(format!("posse {name}{} --resume {id}{rest}", self.manner.resume_flags))
    }
}

/// A text as it is, and any other JSON with line breaks.
fn for_a_person(json: &str) -> String {
    text::printable(&match serde_json::from_str(json) {
        Ok(serde_json::Value::String(text)) => text,
        Ok(value) => format!("{value:#}"),
        Err(_) => json.to_owned(),
    })
}

/// Returns an item's error, with the branch that holds its work, or else the item's answer.
fn answer_or_error(item: &MapItem) -> String {
    if let Some(error) = &item.error {
        let first_change = item.changes.as_deref().and_then(|changes| changes.split(',').next());
        return match first_change {
            Some(branch) if branch.contains("branch") => format!("{error} [{branch}]"),
            _ => error.clone(),
        };
    }
    // Line breaks in JSON are only layout, so a JSON answer is made compact.
    match serde_json::from_str::<serde_json::Value>(&item.answer) {
        Ok(value) if value.is_object() || value.is_array() => value.to_string(),
        _ => item.answer.clone(),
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
