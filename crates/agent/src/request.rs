//! Gets one reply from a model, in as many attempts as that takes.

use std::time::Duration;

use posse_core::{
    AgentKind, Ending, EventKind, Message, ModelError, ModelErrorKind, Reply, Status, Step,
    StopReason, tags,
};
use tokio::time::sleep;

use crate::attempt::Admitted;
use crate::task::Task;
use crate::traffic::{GiveUp, Next, Seat};
use crate::{charge, prompts};

/// How many replies in a row may be neither an answer nor a call.
const MOST_UNUSABLE: u32 = 3;
/// How often one request takes a lower output limit that the provider names.
const MOST_LOWERINGS: u32 = 3;
/// A reply that must be shorter than this is not worth its input.
const LEAST_ACCEPTED_OUTPUT: u64 = 256;
/// A reply that its share of the budget cut off is asked for again with so many times the room.
const OUTPUT_GROWTH: u64 = 4;

/// What a request is for.
#[derive(Clone, Copy)]
pub(crate) enum Purpose<'a> {
    Turn,
    /// A summary of this one message, in at most so many tokens.
    Summary(&'a Message, u64),
}

pub(crate) enum NoReply {
    /// The request does not fit the model's context.
    Overflow(String),
    Ended(Ending),
}

impl<T: Into<Ending>> From<T> for NoReply {
    fn from(ending: T) -> Self {
        Self::Ended(ending.into())
    }
}

/// What has befallen the attempts at one request.
#[derive(Default)]
struct Tries {
    failed: u32,
    unusable: u32,
    lowerings: u32,
}

impl Task<'_> {
    pub(crate) async fn request(&mut self, purpose: Purpose<'_>) -> Result<Reply, NoReply> {
        let link = self.link.clone();
        let tell = |event| link.publish(event);
        let traffic = &self.shared.parts.traffic;
        let is_main = self.assignment.kind() == AgentKind::Main;
        let mut seat = Seat::new(traffic, self.own_model.clone(), is_main, &tell);
        let mut tries = Tries::default();
        loop {
            let admitted = self.wait_for_admission(&mut seat, purpose).await?;
            match self.attempt(purpose, &admitted).await {
                Ok(reply) => {
                    if let Some(reply) = self.accept(reply, admitted, &mut seat, &mut tries)? {
                        return Ok(reply);
                    }
                }
                Err(error) => {
                    let pause = self.recover(error, admitted, purpose, &mut seat, &mut tries)?;
                    // Others may be waiting for what was set aside.
                    self.commit_unrecorded().await?;
                    sleep(pause).await;
                }
            }
        }
    }

    /// Charges `reply`. It is of no use if it was cut off at a limit that can be raised.
    fn accept(
        &mut self,
        mut reply: Reply,
        admitted: Admitted<'_>,
        seat: &mut Seat<'_>,
        tries: &mut Tries,
    ) -> Result<Option<Reply>, Ending> {
        let limit = admitted.output_limit();
        let Admitted { pass, grant, claim, lead } = admitted;
        lead.release();
        seat.succeeded(pass);
        self.record_switches(seat);
        let info = self.kit.model.info();
        reply.model.clone_from(&info.id);
        reply.usage = charge::for_reply(&reply, grant, info).unwrap_or_else(|| {
            self.conversation.push(Step::Spent(grant.reserved.unwrap_or_default().unconfirmed()));
            Default::default()
        });
        self.output_limit.was_lowered = limit < claim.output_tokens;
        let could_have_more =
            self.output_limit.was_lowered && claim.least_output.is_some_and(|least| limit >= least);
        if reply.stop == StopReason::Length && could_have_more {
            self.conversation.push(Step::Spent(reply.usage));
            self.output_limit.needed = limit.saturating_mul(OUTPUT_GROWTH);
            let cause = format!("the reply did not fit its share of the budget, {limit} tokens");
            self.announce_retry(tries, Duration::ZERO, cause);
            return Ok(None);
        }
        if reply.stop == StopReason::Length
            && let Some(cause) = self.output_limit.lack_of_credit.take()
        {
            self.conversation.push(Step::Spent(reply.usage));
            return Err(self.outage(GiveUp { cause, is_general: true, has_waited: false }));
        }
        if reply.stop == StopReason::Refusal {
            // The calls may be just what the model declined, or be cut short.
            reply.calls.clear();
            reply.native = None;
        }
        Ok(Some(reply))
    }

    /// Charges a failed attempt, and gives the pause before the next.
    fn recover(
        &mut self,
        error: ModelError,
        admitted: Admitted<'_>,
        purpose: Purpose<'_>,
        seat: &mut Seat<'_>,
        tries: &mut Tries,
    ) -> Result<Duration, NoReply> {
        if let Some(used) = charge::for_failure(&error, admitted.grant, self.kit.model.info()) {
            self.conversation.push(Step::Spent(used));
        }
        if let Some(remedy) = self.adjust_request(&error, admitted.output_limit(), purpose, tries) {
            self.announce_retry(tries, Duration::ZERO, format!("{error}. {remedy}"));
            return Ok(Duration::ZERO);
        }
        match seat.failed(admitted.pass, &error) {
            Next::Yield(pause) if error.free || error.before_output => Ok(pause),
            // Hosts must void the text that they have shown of it.
            Next::Yield(pause) => {
                self.announce_retry(tries, pause, error.message);
                Ok(pause)
            }
            Next::Retry { pause, expected } => {
                self.announce_retry(tries, expected, error.message);
                Ok(pause)
            }
            Next::GiveUp(give_up) => Err(self.outage(give_up).into()),
            Next::Fail if error.kind == ModelErrorKind::Overflow => {
                Err(NoReply::Overflow(error.message))
            }
            Next::Fail => Err(Ending::failed(Status::Error, error.message).into()),
        }
    }

    /// Changes the request so that it may pass, and says how, if `error` is of such a kind.
    fn adjust_request(
        &mut self,
        error: &ModelError,
        limit: u64,
        purpose: Purpose<'_>,
        tries: &mut Tries,
    ) -> Option<String> {
        let lower = error.accepted_output.filter(|accepted| {
            // With no limit of ours, the provider assumed one that may be higher than `limit`.
            let is_lower = *accepted < limit || self.output_limit.accepted.is_none();
            is_lower && *accepted >= LEAST_ACCEPTED_OUTPUT && tries.lowerings < MOST_LOWERINGS
        });
        if let Some(lower) = lower {
            tries.lowerings += 1;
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
            ModelErrorKind::Unusable if tries.unusable + 1 < MOST_UNUSABLE => {
                if tries.unusable == 0 && matches!(purpose, Purpose::Turn) {
                    self.conversation.hear(tags::notice(prompts::UNUSABLE), Vec::new());
                }
                tries.unusable += 1;
                Some("Asking again".to_owned())
            }
            _ => None,
        }
    }

    fn announce_retry(&self, tries: &mut Tries, wait: Duration, error: String) {
        tries.failed += 1;
        let wait_ms = wait.as_millis() as u64;
        self.link.publish(EventKind::Retrying { attempt: tries.failed, wait_ms, error });
    }

    /// A sub-agent's parent can act on a failure. An item has none, and must not fail for an outage.
    pub(crate) fn outage(&self, GiveUp { cause, is_general, has_waited }: GiveUp) -> Ending {
        let mut ending = Ending::outage(cause);
        ending.suspends = is_general && (has_waited || self.assignment.kind().map().is_some());
        ending
    }
}
