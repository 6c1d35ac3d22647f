//! Works out what a bash command line would run.
//!
//! `syntax` parses, `walk` visits each command and `word` unquotes its words. `programs` then looks
//! behind `wrappers` and for risky `options` and `variables`. Text inside text, such as a
//! substitution, waits in a queue, so nesting costs no stack; all work draws on one [`Fuel`].

mod atom;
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

/// The result of analysing a command line: what the line would run.
#[derive(Debug, Default)]
pub(crate) struct Analysis {
    /// Every command that was found, at any depth.
    pub invocations: Vec<Invocation>,
    /// The first reason why no pattern may allow the line. It completes "the line ...".
    pub hazard: Option<String>,
    /// Text that may run commands which are not in `invocations`. It has no quotes, and one
    /// possible command on each line. Only patterns that restrict are tried on it.
    pub uncertain_text: Vec<String>,
}

/// One command, with the wrappers in front of it.
#[derive(Debug)]
pub(crate) struct Invocation {
    pub words: Vec<Word>,
    pub wrappers: Vec<Wrapper>,
    /// Where in `words` the command itself starts.
    pub start: usize,
}

/// A program that runs the rest of its arguments.
#[derive(Debug)]
pub(crate) struct Wrapper {
    /// The index of the wrapper's name in the words of its command.
    pub start: usize,
    /// Whether the wrapper gives the command no extra power, and so needs no rule of its own.
    pub harmless: bool,
}

impl Invocation {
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

/// The state of one analysis. The other files of this module add its methods.
#[derive(Default)]
struct Analyzer {
    analysis: Analysis,
    queue: VecDeque<Nested>,
    fuel: Fuel,
    /// Whether the current text may run more commands than were found in it.
    may_hide_command: bool,
}

impl Analysis {
    pub fn of(line: &str) -> Self {
        let mut analyzer = Analyzer::default();
        analyzer.queue.push_back(Nested::Script(line.to_owned()));
        let mut line_is_uncertain = false;
        while let Some(nested) = analyzer.queue.pop_front() {
            let (text, result) = match &nested {
                Nested::Script(text) => (text, analyzer.script(text)),
                Nested::Text(text) => (text, analyzer.text(text)),
            };
            if result.is_err() {
                analyzer.note_unreadable();
            }
            if std::mem::take(&mut analyzer.may_hide_command) {
                // A nested text may have been cut at the wrong place, so the whole line is
                // uncertain too.
                if !line_is_uncertain && text != line {
                    analyzer.analysis.uncertain_text.push(strip_syntax(line));
                }
                line_is_uncertain = true;
                analyzer.analysis.uncertain_text.push(strip_syntax(text));
            }
        }
        analyzer.analysis
    }
}

impl Analyzer {
    /// Records why no pattern may allow the line. Only the first reason is kept.
    fn note_hazard(&mut self, reason: impl Into<String>) {
        self.analysis.hazard.get_or_insert_with(|| reason.into());
    }

    /// Records a hazard that may also hide a command from deny rules.
    fn note_hidden_command(&mut self, reason: &str) {
        self.note_hazard(reason);
        self.may_hide_command = true;
    }

    fn note_unreadable(&mut self) {
        self.note_hidden_command("does not parse, or is too complex to check");
    }
}

/// Drops quotes, and breaks the text wherever a command could start or end.
fn strip_syntax(text: &str) -> String {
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
pub(crate) fn is_listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| entry == word)
}

pub(crate) use posse_core::text::shell_word as quote;
