//! Fills a command's text in. The text is read once, so nothing in an argument can become a
//! placeholder or a snippet.

use posse_core::text::{one_line, shell_word};

use super::arguments::{Arguments, Value};

/// After one of these, quotes in a shell line no longer mean what they seem to.
const NESTING: [&str; 9] = ["$(", "${", "$[", "$'", "`", "<<", "((", "[[", "#"];
/// After one of these, a program may read its argument as code again.
const INTERPRETERS: [&str; 7] = ["sh -", " -c ", " -e ", "eval ", "ssh ", "watch ", "awk "];

/// A part of a filled-in command.
#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    /// Text for the prompt.
    Text(String),
    /// A shell line, whose output takes its place.
    Snippet(String),
}

pub(super) fn fill(template: &str, typed: &str) -> Result<Vec<Piece>, String> {
    let arguments = Arguments::of(typed);
    let mut pieces = Vec::new();
    let mut rest = template;
    while let Some((before, snippet, after)) = next_snippet(rest) {
        pieces.push(Piece::Text(fill_prose(before, &arguments)));
        pieces.push(Piece::Snippet(fill_snippet(snippet, &arguments)?));
        rest = after;
    }
    pieces.push(Piece::Text(fill_prose(rest, &arguments)));
    let has_place =
        template.match_indices('$').any(|(at, _)| arguments.value_at(&template[at..]).is_some());
    if !has_place && !typed.is_empty() {
        pieces.push(Piece::Text(format!("\n\n{typed}")));
    }
    Ok(pieces)
}

/// Finds the first snippet: a code span after a `!` that begins a word, or a block fenced with `!`.
fn next_snippet(text: &str) -> Option<(&str, &str, &str)> {
    text.match_indices('!').find_map(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + 1..]);
        if let Some((before, block)) = before.strip_suffix("```").zip(after.strip_prefix('\n')) {
            let (snippet, after) = block.split_once("\n```")?;
            return Some((before, snippet, after));
        }
        let begins_word = before
            .chars()
            .next_back()
            .is_none_or(|one| one.is_whitespace() || matches!(one, '(' | '*'));
        let (snippet, after) = after.strip_prefix('`').filter(|_| begins_word)?.split_once('`')?;
        (!snippet.trim().is_empty()).then_some((before, snippet, after))
    })
}

fn fill_prose(mut template: &str, arguments: &Arguments) -> String {
    let mut filled = String::new();
    while let Some(at) = template.find('$') {
        filled += &template[..at];
        let value = arguments.value_at(&template[at..]);
        filled += value.as_ref().map_or("$", |value| &value.text);
        template = &template[at + value.map_or(1, |value| value.placeholder_length)..];
    }
    filled + template
}

/// The arguments are put in as quoted text and not as variables, so that rules see the real line.
fn fill_snippet(template: &str, arguments: &Arguments) -> Result<String, String> {
    let mut filled = String::new();
    let mut open_quote = None;
    let mut at = 0;
    while let Some(character) = template[at..].chars().next() {
        // In single quotes, `$1` is a program's own if that is awk, or if there is no such argument.
        let is_meant = |value: &Value| {
            let may_be_own = open_quote == Some('\'') && value.placeholder_length == 2;
            !may_be_own || !(value.words.is_empty() || template[..at].contains("awk"))
        };
        if let Some(value) = arguments.value_at(&template[at..]).filter(is_meant) {
            let before = &template[..at];
            let is_nested = before.ends_with('$')
                || NESTING.iter().chain(&INTERPRETERS).any(|one| before.contains(one));
            if is_nested && !is_plain(&value.text) {
                return Err(format!(
                    "`{}` cannot be put safely into `{}`; use only letters, digits and the like",
                    one_line(&value.text, 60),
                    one_line(template, 200)
                ));
            }
            filled += &as_shell_text(&value, open_quote);
            at += value.placeholder_length;
            continue;
        }
        let mut length = character.len_utf8();
        match (character, open_quote) {
            ('\'' | '"', None) => open_quote = Some(character),
            ('\\', None | Some('"')) => {
                length += template[at + 1..].chars().next().map_or(0, char::len_utf8);
            }
            _ if open_quote == Some(character) => open_quote = None,
            _ => {}
        }
        filled += &template[at..at + length];
        at += length;
    }
    Ok(filled)
}

fn as_shell_text(value: &Value, open_quote: Option<char>) -> String {
    match open_quote {
        _ if is_plain(&value.text) && value.words.iter().all(|word| !word.contains(' ')) => {
            value.text.clone()
        }
        Some(_) if is_plain(&value.text) => value.text.clone(),
        Some(quote) => format!("{quote}{}{quote}", shell_word(&value.text)),
        None => value.words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" "),
    }
}

/// Whether `text` has no meaning to a shell, but that spaces divide it into words.
fn is_plain(text: &str) -> bool {
    text.chars().all(|one| one.is_alphanumeric() || " _-./:@%+,".contains(one))
}
