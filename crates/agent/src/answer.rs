//! Decides whether a reply with no calls ends the task.

use posse_core::{
    AgentId, Assignment, Ending, EventKind, Message, Reply, Status, Step, StopReason,
};

use crate::check::Checker;
use crate::prompts;
use crate::review::{Decision, Objection, Review};
use crate::turn::Task;

/// How often an agent may mend an answer that does not match its schema.
const MAX_REPAIRS: u32 = 2;
const MAX_EMPTY_REPLIES: u32 = 3;

impl Task<'_> {
    /// `Ok` means that the reply was not the last word after all.
    pub(crate) async fn consider_answer(&mut self, reply: &Reply) -> Result<(), Ending> {
        (self.repeats, self.garbled) = (0, 0);
        let is_empty = reply.text.trim().is_empty();
        let fail = |cause: &str| Err(Ending::failed(Status::Error, cause));
        let mut answer = reply.text.clone();
        match reply.stop {
            StopReason::Paused => return Ok(()),
            StopReason::Refusal => {
                let reason = reply.refusal.as_deref().map(|reason| format!(": {reason}"));
                return fail(&format!(
                    "the model declined to answer{}",
                    reason.unwrap_or_default()
                ));
            }
            StopReason::Length if self.was_squeezed => {
                return Err(Ending::failed(
                    Status::Aborted,
                    "the budget ran out during its answer",
                ));
            }
            StopReason::Length if is_empty => {
                return fail("the model reached its output limit before it said anything");
            }
            StopReason::Length if self.assignment.agent == AgentId::MAIN => {
                let message = "the answer was cut off at the model's output limit".to_owned();
                self.link.publish(EventKind::Warning { message });
            }
            StopReason::Length => answer.push_str("\n[Cut off at the model's output limit.]"),
            _ if is_empty && self.follows_calls() => return self.ask_for_words(),
            _ if is_empty => answer = std::mem::take(&mut self.earlier_answer),
            _ => {}
        }
        self.empty_replies = 0;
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
        match self.review(&ending).await? {
            Decision::Accepted => {}
            Decision::HasMessage => return Ok(()),
            Decision::Objection(objection)
                if is_late || !objection.allows_retry(&self.setbacks) =>
            {
                return Err(objection.ending);
            }
            Decision::Objection(Objection { setback, notice, .. }) => {
                self.setbacks.push(setback);
                self.conversation.push(Step::SentBack(setback));
                self.notices.push(notice);
                return Ok(());
            }
        }
        if !self.kit.hooks.is_empty() {
            self.link.commit(self.conversation.take_unrecorded()).await?;
            self.announce_answer(ending.answer.as_deref().unwrap_or_default()).await;
        }
        Err(ending)
    }

    /// Takes the answer of a map's item through its checks and its merge queue.
    async fn review(&mut self, ending: &Ending) -> Result<Decision, Ending> {
        let Some(item) = &self.assignment.spec.item else { return Ok(Decision::Accepted) };
        self.shared.require_workspace()?;
        let checker = Checker {
            shared: self.shared,
            kit: &self.kit,
            owner: self.assignment.agent,
            worktree: self.worktree,
        };
        let review = Review { checker, link: &*self.link, item, ending };
        let Some(queued) = &mut self.queued else { return Box::pin(review.check()).await };
        self.link.commit(self.conversation.take_unrecorded()).await?;
        Box::pin(review.check_and_land(queued)).await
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

    fn ask_for_words(&mut self) -> Result<(), Ending> {
        self.empty_replies += 1;
        if self.empty_replies == MAX_EMPTY_REPLIES {
            let cause = format!("the model's reply was empty {MAX_EMPTY_REPLIES} times in a row");
            return Err(Ending::failed(Status::Error, cause));
        }
        self.notices.push(prompts::GO_ON.to_owned());
        Ok(())
    }

    /// Whether the model has said nothing since its last calls. It may then be far from done.
    fn follows_calls(&self) -> bool {
        let is_telling = |message: &&Message| match message {
            Message::Assistant(reply) => !reply.text.trim().is_empty(),
            message => matches!(message, Message::Tool(_)),
        };
        matches!(self.conversation.messages.iter().rfind(is_telling), Some(Message::Tool(_)))
    }
}
