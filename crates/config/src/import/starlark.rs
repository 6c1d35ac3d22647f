//! Reads the part of Starlark that Codex writes: calls whose arguments are strings and lists.
//!
//! A whole interpreter would add minutes to the build, for files that seldom compute anything.

use serde_json::Value;

const MAX_DEPTH: usize = 8;

pub(super) struct Call<'a> {
    pub function: &'a str,
    /// Where the call starts in the text, in bytes.
    pub offset: usize,
    /// Each argument's name, which is empty if it has none, and its value.
    arguments: Vec<(&'a str, Value)>,
}

impl Call<'_> {
    /// The argument that has this name, or else the unnamed one at this position.
    pub fn argument(&self, position: usize, name: &str) -> Option<&Value> {
        let named = self.arguments.iter().find(|(given, _)| *given == name);
        let unnamed = self.arguments.get(position).filter(|(given, _)| given.is_empty());
        named.or(unnamed).map(|(_, value)| value)
    }
}

/// The error is the offset of the first thing that is not understood.
pub(super) fn parse(text: &str) -> Result<Vec<Call<'_>>, usize> {
    let mut parser = Parser { rest: text };
    let mut calls = Vec::new();
    while !parser.skip_space().is_empty() {
        let offset = text.len() - parser.rest.len();
        calls.push(parser.call(offset).ok_or(text.len() - parser.rest.len())?);
    }
    Ok(calls)
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    /// Skips comments too, and returns the text that is left.
    fn skip_space(&mut self) -> &'a str {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with('#') {
            self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest.trim_start());
        }
        self.rest
    }

    fn take(&mut self, token: &str) -> Option<()> {
        self.rest = self.skip_space().strip_prefix(token)?;
        Some(())
    }

    /// The name that comes next, which is empty if none does.
    fn name(&mut self) -> &'a str {
        let text = self.skip_space();
        self.rest = text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        &text[..text.len() - self.rest.len()]
    }

    fn call(&mut self, offset: usize) -> Option<Call<'a>> {
        let function = self.name();
        self.take("(")?;
        let arguments = self.sequence(")", |parser| {
            let name = parser.name();
            if !name.is_empty() {
                parser.take("=")?;
            }
            Some((name, parser.value(0)?))
        })?;
        Some(Call { function, offset, arguments })
    }

    /// Reads items with commas between them, up to `end`.
    fn sequence<T>(&mut self, end: &str, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while self.take(end).is_none() {
            items.push(item(self)?);
            if self.take(",").is_none() {
                self.take(end)?;
                break;
            }
        }
        Some(items)
    }

    fn value(&mut self, depth: usize) -> Option<Value> {
        if depth < MAX_DEPTH && self.take("[").is_some() {
            return self.sequence("]", |parser| parser.value(depth + 1)).map(Value::Array);
        }
        let quote = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|q| self.take(q).is_some())?;
        let mut text = String::new();
        let mut characters = self.rest.chars();
        while !characters.as_str().starts_with(quote) {
            let character = match characters.next()? {
                '\\' => match characters.next()? {
                    'n' => '\n',
                    'r' => '\r',
                    't' => '\t',
                    literal @ ('\\' | '"' | '\'') => literal,
                    'u' => {
                        let digits: String = characters.by_ref().take(4).collect();
                        char::from_u32(u32::from_str_radix(&digits, 16).ok()?)?
                    }
                    // Starlark keeps the backslash of an escape that it does not know.
                    other if !other.is_ascii_alphanumeric() && other != '\n' => {
                        text.push('\\');
                        other
                    }
                    _ => return None,
                },
                character => character,
            };
            text.push(character);
        }
        self.rest = &characters.as_str()[quote.len()..];
        Some(Value::String(text))
    }
}
