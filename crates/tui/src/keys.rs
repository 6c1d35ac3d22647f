//! Reads the keyboard, and tells a paste from typing where the terminal does not mark it.

use std::io;
use std::time::Duration;

use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use tokio::sync::{mpsc, oneshot};

/// No person types on this soon after Enter.
const AFTER_BREAK: Duration = Duration::from_millis(8);
/// A long paste comes in parts.
const WITHIN_PASTE: Duration = Duration::from_millis(50);

/// What came at once. Nothing more is read until this is dropped, so an editor can have the keys.
pub(crate) struct Burst {
    pub events: Vec<Event>,
    _handled: oneshot::Sender<()>,
}

pub(crate) fn listen() -> mpsc::Receiver<Burst> {
    let (sender, bursts) = mpsc::channel(1);
    std::thread::spawn(move || {
        while let Ok(events) = read_burst() {
            let (_handled, handled) = oneshot::channel();
            if sender.blocking_send(Burst { events, _handled }).is_err() {
                return;
            }
            let _ = handled.blocking_recv();
        }
    });
    bursts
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

fn read_burst() -> io::Result<Vec<Event>> {
    let (mut events, mut text) = (Vec::new(), String::new());
    let (mut has_break, mut is_paste) = (false, false);
    loop {
        let event = event::read()?;
        let Some(character) = character(&event) else {
            events = if is_paste { vec![Event::Paste(text)] } else { events };
            events.push(event);
            return Ok(events);
        };
        is_paste |= (has_break && !character.is_control()) || text.len() > 2000;
        has_break |= character.is_control();
        text.push(character);
        events.extend((!is_paste).then_some(event));
        let patience = match (is_paste, has_break) {
            (true, _) => WITHIN_PASTE,
            (_, true) => AFTER_BREAK,
            _ => Duration::ZERO,
        };
        if !event::poll(patience)? {
            return Ok(if is_paste { vec![Event::Paste(text)] } else { events });
        }
    }
}

/// The letter of Ctrl and a letter.
pub(crate) fn control(key: KeyEvent) -> Option<char> {
    key.code.as_char().filter(|_| key.modifiers.contains(KeyModifiers::CONTROL))
}
