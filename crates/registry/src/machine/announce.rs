//! The event that tells hosts of an entry.

use posse_core::{AgentId, AgentLabel, CallStatus, Entry, EventKind, Record, Step};

use crate::State;
use crate::state::Agent;

/// `state` is the one before `entry`.
pub(super) fn event(state: &State, entry: &Entry) -> Option<EventKind> {
    let id = entry.agent;
    match &entry.record {
        Record::Stepped(step) => of_step(state.agent(id), step),
        &Record::Settled { usage, .. } if usage.tokens() > 0 => Some(EventKind::Charged { usage }),
        Record::Queued { task, .. } => Some(EventKind::TaskQueued { text: task.clone() }),
        Record::JobSpawned(job) => Some(EventKind::TaskQueued {
            text: state.jobs.get(job).map(|job| job.spec.text().into()),
        }),
        Record::Ended(outcome) if id == AgentId::MAIN => {
            Some(EventKind::TaskEnded(outcome.clone()))
        }
        _ if id == AgentId::MAIN => None,
        Record::Created { spec, .. } => Some(EventKind::Created(AgentLabel::new(id, spec))),
        Record::Started if !state.agent(id).is_running() => {
            Some(EventKind::Started(state.agent(id).label()))
        }
        Record::Steered(message) => Some(EventKind::Steered { id, message: message.clone() }),
        Record::Ended(outcome) => {
            let (label, outcome) = (state.agent(id).label(), outcome.clone());
            Some(if outcome.status.answered() {
                EventKind::Completed { label, outcome }
            } else {
                EventKind::Failed { label, outcome }
            })
        }
        _ => None,
    }
}

fn of_step(agent: &Agent, step: &Step) -> Option<EventKind> {
    match step {
        Step::Replied(reply) => Some(EventKind::TurnCompleted {
            text: reply.text.clone(),
            model: reply.model.clone(),
            usage: reply.usage,
        }),
        Step::Spent(usage) if usage.tokens() > 0 => Some(EventKind::Charged { usage: *usage }),
        Step::Switched(switch) => Some(EventKind::ProviderSwitched(switch.clone())),
        &Step::Compacted { tokens_before, tokens_after, .. } => {
            Some(EventKind::Compacted { id: agent.id, tokens_before, tokens_after })
        }
        Step::Calling { position } => {
            let call = agent.open_reply.as_ref()?.0.calls.get(*position)?;
            Some(EventKind::ToolCalled {
                call: call.id.clone(),
                name: call.name.clone(),
                arguments: call.arguments.to_value(),
            })
        }
        Step::Returned { result, .. } => Some(EventKind::ToolFinished {
            call: result.call_id.clone(),
            name: result.name.clone(),
            output: result.output.clone(),
            failed: result.status != CallStatus::Ok,
            refused: result.status == CallStatus::Refused,
        }),
        _ => None,
    }
}
