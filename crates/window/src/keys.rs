//! Keys by their names, as a terminal and a browser get them.

use std::fmt;

use posse_core::text;
use serde::Deserialize;
use serde_json::{Value, json};

/// How a terminal sends a key.
#[derive(Clone, Copy)]
enum Code {
    Plain(&'static str),
    /// It ends in this letter, and its start depends on the terminal's mode.
    Cursor(char),
    Function(char),
    Tilde(u8),
}

/// A key's name in a browser, another name, its number there, and its code.
type Named = (&'static str, &'static str, u32, Code);

const NAMED: &[Named] = &[
    ("Enter", "Return", 13, Code::Plain("\r")),
    ("Tab", "", 9, Code::Plain("\t")),
    ("Escape", "Esc", 27, Code::Plain("\x1b")),
    ("Backspace", "", 8, Code::Plain("\x7f")),
    ("ArrowUp", "Up", 38, Code::Cursor('A')),
    ("ArrowDown", "Down", 40, Code::Cursor('B')),
    ("ArrowRight", "Right", 39, Code::Cursor('C')),
    ("ArrowLeft", "Left", 37, Code::Cursor('D')),
    ("Home", "", 36, Code::Cursor('H')),
    ("End", "", 35, Code::Cursor('F')),
    ("Insert", "Ins", 45, Code::Tilde(2)),
    ("Delete", "Del", 46, Code::Tilde(3)),
    ("PageUp", "PgUp", 33, Code::Tilde(5)),
    ("PageDown", "PgDn", 34, Code::Tilde(6)),
    ("F1", "", 112, Code::Function('P')),
    ("F2", "", 113, Code::Function('Q')),
    ("F3", "", 114, Code::Function('R')),
    ("F4", "", 115, Code::Function('S')),
    ("F5", "", 116, Code::Tilde(15)),
    ("F6", "", 117, Code::Tilde(17)),
    ("F7", "", 118, Code::Tilde(18)),
    ("F8", "", 119, Code::Tilde(19)),
    ("F9", "", 120, Code::Tilde(20)),
    ("F10", "", 121, Code::Tilde(21)),
    ("F11", "", 122, Code::Tilde(23)),
    ("F12", "", 123, Code::Tilde(24)),
];

#[derive(Clone, Copy)]
enum Face {
    Named(&'static Named),
    Character(char),
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Key {
    written: String,
    face: Face,
    ctrl: bool,
    alt: bool,
    shift: bool,
    meta: bool,
}

impl TryFrom<String> for Key {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let [mut ctrl, mut alt, mut shift, mut meta] = [false; 4];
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
        let is_it = |other: &str| !name.is_empty() && name.eq_ignore_ascii_case(other);
        let face = match (NAMED.iter().find(|key| is_it(key.0) || is_it(key.1)), name.parse()) {
            (Some(named), _) => Face::Named(named),
            (None, _) if is_it("Space") => Face::Character(' '),
            (None, Ok(character)) if !char::is_control(character) => Face::Character(character),
            _ => {
                return Err(format!(
                    "`{}` is no key. Use one character, or a name such as Enter, Escape, Tab, Space, Up, PageDown, F5 or Ctrl-C; text goes in `input`",
                    text::one_line(&written, 40)
                ));
            }
        };
        Ok(Self { written, face, ctrl, alt, shift, meta })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

impl Key {
    /// The character that it types, if it is an ordinary one.
    fn character(&self) -> Option<char> {
        match self.face {
            _ if self.ctrl || self.alt || self.meta => None,
            Face::Character(character) if self.shift => Some(character.to_ascii_uppercase()),
            Face::Character(character) => Some(character),
            Face::Named(_) => None,
        }
    }

    /// What xterm sends for it.
    pub fn for_terminal(&self, has_application_cursor: bool) -> String {
        let alt = self.alt || self.meta;
        let held = 1 + u8::from(self.shift) + 2 * u8::from(alt) + 4 * u8::from(self.ctrl);
        let plain = match self.face {
            Face::Named(("Tab", ..)) if self.shift => return "\x1b[Z".to_owned(),
            Face::Named(&(.., code)) => match code {
                Code::Plain(bytes) => bytes.to_owned(),
                Code::Cursor(letter) | Code::Function(letter) if held > 1 => {
                    return format!("\x1b[1;{held}{letter}");
                }
                Code::Cursor(letter) if !has_application_cursor => return format!("\x1b[{letter}"),
                Code::Cursor(letter) | Code::Function(letter) => return format!("\x1bO{letter}"),
                Code::Tilde(number) if held > 1 => return format!("\x1b[{number};{held}~"),
                Code::Tilde(number) => return format!("\x1b[{number}~"),
            },
            Face::Character(key @ (' ' | '@'..='~')) if self.ctrl => {
                char::from(key as u8 & 0x1f).into()
            }
            Face::Character(key) if self.shift => key.to_ascii_uppercase().into(),
            Face::Character(key) => key.into(),
        };
        if alt { format!("\x1b{plain}") } else { plain }
    }

    /// The parameters of `Input.dispatchKeyEvent`, but for its type.
    pub fn for_browser(&self) -> Value {
        let (key, code, number) = match self.face {
            Face::Named(&(name, _, number, _)) => (name.to_owned(), name.to_owned(), number),
            Face::Character(face) => {
                let upper = face.to_ascii_uppercase();
                let (code, number) = match upper {
                    'A'..='Z' => (format!("Key{upper}"), upper.into()),
                    '0'..='9' => (format!("Digit{upper}"), upper.into()),
                    ' ' => ("Space".to_owned(), upper.into()),
                    _ => (String::new(), 0),
                };
                (self.character().unwrap_or(face.to_ascii_lowercase()).into(), code, number)
            }
        };
        let text = self.character().or((key == "Enter").then_some('\r')).map(String::from);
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
            assert_eq!(sent(name, false).unwrap(), bytes, "{name}");
        }
        assert_eq!(sent("Up", true).unwrap(), "\x1bOA");
        for name in ["", "hello", "Ctrl-", "Hyper-x", "\n"] {
            assert!(sent(name, false).unwrap_err().contains("is no key"), "{name:?}");
        }
    }
}
