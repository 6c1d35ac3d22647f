//! Who makes a call, and the way from its arguments to its permit.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use posse_core::{
    Action, AgentId, Answer, CallContext, CallStatus, Link, Permit, Prepared, Question, ToolCall,
    ToolError, ToolResult, text,
};
use posse_gate::{Call, Verdict};
use serde_json::{Map, Value};

use crate::{Kit, TurnLoop, tidy};

pub(crate) const PANICKED: &str = "The tool crashed, and its effect is unknown. Try another way.";

/// An agent, or an extension that acts within an agent's bounds.
pub(crate) struct Caller<'a> {
    pub shared: &'a TurnLoop,
    pub kit: &'a Kit,
    pub context: &'a CallContext,
    /// What a question calls it.
    pub name: &'a str,
    pub link: Option<&'a dyn Link>,
}

pub(crate) struct Failure {
    pub status: CallStatus,
    pub message: String,
    /// What the call was prepared from has changed, and nobody was asked about it.
    pub may_start_afresh: bool,
}

impl Failure {
    pub fn failed(message: impl Into<String>) -> Self {
        Self { status: CallStatus::Failed, message: message.into(), may_start_afresh: false }
    }

    pub fn refused(message: impl Into<String>) -> Self {
        Self { status: CallStatus::Refused, ..Self::failed(message) }
    }

    pub fn not_run() -> Self {
        Self::failed("Not run: the task was stopped.")
    }
}

impl Caller<'_> {
    /// Plans a call, and shows it to the hooks.
    pub async fn prepare(
        &self,
        call: &ToolCall,
        arguments: &Map<String, Value>,
    ) -> Result<Prepared, Failure> {
        let prepared = self.plan(&call.name, arguments).await;
        for hooks in self.kit.hooks.iter() {
            if let Some(reason) = hooks
                .after_tool_call(self.context, call, prepared.as_ref().ok().map(Prepared::action))
                .await
            {
                return Err(Failure::refused(format!("Blocked: {reason}")));
            }
        }
        prepared
    }

    async fn plan(&self, name: &str, arguments: &Map<String, Value>) -> Result<Prepared, Failure> {
        let Some((spec, tool)) = self.kit.tools.get(name) else {
            let offered: Vec<_> = self.kit.tools.specs().iter().map(|spec| &*spec.name).collect();
            let denied = self.shared.parts.gate.denies_wholly(name, name);
            let cause = if denied { ": the user's deny rule forbids it" } else { "" };
            return Err(Failure::refused(format!(
                "Refused: you have no tool `{}`{cause}. Your tools: {}.",
                text::one_line(name, 80),
                if offered.is_empty() { "none".to_owned() } else { offered.join(", ") }
            )));
        };
        let prepared = tool.prepare(tidy(arguments, &spec.parameters, tool), self.context);
        catch_panic(prepared).await.map_err(|error| Failure::failed(error.to_string()))
    }

    pub async fn show_result(&self, call: &ToolCall, result: &mut ToolResult) {
        for hooks in self.kit.hooks.iter() {
            hooks.after_tool_result(self.context, call, result).await;
            // Providers refuse a conversation in which a call has no result.
            result.call_id.clone_from(&call.id);
        }
    }

    /// The gate's decision, or `None` if the user is to be asked.
    pub fn judge(&self, tool: &str, action: &Action) -> Option<Result<Permit, Failure>> {
        match self.verdict(tool, action) {
            Verdict::Allow(permit) => Some(Ok(permit)),
            Verdict::Ask { .. } if self.shared.parts.approver.is_some() => None,
            Verdict::Deny(reason) | Verdict::Ask { unattended: reason, .. } => {
                Some(Err(Failure::refused(reason)))
            }
        }
    }

    fn verdict(&self, tool: &str, action: &Action) -> Verdict {
        self.shared
            .parts
            .gate
            .judge_under(&self.kit.policy, &Call { tool, action, workspace: &self.kit.workspace })
    }

    pub async fn ask(&self, tool: &str, action: &Action) -> Result<Permit, Failure> {
        let (_one_at_a_time, parts) = (self.shared.asking.lock().await, &self.shared.parts);
        // An answer that was given meanwhile may have settled this question too.
        let (proposed, approver) = match (self.verdict(tool, action), &parts.approver) {
            (Verdict::Ask { proposed, .. }, Some(approver)) => (proposed, approver),
            (Verdict::Allow(permit), _) => return Ok(permit),
            (Verdict::Deny(reason) | Verdict::Ask { unattended: reason, .. }, _) => {
                return Err(Failure::refused(reason));
            }
        };
        let mut question = Question::new(self.context.agent, self.name, tool, action.clone());
        question.proposed_rules = proposed.iter().map(ToString::to_string).collect();
        let permit = parts.gate.permit_if_approved(&self.kit.policy, action);
        let _asking = self.link.map(Asking::begin);
        match approver.ask(question).await {
            Answer::Yes => {}
            Answer::YesForSession => parts.gate.allow_for_session(&proposed),
            Answer::No(reason) if !reason.trim().is_empty() => {
                return Err(Failure::refused(format!("The user refused this call: {reason}")));
            }
            _ => return Err(Failure::refused("The user refused this call. Do not try it again.")),
        }
        Ok(permit)
    }
}

impl TurnLoop {
    /// The context of the calls that `agent` makes with `kit`.
    pub fn context(&self, agent: AgentId, kit: &Kit) -> CallContext {
        let mut context = CallContext::new(agent, kit.workspace.clone());
        context.takes_images = kit.model.info().takes_images;
        let (gate, policy, workspace) =
            (self.parts.gate.clone(), kit.policy.clone(), kit.workspace.clone());
        context.may_read = Arc::new(move |tool, path| {
            let action = &Action::Read { path: path.to_owned() };
            matches!(
                gate.judge_under(&policy, &Call { tool, action, workspace: &workspace }),
                Verdict::Allow(_)
            )
        });
        context
    }
}

/// Stops the budget's clock for as long as it lives.
pub(crate) struct Asking<'a>(&'a dyn Link);

impl<'a> Asking<'a> {
    pub fn begin(link: &'a dyn Link) -> Self {
        link.set_asking(true);
        Self(link)
    }
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        self.0.set_asking(false);
    }
}

pub(crate) async fn catch_panic<T>(
    work: impl Future<Output = Result<T, ToolError>>,
) -> Result<T, ToolError> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| Err(ToolError::new(PANICKED)))
}
