//! `posse demo`: a map in a scratch repository, and its review. Only the model is a script.

mod scratch;
mod script;

use std::process::ExitCode;

use clap::Parser;
use posse::{Builder, Entry, Event, EventKind, MapItem, text};
use posse_config::Home;
use posse_core::stored::Note;
use posse_core::{Record, Setback, Step};
use posse_report::{Row, RowKind, Transcripts};

use self::scratch::{ITEMS, Scratch};
use self::script::Script;
use crate::arguments::{Arguments, Command, Map, Place, Report};
use crate::map::private_map;
use crate::output::{self, End, Output, Printer};
use crate::review::{Stored, items_table, write_report};
use crate::setup::{self, CommandResult, Failure};

const FLAGS: [&str; 6] = ["map", "--isolate", "--allow", "edit", "--check", "sh check.sh {item}"];
const TASK: &str = "In {item}, replace say with log. Tick it in TODO.md.";
/// The session sees no other variable, so it finds none of the user's keys, settings or sessions.
const HOME_VARIABLE: &str = "POSSE_HOME";

pub fn demo() -> ExitCode {
    let scratch = match Scratch::create() {
        Ok(scratch) => scratch,
        Err(failure) => return setup::finish(Err(failure)),
    };
    output::say(&introduction());
    let home = scratch.home();
    let adapt = move |builder: Builder| builder.environment([(HOME_VARIABLE, home)]).model(model());
    let code = private_map(map_arguments(&scratch), adapt, OnlyProblems);
    if code != ExitCode::SUCCESS {
        return code;
    }
    setup::finish(review(&scratch))
}

/// A model that needs no key.
pub fn model() -> impl posse::Model {
    Script::new(ITEMS.len())
}

fn introduction() -> String {
    let quoted = |word: &str| if word.contains(' ') { text::shell_word(word) } else { word.into() };
    format!(
        "Each file gets an agent, a worktree and a check. Only the model is scripted.\n\n\
         $ printf '%s\\n' {} |\n    posse {} \\\n    {}",
        ITEMS.join(" "),
        FLAGS.map(quoted).join(" "),
        quoted(TASK),
    )
}

fn map_arguments(scratch: &Scratch) -> Map {
    let words = ["posse"].into_iter().chain(FLAGS).chain([TASK]).chain(ITEMS);
    let Some(Command::Map(mut map)) = Arguments::parse_from(words).command else {
        unreachable!("the words are those of a map");
    };
    map.session.workspace = Some(scratch.project());
    // The script waits for the agents of all items, so all must have a slot.
    map.jobs = Some(ITEMS.len() as u32);
    *map
}

/// Reads back from the store what happened, and writes the report.
fn review(scratch: &Scratch) -> CommandResult {
    let home = Home::locate(|name| (name == HOME_VARIABLE).then(|| scratch.home().into()))?;
    let stored = Stored::find_in(home, "last", &scratch.project())?;
    let mut review = stored.review(Transcripts::Kept)?;
    // The user's commands would find neither the demo's home nor its scripted model.
    review.suggests_commands = false;
    let items = || review.rows.iter().filter(|row| row.kind == RowKind::Item);

    let mut histories = Vec::new();
    for row in items() {
        histories.push(format!("{:11}{}", row.name, history(&stored, row)?.join(" → ")));
    }
    histories.sort();
    let table = items_table(items());
    let report = Report {
        id: stored.summary.id.clone(),
        output: Some(scratch.report()),
        no_transcripts: false,
        markdown: false,
        no_open: true,
        place: Place { workspace: scratch.project() },
    };
    Ok(format!(
        "\n{}\n\n{}\n\n\
         Every diff, check and transcript: {}\n\
         What passed, ready to commit:     git -C {} diff\n\n\
         Next, add a key with `posse login`, and follow docs/getting-started.md.",
        histories.join("\n"),
        table,
        write_report(&stored, review, &report)?,
        scratch.project().display(),
    ))
}

/// The checks and conflicts that the journal has for an item, and how the item ended.
fn history(stored: &Stored, row: &Row) -> Result<Vec<&'static str>, Failure> {
    const PASSED: &str = "check passed";
    let step_of = |entry: Entry| match entry.record {
        Record::Noted(Note::Checked(run)) if run.failure.is_some() => Some("check failed"),
        Record::Noted(Note::Checked(_)) => Some(PASSED),
        Record::Stepped(Step::SentBack(Setback::Conflict)) => Some("conflict"),
        _ => None,
    };
    let mut steps = Vec::new();
    for &agent in &row.agents {
        let add = |entry| steps.extend(step_of(entry));
        stored.store.visit_entries(&stored.summary, Some(agent), add)?;
    }
    // A check runs again whenever another item has landed first, which says nothing about this one.
    steps.dedup_by(|step, earlier| *step == PASSED && *earlier == PASSED);
    steps.push(if row.status.passed() { "merged" } else { "not merged" });
    Ok(steps)
}

/// Prints only warnings and errors, because the review tells the rest. A failed item is no error.
struct OnlyProblems;

impl Printer for OnlyProblems {
    fn event(&mut self, event: &Event) {
        if let EventKind::Warning { message } = &event.kind {
            output::warn(message);
        }
    }

    fn item(&mut self, _: &MapItem) {}

    fn is_animated(&self) -> bool {
        false
    }

    fn flush(&mut self) {}

    fn finish(self, end: &End) -> ExitCode {
        match end {
            End::Task(outcome) if outcome.status.answered() => ExitCode::SUCCESS,
            _ => Output::for_unstored_session().finish(end),
        }
    }
}
