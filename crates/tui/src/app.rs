//! The session's loop: keys, events and requests in, one frame out.

mod dialogs;
mod input;
mod session;
mod view;

use std::collections::HashMap;
use std::io::{self, Stdout};
use std::time::{Duration, Instant};

use posse::{AgentId, Builder, Posse, Subscription, Usage};
use posse_config::Home;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};

use self::dialogs::Dialogs;
use crate::blocks;
use crate::board::Board;
use crate::commands::CommandContext;
use crate::completion::Completion;
use crate::editor::Editor;
use crate::feed::Feed;
use crate::keys;
use crate::panels::Panels;
use crate::screen::Screen;
use crate::terminal::Terminal;
use crate::ui::{Request, Ui};
use crate::viewer::Viewer;

/// Events are drawn at most this often. A key is drawn at once.
const EVENT_FRAME: Duration = Duration::from_millis(30);
/// So many events are taken before keys get their turn.
const EVENTS_AT_ONCE: usize = 256;

/// What a session begins with.
pub struct Start {
    /// Makes the builder of each session that is opened.
    pub builder: Box<dyn FnMut() -> Builder>,
    /// The user's home.
    pub home: Home,
    /// Where it works: absolute, with links resolved.
    pub workspace: std::path::PathBuf,
    /// The first prompt.
    pub prompt: Option<String>,
    /// The id of a session to resume. An empty one opens the picker.
    pub resume: Option<String>,
    /// Whether the builder applies the project's settings whatever they hold.
    pub trusts: bool,
}

/// How a session was left.
pub enum Closed<S> {
    /// By the user.
    Quit,
    /// By this signal.
    Signalled(S),
    /// It could not be opened, or the terminal failed.
    Failed(String),
}

struct App {
    screen: Screen<Stdout>,
    terminal: Terminal,
    builder: Box<dyn FnMut() -> Builder>,
    command_context: CommandContext,
    events: Option<Subscription>,
    /// Commands and calls to the session, which end with it.
    tasks: JoinSet<()>,
    feed: Feed,
    board: Board,
    items: crate::ItemAgents,
    editor: Editor,
    completion: Completion,
    dialogs: Dialogs,
    viewer: Option<Viewer>,
    panels: Panels,
    steering_drafts: HashMap<AgentId, Editor>,
    usage: Usage,
    /// Whether the session has had a task, and so can be resumed.
    is_used: bool,
    /// What was sent before there was a model.
    held_prompt: Option<String>,
    /// The user's own command that runs, and what earlier ones said, for the next prompt.
    own_command: Option<AbortHandle>,
    own_output: String,
    notify: Option<String>,
    trusts: bool,
    is_over: bool,
}

/// Runs the session until the user leaves or `signal` comes. It needs a current-thread runtime.
pub async fn run<S>(start: Start, signal: impl Future<Output = S>) -> Closed<S> {
    let (sender, requests) = mpsc::unbounded_channel();
    let Start { builder, home, workspace, prompt, resume, trusts } = start;
    let terminal = match Terminal::take() {
        Ok(terminal) => terminal,
        Err(error) => return Closed::Failed(format!("cannot use the terminal: {error}")),
    };
    let mut app = App {
        screen: Screen::new(io::stdout()),
        terminal,
        builder,
        notify: None,
        trusts,
        command_context: CommandContext { ui: Ui(sender), home, workspace, posse: None },
        events: None,
        tasks: JoinSet::new(),
        feed: Feed::default(),
        board: Board::default(),
        items: Default::default(),
        editor: Editor::default(),
        completion: Completion::default(),
        dialogs: Dialogs::default(),
        viewer: None,
        panels: Panels::default(),
        steering_drafts: HashMap::new(),
        usage: Usage::default(),
        is_used: false,
        held_prompt: prompt,
        own_command: None,
        own_output: String::new(),
        is_over: false,
    };
    match app.project().filter(|(_, is_trusted)| !is_trusted) {
        Some((project, _)) => {
            drop(app.tasks.spawn(app.command_context.clone().ask_for_trust(project, resume)))
        }
        None => app.command_context.ui.send(Request::Begin(resume)),
    }
    let closed = tokio::select! {
        served = app.serve(requests) => served.map_or_else(|error| Closed::Failed(error.to_string()), |()| Closed::Quit),
        signal = signal => Closed::Signalled(signal),
    };
    if let Some(posse) = app.command_context.posse.as_ref().filter(|_| app.is_used) {
        app.feed.end_reply();
        app.feed.print(blocks::gap(blocks::note(&format!(
            "To resume: posse resume {}",
            posse.session_id()
        ))));
    }
    app.close_session().await;
    closed
}

impl App {
    async fn serve(&mut self, mut requests: mpsc::UnboundedReceiver<Request>) -> io::Result<()> {
        let mut bursts = keys::listen();
        let mut next_frame = None;
        let mut last_frame = Instant::now();
        while !self.is_over {
            let frame = tokio::time::sleep_until(next_frame.unwrap_or(last_frame).into());
            let events = &mut self.events;
            tokio::select! {
                biased;
                burst = bursts.recv() => {
                    let Some(mut burst) = burst else { break };
                    std::mem::take(&mut burst.events).into_iter().try_for_each(|event| self.input(event))?;
                }
                () = frame, if next_frame.is_some() => {}
                Some(request) = requests.recv() => {
                    // What happened before a question is printed before it.
                    self.take_events();
                    self.request(request).await.map_err(io::Error::other)?;
                }
                Some(event) = async { events.as_mut()?.next().await } => {
                    self.event(event);
                    self.take_events();
                    let due = last_frame + EVENT_FRAME;
                    next_frame = Some(next_frame.map_or(due, |sooner| sooner.min(due)));
                    continue;
                }
            }
            while self.tasks.try_join_next().is_some() {}
            last_frame = Instant::now();
            next_frame = self.draw(last_frame)?;
        }
        Ok(())
    }

    fn take_events(&mut self) {
        for _ in 0..EVENTS_AT_ONCE {
            let Some(event) = self.events.as_mut().and_then(Subscription::try_next) else { return };
            self.event(event);
        }
    }

    /// Runs a call to the session beside the loop, and reports its failure.
    fn call<T, F>(&mut self, call: impl FnOnce(Posse) -> F)
    where
        F: Future<Output = Result<T, posse::Error>> + Send + 'static,
    {
        let Some(posse) = self.command_context.posse.clone() else { return };
        let (ui, called) = (self.command_context.ui.clone(), call(posse));
        self.tasks.spawn(async move {
            match called.await {
                // An event has told of a suspension.
                Ok(_) | Err(posse::Error::Control(posse::ControlError::Suspended(_))) => {}
                Err(error) => ui.error(error),
            }
        });
    }
}

impl Drop for App {
    fn drop(&mut self) {
        let _ = self.screen.set_full(false);
        if !std::thread::panicking() {
            let _ = self.screen.draw(&self.feed.finished, Default::default());
            let _ = self.screen.clear();
        }
    }
}
