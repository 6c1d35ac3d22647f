//! Keys by their names, as a terminal and a browser get them.

use std::fmt;

use posse_core::text;
use serde::Deserialize;
use serde_json::{Value, json};

/// Which sequences a program has asked its terminal to send for the cursor keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CursorMode {
    Normal,
    Application,
}

/// How a terminal sends a key.
#[derive(Clone, Copy)]
enum TerminalCode {
    Plain(&'static str),
    /// A sequence that ends in this letter. Its start depends on the terminal's cursor mode.
    Cursor(char),
    /// A sequence that ends in this letter, in every mode.
    Function(char),
    /// A sequence that ends in this number and `~`.
    Tilde(u8),
}

/// A key's name in a browser, a second name for it (or ""), its key code in a browser, and how a
/// terminal sends it.
type Named = (&'static str, &'static str, u32, TerminalCode);

const NAMED: &[Named] = &[
    ("Enter", "Return", 13, TerminalCode::Plain("\r")),
    ("Tab", "", 9, TerminalCode::Plain("\t")),
    ("Escape", "Esc", 27, TerminalCode::Plain("\x1b")),
    ("Backspace", "", 8, TerminalCode::Plain("\x7f")),
    ("ArrowUp", "Up", 38, TerminalCode::Cursor('A')),
    ("ArrowDown", "Down", 40, TerminalCode::Cursor('B')),
    ("ArrowRight", "Right", 39, TerminalCode::Cursor('C')),
    ("ArrowLeft", "Left", 37, TerminalCode::Cursor('D')),
    ("Home", "", 36, TerminalCode::Cursor('H')),
    ("End", "", 35, TerminalCode::Cursor('F')),
    ("Insert", "Ins", 45, TerminalCode::Tilde(2)),
    ("Delete", "Del", 46, TerminalCode::Tilde(3)),
    ("PageUp", "PgUp", 33, TerminalCode::Tilde(5)),
    ("PageDown", "PgDn", 34, TerminalCode::Tilde(6)),
    ("F1", "", 112, TerminalCode::Function('P')),
    ("F2", "", 113, TerminalCode::Function('Q')),
    ("F3", "", 114, TerminalCode::Function('R')),
    ("F4", "", 115, TerminalCode::Function('S')),
    ("F5", "", 116, TerminalCode::Tilde(15)),
    ("F6", "", 117, TerminalCode::Tilde(17)),
    ("F7", "", 118, TerminalCode::Tilde(18)),
    ("F8", "", 119, TerminalCode::Tilde(19)),
    ("F9", "", 120, TerminalCode::Tilde(20)),
    ("F10", "", 121, TerminalCode::Tilde(21)),
    ("F11", "", 122, TerminalCode::Tilde(23)),
    ("F12", "", 123, TerminalCode::Tilde(24)),
];

#[derive(Clone, Copy)]
enum KeyKind {
    Named(&'static Named),
    Character(char),
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Key {
    written: String,
    kind: KeyKind,
    ctrl: bool,
    alt: bool,
    shift: bool,
    meta: bool,
}

impl TryFrom<String> for Key {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let mut ctrl = false;
        let mut alt = false;
        let mut shift = false;
        let mut meta = false;
        let mut name = &*written;
        while let Some((modifier, rest)) =
            name.split_once(['-', '+']).filter(|(_, rest)| !rest.is_empty())
        {
            match &*modifier.to_ascii_lowercase() {
                "ctrl" | "control" | "c" => ctrl = true,
                "alt" | "option" => alt = true,
                "shift" => shift = true,
                "meta" | "cmd" => meta = true,
                _ => break,
            }
            name = rest;
        }
        let has_name = |other: &str| !name.is_empty() && name.eq_ignore_ascii_case(other);
        let kind = match (NAMED.iter().find(|key| has_name(key.0) || has_name(key.1)), name.parse())
        {
            (Some(named), _) => KeyKind::Named(named),
            (None, _) if has_name("Space") => KeyKind::Character(' '),
            (None, Ok(character)) if !char::is_control(character) => KeyKind::Character(character),
            _ => {
                return Err(format!(
                    "`{}` is no key. Use one character, or a name such as Enter, Escape, Tab, Space, Up, PageDown, F5 or Ctrl-C; text goes in `input`",
                    text::one_line(&written, 40)
                ));
            }
        };
        Ok(Self { written, kind, ctrl, alt, shift, meta })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

impl Key {
    /// The character that the key types, if it is an ordinary key.
    fn character(&self) -> Option<char> {
        match self.kind {
            _ if self.ctrl || self.alt || self.meta => None,
            KeyKind::Character(character) if self.shift => Some(character.to_ascii_uppercase()),
            KeyKind::Character(character) => Some(character),
            KeyKind::Named(_) => None,
        }
    }

    /// What xterm sends for the key.
    pub fn for_terminal(&self, cursor_mode: CursorMode) -> String {
        let alt = self.alt || self.meta;
        let modifiers = 1 + u8::from(self.shift) + 2 * u8::from(alt) + 4 * u8::from(self.ctrl);
        let plain = match self.kind {
            KeyKind::Named(("Tab", ..)) if self.shift => return "\x1b[Z".to_owned(),
            KeyKind::Named(&(.., code)) => match code {
                TerminalCode::Plain(bytes) => bytes.to_owned(),
                TerminalCode::Cursor(letter) | TerminalCode::Function(letter) if modifiers > 1 => {
                    return format!("\x1b[1;{modifiers}{letter}");
                }
                TerminalCode::Cursor(letter) if cursor_mode == CursorMode::Normal => {
                    return format!("\x1b[{letter}");
                }
                TerminalCode::Cursor(letter) | TerminalCode::Function(letter) => {
                    return format!("\x1bO{letter}");
                }
                TerminalCode::Tilde(number) if modifiers > 1 => {
                    return format!("\x1b[{number};{modifiers}~");
                }
                TerminalCode::Tilde(number) => return format!("\x1b[{number}~"),
            },
            KeyKind::Character(key @ (' ' | '@'..='~')) if self.ctrl => {
                char::from(key as u8 & 0x1f).into()
            }
            KeyKind::Character(key) if self.shift => key.to_ascii_uppercase().into(),
            KeyKind::Character(key) => key.into(),
        };
        if alt { format!("\x1b{plain}") } else { plain }
    }

    /// The parameters of `Input.dispatchKeyEvent`, without `type`.
    pub fn for_browser(&self) -> Value {
        let (key, code, number) = match self.kind {
            KeyKind::Named(&(name, _, number, _)) => (name.to_owned(), name.to_owned(), number),
            KeyKind::Character(character) => {
                let upper = character.to_ascii_uppercase();
                let (code, number) = match upper {
                    'A'..='Z' => (format!("Key{upper}"), upper.into()),
                    '0'..='9' => (format!("Digit{upper}"), upper.into()),
                    ' ' => ("Space".to_owned(), upper.into()),
                    _ => (String::new(), 0),
                };
                (self.character().unwrap_or(character.to_ascii_lowercase()).into(), code, number)
            }
        };
        let text = if key == "Enter" { Some('\r') } else { self.character() }.map(String::from);
        let modifiers = u8::from(self.alt)
            + 2 * u8::from(self.ctrl)
            + 4 * u8::from(self.meta)
            + 8 * u8::from(self.shift);
        json!({"key": key, "code": code, "windowsVirtualKeyCode": number, "modifiers": modifiers, "text": text.unwrap_or_default()})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_sent_as_xterm_sends_them() {
        let sent =
            |name: &str, mode| Key::try_from(name.to_owned()).map(|key| key.for_terminal(mode));
        for (name, bytes) in [
            ("enter", "\r"),
            ("Ctrl-C", "\x03"),
            ("ctrl+d", "\x04"),
            ("Up", "\x1b[A"),
            ("Ctrl-Right", "\x1b[1;5C"),
            ("Shift-Tab", "\x1b[Z"),
            ("Alt-b", "\x1bb"),
            ("F1", "\x1bOP"),
            ("F5", "\x1b[15~"),
            ("-", "-"),
            ("Alt--", "\x1b-"),
            ("Space", " "),
            ("é", "é"),
            ("Ctrl-[", "\x1b"),
        ] {
            assert_eq!(sent(name, CursorMode::Normal).unwrap(), bytes, "{name}");
        }
        assert_eq!(sent("Up", CursorMode::Application).unwrap(), "\x1bOA");
        for name in ["", "hello", "Ctrl-", "Hyper-x", "\n"] {
            assert!(sent(name, CursorMode::Normal).unwrap_err().contains("is no key"), "{name:?}");
        }
    }
}
