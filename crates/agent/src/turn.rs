//! The turn loop: read the inbox, ask the model, carry out its calls, and again.

use std::sync::Arc;

use posse_core::{
    Action, AgentId, Assignment, CallContext, CancellationToken, Ending, EventKind, Link, Message,
    Reply, Status, StopReason, tags,
};
use posse_gate::{Call, Verdict};
use tracing::Instrument;

use crate::conversation::Conversation;
use crate::delivery::{self, Room};
use crate::{Kit, Schema, TurnLoop, circles, dispatch, prompts};

/// Replies in a row whose calls were all cut off or unreadable, before the agent gives up.
const MAX_GARBLED: u32 = 3;
/// How often an agent may mend an answer that does not match its schema.
const MAX_REPAIRS: u32 = 2;

/// One attempt at one agent's task.
pub(crate) struct Task<'a> {
    pub shared: &'a TurnLoop,
    pub assignment: Assignment,
    pub kit: Kit,
    pub link: Arc<dyn Link>,
    pub context: CallContext,
    pub conversation: Conversation,
    pub room: Room,
    /// Remarks of the runtime's for the next request.
    notices: Vec<String>,
    /// How many turns in a row have been alike.
    pub repeats: u32,
    garbled: u32,
    nudged: bool,
    /// What it answered before results that were still due woke it.
    earlier_answer: String,
    schema: Option<Schema>,
    repairs: u32,
}

pub(crate) fn stopped() -> Ending {
    Ending::failed(Status::Stopped, "it was stopped")
}

impl<'a> Task<'a> {
    pub async fn new(
        shared: &'a TurnLoop,
        assignment: Assignment,
        kit: Kit,
        link: Arc<dyn Link>,
        cancel: CancellationToken,
    ) -> Result<Self, Ending> {
        let (spec, history) = (assignment.spec.clone(), link.history().await?);
        let (mut start, mut notices) = (Conversation::default(), Vec::new());
        if spec.inherit_context {
            start = Conversation::fork(&link.inherited().await?);
            notices.extend(history.is_empty().then(|| prompts::FORKED.to_owned()));
        }
        let schema = spec.schema.as_deref().map(Schema::new).transpose();
        let schema = schema.map_err(|cause| Ending::failed(Status::Error, cause))?;
        notices
            .extend(spec.schema.as_deref().filter(|_| assignment.turns == 0).map(prompts::schema));

        let mut context = CallContext::new(assignment.agent, kit.workspace.clone());
        context.cancel = cancel;
        context.takes_images = kit.model.info().takes_images;
        context.control = Some(link.control());
        let (gate, policy, workspace) =
            (shared.parts.gate.clone(), kit.policy.clone(), kit.workspace.clone());
        context.may_read = Arc::new(move |tool, path| {
            let action = &Action::Read { path: path.to_owned() };
            matches!(
                gate.judge_under(&policy, &Call { tool, action, workspace: &workspace }),
                Verdict::Allow(_)
            )
        });
        Ok(Self {
            shared,
            assignment,
            conversation: start.resume(&history),
            room: Room::new(kit.model.info().context_window),
            kit,
            link,
            context,
            notices,
            repeats: 0,
            garbled: 0,
            nudged: false,
            earlier_answer: String::new(),
            schema,
            repairs: 0,
        })
    }

    pub async fn run(mut self) -> Ending {
        let ending = loop {
            let span = tracing::info_span!("turn", number = self.assignment.turns + 1);
            if let Err(ending) = self.turn().instrument(span).await {
                break ending;
            }
        };
        let steps = self.conversation.take_unrecorded();
        if !steps.is_empty()
            && let Err(halt) = self.link.commit(steps).await
        {
            return halt.into();
        }
        ending
    }

    /// `Err` is the end of the task, good or bad.
    async fn turn(&mut self) -> Result<(), Ending> {
        self.check_progress()?;
        let cancel = self.context.cancel.clone();
        let reply = unless(&cancel, self.hear_and_request()).await?;
        let reply = self.conversation.add_reply(reply);
        self.assignment.turns += 1;
        self.room = Room::new(self.kit.model.info().context_window);
        if reply.calls.is_empty() {
            return unless(&cancel, self.consider_answer(&reply)).await;
        }
        self.dispatch(&reply).await?;
        let all_garbled = reply.calls.iter().all(|call| dispatch::garbled(&reply, call).is_some());
        self.garbled = if all_garbled { self.garbled + 1 } else { 0 };
        let repeated = circles::last_turn_repeats(&self.conversation.messages);
        self.repeats = if repeated { self.repeats + 1 } else { 1 };
        Ok(())
    }

    fn check_progress(&mut self) -> Result<(), Ending> {
        let Assignment { turns, max_turns, grace_turns, .. } = self.assignment;
        if max_turns > 0 && turns >= max_turns.saturating_add(grace_turns) {
            let cause = format!("it used its {max_turns} turns and {grace_turns} more to wrap up");
            return Err(Ending::failed(Status::Aborted, cause));
        }
        if self.repeats >= circles::ABORT_AT {
            let cause = format!(
                "it was going in circles: the same calls with the same results, {} times",
                self.repeats
            );
            return Err(Ending::failed(Status::Aborted, cause));
        }
        if self.garbled >= MAX_GARBLED {
            let cause = format!(
                "the model's tool calls were cut off or not valid JSON {MAX_GARBLED} times in a \
                 row; raise its maxTokens, or use another model"
            );
            return Err(Ending::failed(Status::Error, cause));
        }
        if max_turns > 0 && turns == max_turns {
            self.notices.push(prompts::wrap_up(grace_turns));
        }
        if self.repeats == circles::WARN_AT {
            self.notices.push(prompts::CIRCLES.to_owned());
        }
        Ok(())
    }

    async fn hear_and_request(&mut self) -> Result<Reply, Ending> {
        let mut items = self.link.inbox().await?;
        let delivered = self.conversation.consumed_unrecorded();
        items.retain(|item| !delivered.contains(&item.id));
        let notices: Vec<_> = self.notices.drain(..).map(|text| tags::notice(&text)).collect();
        let text = delivery::compose(&items, self.room.share(items.iter()), notices.join("\n"));
        if !text.is_empty() {
            self.conversation.hear(text, items.iter().map(|item| item.id).collect());
        }
        self.request().await
    }

    /// `Ok` means that the reply was not the last word after all.
    async fn consider_answer(&mut self, reply: &Reply) -> Result<(), Ending> {
        (self.repeats, self.garbled) = (0, 0);
        let is_empty = reply.text.trim().is_empty();
        let fail = |cause: &str| Err(Ending::failed(Status::Error, cause));
        let mut answer = reply.text.clone();
        match reply.stop {
            StopReason::Paused => return Ok(()),
            StopReason::Refusal => return fail("the model declined to answer"),
            StopReason::Length if is_empty => {
                return fail("the model reached its output limit before it said anything");
            }
            StopReason::Length if self.assignment.agent == AgentId::MAIN => {
                let message = "the answer was cut off at the model's output limit".to_owned();
                self.link.publish(EventKind::Warning { message });
            }
            StopReason::Length => answer.push_str("\n[Cut off at the model's output limit.]"),
            _ if is_empty && self.followed_results_with_text() && !self.nudged => {
                self.nudged = true;
                self.notices.push(prompts::GO_ON.to_owned());
                return Ok(());
            }
            _ if is_empty => answer = std::mem::take(&mut self.earlier_answer),
            _ => {}
        }
        let Assignment { turns, max_turns, .. } = self.assignment;
        let is_late = max_turns > 0 && turns > max_turns;
        if !is_late && self.link.linger(self.conversation.take_unrecorded()).await? {
            self.earlier_answer = answer;
            return Ok(());
        }
        let mut ending = match self.schema.as_ref().map(|schema| schema.check(&answer)) {
            None => Ending::completed(answer),
            Some(Ok(json)) => Ending::completed(json),
            Some(Err(fault)) => return self.ask_for_repair(&fault),
        };
        if is_late {
            ending.status = Status::WrappedUp;
        }
        Err(ending)
    }

    fn ask_for_repair(&mut self, fault: &str) -> Result<(), Ending> {
        if self.repairs == MAX_REPAIRS {
            let cause = format!(
                "after {MAX_REPAIRS} repairs the answer does not match the schema: {fault}"
            );
            return Err(Ending::failed(Status::Error, cause));
        }
        self.repairs += 1;
        self.notices.push(prompts::repair(fault));
        Ok(())
    }

    /// Some models say nothing when text comes right after tool results. That is no answer.
    fn followed_results_with_text(&self) -> bool {
        matches!(self.conversation.messages[..], [.., Message::Tool(_), Message::User(_), _])
    }
}

async fn unless<T>(
    cancel: &CancellationToken,
    work: impl Future<Output = Result<T, Ending>>,
) -> Result<T, Ending> {
    tokio::select! {
        biased;
        () = cancel.cancelled() => Err(stopped()),
        done = work => done,
    }
}
