//! What a delegating call does, whichever tool it came through.

use std::sync::Arc;

use posse_core::{
    Action, AgentId, AgentInfo, CallContext, Control, ControlError, Described, Lane, Pending,
    Prepared, Roster, Sent, SpawnRequest, ToolError, ToolOutput, Wait,
};

use super::caller::{CallerKind, control_of};
use super::report::{self, refusal};

pub(crate) enum Operation {
    Spawn {
        described: Described,
        task: String,
        lane: Lane,
    },
    /// In the foreground lane, the call waits for the agent's answer and returns it.
    Send {
        agent: String,
        message: String,
        lane: Lane,
    },
    Wait(Wait),
    Result {
        agent: String,
        page: Page,
        wait: bool,
    },
    List,
    Close(String),
}

/// The part of an agent's output that a call asks for.
#[derive(Clone, Copy)]
pub(crate) struct Page {
    /// Whether the call asks for the whole conversation, and not only the answer.
    pub verbose: bool,
    /// Where the page starts: a byte of an agent's text, or an item of a map.
    pub offset: usize,
}

impl Operation {
    pub async fn spawn(
        roster: &dyn Roster,
        mut request: SpawnRequest,
        default_lane: Lane,
        context: &CallContext,
    ) -> Result<Self, ToolError> {
        // A model that fills in every field sends 0 where it means the default.
        request.max_turns = request.max_turns.filter(|&turns| turns > 0);
        let described = roster.describe(Some(context.agent), &request).await.map_err(refusal)?;
        Ok(Self::Spawn {
            lane: described.lane.unwrap_or(default_lane),
            described,
            task: request.task,
        })
    }

    pub fn prepare(self, caller: CallerKind, context: &CallContext) -> Result<Prepared, ToolError> {
        let control = control_of(context)?;
        let cancel = context.cancel.clone();
        Ok(Prepared::new(Action::Internal, move |_| {
            let done = cancel.run_until_cancelled_owned(self.start(caller, control));
            async {
                let interrupted = "Interrupted. Any result that is due will still come to you.";
                done.await.ok_or_else(|| ToolError::new(interrupted))?.map_err(refusal)
            }
        }))
    }

    /// Hands the operation to the registry at once, and not when the future is first polled. That
    /// keeps the calls of one reply in order.
    fn start(
        self,
        caller: CallerKind,
        control: Arc<dyn Control>,
    ) -> Pending<Result<ToolOutput, ControlError>> {
        match self {
            Self::Spawn { described: Described { spec, notes, .. }, task, lane } => {
                let spawned = control.spawn(spec, task, lane);
                Box::pin(async move {
                    let mut output =
                        report_or_wait(&*control, caller, &spawned.await?, lane).await?;
                    output.text = format!("{} {}", output.text, notes.join(" ")).trim().to_owned();
                    Ok(output)
                })
            }
            Self::Send { agent, message, lane } => {
                let sent = control.send(&agent, message, lane);
                Box::pin(async move {
                    match sent.await? {
                        Sent::Steered(agent) if lane == Lane::Background => {
                            Ok(report::steered(&agent).into())
                        }
                        sent => report_or_wait(&*control, caller, sent.agent(), lane).await,
                    }
                })
            }
            Self::Result { agent, page, wait: true } => {
                let mut wait = Wait::for_agent(&agent);
                wait.until_message = true;
                let waited = control.wait(wait);
                Box::pin(async move {
                    let waited = waited.await?;
                    if !page.verbose && page.offset == 0 && !waited.results.is_empty() {
                        return Ok(report::waited(waited));
                    }
                    let mut output =
                        Self::Result { agent, page, wait: false }.start(caller, control).await?;
                    output.delivers.splice(..0, waited.results);
                    Ok(output)
                })
            }
            Self::Wait(wait) => {
                let waited = control.wait(wait);
                Box::pin(async { Ok(report::waited(waited.await?)) })
            }
            Self::Result { agent, page, wait: false } => {
                let found = control.result(&agent);
                let transcript = page.verbose.then(|| control.transcript(&agent));
                Box::pin(async move {
                    let found = found.await?;
                    // A workflow has an answer of its own. Its agents are listed on request.
                    let is_workflow = found.agent.phases.is_some();
                    if found.agent.map.is_some() && (!is_workflow || page.verbose) {
                        return Ok(report::delivering(
                            found.results,
                            report::map_items(&*control, &found.agent, page.offset).await?,
                        ));
                    }
                    Ok(match transcript {
                        Some(messages) => {
                            report::conversation(found, &messages.await?, page.offset)
                        }
                        None => report::answer(found, caller, page.offset),
                    })
                })
            }
            Self::List => {
                let agents = control.list();
                Box::pin(async { Ok(report::list(&agents.await?).into()) })
            }
            Self::Close(agent) => {
                let closed = control.close(&agent);
                Box::pin(async { Ok(report::closed(closed.await?)) })
            }
        }
    }
}

/// In the background lane, reports that the task has begun. In the foreground, waits for its
/// result.
pub(super) async fn report_or_wait(
    control: &dyn Control,
    caller: CallerKind,
    agent: &AgentInfo,
    lane: Lane,
) -> Result<ToolOutput, ControlError> {
    if lane == Lane::Background {
        return Ok(report::started(agent, caller).into());
    }
    let mut guard = StopOnDrop { control, agent: None };
    if caller == CallerKind::Host {
        guard.agent = Some(agent.id);
    }
    let waited = control.wait(Wait::for_agent(agent.id)).await?;
    guard.agent = None;
    Ok(report::waited(waited))
}

/// Stops `agent` when dropped. A host that gives up on a blocking call would never hear of its
/// agent again, so the agent must not run on.
struct StopOnDrop<'a> {
    control: &'a dyn Control,
    agent: Option<AgentId>,
}

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(agent) = self.agent {
            // The registry gets the command at once. The future only brings its reply.
            drop(self.control.close(&agent.to_string()));
        }
    }
}
