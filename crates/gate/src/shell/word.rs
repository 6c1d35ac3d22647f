//! Turns a word as it is written into the arguments that a program gets.
//!
//! The parser's own grammar for words takes exponential time on nested expansions, and leaves their
//! insides unread. Reading the quotes again here also shows where the parser misread them.

use super::atom::{Atom, take_char};
use super::{Analyzer, Unreadable, braces};

/// One argument.
#[derive(Clone, Debug)]
pub(crate) struct Word {
    /// The word without its quotes. An expansion is kept as it was written.
    pub text: String,
    /// For a word with expansions, what is left of it when no variable is set.
    unset: Option<String>,
    /// Whether the word is a pattern for file names.
    globs: bool,
}

impl Word {
    /// The text of the word that stands for the arguments that `xargs` adds.
    pub const FROM_INPUT: &str = "<input>";

    pub(super) fn from_input() -> Self {
        Self { text: Self::FROM_INPUT.to_owned(), unset: Some(String::new()), globs: false }
    }

    /// Whether the program gets exactly `text`.
    pub fn is_literal(&self) -> bool {
        !self.is_computed() && !self.globs
    }

    /// Whether the word has an expansion, and so could become any arguments at all.
    pub fn is_computed(&self) -> bool {
        self.unset.is_some()
    }

    /// The argument if every variable is unset; `None` if it vanishes.
    pub fn with_nothing_set(&self) -> Option<&str> {
        match &self.unset {
            Some(text) => Some(text.as_str()).filter(|text| !text.is_empty()),
            None => Some(&self.text),
        }
    }

    fn new(atoms: &[Atom]) -> Self {
        let mut text = String::new();
        let mut without = String::new();
        let mut computed = false;
        let mut globs = false;
        let mut in_class = false;
        for atom in atoms {
            match *atom {
                Atom::Bare(character) | Atom::Quoted(character) => {
                    text.push(character);
                    without.push(character);
                }
                Atom::Quote => {}
                Atom::Expansion { source, unset } => {
                    text.push_str(source);
                    without.push_str(unset);
                    computed = true;
                }
            }
            match atom {
                Atom::Bare('[') => in_class = true,
                Atom::Bare(']') if in_class => globs = true,
                Atom::Bare('*' | '?') => globs = true,
                _ => {}
            }
        }
        Self { text, unset: computed.then_some(without), globs }
    }
}

impl Analyzer {
    /// The arguments that `raw` becomes. Commands inside it are queued.
    pub(super) fn word(&mut self, raw: &str) -> Vec<Word> {
        match self.atoms(raw).and_then(|atoms| braces::expand(atoms, &mut self.fuel)) {
            Ok(words) => words.iter().map(|atoms| Word::new(atoms)).collect(),
            Err(Unreadable) => {
                self.note_unreadable();
                vec![Word::new(&[Atom::Expansion { source: raw, unset: "" }])]
            }
        }
    }

    /// Queues the commands inside text where quotes mean nothing.
    pub(super) fn text(&mut self, mut rest: &str) -> Result<(), Unreadable> {
        self.fuel.spend(rest.len())?;
        let mut atoms = Vec::new();
        while let Some(at) = rest.find(['\\', '$', '`']) {
            rest = &rest[at..];
            if rest.starts_with('\\') {
                take_char(&mut rest);
                take_char(&mut rest);
            } else {
                self.expansion(&mut rest, &mut atoms)?;
            }
        }
        Ok(())
    }

    fn atoms<'a>(&mut self, mut rest: &'a str) -> Result<Vec<Atom<'a>>, Unreadable> {
        let mut atoms = Vec::new();
        loop {
            if let Some(inside) = rest.strip_prefix("$'") {
                rest = inside;
                ansi_quoted(&mut rest, &mut atoms)?;
            } else if let Some(inside) = rest.strip_prefix("$\"").or(rest.strip_prefix('"')) {
                rest = inside;
                self.double_quoted(&mut rest, &mut atoms)?;
            } else if let Some(inside) = rest.strip_prefix('\'') {
                let (quoted, after) = inside.split_once('\'').ok_or(Unreadable)?;
                atoms.push(Atom::Quote);
                atoms.extend(quoted.chars().map(Atom::Quoted));
                rest = after;
            } else if rest.starts_with(['$', '`']) {
                self.expansion(&mut rest, &mut atoms)?;
            } else {
                match take_char(&mut rest) {
                    None => return Ok(atoms),
                    Some('\\') => atoms.push(Atom::Quoted(take_char(&mut rest).ok_or(Unreadable)?)),
                    // bash would end the word here.
                    Some(' ' | '\t' | '\n' | ';' | '&' | '|' | '<' | '>' | '(' | ')') => {
                        return Err(Unreadable);
                    }
                    Some(character) => atoms.push(Atom::Bare(character)),
                }
            }
        }
    }

    fn double_quoted<'a>(
        &mut self,
        rest: &mut &'a str,
        atoms: &mut Vec<Atom<'a>>,
    ) -> Result<(), Unreadable> {
        atoms.push(Atom::Quote);
        loop {
            if rest.starts_with(['$', '`']) {
                self.expansion(rest, atoms)?;
                continue;
            }
            match take_char(rest).ok_or(Unreadable)? {
                '"' => return Ok(()),
                '\\' if rest.starts_with(['$', '`', '"', '\\']) => {
                    atoms.extend(take_char(rest).map(Atom::Quoted));
                }
                character => atoms.push(Atom::Quoted(character)),
            }
        }
    }
}

/// Reads the inside of `$'...'`.
fn ansi_quoted(rest: &mut &str, atoms: &mut Vec<Atom>) -> Result<(), Unreadable> {
    atoms.push(Atom::Quote);
    loop {
        let character = match take_char(rest).ok_or(Unreadable)? {
            '\'' => return Ok(()),
            '\\' if rest.starts_with(|c: char| c.is_digit(8)) => code(rest, 8, 3)?,
            '\\' => match take_char(rest).ok_or(Unreadable)? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'e' | 'E' => '\x1b',
                'x' => code(rest, 16, 2)?,
                'u' => code(rest, 16, 4)?,
                'U' => code(rest, 16, 8)?,
                same @ ('\\' | '\'' | '"' | '?') => same,
                _ => return Err(Unreadable),
            },
            character => character,
        };
        atoms.push(Atom::Quoted(character));
    }
}

/// Reads a character that is written as a number. Only ASCII other than NUL is accepted: NUL would
/// end the text, and the meaning of higher numbers depends on the locale.
fn code(rest: &mut &str, radix: u32, max_digits: usize) -> Result<char, Unreadable> {
    let length = rest.chars().take(max_digits).take_while(|c| c.is_digit(radix)).count();
    let (digits, after) = rest.split_at(length);
    *rest = after;
    match u8::from_str_radix(digits, radix) {
        Ok(code @ 1..=127) => Ok(code.into()),
        _ => Err(Unreadable),
    }
}
