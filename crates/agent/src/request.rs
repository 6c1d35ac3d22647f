//! Gets one reply from a model, in as many attempts as that takes.

use std::time::Duration;

use posse_core::{
    AgentKind, Ending, EventKind, ModelError, ModelErrorKind, Reply, Status, Step, StopReason, tags,
};
use tokio::time::sleep;

use crate::attempt::{Admitted, Purpose};
use crate::notes::noting_wait;
use crate::task::Task;
use crate::traffic::{GiveUp, PacedRequest, Priority, RetryDecision};
use crate::{charge, prompts};

/// How many replies in a row may be neither an answer nor a call.
const MAX_UNUSABLE: u32 = 3;
/// How often one request takes a lower output limit that the provider names.
const MAX_LOWERINGS: u32 = 3;
/// A reply that must be shorter than this is not worth its input.
const MIN_ACCEPTED_OUTPUT: u64 = 256;
/// When the budget's output limit cuts a reply off, the next attempt asks for this many times the
/// limit.
const OUTPUT_GROWTH: u64 = 4;

/// Why a request got no reply.
pub(crate) enum NoReply {
    /// The request does not fit the model's context.
    Overflow(String),
    /// The request failed in a way that ends the task.
    Ended(Ending),
}

impl<T: Into<Ending>> From<T> for NoReply {
    fn from(ending: T) -> Self {
        Self::Ended(ending.into())
    }
}

/// Counts what has gone wrong in the attempts at one request.
#[derive(Default)]
struct AttemptCounts {
    failed: u32,
    unusable: u32,
    lowerings: u32,
}

impl Task<'_> {
    /// Makes attempts until one gives a usable reply, or until another attempt cannot help.
    pub(crate) async fn request(&mut self, purpose: Purpose<'_>) -> Result<Reply, NoReply> {
        let link = self.link.clone();
        let publish = |event| link.publish(event);
        let traffic = &self.shared.parts.traffic;
        let is_main = self.assignment.kind() == AgentKind::Main;
        let priority = if is_main { Priority::Urgent } else { Priority::Normal };
        let mut paced = PacedRequest::new(traffic, self.own_model.clone(), priority, &publish);
        let mut counts = AttemptCounts::default();
        loop {
            let admitted = self.wait_for_admission(&mut paced, purpose).await?;
            match self.attempt(purpose, &admitted).await {
                Ok(reply) => {
                    if let Some(reply) = self.accept(reply, admitted, &mut paced, &mut counts)? {
                        return Ok(reply);
                    }
                }
                Err(error) => {
                    let pause = self.recover(error, admitted, purpose, &mut paced, &mut counts)?;
                    // Committing frees the reservation, which other agents may be waiting for.
                    self.commit_unrecorded().await?;
                    noting_wait(&*self.link, sleep(pause)).await;
                }
            }
        }
    }

    /// Charges `reply` to the budget. Returns `None` if the reply was cut off at a limit that can
    /// be raised, so that the caller asks again.
    fn accept(
        &mut self,
        mut reply: Reply,
        admitted: Admitted<'_>,
        paced: &mut PacedRequest<'_>,
        counts: &mut AttemptCounts,
    ) -> Result<Option<Reply>, Ending> {
        let limit = admitted.output_limit();
        let Admitted { permit, grant, claim, head_start } = admitted;
        head_start.release();
        paced.succeeded(permit);
        self.record_switches(paced);
        let info = self.kit.model.info();
        reply.model.clone_from(&info.id);
        reply.usage = match charge::for_reply(&reply, grant, info) {
            Some(usage) => usage,
            None => {
                let reserved = grant.reserved.unwrap_or_default();
                self.conversation.push(Step::Spent(reserved.unconfirmed()));
                Default::default()
            }
        };
        self.output_limit.was_lowered = limit < claim.output_tokens;
        let could_have_more =
            self.output_limit.was_lowered && claim.least_output.is_some_and(|least| limit >= least);
        if reply.stop == StopReason::Length && could_have_more {
            self.conversation.push(Step::Spent(reply.usage));
            self.output_limit.needed = limit.saturating_mul(OUTPUT_GROWTH);
            let cause = format!("the reply did not fit its share of the budget, {limit} tokens");
            self.announce_retry(counts, Duration::ZERO, cause);
            return Ok(None);
        }
        if reply.stop == StopReason::Length
            && let Some(cause) = self.output_limit.lack_of_credit.take()
        {
            self.conversation.push(Step::Spent(reply.usage));
            return Err(self.outage(GiveUp {
                cause,
                affects_all_requests: true,
                has_waited: false,
            }));
        }
        if reply.stop == StopReason::Refusal {
            // The calls are dropped, because they may be what the model declined, or be incomplete.
            reply.calls.clear();
            reply.native = None;
        }
        Ok(Some(reply))
    }

    /// Charges a failed attempt, and returns the pause before the next attempt.
    fn recover(
        &mut self,
        error: ModelError,
        admitted: Admitted<'_>,
        purpose: Purpose<'_>,
        paced: &mut PacedRequest<'_>,
        counts: &mut AttemptCounts,
    ) -> Result<Duration, NoReply> {
        // The error's message is not logged, because a provider may quote the conversation in it.
        let model = &self.kit.model.info().id;
        tracing::debug!(%model, kind = ?error.kind, "an attempt at a request failed");
        if let Some(used) = charge::for_failure(&error, admitted.grant, self.kit.model.info()) {
            self.conversation.push(Step::Spent(used));
        }
        if let Some(remedy) = self.adjust_request(&error, admitted.output_limit(), purpose, counts)
        {
            self.announce_retry(counts, Duration::ZERO, format!("{error}. {remedy}"));
            return Ok(Duration::ZERO);
        }
        match paced.failed(admitted.permit, &error) {
            RetryDecision::SlowDown(pause) if error.free || error.before_output => Ok(pause),
            // The retry is announced so that hosts discard the text that they have shown.
            RetryDecision::SlowDown(pause) => {
                self.announce_retry(counts, pause, error.message);
                Ok(pause)
            }
            RetryDecision::Retry { pause, expected } => {
                self.announce_retry(counts, expected, error.message);
                Ok(pause)
            }
            RetryDecision::GiveUp(give_up) => Err(self.outage(give_up).into()),
            RetryDecision::Fail if error.kind == ModelErrorKind::Overflow => {
                Err(NoReply::Overflow(error.message))
            }
            RetryDecision::Fail => Err(Ending::failed(Status::Error, error.message).into()),
        }
    }

    /// Changes the request if that can avoid `error`, and returns a description of the change.
    fn adjust_request(
        &mut self,
        error: &ModelError,
        limit: u64,
        purpose: Purpose<'_>,
        counts: &mut AttemptCounts,
    ) -> Option<String> {
        let lower = error.accepted_output.filter(|accepted| {
            // If posse sent no limit, the provider assumed one that may be higher than `limit`.
            let is_lower = *accepted < limit || self.output_limit.accepted.is_none();
            is_lower && *accepted >= MIN_ACCEPTED_OUTPUT && counts.lowerings < MAX_LOWERINGS
        });
        if let Some(lower) = lower {
            counts.lowerings += 1;
            self.output_limit.accepted = Some(lower);
            self.output_limit.lack_of_credit =
                (error.kind == ModelErrorKind::Quota).then(|| error.message.clone());
            return Some(format!("Going on with an output limit of {lower} tokens"));
        }
        match error.kind {
            ModelErrorKind::Reasoning if self.conversation.strip_reasoning() => {
                Some("Going on without earlier reasoning".to_owned())
            }
            ModelErrorKind::Attachment if self.conversation.strip() => {
                Some("Going on without earlier images and reasoning".to_owned())
            }
            ModelErrorKind::Unusable if counts.unusable + 1 < MAX_UNUSABLE => {
                if counts.unusable == 0 && matches!(purpose, Purpose::Turn) {
                    self.conversation.add_user_message(tags::notice(prompts::UNUSABLE), Vec::new());
                }
                counts.unusable += 1;
                Some("Asking again".to_owned())
            }
            _ => None,
        }
    }

    fn announce_retry(&self, counts: &mut AttemptCounts, wait: Duration, error: String) {
        counts.failed += 1;
        let wait_ms = wait.as_millis() as u64;
        self.link.publish(EventKind::Retrying { attempt: counts.failed, wait_ms, error });
    }

    /// Builds the ending of a task whose request was given up.
    ///
    /// A failure that would hit every request suspends the session if it has been waited out, or if
    /// the agent is an item. A sub-agent's parent can react to a failure, but an item has no such
    /// parent and must not fail because of an outage.
    pub(crate) fn outage(
        &self,
        GiveUp { cause, affects_all_requests, has_waited }: GiveUp,
    ) -> Ending {
        let mut ending = Ending::outage(cause);
        ending.suspends =
            affects_all_requests && (has_waited || self.assignment.kind().map().is_some());
        ending
    }
}
