//! One session that an editor has open.

use std::any::Any;
use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;

use posse_core::{AgentId, CancellationToken, Outcome, Status, text};
use posse_protocol::{Client, Connection, Error, Setup, Updates};
use tokio::sync::{RwLock, mpsc, oneshot};
use tokio::task::JoinHandle;

use crate::feed::Feed;
use crate::server::Server;
use crate::view::View;
use crate::wire::with_cause;
use crate::{Opened, acp, choices, history, prompt};

const CANCELLED: &str = "the user cancelled it";
const INTERRUPTED: &str =
    "This session's last task was interrupted. Your next message goes on with it.";

pub(crate) struct Session {
    pub id: String,
    view: Rc<View>,
    /// The last entry of the journal when the session was opened.
    opened_at: u64,
    /// Fires at the next cancel.
    cancelled: RefCell<CancellationToken>,
    /// Each request is answered once the editor has been sent all updates so far.
    flushes: mpsc::UnboundedSender<oneshot::Sender<()>>,
    unbegun: RefCell<Option<Unbegun>>,
    feeding: RefCell<Option<JoinHandle<()>>>,
    guard: RefCell<Option<Box<dyn Any>>>,
}

/// What waits until the editor has heard of the session.
struct Unbegun {
    feed: Feed,
    updates: Box<dyn Updates>,
    flushes: mpsc::UnboundedReceiver<oneshot::Sender<()>>,
    warnings: Vec<String>,
}

impl Session {
    /// `folder` is the workspace as the editor names it.
    pub fn new(server: Rc<Server>, opened: Opened, folder: PathBuf) -> Rc<Self> {
        let Opened { connection: Connection { client, snapshot, updates }, mut warnings, guard } =
            opened;
        if snapshot.has_task() {
            warnings.push(INTERRUPTED.to_owned());
        }
        let view = Rc::new(View {
            id: snapshot.session.id.clone(),
            folder,
            setup: RefCell::new(snapshot.setup.clone()),
            models: server.host.models(),
            interrupted_calls: RefCell::default(),
            prompting: RwLock::default(),
            server,
            client,
        });
        let (sender, flushes) = mpsc::unbounded_channel();
        let unbegun =
            Unbegun { feed: Feed::new(view.clone(), &snapshot), updates, flushes, warnings };
        Rc::new(Self {
            id: view.id.clone(),
            view,
            opened_at: snapshot.seq,
            cancelled: RefCell::default(),
            flushes: sender,
            unbegun: RefCell::new(Some(unbegun)),
            feeding: RefCell::default(),
            guard: RefCell::new(Some(guard)),
        })
    }

    fn client(&self) -> &Client {
        &self.view.client
    }

    fn setup(&self) -> Setup {
        self.view.setup.borrow().clone()
    }

    pub fn modes(&self) -> acp::SessionModeState {
        choices::modes(&self.setup())
    }

    pub fn options(&self) -> Vec<acp::SessionConfigOption> {
        choices::options(&self.setup(), &self.view.models)
    }

    /// Sends the conversation so far.
    pub async fn replay(&self) -> Result<(), acp::Error> {
        history::replay(&self.view, self.opened_at).await.map_err(error_of)
    }

    /// Starts to send the session's updates.
    pub fn begin(&self) {
        let Some(Unbegun { feed, updates, flushes, warnings }) = self.unbegun.take() else {
            return;
        };
        self.feeding.replace(Some(tokio::task::spawn_local(feed.run(updates, flushes, warnings))));
    }

    async fn flush(&self) {
        let (sender, flushed) = oneshot::channel();
        if self.feeding.borrow().is_some() && self.flushes.send(sender).is_ok() {
            let _ = flushed.await;
        }
    }

    /// Works on a prompt, and says why the work ended. A prompt during a task steers that task.
    pub async fn prompt(
        &self,
        blocks: Vec<acp::ContentBlock>,
    ) -> Result<acp::StopReason, acp::Error> {
        let cancelled = self.cancelled.borrow().clone();
        let _prompting = self.view.prompting.read().await;
        let ended = tokio::select! {
            biased;
            () = cancelled.cancelled() => None,
            ended = self.work_on(blocks) => Some(ended),
        };
        if ended.is_none() {
            // The editor must hear how the open calls ended before it gets the answer.
            let _ = self.client().stop_all(CANCELLED.to_owned()).await;
        }
        self.flush().await;
        ended.unwrap_or(Ok(acp::StopReason::Cancelled))
    }

    async fn work_on(&self, blocks: Vec<acp::ContentBlock>) -> Result<acp::StopReason, acp::Error> {
        if prompt::is_compact(&blocks) {
            self.client().compact().await.map_err(error_of)?;
            return Ok(acp::StopReason::EndTurn);
        }
        let message = prompt::message_of(&self.view, blocks).await?;
        let outcome = self.client().tell(message).await.map_err(error_of)?;
        let Outcome { status, error, .. } = &*outcome;
        let cause = error.as_deref().unwrap_or_default();
        match status {
            _ if status.answered() => Ok(acp::StopReason::EndTurn),
            Status::Stopped => Ok(acp::StopReason::Cancelled),
            Status::Aborted => {
                self.flush().await;
                self.view.warn(&format!("The task was cut short: {cause}")).await;
                Ok(acp::StopReason::MaxTurnRequests)
            }
            _ => Err(with_cause(acp::Error::internal_error(), cause)),
        }
    }

    /// Stops the task, its sub-agents and its monitors.
    pub async fn cancel(&self) {
        self.cancelled.take().cancel();
        let _alone = self.view.prompting.write().await;
        let _ = self.client().stop_all(CANCELLED.to_owned()).await;
    }

    pub async fn stop(&self, agent: AgentId) {
        let _ = self.client().stop(agent).await;
    }

    pub async fn set_mode(&self, name: &str) -> Result<(), acp::Error> {
        let mode =
            name.parse().map_err(|error| invalid(text::one_line(&format!("{error}"), 200)))?;
        if let Some(cause) = self.client().set_mode(mode).await.map_err(error_of)? {
            self.view
                .warn(&format!("Commands need approval, as there is no sandbox: {cause}"))
                .await;
        }
        self.flush().await;
        Ok(())
    }

    pub async fn set_option(
        &self,
        id: &str,
        value: &acp::SessionConfigOptionValue,
    ) -> Result<(), acp::Error> {
        let acp::SessionConfigOptionValue::ValueId { value } = value else {
            return Err(invalid("the value must be the id of a choice"));
        };
        match id {
            choices::MODE => self.set_mode(&value.0).await,
            choices::MODEL => {
                self.client().set_model(value.0.to_string()).await.map_err(invalid)?;
                self.flush().await;
                Ok(())
            }
            _ => Err(invalid(format!("there is no option `{}`", text::one_line(id, 80)))),
        }
    }

    /// Ends the session's processes. An unfinished task is kept for when the session is loaded.
    pub async fn close(&self) {
        let _ = self.client().shut_down().await;
        self.unbegun.take();
        if let Some(feeding) = self.feeding.take() {
            feeding.abort();
            let _ = feeding.await;
        }
        self.guard.take();
    }
}

fn invalid(cause: impl ToString) -> acp::Error {
    with_cause(acp::Error::invalid_params(), cause)
}

pub(crate) fn error_of(error: Error) -> acp::Error {
    let cause = match &error {
        Error::Suspended(cause) => {
            format!("{cause}. The task is kept, and your next message goes on with it")
        }
        other => other.to_string(),
    };
    with_cause(acp::Error::internal_error(), cause)
}
