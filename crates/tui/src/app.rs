//! The interactive session's loop. It takes keys, the session's updates and the messages of its own
//! tasks, and draws one frame after them.

mod dialogs;
mod input;
mod modes;
mod opening;
mod pasting;
mod recalling;
mod sending;
mod session;
mod view;

use std::collections::HashMap;
use std::io::{self, Stdout};
use std::time::{Duration, Instant};

use posse_config::Home;
use posse_core::stored::QuestionId;
use posse_core::{AgentId, CancellationToken, Usage};
use posse_protocol::{Client, Error, Mode, Updates};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};

use self::dialogs::Dialogs;
use crate::board::Board;
use crate::clipboard::PastedImages;
use crate::commands::{CommandContext, LoadCatalog};
use crate::completion::Completion;
use crate::editor::Editor;
use crate::feed::Feed;
use crate::keys::{self, Burst};
use crate::launch::{First, Launcher};
use crate::panels::Panels;
use crate::screen::{Screen, ScreenMode};
use crate::terminal::Terminal;
use crate::ui::{Ui, UiMessage};
use crate::viewer::Viewer;
use crate::{blocks, mentions};

/// Events are drawn at most this often. A key is drawn at once.
const EVENT_FRAME: Duration = Duration::from_millis(30);
/// At most this many events are handled before keys get their turn.
const EVENTS_AT_ONCE: usize = 256;

/// What a session begins with.
pub struct Start {
    /// Opens each session.
    pub launcher: Launcher,
    /// Reads the user's models, which `/login` and `/model` offer before there is a session.
    pub load_catalog: LoadCatalog,
    /// The user's home.
    pub home: Home,
    /// The folder that the session works in: absolute, with links resolved.
    pub workspace: std::path::PathBuf,
    /// The first prompt.
    pub prompt: Option<String>,
    /// The paths of the images for the first prompt.
    pub images: Vec<String>,
    /// The session to open first.
    pub first: First,
    /// Whether the launcher applies the project's settings whatever they hold.
    pub trusts_project: bool,
}

/// How a session was left.
pub enum Closed<S> {
    /// The user quit, or left a session that another process runs.
    Quit,
    /// The user left this process's session, which still runs.
    Detached,
    /// This signal ended the session.
    Signalled(S),
    /// The session could not be opened, or the terminal failed.
    Failed(String),
}

#[derive(Clone, Copy, PartialEq)]
enum Leaving {
    Quit,
    Detach,
}

struct App {
    screen: Screen<Stdout>,
    terminal: Terminal,
    keys: mpsc::Receiver<Burst>,
    /// These keys came while a session was being opened.
    typed_ahead: Vec<crossterm::event::Event>,
    launcher: Launcher,
    command_context: CommandContext,
    updates: Option<Box<dyn Updates>>,
    /// The task that shows each of the session's open questions.
    questions: HashMap<QuestionId, AbortHandle>,
    /// The running commands and requests. They end when the session is closed.
    tasks: JoinSet<()>,
    feed: Feed,
    board: Board,
    items: crate::ItemAgents,
    editor: Editor,
    completion: Completion,
    pasted_images: PastedImages,
    /// When the last key came, if it was an Esc that had nothing to end.
    last_idle_esc: Option<Instant>,
    /// The mode that Shift-Tab has chosen, until the session has it.
    wanted_mode: Option<Mode>,
    has_warned_of_sandbox: bool,
    has_warned_of_history: bool,
    dialogs: Dialogs,
    viewer: Option<Viewer>,
    panels: Panels,
    steering_drafts: HashMap<AgentId, Editor>,
    usage: Usage,
    /// Whether the session has had a task, and so can be resumed.
    is_used: bool,
    /// A prompt that waits for a model, or for the mode of a resumed session.
    held_prompt: Option<String>,
    /// The running shell command that the user started with `!`.
    user_command: Option<AbortHandle>,
    /// Cancelling this gives up the command whose prompt is being made. It is cancelled once that
    /// is over.
    expansion: Option<CancellationToken>,
    /// The output of the user's finished commands, which is added to the next prompt.
    user_command_output: String,
    /// How the user has left, once they have.
    left: Option<Leaving>,
}

/// Runs the session until the user leaves or `signal` comes. It needs a current-thread runtime.
pub async fn run<S>(start: Start, signal: impl Future<Output = S>) -> Closed<S> {
    let (sender, messages) = mpsc::unbounded_channel();
    let Start {
        launcher,
        load_catalog,
        home,
        workspace,
        mut prompt,
        images,
        first,
        trusts_project,
    } = start;
    let mut editor = Editor::default();
    for mention in images.iter().map(|path| mentions::mention(path)) {
        match &mut prompt {
            Some(prompt) => *prompt += &format!(" {mention}"),
            None => editor.paste(&format!("{mention} ")),
        }
    }
    let taken = Terminal::take().and_then(|terminal| Ok((terminal, keys::listen()?)));
    let (terminal, (key_reader, keys)) = match taken {
        Ok(taken) => taken,
        Err(error) => return Closed::Failed(format!("cannot use the terminal: {error}")),
    };
    let mut app = App {
        screen: Screen::new(io::stdout()),
        terminal,
        keys,
        typed_ahead: Vec::new(),
        launcher,
        command_context: CommandContext {
            ui: Ui(sender),
            home,
            workspace,
            load_catalog,
            session: None,
        },
        updates: None,
        questions: HashMap::new(),
        tasks: JoinSet::new(),
        feed: Feed::default(),
        board: Board::default(),
        items: Default::default(),
        editor,
        completion: Completion::default(),
        pasted_images: PastedImages::default(),
        last_idle_esc: None,
        wanted_mode: None,
        has_warned_of_sandbox: false,
        has_warned_of_history: false,
        dialogs: Dialogs::default(),
        viewer: None,
        panels: Panels::default(),
        steering_drafts: HashMap::new(),
        usage: Usage::default(),
        is_used: false,
        held_prompt: prompt,
        user_command: None,
        expansion: None,
        user_command_output: String::new(),
        left: None,
    };
    app.use_history_of_workspace();
    if matches!(first, First::Attach(_)) {
        // The process that runs a session has decided on its settings already.
        app.command_context.ui.send(UiMessage::Begin(first));
    } else {
        let context = app.command_context.clone();
        app.tasks.spawn(async move {
            // An import can change the project's files, so the question of trust comes after it.
            context.offer_import().await;
            if !trusts_project {
                context.ask_for_trust().await;
            }
            context.ui.send(UiMessage::Begin(first));
        });
    }
    let closed = tokio::select! {
        served = app.serve(messages) => served.map_or_else(|error| Closed::Failed(error.to_string()), |()| Closed::Quit),
        signal = signal => Closed::Signalled(signal),
    };
    let is_attached = app.is_attached();
    let detaches = app.left == Some(Leaving::Detach) && !is_attached;
    app.say_how_to_return(detaches || is_attached);
    if detaches {
        app.tasks.shutdown().await;
        drop(app);
        key_reader.stop();
        return Closed::Detached;
    }
    app.close_session().await;
    closed
}

impl App {
    fn is_attached(&self) -> bool {
        self.command_context.session.as_ref().is_some_and(|session| session.is_attached)
    }

    fn say_how_to_return(&mut self, may_go_on: bool) {
        let Some(session) = &self.command_context.session else { return };
        let id = &session.info.id;
        let advice = if may_go_on && self.updates.is_some() {
            format!("The session goes on. To come back: posse attach {id}")
        } else if session.is_attached {
            format!(
                "The session has ended. If it was killed, posse ps says how to go on. \
                 To review it: posse sessions show {id}"
            )
        } else if self.is_used {
            format!("To resume: posse resume {id}")
        } else {
            return;
        };
        self.feed.end_reply();
        self.feed.print(blocks::gap(blocks::note(&advice)));
    }

    async fn serve(&mut self, mut messages: mpsc::UnboundedReceiver<UiMessage>) -> io::Result<()> {
        let mut next_frame = None;
        let mut last_frame = Instant::now();
        let mut resizes = signal(SignalKind::window_change())?;
        while self.left.is_none() {
            let frame = tokio::time::sleep_until(next_frame.unwrap_or(last_frame).into());
            let updates = &mut self.updates;
            tokio::select! {
                biased;
                burst = self.keys.recv() => {
                    let Some(mut burst) = burst else { break };
                    for event in burst.events.drain(..) {
                        self.input(event)?;
                    }
                }
                Some(()) = resizes.recv() => {}
                () = frame, if next_frame.is_some() => {}
                Some(message) = messages.recv() => {
                    // Updates come first, so that they are printed before a command's own output.
                    self.take_updates();
                    self.handle_message(message).await.map_err(io::Error::other)?;
                    for event in std::mem::take(&mut self.typed_ahead) {
                        self.input(event)?;
                    }
                }
                // A task that has ended may have left a dialog to take off the screen.
                Some(_) = self.tasks.join_next() => while self.tasks.try_join_next().is_some() {},
                Some(update) = async { Some(updates.as_mut()?.next().await) } => {
                    let Some(update) = update else {
                        self.updates = None;
                        self.left = self.is_attached().then_some(Leaving::Quit);
                        continue;
                    };
                    self.handle_update(update);
                    self.take_updates();
                    let due = last_frame + EVENT_FRAME;
                    next_frame = Some(next_frame.map_or(due, |sooner| sooner.min(due)));
                    // The requests of keys are served on this thread too, and must get their turn.
                    tokio::task::yield_now().await;
                    continue;
                }
            }
            last_frame = Instant::now();
            next_frame = self.draw(last_frame)?;
        }
        Ok(())
    }

    fn take_updates(&mut self) {
        for _ in 0..EVENTS_AT_ONCE {
            let Some(update) = self.updates.as_mut().and_then(|all| all.try_next()) else { return };
            self.handle_update(update);
        }
    }

    /// Sends a request to the session in a task of its own, and prints the error if it fails.
    fn call<T, F>(&mut self, call: impl FnOnce(Client) -> F)
    where
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let Some(session) = &self.command_context.session else { return };
        let ui = self.command_context.ui.clone();
        let called = call(session.client.clone());
        self.tasks.spawn(async move {
            match called.await {
                // An event has already reported the suspension.
                Ok(_) | Err(Error::Suspended(_)) => {}
                Err(error) => ui.error(error),
            }
        });
    }
}

impl Drop for App {
    fn drop(&mut self) {
        let _ = self.screen.set_mode(ScreenMode::Inline);
        if !std::thread::panicking() {
            let _ = self.screen.draw(&self.feed.finished, Default::default());
            let _ = self.screen.clear();
        }
    }
}
