//! Reads the keyboard, and tells a paste from typing where the terminal does not mark it.

mod decoder;
mod keyboard;

use std::io::{self, PipeWriter};
use std::thread::JoinHandle;
use std::time::Duration;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use tokio::sync::{mpsc, oneshot};

use self::decoder::Decoder;
use self::keyboard::Keyboard;

/// No person types this soon after Enter, so a key within this time is part of a paste.
const AFTER_BREAK: Duration = Duration::from_millis(8);
/// A long paste comes in parts, with pauses of up to this length.
const WITHIN_PASTE: Duration = Duration::from_millis(50);

/// The input events that came at once. Nothing more is read until this is dropped, so that the
/// user's editor can have the keyboard.
pub(crate) struct Burst {
    pub events: Vec<Event>,
    _handled: oneshot::Sender<()>,
}

/// The thread that reads the keyboard.
pub(crate) struct Reader {
    thread: JoinHandle<()>,
    stop: PipeWriter,
}

impl Reader {
    /// Ends the thread, which would otherwise take keys from the shell. Drop its receiver first.
    pub fn stop(self) {
        drop(self.stop);
        let _ = self.thread.join();
    }
}

pub(crate) fn listen() -> io::Result<(Reader, mpsc::Receiver<Burst>)> {
    let (sender, bursts) = mpsc::channel(1);
    let (stopped, stop) = io::pipe()?;
    let mut keyboard = Keyboard::new(stopped);
    let thread = std::thread::spawn(move || {
        while let Ok(events) = read_burst(&mut keyboard) {
            let (_handled, handled) = oneshot::channel();
            if sender.blocking_send(Burst { events, _handled }).is_err() {
                return;
            }
            let _ = handled.blocking_recv();
        }
    });
    Ok((Reader { thread, stop }, bursts))
}

fn character(event: &Event) -> Option<char> {
    let Event::Key(KeyEvent { code, modifiers, .. }) = *event else { return None };
    match (code, modifiers - KeyModifiers::SHIFT) {
        (KeyCode::Char(character), KeyModifiers::NONE) => Some(character),
        (KeyCode::Enter, KeyModifiers::NONE) => Some('\r'),
        (KeyCode::Tab, KeyModifiers::NONE) => Some('\t'),
        (KeyCode::Char('j'), KeyModifiers::CONTROL) => Some('\n'),
        _ => None,
    }
}

fn read_burst(keyboard: &mut Keyboard) -> io::Result<Vec<Event>> {
    let mut events = Vec::new();
    let mut text = String::new();
    let mut has_break = false;
    let mut is_paste = false;
    let mut timeout = None;
    while let Some(event) = keyboard.next(timeout)? {
        let Some(character) = character(&event) else {
            if is_paste {
                events = vec![Event::Paste(text)];
            }
            events.push(event);
            return Ok(events);
        };
        is_paste |= (has_break && !character.is_control()) || text.len() > 2000;
        has_break |= character.is_control();
        text.push(character);
        if !is_paste {
            events.push(event);
        }
        timeout = Some(match (is_paste, has_break) {
            (true, _) => WITHIN_PASTE,
            (_, true) => AFTER_BREAK,
            _ => Duration::ZERO,
        });
    }
    Ok(if is_paste { vec![Event::Paste(text)] } else { events })
}

/// Returns the key's character if Ctrl is held.
pub(crate) fn control(key: KeyEvent) -> Option<char> {
    key.code.as_char().filter(|_| key.modifiers.contains(KeyModifiers::CONTROL))
}

/// The keys and pastes in bytes that come in these `chunks`, so that a fuzzer needs no terminal.
pub fn read_recorded_keys(chunks: &[&[u8]]) -> Vec<Event> {
    let mut decoder = Decoder::default();
    let mut events = Vec::new();
    for chunk in chunks {
        decoder.push(chunk);
        events.extend(std::iter::from_fn(|| decoder.next()));
    }
    while decoder.ends_in_esc() {
        events.push(decoder.take_esc());
    }
    events
}
