//! Cutting text, and showing it safely.

/// The names of posse's temporary files begin with this, and then the id of their process.
pub const TEMPORARY_PREFIX: &str = "posse-tmp";

/// The start of the name of a temporary file. It tells `posse clean` which process owns the file.
pub fn temporary_prefix() -> String {
    format!("{TEMPORARY_PREFIX}{}-", std::process::id())
}

/// Whether `byte` can be the first of a character in UTF-8.
pub fn starts_character(byte: u8) -> bool {
    byte & 0xc0 != 0x80
}

/// The longest start of `text` that fits in `max_bytes`.
pub fn head(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// A tool's result in at most `max_bytes`, and then how much of it is missing.
pub fn cut_result(whole: &str, max_bytes: usize) -> String {
    let kept = head(whole, max_bytes);
    match whole.len() - kept.len() {
        0 => kept.to_owned(),
        missing => format!("{kept}\n[{missing} more bytes are cut. Ask for less.]"),
    }
}

/// Returns the text of a JSON string without its quotes, and any other value as JSON.
pub fn unquoted(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// `text` on one line of at most `max_chars` characters, with nothing that a terminal would obey.
pub fn one_line(text: &str, max_chars: usize) -> String {
    let mut characters = text
        .split_whitespace()
        .flat_map(|word| std::iter::once(' ').chain(word.chars().map(visible)))
        .skip(1);
    let mut line: String = characters.by_ref().take(max_chars).collect();
    if characters.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// `text` with its lines and tabs, but with every other control character shown, not obeyed.
pub fn printable(text: &str) -> String {
    let shown = |c| if matches!(c, '\n' | '\t') { c } else { visible(c) };
    text.replace("\r\n", "\n").chars().map(shown).collect()
}

fn visible(character: char) -> char {
    match character {
        // Unicode has a picture for each C0 control, in the same order.
        '\0'..='\x1f' => char::from_u32(0x2400 + character as u32).unwrap_or('\u{fffd}'),
        // The overrides of writing direction can make a line read as something that it is not.
        '\x7f'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => '\u{fffd}',
        _ => character,
    }
}

/// Whether `name` is that of `tool`, or of its group, as `mcp__files` is for `mcp__files__read`. A
/// dot, which no provider takes in a name, stands for `_` too.
pub fn names_tool(name: &str, tool: &str) -> bool {
    let name = name.trim_end_matches("__*");
    let is_alike =
        |(own, named): (u8, u8)| own.eq_ignore_ascii_case(&named) || (own, named) == (b'_', b'.');
    let parts = tool.split_at_checked(name.len());
    parts.is_some_and(|(start, rest)| {
        start.bytes().zip(name.bytes()).all(is_alike) && (rest.is_empty() || rest.starts_with("__"))
    })
}

/// Whether `json` has over 200,000 values. Once parsed, a value takes some hundred bytes however
/// short its text, so a limit on bytes alone does not bound memory.
pub fn has_too_many_values(json: &[u8]) -> bool {
    const MAX_VALUES: usize = 200_000;
    if json.len() <= MAX_VALUES {
        return false;
    }
    let mut is_in_string = false;
    let mut is_escaped = false;
    let mut starts = json.iter().filter(|&&byte| {
        is_in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        !is_in_string && matches!(byte, b',' | b'[' | b'{')
    });
    starts.nth(MAX_VALUES).is_some()
}

/// Formats a cost to a hundredth of a cent.
pub fn cost(dollars: Option<f64>) -> String {
    dollars.map_or("cost unknown".into(), |dollars| format!("${dollars:.4}"))
}

/// A `total` cost, with the part of it that is `unconfirmed` set apart.
#[doc(hidden)]
pub fn cost_apart(total: Option<f64>, unconfirmed: f64) -> String {
    if unconfirmed <= 0.0 {
        return cost(total);
    }
    let reported = total.map(|total| (total - unconfirmed).max(0.0));
    format!("{} + {} unconfirmed", cost(reported), cost(Some(unconfirmed)))
}

/// Formats a count with its noun, as in `1 agent` or `2 agents`.
pub fn counted(number: impl std::fmt::Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// `text` as one word of a shell command.
pub fn shell_word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A time such as `0.4s`, `12s`, `3m05s` or `2h10m`.
pub fn duration(milliseconds: u64) -> String {
    match milliseconds / 1000 {
        0..10 => format!("{:.1}s", milliseconds as f64 / 1000.0),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(head("añb", 2), "a");
        assert_eq!(head("añb", 3), "añ");
        assert_eq!(head("añb", 99), "añb");
        assert_eq!(cut_result("añb", 2), "a\n[3 more bytes are cut. Ask for less.]");
        assert_eq!(cut_result("añb", 4), "añb");
    }

    #[test]
    fn a_line_is_folded_and_shortened() {
        assert_eq!(one_line("  one\n\ttwo ", 7), "one two");
        assert_eq!(one_line("one two three", 7), "one tw…");
    }

    #[test]
    fn control_codes_are_shown() {
        assert_eq!(one_line("\x1b[2Jx\u{9b}", 20), "␛[2Jx\u{fffd}");
        assert_eq!(printable("a\r\n\tb\x07\r"), "a\n\tb␇␍");
    }

    #[test]
    fn values_are_counted_outside_strings_only() {
        let list = |item: &str, count| format!("[{}]", vec![item; count].join(",")).into_bytes();
        assert!(!has_too_many_values(&list(r#""\",[{\\""#, 200_000)));
        assert!(has_too_many_values(&list(r#""\\""#, 200_001)));
        assert!(has_too_many_values(&list("{}", 100_001)));
    }
}
