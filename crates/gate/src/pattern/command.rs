use std::str::FromStr;

use crate::shell::{Reading, Step, Word, file_name, git_subcommand};

/// Stands between words, so that `git status` differs from `'git status'`. No argument can hold it.
const GAP: char = '\0';
/// How many words of a command in unparsed text are compared.
const LOOSE_WORDS: usize = 32;

/// A pattern over one command's words, such as `cargo test *`.
#[derive(Clone, Debug)]
pub(crate) struct CommandPattern {
    /// The text between the wildcards; never empty.
    pieces: Vec<String>,
}

/// Whether `patterns` allow a command together with the wrappers around it.
pub(crate) fn allow_step(patterns: &[&CommandPattern], step: &Step) -> bool {
    let program = &step.command()[0].text;
    for wrapper in &step.wrappers {
        let text = join(step.words[wrapper.start..].iter().map(|word| word.text.as_str()));
        let matching: Vec<_> = patterns.iter().filter(|pattern| pattern.matches(&text)).collect();
        // `sudo apt *` says what may run behind the wrapper; `sudo *` does not.
        if matching.iter().any(|pattern| pattern.spells_out(program)) {
            return true;
        }
        if matching.is_empty() && !wrapper.harmless {
            return false;
        }
    }
    let text = join(step.command().iter().map(|word| word.text.as_str()));
    patterns.iter().any(|pattern| pattern.matches(&text))
}

impl CommandPattern {
    /// Whether the line runs, or seems to run, a command that matches.
    pub fn denies(&self, reading: &Reading) -> bool {
        reading.steps.iter().any(|step| self.denies_step(step)) || self.denies_loosely(reading)
    }

    pub fn denies_step(&self, step: &Step) -> bool {
        step.layers().any(|words| self.denies_parsed(words))
    }

    /// Whether the parts of the line that did not parse seem to run a command that matches.
    pub fn denies_loosely(&self, reading: &Reading) -> bool {
        reading.loose.iter().flat_map(|text| text.lines()).any(|line| self.denies_loose(line))
    }

    fn denies_parsed(&self, words: &[Word]) -> bool {
        let written: Vec<_> = words.iter().map(|word| word.text.as_str()).collect();
        let unset: Vec<_> = words.iter().filter_map(Word::with_nothing_set).collect();
        self.denies_words(&written) || (unset != written && self.denies_words(&unset))
    }

    /// In text that did not parse, any word may be the start of a command.
    fn denies_loose(&self, line: &str) -> bool {
        let words: Vec<_> = line.split_whitespace().collect();
        let parts = || self.pieces.iter().flat_map(|piece| piece.split([GAP, ':']));
        let first = parts().next().unwrap_or_default();
        let longest = parts().max_by_key(|part| part.len()).unwrap_or_default();
        // A comparison is costly, so one is made only where those two parts are within reach.
        let mut reach = 0_usize;
        (0..words.len()).rev().any(|at| {
            reach = if words[at].contains(longest) { LOOSE_WORDS } else { reach.saturating_sub(1) };
            reach > 0
                && words[at].contains(first)
                && self.denies_words(&words[at..words.len().min(at + LOOSE_WORDS)])
        })
    }

    fn denies_words(&self, words: &[&str]) -> bool {
        let Some((&program, arguments)) = words.split_first() else { return false };
        let hits = |program, arguments: &[&str]| {
            let text = join([program].into_iter().chain(arguments.iter().copied()));
            self.matches(&text) || self.matches_as_prefix(&text)
        };
        let name = file_name(program);
        hits(program, arguments)
            || (name != program && hits(name, arguments))
            || (name == "git" && hits(name, &arguments[git_subcommand(arguments)..]))
    }

    fn matches(&self, text: &str) -> bool {
        // With a gap added, a trailing ` *` matches the bare command too.
        let open_ended = matches!(&self.pieces[..], [.., a, b] if a.ends_with(GAP) && b.is_empty());
        fits(&self.pieces, text) || (open_ended && fits(&self.pieces, &format!("{text}{GAP}")))
    }

    /// Other agents write `git push *` as `git push:*`. Such a rule must not deny nothing.
    fn matches_as_prefix(&self, text: &str) -> bool {
        let [start, end] = &self.pieces[..] else { return false };
        let rest = start.strip_suffix(':').and_then(|start| text.strip_prefix(start));
        end.is_empty() && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(GAP))
    }

    fn spells_out(&self, program: &str) -> bool {
        self.pieces.join("*").split(GAP).skip(1).any(|word| word == program)
    }
}

fn join<'a>(words: impl Iterator<Item = &'a str>) -> String {
    words.collect::<Vec<_>>().join(GAP.encode_utf8(&mut [0; 1]))
}

/// Whether `text` is `pieces` with anything between them.
fn fits(pieces: &[String], text: &str) -> bool {
    let [first, middle @ .., last] = pieces else { return pieces == [text] };
    let inner = text.strip_prefix(first.as_str()).and_then(|rest| rest.strip_suffix(last.as_str()));
    let Some(inner) = inner else { return false };
    middle.iter().try_fold(inner, |rest, piece| Some(rest.split_once(piece.as_str())?.1)).is_some()
}

impl FromStr for CommandPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut pieces = Vec::new();
        let mut piece = String::new();
        let mut quote = None;
        let mut characters = text.chars().peekable();
        while let Some(character) = characters.next() {
            match (quote, character) {
                (Some(open), _) if open == character => quote = None,
                (Some('"'), '\\') => {
                    piece.push(characters.next_if(|&c| "\"\\$`".contains(c)).unwrap_or('\\'));
                }
                (Some(_), _) => piece.push(character),
                (None, '\'' | '"') => quote = Some(character),
                (None, '\\') => piece.push(characters.next().unwrap_or('\\')),
                (None, '*') => pieces.push(std::mem::take(&mut piece)),
                (None, ' ' | '\t') => {
                    while characters.next_if(|c| matches!(c, ' ' | '\t')).is_some() {}
                    piece.push(GAP);
                }
                (None, ';' | '&' | '|' | '<' | '>' | '(' | ')' | '`' | '\n') => {
                    return Err(format!(
                        "a pattern matches the words of one command, so {character:?} never \
                         matches. Write one rule for each command, or put it in quotes"
                    ));
                }
                (None, _) => piece.push(character),
            }
        }
        if let Some(open) = quote {
            return Err(format!("its {open} is never closed"));
        }
        pieces.push(piece);
        Ok(Self { pieces })
    }
}
