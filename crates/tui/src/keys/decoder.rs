//! Turns the bytes that a terminal sends into keys and pastes.
//!
//! It reads the old encoding and both extended ones, kitty's and xterm's. crossterm's own parser
//! drops xterm's, which tmux sends too, and takes two Escs that arrive together for one.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};

const ESC: u8 = 0x1b;
const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";
/// kitty numbers the keys that have no character from here on.
const FIRST_FUNCTIONAL_KEY: u32 = 57344;

#[derive(Default)]
pub(super) struct Decoder {
    bytes: Vec<u8>,
    /// How many of the bytes have been decoded.
    done: usize,
    /// How far an open paste has been searched for its end, so that no byte is searched twice.
    searched: usize,
}

/// One whole sequence of bytes. An unknown one has no key.
struct Sequence {
    key: Option<KeyEvent>,
    length: usize,
}

impl Decoder {
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.done));
        self.bytes.extend(bytes);
    }

    /// Returns the next event, unless its last byte has yet to come.
    pub fn next(&mut self) -> Option<Event> {
        loop {
            let rest = &self.bytes[self.done..];
            if rest.starts_with(PASTE_START) {
                return self.paste();
            }
            let Sequence { key, length } = sequence(rest)?;
            self.done += length;
            if let Some(key) = key {
                return Some(Event::Key(key));
            }
        }
    }

    /// Whether all that is left is one or two Esc bytes, which may be keys or begin a sequence.
    pub fn ends_in_esc(&self) -> bool {
        matches!(self.bytes[self.done..], [ESC] | [ESC, ESC])
    }

    /// Takes the first of those bytes as a key.
    pub fn take_esc(&mut self) -> Event {
        self.done += 1;
        Event::Key(KeyCode::Esc.into())
    }

    fn paste(&mut self) -> Option<Event> {
        let body = &self.bytes[self.done + PASTE_START.len()..];
        let mut windows = body[self.searched..].windows(PASTE_END.len());
        let Some(found) = windows.position(|window| window == PASTE_END) else {
            self.searched = body.len().saturating_sub(PASTE_END.len());
            return None;
        };
        let length = std::mem::take(&mut self.searched) + found;
        self.done += PASTE_START.len() + length + PASTE_END.len();
        Some(Event::Paste(String::from_utf8_lossy(&body[..length]).into_owned()))
    }
}

/// Reads the sequence at the start of `bytes`, or returns `None` if it is not whole yet.
fn sequence(bytes: &[u8]) -> Option<Sequence> {
    match *bytes {
        [] | [ESC] | [ESC, ESC] | [ESC, b'O'] | [ESC, b'[', b'['] => None,
        // The Linux console sends its first function keys in this form.
        [ESC, b'[', b'[', _, ..] => Some(Sequence { key: None, length: 4 }),
        [ESC, b'[', ..] => {
            let end = 2 + bytes[2..].iter().position(|byte| !(b'0'..=b'?').contains(byte))?;
            let parameters = String::from_utf8_lossy(&bytes[2..end]);
            Some(Sequence { key: key_of_parameters(&parameters, bytes[end]), length: end + 1 })
        }
        [ESC, b'O', last, ..] => Some(Sequence { key: key_of_parameters("", last), length: 3 }),
        [ESC, ESC, next, ..] if !matches!(next, b'[' | b'O') => {
            Some(Sequence { key: Some(KeyCode::Esc.into()), length: 1 })
        }
        // A paste has no Alt, so an Esc before it is a key.
        [ESC, ESC, b'[', ..]
            if PASTE_START.starts_with(&bytes[1..]) && bytes.len() <= PASTE_START.len() =>
        {
            None
        }
        [ESC, ..] if bytes[1..].starts_with(PASTE_START) => {
            Some(Sequence { key: Some(KeyCode::Esc.into()), length: 1 })
        }
        [ESC, ..] => {
            let Sequence { key, length } = sequence(&bytes[1..])?;
            let key = key.map(|key| KeyEvent::new(key.code, key.modifiers | KeyModifiers::ALT));
            Some(Sequence { key, length: length + 1 })
        }
        _ => character(bytes),
    }
}

fn character(bytes: &[u8]) -> Option<Sequence> {
    let length = (bytes[0].leading_ones() as usize).clamp(1, 4);
    match std::str::from_utf8(&bytes[..length.min(bytes.len())]) {
        Ok(text) => Some(Sequence { key: text.chars().next().map(key_of_character), length }),
        Err(error) => Some(Sequence { key: None, length: error.error_len()? }),
    }
}

fn key_of_character(character: char) -> KeyEvent {
    let control = |byte: u8| KeyEvent::new(KeyCode::Char(byte.into()), KeyModifiers::CONTROL);
    match character {
        '\r' => KeyCode::Enter.into(),
        '\t' => KeyCode::Tab.into(),
        '\x1b' => KeyCode::Esc.into(),
        '\x7f' => KeyCode::Backspace.into(),
        '\0' => control(b' '),
        '\x01'..='\x1a' => control(character as u8 - 1 + b'a'),
        '\x1c'..='\x1f' => control(character as u8 + b'@'),
        _ => KeyCode::Char(character).into(),
    }
}

/// Reads `ESC [ parameters last`. Semicolons part the parameters, and colons the numbers in each.
fn key_of_parameters(parameters: &str, last: u8) -> Option<KeyEvent> {
    let number = |parameter: usize, part: usize| {
        parameters.split(';').nth(parameter)?.split(':').nth(part)?.parse::<u32>().ok()
    };
    let modifiers = modifiers(number(1, 0).unwrap_or(1), last)?;
    let code = match (last, number(0, 0)) {
        (b'u', Some(key)) => {
            let shifted = number(0, 1).filter(|_| modifiers.contains(KeyModifiers::SHIFT));
            // On a Cyrillic or Greek layout, Ctrl-C is known by the place of its key.
            let latin =
                number(0, 2).filter(|_| key > 127 && modifiers.contains(KeyModifiers::CONTROL));
            return extended_key(latin.or(shifted).unwrap_or(key), modifiers);
        }
        (b'~', Some(27)) => return extended_key(number(2, 0)?, modifiers),
        (b'A', _) => KeyCode::Up,
        (b'B', _) => KeyCode::Down,
        (b'C', _) => KeyCode::Right,
        (b'D', _) => KeyCode::Left,
        (b'H', _) | (b'~', Some(1 | 7)) => KeyCode::Home,
        (b'F', _) | (b'~', Some(4 | 8)) => KeyCode::End,
        (b'Z', _) => KeyCode::BackTab,
        (b'P'..=b'S', _) => KeyCode::F(last - b'P' + 1),
        (b'~', Some(2)) => KeyCode::Insert,
        (b'~', Some(3)) => KeyCode::Delete,
        (b'~', Some(5)) => KeyCode::PageUp,
        (b'~', Some(6)) => KeyCode::PageDown,
        (b'~', Some(key @ 11..=15)) => KeyCode::F(key as u8 - 10),
        (b'~', Some(key @ 17..=21)) => KeyCode::F(key as u8 - 11),
        (b'~', Some(key @ 23..=24)) => KeyCode::F(key as u8 - 12),
        _ => return None,
    };
    Some(KeyEvent::new(code, modifiers))
}

/// Caps Lock and Num Lock are ignored. With Super or Hyper the key is meant for the desktop.
///
/// kitty's bit for Super is xterm's for Meta, which some terminals send for Alt. So it counts as
/// Alt, except in the sequences that end in `u`, which are kitty's own.
fn modifiers(parameter: u32, last: u8) -> Option<KeyModifiers> {
    const META_OR_SUPER: u32 = 8;
    const HYPER: u32 = 16;
    let bits = parameter.saturating_sub(1);
    let for_desktop = if last == b'u' { META_OR_SUPER | HYPER } else { HYPER };
    let known = [
        (1, KeyModifiers::SHIFT),
        (2 | META_OR_SUPER, KeyModifiers::ALT),
        (4, KeyModifiers::CONTROL),
    ];
    let held = known.into_iter().filter(|(bit, _)| bits & bit != 0).map(|(_, modifier)| modifier);
    (bits & for_desktop == 0).then(|| held.collect())
}

/// Gives a key the meaning that it has in the old encoding, wherever it has one there.
fn extended_key(number: u32, modifiers: KeyModifiers) -> Option<KeyEvent> {
    let code = match char::from_u32(number)? {
        '\t' if modifiers.contains(KeyModifiers::SHIFT) => KeyCode::BackTab,
        '[' if modifiers == KeyModifiers::CONTROL => return Some(KeyCode::Esc.into()),
        'm' | '\r' if modifiers == KeyModifiers::CONTROL => return Some(KeyCode::Enter.into()),
        'i' if modifiers == KeyModifiers::CONTROL => return Some(KeyCode::Tab.into()),
        '\x08' => KeyCode::Backspace,
        _ if (FIRST_FUNCTIONAL_KEY..=0xf8ff).contains(&number) => keypad_key(number)?,
        letter if modifiers.contains(KeyModifiers::CONTROL) => {
            key_of_character(letter.to_ascii_lowercase()).code
        }
        other => key_of_character(other).code,
    };
    Some(KeyEvent::new(code, modifiers))
}

fn keypad_key(number: u32) -> Option<KeyCode> {
    use KeyCode::{Delete, Down, End, Home, Insert, Left, PageDown, PageUp, Right, Up};
    const ZERO: u32 = 57399;
    let characters = "0123456789./*-+\r=,".chars().map(|key| key_of_character(key).code);
    let others = [Left, Right, Up, Down, PageUp, PageDown, Home, End, Insert, Delete];
    characters.chain(others).nth(number.checked_sub(ZERO)? as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONE: KeyModifiers = KeyModifiers::NONE;
    const SHIFT: KeyModifiers = KeyModifiers::SHIFT;
    const ALT: KeyModifiers = KeyModifiers::ALT;
    const CONTROL: KeyModifiers = KeyModifiers::CONTROL;

    fn decode(bytes: &[u8], piece_length: usize) -> Vec<Event> {
        crate::read_recorded_keys(&Vec::from_iter(bytes.chunks(piece_length)))
    }

    fn key(code: KeyCode, modifiers: KeyModifiers) -> Event {
        Event::Key(KeyEvent::new(code, modifiers))
    }

    #[test]
    fn a_key_is_the_same_in_each_encoding() {
        let keys: [(KeyCode, KeyModifiers, &[&str]); 13] = [
            (KeyCode::Enter, NONE, &["\r", "\x1b[57414u", "\x1b[109;5u", "\x1b[13;129u"]),
            // Ctrl-Enter is a plain Enter in the old encoding.
            (KeyCode::Enter, NONE, &["\x1b[13;5u", "\x1b[27;5;13~"]),
            (KeyCode::Enter, SHIFT, &["\x1b[13;2u", "\x1b[27;2;13~"]),
            (KeyCode::Enter, ALT, &["\x1b\r", "\x1b[13;3u", "\x1b[27;3;13~"]),
            (KeyCode::Esc, NONE, &["\x1b", "\x1b[27u", "\x1b[91;5u"]),
            (KeyCode::BackTab, SHIFT, &["\x1b[9;2u", "\x1b[27;2;9~", "\x1b[1;2Z"]),
            (
                KeyCode::Char('c'),
                CONTROL,
                &["\x03", "\x1b[99;5u", "\x1b[99;69u", "\x1b[1089::99;5u", "\x1b[27;5;67~"],
            ),
            (KeyCode::Char('j'), CONTROL, &["\n", "\x1b[106;5u"]),
            (KeyCode::Char('_'), CONTROL, &["\x1f", "\x1b[95;5u"]),
            (KeyCode::Left, ALT, &["\x1b[1;3D", "\x1b[1;9D", "\x1b\x1b[D"]),
            (KeyCode::Up, NONE, &["\x1b[A", "\x1bOA", "\x1b[57419u"]),
            (KeyCode::Delete, NONE, &["\x1b[3~", "\x1b[57426u"]),
            (KeyCode::Char('語'), NONE, &["語"]),
        ];
        for (code, modifiers, encodings) in keys {
            for encoding in encodings {
                for piece_length in [1, 99] {
                    let events = decode(encoding.as_bytes(), piece_length);
                    assert_eq!(events, [key(code, modifiers)], "{encoding:?}");
                }
            }
        }
    }

    #[test]
    fn escs_pastes_and_unknown_bytes_leave_the_keys_around_them_alone() {
        let bytes =
            b"\xff\xe8a\x1b[?62;c\x1b[99;9u\x1b\x1b[200~b\x1b[A\x1b[201~\x1b[200~\x1b[201~\x1b\x1b";
        let esc = key(KeyCode::Esc, NONE);
        let expected = [
            key(KeyCode::Char('a'), NONE),
            esc.clone(),
            Event::Paste("b\x1b[A".into()),
            Event::Paste(String::new()),
            esc.clone(),
            esc,
        ];
        for piece_length in 1..=bytes.len() {
            assert_eq!(decode(bytes, piece_length), expected, "{piece_length}");
        }
    }
}
