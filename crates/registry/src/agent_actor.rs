//! One attempt at one agent's task: an actor, its tokio task, and the lease on its slot.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use actix::{
    Actor, ActorContext, ActorFutureExt, Addr, AsyncContext, Context, Handler, Message, fut,
};
use futures_util::FutureExt;
use posse_core::time_limit::sleep_awake;
use posse_core::{Assignment, CancellationToken, Ending, Link, Runner, Status};
use tokio::sync::mpsc;
use tokio::task::AbortHandle;
use tracing::Instrument;

use crate::command::{AgentCommand, Attempt, Command};
use crate::mailbox::Mailbox;

/// How long a stopped runner may take to wind down. It is longer than a tool's three seconds.
const STOP_GRACE: Duration = Duration::from_secs(5);

/// The right to run. Dropping it reports the end of the attempt, and nothing else does.
pub(crate) struct Lease {
    attempt: Attempt,
    mailbox: Mailbox,
    ending: Option<Ending>,
    _alive: mpsc::Sender<()>,
}

impl Lease {
    pub fn new(attempt: Attempt, mailbox: Mailbox, alive: mpsc::Sender<()>) -> Self {
        Self { attempt, mailbox, ending: None, _alive: alive }
    }

    fn end(mut self, ending: Ending) {
        self.ending = Some(ending);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let crashed = || Ending::failed(Status::Error, "the agent crashed");
        let ending = self.ending.take().unwrap_or_else(crashed);
        self.mailbox.send(Command::Agent(self.attempt, AgentCommand::Ended(ending)));
    }
}

pub(crate) struct AgentActor {
    cancel: CancellationToken,
    task: AbortHandle,
}

impl AgentActor {
    pub fn launch(
        runner: Arc<dyn Runner>,
        assignment: Assignment,
        link: Arc<dyn Link>,
        lease: Lease,
    ) -> Addr<Self> {
        let cancel = CancellationToken::new();
        let span = tracing::info_span!("agent", id = %assignment.agent);
        let work = work(runner, assignment, link, cancel.clone());
        let task = tokio::spawn(work.map(|ending| lease.end(ending)).instrument(span));
        Self::create(|context| {
            let actor = Self { cancel, task: task.abort_handle() };
            let ended = fut::wrap_future::<_, Self>(task);
            context.spawn(ended.map(|_, _, context: &mut Context<Self>| context.stop()));
            actor
        })
    }
}

async fn work(
    runner: Arc<dyn Runner>,
    assignment: Assignment,
    link: Arc<dyn Link>,
    cancel: CancellationToken,
) -> Ending {
    let agent = assignment.agent;
    let kind = assignment.kind();
    let overdue = async {
        cancel.cancelled().await;
        sleep_awake(STOP_GRACE).await;
    };
    let ending = tokio::select! {
        biased;
        ran = AssertUnwindSafe(runner.run(assignment, link, cancel.clone())).catch_unwind() => {
            ran.unwrap_or_else(|panic| panicked(&*panic))
        }
        () = overdue => Ending::failed(Status::Stopped, "it was stopped"),
    };
    // Interrupting the main agent leaves alone what its earlier commands started, such as a server.
    if cancel.is_cancelled() && !kind.keeps_processes() {
        runner.release(agent).await;
    }
    ending
}

fn panicked(panic: &(dyn Any + Send)) -> Ending {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    let message = owned.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    tracing::error!(message, "an agent panicked");
    Ending::failed(Status::Error, format!("the agent panicked: {message}"))
}

impl Actor for AgentActor {
    type Context = Context<Self>;
}

impl Drop for AgentActor {
    fn drop(&mut self) {
        // Work on other threads sees only the token.
        self.cancel.cancel();
        self.task.abort();
    }
}

/// Asks the agent to wind down and end.
pub(crate) struct Stop;

impl Message for Stop {
    type Result = ();
}

impl Handler<Stop> for AgentActor {
    type Result = ();

    fn handle(&mut self, _: Stop, _: &mut Context<Self>) {
        self.cancel.cancel();
    }
}

/// Drops the agent's work where it stands.
pub(crate) struct Abort;

impl Message for Abort {
    type Result = ();
}

impl Handler<Abort> for AgentActor {
    type Result = ();

    fn handle(&mut self, _: Abort, context: &mut Context<Self>) {
        context.stop();
    }
}
