//! Patterns over commands, such as the `cargo test *` of `bash(cargo test *)`.

use std::str::FromStr;

use crate::shell::{Analysis, Invocation, Word, file_name, git_subcommand};

/// Separates words, so that `git status` differs from `'git status'`. No argument can contain it.
const WORD_SEPARATOR: char = '\0';
/// How many words of a command in unparsed text are compared.
const MAX_UNCERTAIN_WORDS: usize = 32;

/// A pattern over one command's words, such as `cargo test *`.
#[derive(Clone, Debug)]
pub(crate) struct CommandPattern {
    /// The texts between the wildcards. The list is never empty.
    pieces: Vec<String>,
    /// If the pattern ends in ` *` or `:*`, its pieces with that ending read as ` *`.
    open_ended: Option<Vec<String>>,
}

/// Whether `patterns` allow a command together with the wrappers around it.
pub(crate) fn allows_invocation(patterns: &[&CommandPattern], invocation: &Invocation) -> bool {
    let program = &invocation.command()[0].text;
    for wrapper in &invocation.wrappers {
        let text = join(invocation.words[wrapper.start..].iter().map(|word| word.text.as_str()));
        let matching: Vec<_> = patterns.iter().filter(|pattern| pattern.matches(&text)).collect();
        // `sudo apt *` says what may run behind the wrapper; `sudo *` does not.
        if matching.iter().any(|pattern| pattern.spells_out(program)) {
            return true;
        }
        if matching.is_empty() && !wrapper.harmless {
            return false;
        }
    }
    let text = join(invocation.command().iter().map(|word| word.text.as_str()));
    patterns.iter().any(|pattern| pattern.matches(&text))
}

impl CommandPattern {
    /// Whether the line runs, or seems to run, a command that matches.
    pub fn denies(&self, analysis: &Analysis) -> bool {
        analysis.invocations.iter().any(|invocation| self.denies_invocation(invocation))
            || self.denies_uncertain_text(analysis)
    }

    /// Whether the command, or any wrapper around it, matches.
    pub fn denies_invocation(&self, invocation: &Invocation) -> bool {
        invocation.layers().any(|words| self.denies_parsed(words))
    }

    /// Whether the parts of the line that did not parse seem to run a command that matches.
    pub fn denies_uncertain_text(&self, analysis: &Analysis) -> bool {
        analysis
            .uncertain_text
            .iter()
            .flat_map(|text| text.lines())
            .any(|line| self.denies_uncertain_line(line))
    }

    /// Tries the words as they are written, and as they would be if no variable were set.
    fn denies_parsed(&self, words: &[Word]) -> bool {
        let written: Vec<_> = words.iter().map(|word| word.text.as_str()).collect();
        let unset: Vec<_> = words.iter().filter_map(Word::with_nothing_set).collect();
        self.denies_words(&written) || (unset != written && self.denies_words(&unset))
    }

    /// In text that did not parse, any word may be the start of a command.
    fn denies_uncertain_line(&self, line: &str) -> bool {
        let words: Vec<_> = line.split_whitespace().collect();
        let parts = || self.pieces.iter().flat_map(|piece| piece.split([WORD_SEPARATOR, ':']));
        let first = parts().next().unwrap_or_default();
        let longest = parts().max_by_key(|part| part.len()).unwrap_or_default();
        // A comparison is costly, so one is made only where the pattern's first and longest parts
        // are close enough to each other.
        let mut reach = 0_usize;
        for at in (0..words.len()).rev() {
            reach = if words[at].contains(longest) {
                MAX_UNCERTAIN_WORDS
            } else {
                reach.saturating_sub(1)
            };
            if reach > 0
                && words[at].contains(first)
                && self.denies_words(&words[at..words.len().min(at + MAX_UNCERTAIN_WORDS)])
            {
                return true;
            }
        }
        false
    }

    /// Tries the command as written, without its program's folder, and without git's own options.
    fn denies_words(&self, words: &[&str]) -> bool {
        let Some((&program, arguments)) = words.split_first() else { return false };
        let hits = |program, arguments: &[&str]| {
            self.matches(&join([program].into_iter().chain(arguments.iter().copied())))
        };
        let name = file_name(program);
        hits(program, arguments)
            || (name != program && hits(name, arguments))
            || (name == "git" && hits(name, &arguments[git_subcommand(arguments)..]))
    }

    fn matches(&self, text: &str) -> bool {
        // With a separator added, a trailing ` *` also matches the command with no arguments.
        let matches_open_ended =
            |pieces: &Vec<String>| matches_wildcards(pieces, &format!("{text}{WORD_SEPARATOR}"));
        matches_wildcards(&self.pieces, text)
            || self.open_ended.as_ref().is_some_and(matches_open_ended)
    }

    /// Whether the pattern has `program` as a whole word, after its first word.
    fn spells_out(&self, program: &str) -> bool {
        let mut forms = [&self.pieces].into_iter().chain(&self.open_ended);
        forms.any(|form| form.join("*").split(WORD_SEPARATOR).skip(1).any(|word| word == program))
    }
}

fn join<'a>(words: impl Iterator<Item = &'a str>) -> String {
    words.collect::<Vec<_>>().join(WORD_SEPARATOR.encode_utf8(&mut [0; 1]))
}

/// Other agents write `git push *` as `git push:*`, so both endings stand for any further words.
fn open_ended(pieces: &[String]) -> Option<Vec<String>> {
    let [earlier @ .., before_wildcard, last] = pieces else { return None };
    let words = before_wildcard.strip_suffix([WORD_SEPARATOR, ':']).filter(|_| last.is_empty())?;
    let words = words.trim_end_matches(WORD_SEPARATOR);
    Some([earlier, &[format!("{words}{WORD_SEPARATOR}"), String::new()]].concat())
}

/// Whether `text` is `pieces` with anything between them.
fn matches_wildcards(pieces: &[String], text: &str) -> bool {
    let [first, middle @ .., last] = pieces else { return pieces == [text] };
    let inner = text.strip_prefix(first.as_str()).and_then(|rest| rest.strip_suffix(last.as_str()));
    let Some(mut rest) = inner else { return false };
    for piece in middle {
        let Some((_, after)) = rest.split_once(piece.as_str()) else { return false };
        rest = after;
    }
    true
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
                    piece.push(WORD_SEPARATOR);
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
        Ok(Self { open_ended: open_ended(&pieces), pieces })
    }
}
