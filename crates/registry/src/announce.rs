//! What clients are told of each journal entry.
//!
//! The live session and a client that catches up both use [`apply`], so both tell the same story. An
//! event that says more than its entry does, such as `jobs:started`, is published by the machine.

use std::sync::Arc;

use posse_core::stored::{Note, QuestionId, WorkflowChange};
use posse_core::{
    AgentId, AgentKind, CallStatus, Entry, Event, EventKind, JobLabel, Outcome, Record, Step,
};
use serde_json::Value;

use crate::state::{Agent, Inconsistent, OpenQuestion, State};

/// A change that a client of the session is told of.
#[derive(Clone, Debug, PartialEq)]
pub enum Update {
    /// Hosts get this too, through a [`Subscription`](crate::Subscription).
    Event(Event),
    /// An agent waits for the user.
    Asked(OpenQuestion),
    /// The question has been answered or withdrawn.
    QuestionClosed(QuestionId),
    /// The value of [`State::setup`] has changed.
    Setup(Arc<Value>),
}

/// Applies `entry` to `state`, and returns the updates that tell of it.
pub(crate) fn apply(state: &mut State, entry: &Entry) -> Result<Vec<Update>, Inconsistent> {
    let earlier = event_before(state, entry);
    state.apply(entry)?;
    let earlier = earlier.map(|kind| Update::Event(Event::new(entry.agent, kind)));
    let later = [update_after(state, entry), phases_after(state, entry)];
    Ok(earlier.into_iter().chain(later.into_iter().flatten()).collect())
}

/// The phases of the workflow whose calls `entry` has added to or ended.
fn phases_after(state: &State, entry: &Entry) -> Option<Update> {
    let id = match entry.record {
        Record::Workflow(WorkflowChange::Described(_)) => return None,
        Record::Workflow(_) => entry.agent,
        Record::Ended(_) => state.kind(entry.agent).map()?,
        _ => return None,
    };
    let phases = state.workflow(id)?.phases.clone();
    Some(Update::Event(Event::new(id, EventKind::Phases { phases })))
}

/// The events that name something which applying `entry` removes or changes.
fn event_before(state: &State, entry: &Entry) -> Option<EventKind> {
    let agent = state.agents.get(entry.agent.number() as usize)?;
    match &entry.record {
        Record::Stepped(step) => event_of_step(agent, step),
        Record::Started => match agent.kind {
            AgentKind::Main => None,
            _ if agent.is_running() => None,
            AgentKind::SubAgent | AgentKind::Map | AgentKind::Workflow | AgentKind::Item { .. } => {
                Some(EventKind::Started(agent.label()))
            }
        },
        Record::Ended(outcome) => Some(event_of_ending(agent, outcome.clone())),
        &Record::JobDue { job, count, next_ms } => {
            let job = state.jobs.get(&job)?;
            let missed = (job.owed + count).saturating_sub(1);
            Some(EventKind::JobDue { label: JobLabel::clone(&job.label), missed, next_ms })
        }
        Record::JobEnded { job, ending } => {
            let label = JobLabel::clone(&state.jobs.get(job)?.label);
            Some(EventKind::JobEnded { label, ending: ending.clone() })
        }
        _ => None,
    }
}

/// The update that needs the state as `entry` has left it.
fn update_after(state: &State, entry: &Entry) -> Option<Update> {
    let id = entry.agent;
    let event = |kind| Some(Update::Event(Event::new(id, kind)));
    let progress_of = |map: AgentId| {
        let progress = EventKind::MapProgress(state.maps.get(&map)?.progress);
        Some(Update::Event(Event::new(map, progress)))
    };
    let agent = state.agents.get(id.number() as usize)?;
    match &entry.record {
        // The main agent is no news, and its user knows what they have told it.
        Record::Created { .. } | Record::Steered(_) if agent.kind == AgentKind::Main => None,
        Record::Created { .. } | Record::ItemBegun(_) => event(EventKind::Created(agent.label())),
        Record::Steered(message) => event(EventKind::Steered { id, message: message.clone() }),
        Record::Queued { task, .. } => event(EventKind::TaskQueued { text: task.clone() }),
        &Record::Settled { usage, .. } if usage.tokens() > 0 => event(EventKind::Charged { usage }),
        Record::Workflow(WorkflowChange::Described(_)) => None,
        Record::Mapped(_) | Record::ItemsReleased | Record::Workflow(_) => progress_of(id),
        Record::Ended(_) => progress_of(agent.kind.map()?),
        Record::ItemSentBack(_) => event(EventKind::Resumed(agent.label())),
        Record::JobSpawned(job) => {
            let text = state.jobs.get(job).map(|job| job.spec.text().into());
            event(EventKind::TaskQueued { text })
        }
        Record::JobOutput { job, batch, .. } => {
            let label = JobLabel::clone(&state.jobs.get(job)?.label);
            event(EventKind::JobOutput { label, text: batch.to_string() })
        }
        Record::Noted(Note::Edited { call, diff }) => {
            event(EventKind::Changed { call: call.clone(), diff: diff.clone() })
        }
        Record::Asked(_) => state.question(QuestionId(entry.seq)).cloned().map(Update::Asked),
        Record::Answered { question, .. } => Some(Update::QuestionClosed(*question)),
        Record::Opened(setup) => Some(Update::Setup(setup.clone())),
        _ => None,
    }
}

fn event_of_ending(agent: &Agent, outcome: Arc<Outcome>) -> EventKind {
    match agent.kind {
        AgentKind::Main => EventKind::TaskEnded(outcome),
        AgentKind::SubAgent | AgentKind::Map | AgentKind::Workflow | AgentKind::Item { .. } => {
            let label = agent.label();
            if outcome.status.answered() {
                EventKind::Completed { label, outcome }
            } else {
                EventKind::Failed { label, outcome }
            }
        }
    }
}

fn event_of_step(agent: &Agent, step: &Step) -> Option<EventKind> {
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
            let call = agent.open_reply.as_ref()?.reply.calls.get(*position)?;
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
