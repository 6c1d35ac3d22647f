//! Opens and closes sessions.

use std::time::{Duration, Instant};

use crossterm::event::Event;
use posse_core::{Message, ToolCall};
use posse_protocol::{Client, Connection, Error, Snapshot};
use tokio::sync::mpsc;

use super::App;
use crate::board::Board;
use crate::cells::{ACCENT, DIM, Row, span};
use crate::commands::{MESSAGES_SHOWN, Session, show_resumed};
use crate::keys::control;
use crate::launch::{First, Opening};
use crate::{ItemAgents, blocks, panels};

/// An opening that takes longer is waiting for something, such as a locked store.
const USUAL_OPENING: Duration = Duration::from_secs(1);

impl App {
    /// Opens the first session.
    pub(super) async fn begin(&mut self, first: First) -> Result<(), Error> {
        let workspace = self.command_context.workspace.display();
        let about = format!(" {} · {workspace}", env!("CARGO_PKG_VERSION"));
        let opens_picker = matches!(first, First::Pick);
        let opening = match first {
            First::New | First::Pick => Opening::New,
            First::Resume(id) => Opening::Resume(id),
            First::Attach(id) => Opening::Attach(id),
        };
        let is_new = matches!(opening, Opening::New);
        let title = Row::from(vec![span("posse", ACCENT.bold()), span(about, DIM)]);
        self.feed.print(vec![title.into()]);
        match self.open(opening).await {
            Ok(()) if opens_picker => self.command("/resume".into()),
            Ok(()) => {}
            Err(Error::NoModel(cause)) if is_new => {
                let is_first_run = !self.command_context.home.settings_file().exists()
                    && cause.contains("posse login");
                self.feed.print(blocks::note(if is_first_run {
                    "There is no model yet. `posse demo` is a tour that needs none."
                } else {
                    &cause
                }));
                self.command("/login".into());
            }
            Err(error) => {
                self.feed.finished.clear();
                return Err(error);
            }
        }
        Ok(())
    }

    /// Opens a session in place of the current one. If the new session cannot be opened, the old
    /// one stays.
    pub(super) async fn open(&mut self, opening: Opening) -> Result<(), Error> {
        let is_attached = matches!(opening, Opening::Attach(_));
        let Connection { client, snapshot, updates } = self.launch(opening).await?;
        self.close_session().await;

        let ui = self.command_context.ui.clone();
        self.command_context.workspace.clone_from(&snapshot.session.workspace);
        self.use_history_of_workspace();
        self.board = Board::of(&snapshot);
        self.is_used = snapshot.session.is_resumed;
        self.usage = snapshot.usage;
        self.updates = Some(updates);
        self.tasks.spawn(panels::start(client.clone(), ui.clone()));
        if is_attached {
            self.catch_up(&client, &snapshot).await?;
        }
        let info = snapshot.session.clone();
        self.command_context.session =
            Some(Session { client, info, setup: snapshot.setup, is_attached });
        for question in snapshot.questions {
            self.show_question(question);
        }
        self.feed.awaits_replay = snapshot.session.is_resumed && !is_attached;
        if self.feed.awaits_replay {
            self.call(|client| show_resumed(ui, client));
        } else {
            self.send_held_prompt();
        }
        Ok(())
    }

    /// Shows what a session that runs elsewhere had come to at `snapshot`. Its updates go on from there.
    async fn catch_up(&mut self, client: &Client, snapshot: &Snapshot) -> Result<(), Error> {
        self.board = Board::of_running(snapshot, Instant::now());
        self.items = ItemAgents::of(snapshot);
        self.feed.has_missed_start_of_reply = snapshot.main_has_task;
        let messages = client.history(snapshot.seq, MESSAGES_SHOWN).await?;
        for call in unfinished_calls(&messages) {
            self.feed
                .relabel(&call.id, blocks::call_summary(&call.name, &call.arguments.to_value()));
        }
        self.feed.print_cut(2, move |most| crate::viewer::transcript(&messages, most));
        self.feed
            .print(blocks::gap(blocks::note(&format!("Attached to {}.", snapshot.session.id))));
        self.board.jobs.extend(client.jobs().await?.into_iter().map(|job| (job.label.id, job)));
        Ok(())
    }

    /// Keys wait until the session is open. If that takes long, its warnings are shown at once, and
    /// Ctrl-C gives up.
    async fn launch(&mut self, opening: Opening) -> Result<Connection, Error> {
        let (warn, mut warnings) = mpsc::unbounded_channel();
        let on_warning = move |warning: &str| drop(warn.send(blocks::warning(warning)));
        let mut launched = (self.launcher)(opening, Box::new(on_warning));
        let slow_from = tokio::time::Instant::now() + USUAL_OPENING;
        let mut is_slow = false;
        loop {
            tokio::select! {
                biased;
                Some(warning) = warnings.recv() => self.feed.print(warning),
                connection = &mut launched => {
                    while let Ok(warning) = warnings.try_recv() {
                        self.feed.print(warning);
                    }
                    return connection;
                }
                () = tokio::time::sleep_until(slow_from), if !is_slow => is_slow = true,
                Some(mut burst) = self.keys.recv(), if is_slow => {
                    let is_ctrl_c = |event: &Event| event.as_key_event().and_then(control) == Some('c');
                    if burst.events.iter().any(is_ctrl_c) {
                        return Err(Error::Failed("the session was not opened".to_owned()));
                    }
                    self.typed_ahead.append(&mut burst.events);
                }
            }
            if is_slow {
                let finished = std::mem::take(&mut self.feed.finished);
                let drawn = self.screen.draw(&finished, Default::default());
                drawn.map_err(|error| Error::Failed(error.to_string()))?;
            }
        }
    }

    pub(super) async fn close_session(&mut self) {
        self.tasks.shutdown().await;
        self.feed.end_reply();
        self.user_command = None;
        self.viewer = None;
        self.wanted_mode = None;
        self.updates = None;
        self.panels = Default::default();
        self.items = Default::default();
        self.questions.clear();
        self.user_command_output.clear();
        self.steering_drafts.clear();
        if let Some(session) = self.command_context.session.take()
            && !session.is_attached
        {
            // This fails only if the session has ended already.
            let _ = session.client.shut_down().await;
        }
    }
}

/// The calls of the last reply, some of which may still end.
fn unfinished_calls(messages: &[Message]) -> &[ToolCall] {
    let calls = messages.iter().rev().find_map(|message| match message {
        Message::Assistant(reply) => Some(&reply.calls[..]),
        _ => None,
    });
    calls.unwrap_or_default()
}
