//! Decides whether a reply with no calls ends the task.

use posse_core::{
    Action, AgentKind, Assignment, Ending, EventKind, Hitch, Message, Reply, Setback, Status, Step,
    StopReason, text,
};

use crate::check::Checker;
use crate::review::{Decision, Objection, Review};
use crate::task::Task;
use crate::turn::TurnOutcome;
use crate::{Schema, prompts};

/// How often an agent may correct an answer that does not match its schema.
const MAX_REPAIRS: u32 = 2;
const MAX_EMPTY_REPLIES: u32 = 3;
/// How often hooks may send an agent back in one task. Each time costs at least a request.
const MAX_HOOK_OBJECTIONS: u32 = 8;

/// What a task's answer must match, and what became of its earlier answers.
pub(crate) struct Answers {
    schema: Option<Schema>,
    /// How many answers did not match the schema.
    repairs: u32,
    /// How many answers hooks sent back.
    hook_objections: u32,
    /// Why checks or merges sent answers back.
    setbacks: Vec<Setback>,
    /// The answer that the agent gave before a late result woke it. It is used if the next reply is
    /// empty.
    earlier: String,
}

impl Answers {
    /// Rebuilds the state from the `steps` that the task has already taken.
    pub fn after(steps: &[Step], schema: Option<Schema>) -> Self {
        Self {
            schema,
            repairs: 0,
            hook_objections: 0,
            setbacks: setbacks(steps),
            earlier: last_answer(steps).to_owned(),
        }
    }
}

impl Task<'_> {
    /// Decides whether `reply`, which has no calls, ends the task. The task goes on if results are
    /// still due, or if the answer fails its schema or its checks.
    pub(crate) async fn consider_answer(&mut self, reply: &Reply) -> Result<TurnOutcome, Ending> {
        self.stuck_detector.note_answer();
        let is_empty = reply.text.trim().is_empty();
        let fail = |cause: &str| Err(Ending::failed(Status::Error, cause));
        let mut answer = reply.text.clone();
        match reply.stop {
            StopReason::Paused => return Ok(TurnOutcome::AnotherTurn),
            StopReason::Refusal => {
                let reason = reply.refusal.as_deref().map(|reason| format!(": {reason}"));
                return fail(&format!(
                    "the model declined to answer{}",
                    reason.unwrap_or_default()
                ));
            }
            StopReason::Length if self.output_limit.was_lowered => {
                return Err(Ending::out_of_budget("the budget ran out during its answer"));
            }
            StopReason::Length if is_empty => {
                return fail("the model reached its output limit before it said anything");
            }
            StopReason::Length if self.assignment.kind() == AgentKind::Main => {
                let message = "the answer was cut off at the model's output limit".to_owned();
                self.link.publish(EventKind::Warning { message });
            }
            StopReason::Length => answer.push_str("\n[Cut off at the model's output limit.]"),
            _ if is_empty && self.follows_calls() => return self.ask_to_continue(),
            _ if is_empty => answer = std::mem::take(&mut self.answers.earlier),
            _ => {}
        }
        self.stuck_detector.empty_replies = 0;
        let Assignment { turns, max_turns, .. } = self.assignment;
        let is_past_turn_limit = max_turns > 0 && turns > max_turns;
        // `linger` waits while anything holds the task open, such as a running sub-agent. It
        // returns `true` if the inbox then has something new.
        if !is_past_turn_limit && self.link.linger(self.conversation.take_unrecorded()).await? {
            self.answers.earlier = answer;
            return Ok(TurnOutcome::AnotherTurn);
        }
        let mut ending = match self.answers.schema.as_ref().map(|schema| schema.check(&answer)) {
            None => Ending::completed(answer),
            Some(Ok(json)) => Ending::completed(json),
            Some(Err(fault)) => return self.ask_for_repair(&fault),
        };
        if is_past_turn_limit {
            ending.status = Status::WrappedUp;
        }
        // Hooks come before the review, because that may merge the work.
        if !self.kit.hooks.is_empty() {
            self.commit_unrecorded().await?;
            let answer = ending.answer.as_deref().unwrap_or_default();
            let objecting = self.objection_to_answer(answer, self.answers.hook_objections);
            if let Some(reason) = Box::pin(objecting).await {
                if is_past_turn_limit || self.answers.hook_objections == MAX_HOOK_OBJECTIONS {
                    let cause = format!("a hook still refuses its answer: {reason}");
                    return Err(Ending::failed(Status::Aborted, cause));
                }
                self.answers.hook_objections += 1;
                self.answers.earlier = answer.to_owned();
                self.notices.add(format!("The user's hook does not let you stop yet: {reason}"));
                return Ok(TurnOutcome::AnotherTurn);
            }
        }
        match self.review(&ending).await? {
            Decision::Accepted => {}
            Decision::HasMessage => return Ok(TurnOutcome::AnotherTurn),
            Decision::Objection(objection)
                if is_past_turn_limit || !objection.allows_retry(&self.answers.setbacks) =>
            {
                return Err(objection.ending);
            }
            Decision::Objection(Objection { setback, notice, .. }) => {
                self.answers.setbacks.push(setback);
                self.conversation.push(Step::SentBack(setback));
                self.notices.add(notice);
                return Ok(TurnOutcome::AnotherTurn);
            }
        }
        if !self.kit.hooks.is_empty() {
            self.link.commit(self.conversation.take_unrecorded()).await?;
            self.run_answer_hooks(ending.answer.as_deref().unwrap_or_default()).await;
        }
        Ok(TurnOutcome::End(ending))
    }

    /// Takes the answer of a map's item through its checks and its merge queue.
    async fn review(&mut self, ending: &Ending) -> Result<Decision, Ending> {
        let Some(item) = &self.assignment.spec.item else { return Ok(Decision::Accepted) };
        self.shared.require_workspace()?;
        // A check may ask the user, or take minutes. A kill meanwhile must not lose the answer.
        if self.queued.is_some() || item.check.is_some() {
            self.link.commit(self.conversation.take_unrecorded()).await?;
        }
        let spec = &self.assignment.spec;
        let checker = Checker {
            shared: self.shared,
            kit: &self.kit,
            owner: self.assignment.agent,
            worktree: self.worktree,
            link: Some(&*self.link),
            asks_as: item.call.as_ref().map(|_| &*spec.name),
        };
        let review = Review { checker, link: &*self.link, spec, item, ending };
        let lands = item.merges || item.queue.stacks;
        let Some(queued) = self.queued.as_mut().filter(|_| lands) else {
            return Box::pin(review.check()).await;
        };
        Box::pin(review.check_and_land(queued)).await
    }

    /// Fails if the agent's call has a gate command that could never run. That is better known
    /// before the agent has been paid for.
    pub(crate) fn require_runnable_gate(&self) -> Result<(), Ending> {
        let item = self.assignment.spec.item.as_deref().filter(|item| item.call.is_some());
        let Some((item, check)) = item.and_then(|item| Some((item, item.check.as_ref()?))) else {
            return Ok(());
        };
        let action = Action::Command {
            line: check.as_judged(&text::shell_word(&item.item)),
            workdir: self.kit.workspace.to_path_buf(),
            escalate: false,
        };
        let dispatcher = self.shared.dispatcher(&self.kit, &self.context, "", None);
        match dispatcher.decide_unasked("bash", &action) {
            Some(Err(cause)) => Err(Ending::hitched(
                Hitch::CheckFailed,
                format!("its gate command may not run. {cause}"),
            )),
            Some(Ok(_)) | None => Ok(()),
        }
    }

    /// Asks the model to correct an answer that does not match the schema.
    fn ask_for_repair(&mut self, fault: &str) -> Result<TurnOutcome, Ending> {
        if self.answers.repairs == MAX_REPAIRS {
            let cause = format!(
                "after {MAX_REPAIRS} repairs the answer does not match the schema: {fault}"
            );
            return Err(Ending::failed(Status::Error, cause));
        }
        self.answers.repairs += 1;
        self.notices.add(prompts::repair(fault));
        Ok(TurnOutcome::AnotherTurn)
    }

    /// Asks the model to go on after an empty reply.
    fn ask_to_continue(&mut self) -> Result<TurnOutcome, Ending> {
        self.stuck_detector.empty_replies += 1;
        if self.stuck_detector.empty_replies == MAX_EMPTY_REPLIES {
            let cause = format!("the model's reply was empty {MAX_EMPTY_REPLIES} times in a row");
            return Err(Ending::failed(Status::Error, cause));
        }
        self.notices.add(prompts::GO_ON);
        Ok(TurnOutcome::AnotherTurn)
    }

    /// Whether the model has written no text since its last tool calls. Its work may then be far
    /// from done.
    fn follows_calls(&self) -> bool {
        let is_text_or_result = |message: &&Message| match message {
            Message::Assistant(reply) => !reply.text.trim().is_empty(),
            message => matches!(message, Message::Tool(_)),
        };
        matches!(self.conversation.messages.iter().rfind(is_text_or_result), Some(Message::Tool(_)))
    }
}

fn setbacks(steps: &[Step]) -> Vec<Setback> {
    let setback = |step: &Step| match step {
        Step::SentBack(setback) => Some(*setback),
        _ => None,
    };
    steps.iter().filter_map(setback).collect()
}

fn last_answer(steps: &[Step]) -> &str {
    let answer = steps.iter().rev().find_map(|step| match step {
        Step::Replied(reply) if reply.calls.is_empty() && !reply.text.trim().is_empty() => {
            Some(&*reply.text)
        }
        _ => None,
    });
    answer.unwrap_or_default()
}
