//! The dialogs that wait, and when the first of them may have the keys.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crossterm::event::KeyCode;
use tokio::sync::oneshot;

use crate::dialog::{Dialog, Selection};

/// How long typing must pause before a question appears.
const PAUSE: Duration = Duration::from_millis(1000);
/// Nobody reads a question this fast, so a key that comes sooner was meant for the draft.
const GLANCE: Duration = Duration::from_millis(300);

#[derive(Default)]
pub(super) struct Dialogs {
    waiting: VecDeque<(Dialog, oneshot::Sender<Selection>)>,
    /// When the first of them was shown.
    shown: Option<Instant>,
    last_typed: Option<Instant>,
    /// Whether the user has turned to the open one with an arrow key.
    is_heeded: bool,
}

impl Dialogs {
    /// One that the user asked for goes before those that wait for a pause.
    pub fn add(&mut self, dialog: Dialog, respond: oneshot::Sender<Selection>) {
        let at =
            if dialog.is_unasked { self.waiting.len() } else { usize::from(self.shown.is_some()) };
        self.waiting.insert(at, (dialog, respond));
    }

    /// Drops those that were withdrawn, and gives the one that appears now, if any does.
    pub fn update(&mut self, now: Instant, may_appear: bool) -> Option<&mut Dialog> {
        if self.waiting.front().is_some_and(|(_, respond)| respond.is_closed()) {
            self.shown = None;
        }
        self.waiting.retain(|(_, respond)| !respond.is_closed());
        if !may_appear || self.shown.is_some() || self.due(now)? > now {
            return None;
        }
        self.shown = Some(now);
        self.is_heeded = false;
        self.open()
    }

    /// When the next one may appear.
    pub fn due(&self, now: Instant) -> Option<Instant> {
        let (dialog, _) = self.waiting.front().filter(|_| self.shown.is_none())?;
        Some(self.last_typed.filter(|_| dialog.is_unasked).map_or(now, |typed| typed + PAUSE))
    }

    pub fn open(&mut self) -> Option<&mut Dialog> {
        self.waiting.front_mut().filter(|_| self.shown.is_some()).map(|(dialog, _)| dialog)
    }

    /// Whether the open one came unasked and has yet to be turned to.
    pub fn is_unheeded(&mut self) -> bool {
        !self.is_heeded && self.open().is_some_and(|dialog| dialog.is_unasked)
    }

    /// The dialog that takes a key. If none does, the key counts as typing. Whoever `has_draft` may
    /// be typing on without looking up, so there only an arrow key or Esc turns to a question.
    pub fn for_key(
        &mut self,
        now: Instant,
        key: Option<KeyCode>,
        has_draft: bool,
    ) -> Option<&mut Dialog> {
        let is_glance = self.shown.is_some_and(|shown| now < shown + GLANCE);
        self.is_heeded |= !is_glance
            && matches!(key, Some(KeyCode::Up | KeyCode::Down | KeyCode::Right | KeyCode::Esc));
        if self.open().is_none() || (self.is_unheeded() && (is_glance || has_draft)) {
            self.shown = None;
            self.last_typed = Some(now);
        }
        self.open()
    }

    /// How many other questions the open one can be put off for.
    pub fn others_waiting(&self) -> usize {
        let is_question = |(dialog, _): &&(Dialog, _)| dialog.is_unasked || dialog.is_sequel;
        match self.waiting.front().filter(is_question) {
            Some(_) => self.waiting.iter().skip(1).filter(is_question).count(),
            None => 0,
        }
    }

    /// Moves the open question behind the others, so that it holds up no agent but its own.
    pub fn put_off(&mut self) {
        if self.others_waiting() > 0
            && let Some((mut dialog, respond)) = self.waiting.pop_front()
        {
            dialog.has_printed_details = false;
            self.waiting.push_back((dialog, respond));
            self.shown = None;
        }
    }

    /// Closes the open one. With no `choice`, it is cancelled.
    pub fn close(&mut self, choice: Option<Selection>) {
        self.shown = None;
        if let Some((_, respond)) = self.waiting.pop_front()
            && let Some(choice) = choice
        {
            let _ = respond.send(choice);
        }
    }
}
