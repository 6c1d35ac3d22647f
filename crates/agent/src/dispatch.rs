//! The one path that every call takes: prepare, gate, record, run.

use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use posse_core::{
    Action, Answer, Arguments, CallStatus, Ending, EventKind, Link, Overlap, Permit, Prepared,
    Question, Reply, StopReason, ToolCall, ToolError, ToolOutput, ToolResult, text,
};
use posse_gate::{Call, Verdict};
use tokio::time::{Instant, sleep};
use tracing::Instrument;

use crate::conversation::INTERRUPTED;
use crate::turn::Task;
use crate::{delivery, toolbox};

/// How long a call may take to wind down once its agent is stopped.
const STOP_GRACE: Duration = Duration::from_secs(3);
/// Each round of rivals for one file has a winner, so this covers the most agents that can run.
const MAX_FRESH_STARTS: u32 = 2048;
/// A call to the runtime that took this long was waiting for others, not going in circles.
const REAL_WAIT: Duration = Duration::from_secs(1);

struct Failure {
    status: CallStatus,
    message: String,
    /// What the call was prepared from has changed, and nobody was asked about it.
    may_start_afresh: bool,
}

struct Cleared {
    prepared: Prepared,
    permit: Permit,
    was_asked: bool,
}

impl Failure {
    fn failed(message: impl Into<String>) -> Self {
        Self { status: CallStatus::Failed, message: message.into(), may_start_afresh: false }
    }

    fn refused(message: impl Into<String>) -> Self {
        Self { status: CallStatus::Refused, ..Self::failed(message) }
    }

    fn not_run() -> Self {
        Self::failed("Not run: the task was stopped.")
    }
}

/// Why a call is not what the model meant to write, if it is not.
pub(crate) fn garbled(reply: &Reply, call: &ToolCall) -> Option<String> {
    match &call.arguments {
        // Arguments that parse may still lack their end, and later calls are missing altogether.
        _ if reply.stop == StopReason::Length => Some(
            "Not run: your reply was cut off at the output limit. Send the call again, and split \
             large content over several calls."
                .to_owned(),
        ),
        Arguments::Malformed(cause) => Some(format!(
            "Not run: the arguments are not a complete JSON object ({cause}). Send the call \
             again, and split large content over several calls."
        )),
        Arguments::Parsed(_) => None,
    }
}

impl Task<'_> {
    /// Gives every call of `reply` from `start` on exactly one result, in order.
    pub(crate) async fn dispatch(&mut self, reply: &Reply, mut start: usize) -> Result<(), Ending> {
        let tools = self.kit.tools.clone();
        let together = |one: &ToolCall, next: &ToolCall| {
            let overlap = tools.overlap(one);
            !matches!(overlap, Overlap::Never | Overlap::Waits) && overlap == tools.overlap(next)
        };
        for group in reply.calls[start..].chunk_by(together) {
            let began = Instant::now();
            self.dispatch_group(reply, start..start + group.len()).await?;
            let may_wait = matches!(tools.overlap(&group[0]), Overlap::Spawns | Overlap::Waits);
            if may_wait && began.elapsed() >= REAL_WAIT {
                self.repeats = 0;
            }
            start += group.len();
        }
        Ok(())
    }

    async fn dispatch_group(&mut self, reply: &Reply, group: Range<usize>) -> Result<(), Ending> {
        let calls = &reply.calls[group.clone()];
        let mut cleared = Vec::with_capacity(calls.len());
        for position in group.clone() {
            cleared.push(self.clear(reply, position).await?);
        }
        group.clone().for_each(|position| self.conversation.begin_call(position));
        self.link.commit(self.conversation.take_unrecorded()).await?;

        let running: Vec<_> =
            cleared.into_iter().zip(calls).map(|(c, call)| self.start(c, call)).collect();
        let mut outcomes = join_all(running).await;
        for (outcome, position) in outcomes.iter_mut().zip(group) {
            for _ in 0..MAX_FRESH_STARTS {
                if !outcome.as_ref().is_err_and(|failure| failure.may_start_afresh) {
                    break;
                }
                let cleared = self.clear(reply, position).await?;
                *outcome = self.start(cleared, &reply.calls[position]).await;
            }
        }

        let delivered = outcomes.iter().flatten().flat_map(|output| &output.delivers);
        let max_body = self.room.share(delivered);
        for (outcome, call) in outcomes.into_iter().zip(calls) {
            let (status, ToolOutput { text, images, delivers, .. }) = match outcome {
                Ok(output) => (CallStatus::Ok, output),
                Err(failure) => (failure.status, failure.message.into()),
            };
            let text = delivery::compose(&delivers, max_body, text);
            let mut result = ToolResult::new(call, status, text);
            result.images = images;
            self.conversation.add_result(result, delivers.iter().map(|item| item.id).collect());
        }
        Ok(())
    }

    /// Prepares a call and takes it through the gate.
    async fn clear(
        &mut self,
        reply: &Reply,
        position: usize,
    ) -> Result<Result<Cleared, Failure>, Ending> {
        let call = &reply.calls[position];
        let is_repeatable = self.kit.tools.is_repeatable(call);
        if position < self.begun_before && !is_repeatable {
            return Ok(Err(Failure::failed(INTERRUPTED)));
        }
        let control =
            if is_repeatable { self.link.control_once(position) } else { self.link.control() };
        self.context.control = Some(control);
        let cancel = self.context.cancel.clone();
        let prepared = match cancel.run_until_cancelled(self.prepare(reply, call)).await {
            Some(Ok(prepared)) => prepared,
            Some(Err(failure)) => return Ok(Err(failure)),
            None => return Ok(Err(Failure::not_run())),
        };
        let permitted = match self.judge(call, &prepared) {
            // It has had its effect, under the rules of that time, and only gets its reply again.
            _ if is_repeatable && self.assignment.served.contains(&position) => {
                Ok((Permit::grant(), false))
            }
            Verdict::Allow(permit) => Ok((permit, false)),
            Verdict::Deny(reason) => Err(Failure::refused(reason)),
            Verdict::Ask { unattended, .. } if self.shared.parts.approver.is_none() => {
                Err(Failure::refused(unattended))
            }
            Verdict::Ask { .. } => {
                // A person may take hours, so what has happened is recorded first.
                self.link.commit(self.conversation.take_unrecorded()).await?;
                let answered = cancel.run_until_cancelled(self.ask(call, &prepared)).await;
                answered.unwrap_or_else(|| Err(Failure::not_run())).map(|permit| (permit, true))
            }
        };
        Ok(permitted.map(|(permit, was_asked)| Cleared { prepared, permit, was_asked }))
    }

    async fn prepare(&self, reply: &Reply, call: &ToolCall) -> Result<Prepared, Failure> {
        let (None, Arguments::Parsed(arguments)) = (garbled(reply, call), &call.arguments) else {
            return Err(Failure::failed(garbled(reply, call).unwrap_or_default()));
        };
        let Some((spec, tool)) = self.kit.tools.get(&call.name) else {
            let offered: Vec<_> = self.kit.tools.specs().iter().map(|spec| &*spec.name).collect();
            let denied = self.shared.parts.gate.denies_wholly(&call.name, &call.name);
            let cause = if denied { ": the user's deny rule forbids it" } else { "" };
            return Err(Failure::refused(format!(
                "Refused: you have no tool `{}`{cause}. Your tools: {}.",
                text::one_line(&call.name, 80),
                if offered.is_empty() { "none".to_owned() } else { offered.join(", ") }
            )));
        };
        let prepared = tool.prepare(toolbox::tidy(arguments, &spec.parameters), &self.context);
        catch_panic(prepared).await.map_err(|error| Failure::failed(error.to_string()))
    }

    fn judge(&self, call: &ToolCall, prepared: &Prepared) -> Verdict {
        let (tool, action, workspace) = (&*call.name, prepared.action(), &*self.kit.workspace);
        self.shared.parts.gate.judge_under(&self.kit.policy, &Call { tool, action, workspace })
    }

    async fn ask(&self, call: &ToolCall, prepared: &Prepared) -> Result<Permit, Failure> {
        let _one_at_a_time = self.shared.asking.lock().await;
        // An answer that was given meanwhile may have settled this question too.
        let (proposed, approver) = match (self.judge(call, prepared), &self.shared.parts.approver) {
            (Verdict::Ask { proposed, .. }, Some(approver)) => (proposed, approver),
            (Verdict::Allow(permit), _) => return Ok(permit),
            (Verdict::Deny(reason) | Verdict::Ask { unattended: reason, .. }, _) => {
                return Err(Failure::refused(reason));
            }
        };
        let (agent, name) = (self.assignment.agent, &self.assignment.spec.name);
        let mut question = Question::new(agent, name, &call.name, prepared.action().clone());
        question.proposed_rules = proposed.iter().map(ToString::to_string).collect();
        let permit = self.shared.parts.gate.permit_if_approved(&self.kit.policy, prepared.action());
        let _asking = Asking::begin(&*self.link);
        match approver.ask(question).await {
            Answer::Yes => {}
            Answer::YesForSession => self.shared.parts.gate.allow_for_session(&proposed),
            Answer::No(reason) if !reason.trim().is_empty() => {
                return Err(Failure::refused(format!("The user refused this call: {reason}")));
            }
            _ => return Err(Failure::refused("The user refused this call. Do not try it again.")),
        }
        Ok(permit)
    }

    /// Starts a call now, so that neighbours start in order, and gives the wait for its end.
    fn start(
        &self,
        cleared: Result<Cleared, Failure>,
        call: &ToolCall,
    ) -> impl Future<Output = Result<ToolOutput, Failure>> + use<> {
        let cancel = self.context.cancel.clone();
        let started = cleared.and_then(|Cleared { prepared, permit, was_asked }| {
            if cancel.is_cancelled() {
                return Err(Failure::not_run());
            }
            let change = match prepared.action() {
                Action::Edit { diff, .. } | Action::Merge { diff, .. } => {
                    Some(EventKind::Changed { call: call.id.clone(), diff: diff.clone() })
                }
                _ => None,
            };
            let running = std::panic::catch_unwind(AssertUnwindSafe(|| prepared.run(permit)));
            Ok((running.map_err(|_| Failure::failed(PANICKED))?, was_asked, change))
        });
        let span = tracing::info_span!("tool", name = call.name);
        let (link, asks) = (self.link.clone(), self.kit.tools.asks_the_user(&call.name));
        async move {
            let (running, was_asked, change) = started?;
            let _asking = asks.then(|| Asking::begin(&*link));
            let overdue = async {
                cancel.cancelled().await;
                sleep(STOP_GRACE).await;
            };
            let output = tokio::select! {
                biased;
                ran = catch_panic(running) => ran.map_err(|error| Failure {
                    may_start_afresh: error.is_stale() && !was_asked,
                    ..Failure::failed(error.to_string())
                }),
                () = overdue => Err(Failure::failed("Interrupted: its effect is unknown.")),
            }?;
            change.into_iter().for_each(|change| link.publish(change));
            Ok(output)
        }
        .instrument(span)
    }
}

/// Stops the budget's clock for as long as it lives.
struct Asking<'a>(&'a dyn Link);

impl<'a> Asking<'a> {
    fn begin(link: &'a dyn Link) -> Self {
        link.set_asking(true);
        Self(link)
    }
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        self.0.set_asking(false);
    }
}

const PANICKED: &str = "The tool crashed, and its effect is unknown. Try another way.";

async fn catch_panic<T>(work: impl Future<Output = Result<T, ToolError>>) -> Result<T, ToolError> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| Err(ToolError::new(PANICKED)))
}
