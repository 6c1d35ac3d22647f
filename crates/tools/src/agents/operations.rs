//! What a delegating call does, whichever tool it came through.

use std::sync::Arc;

use posse_core::{
    Action, AgentSpec, CallContext, Control, ControlError, Lane, Pending, Prepared, Roster, Sent,
    SpawnRequest, ToolError, ToolOutput, Wait,
};

use super::report;

pub(crate) enum Operation {
    Spawn { spec: AgentSpec, task: String, lane: Lane },
    Send { agent: String, message: String },
    Wait(Wait),
    Result { agent: String, page: Page },
    List,
    Close(String),
}

/// Which part of what an agent said is asked for.
#[derive(Clone, Copy)]
pub(crate) struct Page {
    /// The conversation, not only the answer.
    pub verbose: bool,
    /// In bytes.
    pub offset: usize,
}

impl Operation {
    pub async fn spawn(
        roster: &dyn Roster,
        request: SpawnRequest,
        context: &CallContext,
    ) -> Result<Self, ToolError> {
        let spec = roster.describe(Some(context.agent), &request).await.map_err(refusal)?;
        Ok(Self::Spawn { spec, lane: request.lane(), task: request.task })
    }

    pub fn prepare(self, context: &CallContext) -> Result<Prepared, ToolError> {
        let control = context.control.clone();
        let control = control.ok_or_else(|| ToolError::new("Agents cannot be started here."))?;
        let cancel = context.cancel.clone();
        Ok(Prepared::new(Action::Internal, move |_| {
            let done = cancel.run_until_cancelled_owned(self.start(control));
            async {
                let interrupted = "Interrupted. Any result that is due will still come to you.";
                done.await.ok_or_else(|| ToolError::new(interrupted))?.map_err(refusal)
            }
        }))
    }

    /// Hands the operation to the registry before it returns, which keeps a reply's calls in order.
    fn start(self, control: Arc<dyn Control>) -> Pending<Result<ToolOutput, ControlError>> {
        match self {
            Self::Spawn { spec, task, lane } => {
                let spawned = control.spawn(spec, task, lane);
                Box::pin(async move {
                    let agent = spawned.await?;
                    if lane == Lane::Background {
                        return Ok(report::started(&agent).into());
                    }
                    Ok(report::waited(control.wait(Wait::for_agent(agent.id)).await?))
                })
            }
            Self::Send { agent, message } => {
                let sent = control.send(&agent, message, Lane::Background);
                Box::pin(async {
                    Ok(match sent.await? {
                        Sent::NewTask(agent) => report::started(&agent).into(),
                        Sent::Steered(agent) => report::steered(&agent).into(),
                    })
                })
            }
            Self::Wait(wait) => {
                let waited = control.wait(wait);
                Box::pin(async { Ok(report::waited(waited.await?)) })
            }
            Self::Result { agent, page } => {
                let found = control.result(&agent);
                let transcript = page.verbose.then(|| control.transcript(&agent));
                Box::pin(async move {
                    let found = found.await?;
                    Ok(match transcript {
                        Some(messages) => {
                            report::conversation(found, &messages.await?, page.offset)
                        }
                        None => report::answer(found, page.offset),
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

fn refusal(error: ControlError) -> ToolError {
    ToolError::new(format!("Not done: {error}."))
}
