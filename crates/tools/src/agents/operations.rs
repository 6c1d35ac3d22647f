//! What a delegating call does, whichever tool it came through.

use std::sync::Arc;

use posse_core::{
    Action, AgentId, AgentInfo, CallContext, Control, ControlError, Described, Lane, Pending,
    Prepared, Roster, Sent, SpawnRequest, ToolError, ToolOutput, Wait,
};

use super::{map, report};

pub(crate) enum Operation {
    Spawn {
        described: Described,
        task: String,
        lane: Lane,
    },
    /// In the foreground lane, it gives back the answer.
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CallerKind {
    Agent,
    Host,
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
        mut request: SpawnRequest,
        usual_lane: Lane,
        context: &CallContext,
    ) -> Result<Self, ToolError> {
        // A model that fills in every field sends 0 where it means the default.
        request.max_turns = request.max_turns.filter(|&turns| turns > 0);
        let described = roster.describe(Some(context.agent), &request).await.map_err(refusal)?;
        Ok(Self::Spawn {
            lane: described.lane.unwrap_or(usual_lane),
            described,
            task: request.task,
        })
    }

    pub fn prepare(self, caller: CallerKind, context: &CallContext) -> Result<Prepared, ToolError> {
        let control = map::control_of(context)?;
        let cancel = context.cancel.clone();
        Ok(Prepared::new(Action::Internal, move |_| {
            let done = cancel.run_until_cancelled_owned(self.start(caller, control));
            async {
                let interrupted = "Interrupted. Any result that is due will still come to you.";
                done.await.ok_or_else(|| ToolError::new(interrupted))?.map_err(refusal)
            }
        }))
    }

    /// Hands the operation to the registry before it returns, which keeps a reply's calls in order.
    fn start(
        self,
        caller: CallerKind,
        control: Arc<dyn Control>,
    ) -> Pending<Result<ToolOutput, ControlError>> {
        match self {
            Self::Spawn { described: Described { spec, notes, .. }, task, lane } => {
                let spawned = control.spawn(spec, task, lane);
                Box::pin(async move {
                    let mut output = follow(&*control, caller, &spawned.await?, lane).await?;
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
                        sent => follow(&*control, caller, sent.agent(), lane).await,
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
                    if found.agent.map.is_some() {
                        return Ok(report::delivering(
                            found.results,
                            map::page(&*control, &found.agent, page.offset).await?,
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

/// Says that a task has begun or, in the foreground, waits for its result.
pub(super) async fn follow(
    control: &dyn Control,
    caller: CallerKind,
    agent: &AgentInfo,
    lane: Lane,
) -> Result<ToolOutput, ControlError> {
    if lane == Lane::Background {
        return Ok(report::started(agent, caller).into());
    }
    let mut abandoned = StopsAgent(control, (caller == CallerKind::Host).then_some(agent.id));
    let waited = control.wait(Wait::for_agent(agent.id)).await?;
    abandoned.1 = None;
    Ok(report::waited(waited))
}

/// A host that gives up on a blocking call would never hear of its agent again.
struct StopsAgent<'a>(&'a dyn Control, Option<AgentId>);

impl Drop for StopsAgent<'_> {
    fn drop(&mut self) {
        drop(self.1.map(|agent| self.0.close(&agent.to_string())));
    }
}

pub(super) fn refusal(error: ControlError) -> ToolError {
    let cause = error.to_string();
    ToolError::new(format!("Not done: {cause}{}", if cause.ends_with('?') { "" } else { "." }))
}
