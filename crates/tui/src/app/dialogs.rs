//! The dialogs that wait, and when the first of them may have the keys.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crossterm::event::KeyCode;
use tokio::sync::oneshot;

use crate::dialog::{Dialog, Selection};

/// How long typing must pause before a question appears.
const TYPING_PAUSE: Duration = Duration::from_millis(1000);
/// Nobody reads a question this fast, so a key that comes sooner was meant for the draft.
const MIN_READING_TIME: Duration = Duration::from_millis(300);

struct Waiting {
    dialog: Dialog,
    /// Takes the user's selection. Whoever asked withdraws the dialog by dropping the receiver.
    respond: oneshot::Sender<Selection>,
}

/// Whether the user is in the middle of some other input when a key comes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Draft {
    Empty,
    Begun,
}

#[derive(Default)]
pub(super) struct Dialogs {
    waiting: VecDeque<Waiting>,
    /// When the first waiting dialog was shown. It is `None` while no dialog is open.
    shown: Option<Instant>,
    last_typed: Option<Instant>,
    /// Whether the user has given the open dialog the focus, with an arrow key or Esc.
    has_focus: bool,
}

impl Dialogs {
    /// Queues a dialog. A dialog that the user asked for goes before any that waits for a pause in
    /// typing.
    pub fn add(&mut self, dialog: Dialog, respond: oneshot::Sender<Selection>) {
        let at = if dialog.is_unprompted {
            self.waiting.len()
        } else {
            usize::from(self.shown.is_some())
        };
        self.waiting.insert(at, Waiting { dialog, respond });
    }

    /// Drops the dialogs that were withdrawn, and returns the dialog that appears now, if any does.
    pub fn update(&mut self, now: Instant, may_appear: bool) -> Option<&mut Dialog> {
        if self.waiting.front().is_some_and(|waiting| waiting.respond.is_closed()) {
            self.shown = None;
        }
        self.waiting.retain(|waiting| !waiting.respond.is_closed());
        if !may_appear || self.shown.is_some() || self.due(now)? > now {
            return None;
        }
        self.shown = Some(now);
        self.has_focus = false;
        self.open()
    }

    /// Returns when the next dialog may appear, unless one is open or none waits.
    pub fn due(&self, now: Instant) -> Option<Instant> {
        let Waiting { dialog, .. } = self.waiting.front().filter(|_| self.shown.is_none())?;
        Some(
            self.last_typed
                .filter(|_| dialog.is_unprompted)
                .map_or(now, |typed| typed + TYPING_PAUSE),
        )
    }

    pub fn open(&mut self) -> Option<&mut Dialog> {
        self.waiting.front_mut().filter(|_| self.shown.is_some()).map(|waiting| &mut waiting.dialog)
    }

    /// Whether the open dialog came unprompted, and the user has not yet given it the focus.
    pub fn lacks_focus(&mut self) -> bool {
        !self.has_focus && self.open().is_some_and(|dialog| dialog.is_unprompted)
    }

    /// Returns when the open question begins to take keys, if it is too new to take them at `now`.
    pub fn takes_keys_from(&mut self, now: Instant) -> Option<Instant> {
        let from = self.shown? + MIN_READING_TIME;
        (now < from && self.lacks_focus()).then_some(from)
    }

    /// Returns the dialog that takes a key. If none does, the key counts as typing. A user who has
    /// a draft may be typing without looking up, so then only Up, Down or Esc gives a question
    /// the focus.
    pub fn for_key(
        &mut self,
        now: Instant,
        key: Option<KeyCode>,
        draft: Draft,
    ) -> Option<&mut Dialog> {
        let is_too_soon = self.takes_keys_from(now).is_some();
        let is_focus_key = matches!(key, Some(KeyCode::Up | KeyCode::Down | KeyCode::Esc));
        if is_focus_key && !is_too_soon {
            self.has_focus = true;
        }
        if self.open().is_none() || (self.lacks_focus() && (is_too_soon || draft == Draft::Begun)) {
            self.shown = None;
            self.last_typed = Some(now);
        }
        self.open()
    }

    /// Keeps questions off the screen for a moment, as typing does.
    pub fn pause(&mut self, now: Instant) {
        self.last_typed = Some(now);
    }

    /// Counts the other questions that the open question can be postponed for.
    pub fn others_waiting(&self) -> usize {
        let is_question =
            |Waiting { dialog, .. }: &&Waiting| dialog.is_unprompted || dialog.is_follow_up;
        match self.waiting.front().filter(is_question) {
            Some(_) => self.waiting.iter().skip(1).filter(is_question).count(),
            None => 0,
        }
    }

    /// Moves the open question behind the others, so that it holds up no agent but its own.
    pub fn postpone(&mut self) {
        if self.others_waiting() > 0
            && let Some(mut waiting) = self.waiting.pop_front()
        {
            waiting.dialog.has_printed_details = false;
            self.waiting.push_back(waiting);
            self.shown = None;
        }
    }

    /// Closes the open dialog. With no `choice`, the dialog is cancelled.
    pub fn close(&mut self, choice: Option<Selection>) {
        self.shown = None;
        if let Some(Waiting { respond, .. }) = self.waiting.pop_front()
            && let Some(choice) = choice
        {
            let _ = respond.send(choice);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_question_takes_keys_from_the_time_that_it_names_and_no_sooner() {
        let shown = Instant::now();
        let ready = shown + MIN_READING_TIME;
        for (now, takes_keys) in [(ready - Duration::from_millis(1), false), (ready, true)] {
            let mut dialogs = Dialogs::default();
            let (respond, _answer) = oneshot::channel();
            dialogs.add(Dialog { is_unprompted: true, ..Dialog::new("Go?", ["Yes"]) }, respond);
            assert!(dialogs.update(shown, true).is_some());
            assert_eq!(dialogs.takes_keys_from(now), (!takes_keys).then_some(ready));
            let taker = dialogs.for_key(now, Some(KeyCode::Enter), Draft::Empty);
            assert_eq!(taker.is_some(), takes_keys);
        }
    }
}
