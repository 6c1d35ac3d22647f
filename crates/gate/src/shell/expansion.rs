//! Reads expansions: the parts of a word that start with `$` or a backtick.

use super::atom::{Atom, take_char};
use super::variables::name_length;
use super::{Analyzer, Nested, Unreadable, is_listed, syntax};

pub(super) const SUBSTITUTES: &str = "has a substitution";
/// Arithmetic, subscripts and indirection run a `$(...)` that is in a variable's value.
pub(super) const EVALUATES: &str = "evaluates a variable as code";

/// Variables that hold an absolute path, and that no allowed line can set.
const FOLDERS: &str = "$HOME ${HOME} $PWD ${PWD}";

impl Analyzer {
    /// Reads the expansion that `rest` starts with.
    pub(super) fn expansion<'a>(
        &mut self,
        rest: &mut &'a str,
        atoms: &mut Vec<Atom<'a>>,
    ) -> Result<(), Unreadable> {
        let text = *rest;
        let mut unset = "";
        let length = if text.starts_with('`') {
            self.backticks(text)?
        } else if text.starts_with("$(") {
            self.parentheses(text)?
        } else if text.starts_with("$[") {
            let inside = enclosed(&text[1..], '[', ']')?;
            self.arithmetic(inside);
            inside.len() + 3
        } else if text.starts_with("${") {
            let inside = enclosed(&text[1..], '{', '}')?;
            unset = self.parameter(inside)?;
            inside.len() + 3
        } else if text[1..].starts_with(is_special_parameter) {
            2
        } else {
            1 + name_length(&text[1..])
        };
        let (source, after) = text.split_at(length);
        *rest = after;
        if source == "$" || is_listed(FOLDERS, source) {
            atoms.extend(source.chars().map(Atom::Quoted));
        } else {
            atoms.push(Atom::Expansion { source, unset });
        }
        Ok(())
    }

    /// Reads a substitution in backticks, and returns its length.
    fn backticks(&mut self, text: &str) -> Result<usize, Unreadable> {
        self.note_hazard(SUBSTITUTES);
        let mut script = String::new();
        let mut rest = &text[1..];
        loop {
            match take_char(&mut rest).ok_or(Unreadable)? {
                '`' => break,
                '\\' if rest.starts_with(['`', '\\', '$']) => script.extend(take_char(&mut rest)),
                character => script.push(character),
            }
        }
        // Between double quotes, `\"` loses its backslash too.
        if script.contains("\\\"") {
            self.queue.push_back(Nested::Script(script.replace("\\\"", "\"")));
        }
        self.queue.push_back(Nested::Script(script));
        Ok(text.len() - rest.len())
    }

    /// Reads `$(...)` or `$((...))`, and gives its length.
    fn parentheses(&mut self, text: &str) -> Result<usize, Unreadable> {
        if text.starts_with("$((") {
            let inside = enclosed(&text[2..], '(', ')')?;
            if text[inside.len() + 4..].starts_with(')') {
                self.arithmetic(inside);
                return Ok(inside.len() + 5);
            }
        }
        self.note_hazard(SUBSTITUTES);
        // As in bash, it ends at the first `)` that completes a script.
        for (end, _) in text.match_indices(')') {
            let script = &text[2..end];
            if syntax::parse(&format!("(\n{script})"), &mut self.fuel)?.is_some() {
                self.queue.push_back(Nested::Script(script.to_owned()));
                return Ok(end + 1);
            }
            // After `<<` on the same line, the parser returns a substitution without its contents.
            if script.trim().is_empty() {
                break;
            }
        }
        Err(Unreadable)
    }

    fn arithmetic(&mut self, inside: &str) {
        if inside.chars().all(|c| " ()".contains(c)) {
            // After `<<` on the same line, the parser returns arithmetic without its contents too.
            self.note_unreadable();
        } else if !is_constant(inside) {
            self.note_hazard(EVALUATES);
            self.queue.push_back(Nested::Text(inside.to_owned()));
        }
    }

    /// Reads the inside of `${...}`, and gives its value when no variable is set.
    fn parameter<'a>(&mut self, inside: &'a str) -> Result<&'a str, Unreadable> {
        let named = inside.strip_prefix('#').filter(|rest| !rest.is_empty()).unwrap_or(inside);
        let length = name_length(named).max(usize::from(named.starts_with(is_special_parameter)));
        if length == 0 || inside.contains("<(") || inside.contains(">(") {
            return Err(Unreadable);
        }
        let operation = &named[length..];
        let operators = [":-", "-", ":+", "+", ":?", "#", "%", "/", "^", ","];
        let plain = operation.is_empty() || operators.iter().any(|o| operation.starts_with(o));
        if plain
            && !inside.starts_with('!')
            && !operation.contains(|c| "$`'\"\\(){<>\n".contains(c))
        {
            return Ok(operation.strip_prefix(":-").or(operation.strip_prefix('-')).unwrap_or(""));
        }
        self.queue.push_back(Nested::Text(inside.to_owned()));
        if inside.contains("$(") || inside.contains('`') {
            self.note_hazard(SUBSTITUTES);
        }
        self.note_hazard("has a complex `${...}`");
        // A quoted brace does not count, so the end that was found may be the wrong one.
        let odd = |quote| inside.matches(quote).count() % 2 == 1;
        if odd('\'') || odd('"') || inside.contains('\\') {
            return Err(Unreadable);
        }
        Ok("")
    }
}

/// Whether arithmetic has nothing but numbers and operators in it.
pub(super) fn is_constant(expression: &str) -> bool {
    expression.chars().all(|c| c.is_ascii_digit() || " +-*/%()".contains(c))
}

fn is_special_parameter(character: char) -> bool {
    character.is_ascii_digit() || "@*#?-$!".contains(character)
}

/// What is between the `open` that `text` starts with and its `close`.
fn enclosed(text: &str, open: char, close: char) -> Result<&str, Unreadable> {
    let mut depth = 0;
    let end = text.find(|character| {
        depth += i32::from(character == open) - i32::from(character == close);
        depth == 0
    });
    Ok(&text[1..end.ok_or(Unreadable)?])
}
