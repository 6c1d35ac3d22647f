//! What each key does.

use std::io;
use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use posse_core::{AgentId, JobKind};

use super::App;
use super::dialogs::Draft;
use super::sending::Delivery;
use crate::blocks;
use crate::board::Item;
use crate::completion::files_in;
use crate::keys::control;
use crate::screen::ScreenMode;
use crate::ui::UiMessage;
use crate::viewer::{Subject, Viewer};

/// Two Escs further apart than this are not one gesture.
const DOUBLE_ESC: Duration = Duration::from_secs(1);

impl App {
    pub(super) fn input(&mut self, event: Event) -> io::Result<()> {
        let now = Instant::now();
        let draft = if self.editor.is_empty() { Draft::Empty } else { Draft::Begun };
        let esc_before = self.last_idle_esc.take();
        match event {
            Event::Key(key) if control(key) == Some('z') => {
                self.screen.set_mode(ScreenMode::Inline)?;
                self.screen.clear()?;
                self.terminal.suspend()?;
            }
            Event::Key(key) if self.panels.has_overlay() => {
                self.dialogs.for_key(now, None, Draft::Begun);
                self.panels.key(key);
            }
            Event::Paste(_) if self.panels.has_overlay() => {}
            Event::Key(key) if self.viewer.is_some() => self.key_in_viewer(key),
            Event::Key(key) if control(key) == Some('c') => self.ctrl_c(),
            Event::Key(key) => self.route_key(key, now, draft, esc_before)?,
            Event::Paste(text) => {
                match (&mut self.viewer, self.dialogs.for_key(now, None, draft)) {
                    (Some(viewer), _) => viewer.editor.paste(&text),
                    (_, Some(dialog)) => dialog.paste(&text),
                    _ => self.paste(&text),
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Offers `key` to the open dialog, the agents widget, the suggestions and the editor, in turn.
    fn route_key(
        &mut self,
        key: KeyEvent,
        now: Instant,
        draft: Draft,
        esc_before: Option<Instant>,
    ) -> io::Result<()> {
        let Some(dialog) = self.dialogs.for_key(now, Some(key.code), draft) else {
            if self.key_on_board(key) || self.key_in_completion(key) {
                return Ok(());
            }
            return self.key_in_editor(key, esc_before);
        };
        match key.code {
            KeyCode::Right => self.dialogs.postpone(),
            KeyCode::Esc => self.dialogs.close(None),
            _ => {
                if let Some(choice) = dialog.key(key) {
                    self.dialogs.close(Some(choice));
                }
            }
        }
        Ok(())
    }

    /// Ends the nearest thing: a dialog, the user's command, the task, the draft, or else the
    /// session. In an attached terminal it spares the task, as a watcher presses it to leave.
    fn ctrl_c(&mut self) {
        let is_busy = self.board.main().is_some()
            || self.board.open_agents() > 0
            || self.board.jobs.values().any(|job| job.label.kind == JobKind::Monitor);
        // A question of a running task is closed by stopping that task.
        let closes_dialog = self.dialogs.open().is_some_and(|dialog| {
            let is_of_task = dialog.is_unprompted || dialog.is_follow_up;
            !is_of_task || !is_busy
        });
        if closes_dialog {
            self.dialogs.close(None);
        } else if self.runs_user_command() {
            self.end_user_command();
        } else if is_busy && !self.is_attached() {
            self.call(
                |client| async move { client.stop_all("the user stopped the task".into()).await },
            );
        } else if !self.editor.is_empty() {
            self.editor.take();
        } else {
            self.command("/quit".into());
        }
        self.completion.close();
    }

    /// Whether a `!` command runs, or the snippet of a `/` command may.
    pub(super) fn runs_user_command(&self) -> bool {
        self.user_command.is_some()
            || self.expansion.as_ref().is_some_and(|one| !one.is_cancelled())
    }

    pub(super) fn end_user_command(&mut self) {
        if let Some(expansion) = self.expansion.take() {
            expansion.cancel();
        }
        if let Some(command) = self.user_command.take() {
            command.abort();
        }
    }

    fn key_in_viewer(&mut self, key: KeyEvent) {
        self.dialogs.for_key(Instant::now(), None, Draft::Begun);
        let Some(viewer) = &mut self.viewer else { return };
        match (key.code, viewer.agent()) {
            _ if key.code == KeyCode::Esc || matches!(control(key), Some('c' | 'o')) => {
                if let Some(closed) = self.viewer.take()
                    && let Some(subject) = closed.subject
                {
                    self.steering_drafts.insert(subject.agent, closed.editor);
                    if let Some(map) = subject.map {
                        self.open_map(map);
                    }
                }
            }
            _ if viewer.scroll(key) => {}
            (KeyCode::Tab, Some(agent)) => {
                if viewer.diff.take().is_none() {
                    viewer.show_diff(" ");
                    self.read_diff(agent);
                }
            }
            _ if viewer.diff.is_some() => {}
            (KeyCode::Char('q'), None) => self.viewer = None,
            (KeyCode::Enter, Some(agent)) if key.modifiers.is_empty() => {
                let text = viewer.editor.take();
                if !text.trim().is_empty() {
                    self.call(|client| async move { client.steer(agent, text).await });
                }
            }
            _ => viewer.editor.key(key),
        }
    }

    fn open_map(&mut self, map: AgentId) {
        self.tasks.spawn(self.command_context.clone().open_map(map));
    }

    /// Says whether the widget took `key`.
    fn key_on_board(&mut self, key: KeyEvent) -> bool {
        let items = self.board.items(Instant::now());
        let Some(at) = items.iter().position(|item| Some(*item) == self.board.selected) else {
            let enters = key.code == KeyCode::Down && self.editor.is_empty();
            self.board.selected = items.first().copied().filter(|_| enters);
            return self.board.selected.is_some();
        };
        match (key.code, items[at]) {
            (KeyCode::Down, _) => self.board.selected = items.get(at + 1).or(items.last()).copied(),
            (KeyCode::Up, _) => self.board.selected = at.checked_sub(1).map(|at| items[at]),
            (KeyCode::Esc, _) => self.board.selected = None,
            (KeyCode::Enter, Item::Agent(agent)) => {
                let shown = &self.board.agents[&agent];
                if shown.map.is_some() {
                    self.open_map(agent);
                } else {
                    self.view(Subject { agent, name: shown.name.clone(), map: None });
                }
            }
            (KeyCode::Enter, Item::Job(_)) => self.command("/jobs".into()),
            (KeyCode::Char('x'), Item::Agent(agent)) => {
                self.call(|client| async move { client.stop(agent).await })
            }
            (KeyCode::Char('x'), Item::Job(job)) => {
                self.call(|client| async move { client.stop_job(job).await })
            }
            _ => {
                self.board.selected = None;
                return false;
            }
        }
        true
    }

    /// Says whether the list of suggestions took `key`.
    fn key_in_completion(&mut self, key: KeyEvent) -> bool {
        let Some(word) = self.completion.chosen().map(String::from) else { return false };
        match key.code {
            KeyCode::Up => self.completion.step(-1),
            KeyCode::Down => self.completion.step(1),
            KeyCode::Esc => self.completion.close(),
            KeyCode::Tab | KeyCode::Enter if key.modifiers.is_empty() => {
                let is_whole = word == self.editor.word() || word.starts_with('/');
                self.editor.replace_word(&format!("{word} "));
                self.completion.close();
                return key.code == KeyCode::Tab || !is_whole;
            }
            _ => return false,
        }
        true
    }

    fn key_in_editor(&mut self, key: KeyEvent, esc_before: Option<Instant>) -> io::Result<()> {
        // A user who keeps typing while a question waits may mean to answer it, so Enter must not
        // send that text as a prompt.
        let may_send = self.dialogs.due(Instant::now()).is_none();
        match (key.code, control(key)) {
            (KeyCode::Enter, _) if key.modifiers == KeyModifiers::NONE && may_send => {
                self.submit(Delivery::Steer)
            }
            (KeyCode::Tab, _) if self.board.main().is_some() => self.submit(Delivery::Queue),
            (KeyCode::Tab, _) => {}
            // On the way to `plan`, `auto` would approve a question that the user has not seen.
            (KeyCode::BackTab, _) if may_send => self.next_mode(),
            (KeyCode::BackTab, _) => {}
            (KeyCode::Esc, _) if self.runs_user_command() => self.end_user_command(),
            (KeyCode::Esc, _) if self.board.main().is_none() => self.idle_esc(esc_before),
            (KeyCode::Esc, _) => {
                self.call(|client| async move { client.stop(AgentId::MAIN).await })
            }
            (_, Some('d')) if self.editor.is_empty() => self.command("/quit".into()),
            (_, Some('o')) => self.viewer = Some(Viewer::of_text(self.feed.whole())),
            (_, Some('r')) => self.search_history(),
            (_, Some('v')) => self.paste_image(),
            (_, Some('g')) => {
                self.screen.clear()?;
                match self.terminal.edit(&self.editor.text()) {
                    Ok(text) => {
                        self.editor.set("");
                        self.editor.paste(text.trim_end());
                    }
                    Err(error) => self.command_context.ui.error(error),
                }
            }
            _ => self.editor.key(key),
        }
        if key.code == KeyCode::Char('/') && self.editor.draft() == "/" {
            self.refresh_commands();
        }
        if key.code == KeyCode::Char('@') {
            let ui = self.command_context.ui.clone();
            let workspace = self.command_context.workspace.clone();
            std::thread::spawn(move || ui.send(UiMessage::Files(files_in(&workspace))));
        }
        self.completion.update(&self.editor);
        Ok(())
    }

    /// Notes an Esc that had nothing to end. The second of two opens `/rewind`.
    fn idle_esc(&mut self, esc_before: Option<Instant>) {
        if esc_before.is_some_and(|before| before.elapsed() < DOUBLE_ESC) {
            self.feed.print(blocks::prompt("/rewind", 1));
            self.command("/rewind".into());
        } else if self.editor.is_empty() {
            self.last_idle_esc = Some(Instant::now());
        }
    }
}
