//! Turns a session's updates into the editor's.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use posse_core::stored::QuestionId;
use posse_core::{AgentId, Event, EventKind, NoticeKind, Usage};
use posse_protocol::{CommandInfo, OpenQuestion, Setup, Snapshot, Update, Updates};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;

use crate::acp::{self, SessionUpdate, ToolCallUpdateFields};
use crate::delegates::Delegates;
use crate::view::{View, chunk};
use crate::{calls, choices, prompt, questions};

/// Progress and usage are sent at most this often.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
const UNPROMPTED: &str = "A monitor, a schedule or another client has given the agent a task.";

pub(crate) struct Feed {
    view: Rc<View>,
    delegates: Delegates,
    transcripts: HashMap<AgentId, Transcript>,
    questions: HashMap<QuestionId, Question>,
    asking: JoinSet<()>,
    usage: Usage,
    /// How many tokens the main agent's latest request and reply had, and how many its model takes.
    context: (u64, u64),
    has_new_usage: bool,
    is_waiting_for_provider: bool,
}

/// What the editor has been shown of an agent's current turn.
#[derive(Default)]
struct Transcript {
    streamed: String,
    /// The card of the question that was answered last. The call that it was about takes it over.
    answered: Option<String>,
    /// The calls that have no result yet, by their ids.
    calls: HashMap<String, OpenCall>,
}

struct OpenCall {
    card: String,
    has_diff: bool,
}

struct Question {
    agent: AgentId,
    session: String,
    card: String,
    asking: AbortHandle,
    is_accepted: Rc<Cell<bool>>,
}

impl Feed {
    pub fn new(view: Rc<View>, snapshot: &Snapshot) -> Self {
        Self {
            delegates: Delegates::new(view.clone(), snapshot),
            view,
            transcripts: HashMap::new(),
            questions: HashMap::new(),
            asking: JoinSet::new(),
            usage: snapshot.usage,
            context: (0, 0),
            has_new_usage: false,
            is_waiting_for_provider: false,
        }
    }

    /// Runs until the session ends. Each of `flushes` is answered once all updates so far are sent.
    pub async fn run(
        mut self,
        mut updates: Box<dyn Updates>,
        mut flushes: mpsc::UnboundedReceiver<oneshot::Sender<()>>,
        warnings: Vec<String>,
    ) {
        for warning in warnings {
            self.view.warn(&warning).await;
        }
        self.send_commands().await;
        let mut progress_due = Instant::now();
        loop {
            let has_progress = self.has_new_usage || self.delegates.has_news();
            tokio::select! {
                biased;
                Some(flushed) = flushes.recv() => {
                    self.catch_up(&mut *updates).await;
                    let _ = flushed.send(());
                }
                () = tokio::time::sleep_until(progress_due), if has_progress => {
                    self.send_progress().await;
                    progress_due = Instant::now() + PROGRESS_INTERVAL;
                }
                update = updates.next() => match update {
                    Some(update) => self.follow(update).await,
                    None => return,
                },
            }
        }
    }

    async fn catch_up(&mut self, updates: &mut dyn Updates) {
        loop {
            let next = match updates.try_next() {
                None if updates.is_catching_up() => {
                    tokio::time::timeout(PROGRESS_INTERVAL, updates.next()).await.ok()
                }
                next => Some(next),
            };
            match next {
                Some(Some(update)) => self.follow(update).await,
                Some(None) => return self.send_progress().await,
                // The journal is still being read.
                None => {}
            }
        }
    }

    async fn send_commands(&self) {
        let Ok(list) = self.view.client.commands().await else { return };
        for problem in &list.problems {
            self.view.warn(problem).await;
        }
        let describe = |command: CommandInfo| {
            let hint = (!command.argument_hint.is_empty()).then_some(command.argument_hint);
            let input = hint
                .map(acp::UnstructuredCommandInput::new)
                .map(acp::AvailableCommandInput::Unstructured);
            acp::AvailableCommand::new(command.name, command.description).input(input)
        };
        let compact = acp::AvailableCommand::new(
            prompt::COMPACT,
            "Replace the older messages with a summary",
        );
        let own = list.commands.into_iter().filter(|command| command.name != prompt::COMPACT);
        let commands =
            acp::AvailableCommandsUpdate::new(own.map(describe).chain([compact]).collect());
        self.view.send(SessionUpdate::AvailableCommandsUpdate(commands)).await;
    }

    async fn send_progress(&mut self) {
        self.delegates.send_progress().await;
        if std::mem::take(&mut self.has_new_usage) {
            let (used, size) = self.context;
            let cost = self.usage.cost_usd.map(|dollars| acp::Cost::new(dollars, "USD"));
            self.view
                .send(SessionUpdate::UsageUpdate(acp::UsageUpdate::new(used, size).cost(cost)))
                .await;
        }
    }

    async fn follow(&mut self, update: Update) {
        match update {
            Update::Event(event) => {
                self.follow_session(&event).await;
                let has_ended = matches!(
                    event.kind,
                    EventKind::Completed { .. }
                        | EventKind::Failed { .. }
                        | EventKind::TaskEnded(_)
                );
                if let Some(session) = self.delegates.session_of(event.agent) {
                    self.follow_transcript(&session, &event).await;
                    if has_ended {
                        self.close_transcript(&session, event.agent).await;
                    }
                }
                if event.agent != AgentId::MAIN {
                    self.delegates.follow(&event).await;
                }
            }
            Update::Asked(question) => self.ask(question).await,
            Update::QuestionClosed(id) => self.close_question(id).await,
            Update::Setup(setup) => self.change_setup(setup).await,
        }
    }

    /// Follows what concerns the whole session.
    async fn follow_session(&mut self, Event { agent, kind, .. }: &Event) {
        let is_main = *agent == AgentId::MAIN;
        match kind {
            EventKind::TaskStarted { context_window, .. } if is_main => {
                self.context.1 = *context_window;
                let has_no_prompt = self.view.prompting.try_write().is_ok();
                if has_no_prompt {
                    self.view.warn(UNPROMPTED).await;
                }
            }
            EventKind::TurnCompleted { usage, .. } | EventKind::Charged { usage } => {
                self.usage += *usage;
                self.has_new_usage = true;
                if is_main && matches!(kind, EventKind::TurnCompleted { .. }) {
                    self.context.0 = usage.tokens();
                }
            }
            EventKind::Compacted { tokens_after, .. } if is_main => {
                self.context.0 = *tokens_after;
                self.has_new_usage = true;
            }
            EventKind::Warning { message } => self.view.warn(message).await,
            EventKind::ProviderSwitched(switch) => self.view.warn(&switch.to_string()).await,
            EventKind::ProviderWaiting(wait) if !self.is_waiting_for_provider => {
                self.is_waiting_for_provider = true;
                self.view.warn(&format!("Waiting for {}: {}", wait.model, wait.error)).await;
            }
            EventKind::ProviderServing { .. } => self.is_waiting_for_provider = false,
            EventKind::ExtensionNotice { extension, kind: NoticeKind::Toast, text } => {
                self.view.warn(&format!("{extension}: {text}")).await;
            }
            _ => {}
        }
    }

    /// Shows an agent's text and calls in the editor's `session`.
    async fn follow_transcript(&mut self, session: &str, event: &Event) {
        let view = &self.view;
        if matches!(event.kind, EventKind::TaskStarted { .. } | EventKind::TurnCompleted { .. }) {
            self.transcripts.entry(event.agent).or_default();
        }
        let Some(transcript) = self.transcripts.get_mut(&event.agent) else { return };
        let update = match &event.kind {
            EventKind::Reasoning { text } => SessionUpdate::AgentThoughtChunk(chunk(text)),
            EventKind::Text { text } => {
                transcript.streamed += text;
                SessionUpdate::AgentMessageChunk(chunk(text))
            }
            // Text cannot be taken back.
            EventKind::Retrying { .. } if !transcript.streamed.is_empty() => {
                transcript.streamed.clear();
                SessionUpdate::AgentMessageChunk(chunk(
                    "\n\n(The reply broke off, and begins again.)\n\n",
                ))
            }
            // An editor that fell behind has missed some of the streamed text.
            EventKind::TurnCompleted { text, .. } => {
                let streamed = std::mem::take(&mut transcript.streamed);
                match text.strip_prefix(&streamed) {
                    _ if streamed.trim() == text.trim() => return,
                    Some(rest) => SessionUpdate::AgentMessageChunk(chunk(rest)),
                    None => SessionUpdate::AgentMessageChunk(chunk(&format!("\n\n{text}"))),
                }
            }
            EventKind::ToolCalled { call, name, arguments } => {
                let replayed = view.interrupted_calls.borrow_mut().take(call);
                let shown = transcript.answered.take().or(replayed);
                let card = shown.clone().unwrap_or_else(|| call.clone());
                transcript
                    .calls
                    .insert(call.clone(), OpenCall { card: card.clone(), has_diff: false });
                let begun = calls::begun(view, card, name, arguments);
                match shown {
                    Some(card) => calls::change(card, calls::fields_of(begun)),
                    None => SessionUpdate::ToolCall(begun),
                }
            }
            EventKind::Changed { call, diff } => {
                let Some(open) = transcript.calls.get_mut(call) else { return };
                open.has_diff = true;
                let (content, locations) = calls::diffs(&view.folder, diff);
                calls::change(
                    open.card.clone(),
                    ToolCallUpdateFields::new().content(content).locations(locations),
                )
            }
            EventKind::ToolFinished { call, output, failed, .. } => {
                let Some(OpenCall { card, has_diff }) = transcript.calls.remove(call) else {
                    return;
                };
                let content = (!has_diff).then(|| vec![calls::verbatim(output)]);
                calls::change(
                    card,
                    ToolCallUpdateFields::new().status(calls::status(*failed)).content(content),
                )
            }
            _ => return,
        };
        view.server.editor.update(session, update).await;
    }

    /// Leaves no card of an agent whose task has ended looking as if it were under way.
    async fn close_transcript(&mut self, session: &str, agent: AgentId) {
        let Some(transcript) = self.transcripts.remove(&agent) else { return };
        for card in transcript.calls.into_values().map(|call| call.card).chain(transcript.answered)
        {
            self.close_card(session, card, acp::ToolCallStatus::Failed).await;
        }
    }

    async fn close_card(&self, session: &str, card: String, status: acp::ToolCallStatus) {
        let update = calls::change(card, ToolCallUpdateFields::new().status(status));
        self.view.server.editor.update(session, update).await;
    }

    async fn ask(&mut self, open: OpenQuestion) {
        let OpenQuestion { id, agent, .. } = open;
        let session = self.delegates.session_for_question(agent);
        if let Some(earlier) =
            self.transcripts.get_mut(&agent).and_then(|shown| shown.answered.take())
        {
            self.close_card(&session, earlier, acp::ToolCallStatus::Completed).await;
        }
        let card = format!("question-{}", id.0);
        let call = questions::card(&self.view, card.clone(), &open.question);
        self.view.server.editor.update(&session, SessionUpdate::ToolCall(call.clone())).await;
        while self.asking.try_join_next().is_some() {}
        let is_accepted = Rc::new(Cell::new(false));
        let asking =
            questions::ask(self.view.clone(), session.clone(), call, open, is_accepted.clone());
        let asking = self.asking.spawn_local(asking);
        self.questions.insert(id, Question { agent, session, card, asking, is_accepted });
    }

    async fn close_question(&mut self, id: QuestionId) {
        let Some(Question { agent, session, card, asking, is_accepted }) =
            self.questions.remove(&id)
        else {
            return;
        };
        asking.abort();
        // Only a turn's call is announced after its question. Other questions come during a call, or outside a task.
        match self.transcripts.get_mut(&agent).filter(|shown| shown.calls.is_empty()) {
            Some(transcript) => transcript.answered = Some(card),
            None => self.close_card(&session, card, calls::status(!is_accepted.get())).await,
        }
    }

    async fn change_setup(&mut self, setup: Setup) {
        let earlier = self.view.setup.replace(setup.clone());
        if earlier.mode != setup.mode {
            self.view
                .send(SessionUpdate::CurrentModeUpdate(acp::CurrentModeUpdate::new(
                    setup.mode.as_str(),
                )))
                .await;
        }
        if earlier != setup {
            let options = acp::ConfigOptionUpdate::new(choices::options(&setup, &self.view.models));
            self.view.send(SessionUpdate::ConfigOptionUpdate(options)).await;
        }
    }
}
