//! Works out what a bash command line would run.
//!
//! `syntax` parses, `walk` visits each command and `word` unquotes its words. `programs` then looks
//! behind `wrappers` and for risky `options` and `variables`. Text inside text, such as a
//! substitution, waits in a queue, so nesting costs no stack; all work draws on one [`Fuel`].

mod braces;
mod expansion;
mod options;
mod programs;
mod syntax;
mod variables;
mod walk;
mod word;
mod wrappers;

use std::collections::VecDeque;

pub(crate) use options::git_subcommand;
use syntax::Fuel;
pub(crate) use word::Word;

/// What a command line would run.
#[derive(Debug, Default)]
pub(crate) struct Reading {
    /// Every command that was found, at any depth.
    pub steps: Vec<Step>,
    /// The first reason why no pattern may allow the line. It completes "the line ...".
    pub hazard: Option<String>,
    /// Text that may run commands beyond `steps`: without its quotes, one command to a line.
    pub loose: Vec<String>,
}

/// One command, with the wrappers in front of it.
#[derive(Debug)]
pub(crate) struct Step {
    pub words: Vec<Word>,
    pub wrappers: Vec<Wrapper>,
    /// Where in `words` the command itself starts.
    pub start: usize,
}

/// A program that runs the rest of its arguments.
#[derive(Debug)]
pub(crate) struct Wrapper {
    pub start: usize,
    /// It gives the command no power that the command lacks, and so needs no rule of its own.
    pub harmless: bool,
}

impl Step {
    /// The innermost command; never empty.
    pub fn command(&self) -> &[Word] {
        &self.words[self.start..]
    }

    /// The words from each wrapper on, and then the command.
    pub fn layers(&self) -> impl Iterator<Item = &[Word]> {
        self.wrappers.iter().map(|wrapper| &self.words[wrapper.start..]).chain([self.command()])
    }
}

/// Text that cannot be read with certainty, or within the limits.
#[derive(Debug)]
struct Unreadable;

/// Text that is still to be read.
enum Nested {
    /// Commands.
    Script(String),
    /// Text in which only expansions count, such as a here-document.
    Text(String),
}

#[derive(Default)]
struct Reader {
    reading: Reading,
    queue: VecDeque<Nested>,
    fuel: Fuel,
    /// The text at hand may run more than was found in it.
    in_doubt: bool,
}

impl Reading {
    pub fn of(line: &str) -> Self {
        let mut reader = Reader::default();
        reader.queue.push_back(Nested::Script(line.to_owned()));
        let mut line_is_loose = false;
        while let Some(nested) = reader.queue.pop_front() {
            let (text, result) = match &nested {
                Nested::Script(text) => (text, reader.script(text)),
                Nested::Text(text) => (text, reader.text(text)),
            };
            if result.is_err() {
                reader.unreadable();
            }
            if std::mem::take(&mut reader.in_doubt) {
                // A nested text may have been cut at the wrong place, so the line counts too.
                if !std::mem::replace(&mut line_is_loose, true) && text != line {
                    reader.reading.loose.push(loosen(line));
                }
                reader.reading.loose.push(loosen(text));
            }
        }
        reader.reading
    }
}

impl Reader {
    fn hazard(&mut self, reason: impl Into<String>) {
        self.reading.hazard.get_or_insert_with(|| reason.into());
    }

    /// A hazard that may hide a command.
    fn doubt(&mut self, reason: &str) {
        self.hazard(reason);
        self.in_doubt = true;
    }

    fn unreadable(&mut self) {
        self.doubt("does not parse, or is too complex to check");
    }
}

/// Drops quotes, and breaks the text wherever a command could start or end.
fn loosen(text: &str) -> String {
    let text = text.replace("\\\n", "").replace("${IFS}", " ").replace("$IFS", " ");
    let text = text.replace("$'", "").replace("$\"", "").replace(['\'', '"', '\\', '\0'], "");
    let text = text.replace([';', '&', '|', '(', ')', '{', '}', '`', '<', '>'], "\n");
    // The value of a variable may be run later on.
    text.lines()
        .flat_map(|line| [line, "\n", line.split_once('=').map_or("", |p| p.1), "\n"])
        .collect()
}

/// The program that a path such as `/bin/rm` names.
pub(crate) fn file_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// Whether `word` is in `list`, whose entries are separated by spaces.
pub(crate) fn listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| entry == word)
}

pub(crate) use posse_core::text::shell_word as quote;
