//! The calls of one reply: which of them overlap, and what the journal records between the
//! dispatcher's steps.

use std::ops::Range;
use std::time::Duration;

use futures_util::future::join_all;
use posse_core::stored::Note;
use posse_core::time_limit::sleep_awake;
use posse_core::{
    Action, Arguments, CallStatus, Ending, Overlap, Permit, Prepared, Reply, StopReason, ToolCall,
    ToolOutput, ToolResult,
};
use tokio::time::Instant;
use tracing::Instrument;

use crate::conversation::{INTERRUPTED, LastReply};
use crate::delivery;
use crate::dispatcher::{
    ApprovedCall, AskingGuard, Authority, CallFailure, Dispatcher, MAX_RESTARTS,
};
use crate::task::Task;

/// How long a call may take to wind down once its agent is stopped.
const STOP_GRACE: Duration = Duration::from_secs(3);
/// A call to the runtime that took this long was waiting for other agents, so it does not count as
/// a repeat.
const REAL_WAIT: Duration = Duration::from_secs(1);

/// Returns the message for the model if `call` is cut off or is not valid JSON.
pub(crate) fn malformed_call_message(reply: &Reply, call: &ToolCall) -> Option<String> {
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
    /// Runs the calls of the `last` reply that have no result yet. Each gets exactly one, in order.
    pub(crate) async fn run_calls(&mut self, last: &LastReply) -> Result<(), Ending> {
        let reply = &*last.reply;
        let mut start = last.returned;
        self.update_task_view();
        let tools = self.kit.tools.clone();
        let together = |one: &ToolCall, next: &ToolCall| {
            let overlap = tools.overlap(one);
            !matches!(overlap, Overlap::Never | Overlap::Waits) && overlap == tools.overlap(next)
        };
        for group in reply.calls[start..].chunk_by(together) {
            let began = Instant::now();
            self.run_group(last, start..start + group.len()).await?;
            let may_wait = matches!(tools.overlap(&group[0]), Overlap::Spawns | Overlap::Waits);
            if may_wait && began.elapsed() >= REAL_WAIT {
                self.stuck_detector.repeats = 0;
            }
            start += group.len();
        }
        Ok(())
    }

    /// Runs calls that may overlap: approves each, records that they begin, runs them together, and
    /// adds their results.
    async fn run_group(&mut self, last: &LastReply, group: Range<usize>) -> Result<(), Ending> {
        let reply = &*last.reply;
        let calls = &reply.calls[group.clone()];
        let mut approved = Vec::with_capacity(calls.len());
        for position in group.clone() {
            approved.push(self.approve_call(last, position).await?);
        }
        for position in group.clone() {
            self.conversation.begin_call(position);
        }
        self.link.commit(self.conversation.take_unrecorded()).await?;

        let files_of = |approved: &Result<ApprovedCall, CallFailure>| match approved {
            Ok(approved) => self.instruction_files_for(approved.prepared.action()),
            Err(_) => Vec::new(),
        };
        let instruction_files: Vec<_> = approved.iter().map(files_of).collect();
        let running: Vec<_> = approved
            .into_iter()
            .zip(calls)
            .map(|(approved, call)| self.start(approved, call))
            .collect();
        let mut outcomes = join_all(running).await;
        for (outcome, position) in outcomes.iter_mut().zip(group) {
            for _ in 0..MAX_RESTARTS {
                if !outcome.as_ref().is_err_and(|failure| failure.may_restart) {
                    break;
                }
                let approved = self.approve_call(last, position).await?;
                *outcome = self.start(approved, &reply.calls[position]).await;
            }
        }

        let delivered = outcomes.iter().flatten().flat_map(|output| &output.delivers);
        let max_body = self.result_space.share(delivered);
        for ((outcome, call), files) in outcomes.into_iter().zip(calls).zip(instruction_files) {
            let (status, ToolOutput { text, images, delivers, .. }) = match outcome {
                Ok(output) => (CallStatus::Ok, output),
                Err(failure) => (failure.status, failure.message.into()),
            };
            let mut text = delivery::compose(&delivers, max_body, text);
            // The conversation keeps this for long.
            text.shrink_to_fit();
            let mut result = ToolResult::new(call, status, text);
            result.images = images;
            if malformed_call_message(reply, call).is_none() {
                self.context
                    .cancel
                    .run_until_cancelled(self.dispatcher().run_result_hooks(call, &mut result))
                    .await;
            }
            self.add_instructions(&files, &mut result);
            self.conversation.add_result(result, delivers.iter().map(|item| item.id).collect());
        }
        Ok(())
    }

    /// Prepares a call and takes it through the gate. The outer error ends the task. The inner
    /// error fails only this call.
    async fn approve_call(
        &mut self,
        last: &LastReply,
        position: usize,
    ) -> Result<Result<ApprovedCall, CallFailure>, Ending> {
        let reply = &*last.reply;
        let call = &reply.calls[position];
        let is_repeatable = self.kit.tools.is_repeatable(call);
        self.context.place = Some((self.assignment.task, self.assignment.turns, position));
        if position < last.begun && !is_repeatable {
            return Ok(self.collect(call).await.ok_or_else(|| CallFailure::failed(INTERRUPTED)));
        }
        let control =
            if is_repeatable { self.link.control_once(position) } else { self.link.control() };
        self.context.control = Some(control);
        let cancel = self.context.cancel.clone();
        let fault = malformed_call_message(reply, call);
        let arguments = match &call.arguments {
            Arguments::Parsed(arguments) if fault.is_none() => arguments,
            _ => return Ok(Err(CallFailure::failed(fault.unwrap_or_default()))),
        };
        let planned =
            match cancel.run_until_cancelled(self.dispatcher().prepare(call, arguments)).await {
                Some(Ok(planned)) => planned,
                Some(Err(failure)) => return Ok(Err(failure)),
                None => return Ok(Err(CallFailure::not_run())),
            };
        let mut was_asked = false;
        let permitted = match self.dispatcher().judge(&call.name, &planned) {
            // The call had its effect in an earlier attempt, under the rules of that time. Running
            // it again only returns the recorded reply.
            _ if is_repeatable && self.assignment.served.contains(&position) => {
                let gate = &self.shared.parts.gate;
                Ok(gate.permit_if_approved(&self.kit.policy, planned.prepared.action()))
            }
            Some(decided) => decided,
            None => {
                // A person may take hours, so what has happened is recorded first.
                self.link.commit(self.conversation.take_unrecorded()).await?;
                was_asked = true;
                let answered =
                    cancel.run_until_cancelled(self.dispatcher().ask(&call.name, &planned)).await;
                answered.unwrap_or_else(|| Err(CallFailure::not_run()))
            }
        };
        let permit = match permitted {
            Ok(permit) => permit,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let approved = ApprovedCall { prepared: planned.prepared, permit, was_asked, watch: None };
        Ok(self.dispatcher().watch_files(&call.name, approved).await)
    }

    /// A call that only gives the result of `call`, if that finished on a worker despite a crash here.
    async fn collect(&self, call: &ToolCall) -> Option<ApprovedCall> {
        let (_, tool) = self.kit.tools.get(&call.name)?;
        let result = self.context.cancel.run_until_cancelled(tool.collect(&self.context)).await??;
        let prepared = Prepared::new(Action::Internal, |_| async { result });
        Some(ApprovedCall { prepared, permit: Permit::unchecked(), was_asked: false, watch: None })
    }

    fn dispatcher(&self) -> Dispatcher<'_> {
        Dispatcher {
            shared: self.shared,
            kit: &self.kit,
            context: &self.context,
            authority: Authority::Agent,
            name: &self.assignment.spec.name,
            link: Some(&*self.link),
        }
    }

    /// Starts a call now, so that neighbouring calls start in order. The future waits for its end.
    fn start(
        &self,
        approved: Result<ApprovedCall, CallFailure>,
        call: &ToolCall,
    ) -> impl Future<Output = Result<ToolOutput, CallFailure>> + use<> {
        let cancel = self.context.cancel.clone();
        let started = approved.and_then(|approved| {
            if cancel.is_cancelled() {
                return Err(CallFailure::not_run());
            }
            let change = match approved.prepared.action() {
                Action::Edit { diff, .. } => {
                    Some(Note::Edited { call: call.id.clone(), diff: diff.clone() })
                }
                _ => None,
            };
            Ok((approved.run(), change))
        });
        let span = tracing::info_span!("tool", name = call.name);
        let link = self.link.clone();
        let asks_the_user = self.kit.tools.asks_the_user(&call.name);
        async move {
            let (running, change) = started?;
            let _asking = asks_the_user.then(|| AskingGuard::begin(&*link));
            let overdue = async {
                cancel.cancelled().await;
                sleep_awake(STOP_GRACE).await;
            };
            let output = tokio::select! {
                biased;
                outcome = running => outcome?,
                () = overdue => {
                    tracing::debug!("a tool did not end in time after its agent was stopped");
                    return Err(CallFailure::failed("Interrupted: its effect is unknown."));
                }
            };
            if let Some(change) = change {
                link.note(change);
            }
            for agent in &output.merged {
                link.note(Note::Merged(*agent));
            }
            Ok(output)
        }
        .instrument(span)
    }
}
