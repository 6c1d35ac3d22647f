//! The one path that every tool call takes: prepare, hooks, gate, run, hooks.
//!
//! [`Dispatcher::call`] takes all of these steps. `reply_calls.rs` takes them one by one for a
//! model's calls, because the journal must record each call between the gate and the run.

use std::borrow::Cow;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use posse_core::{
    Action, AgentId, Answer, Arguments, CallContext, CallStatus, CancellationToken, Link, Permit,
    Prepared, Question, Ruling, RulingKind, ToolCall, ToolError, ToolOutput, ToolResult, text,
};
use posse_gate::{Call, Gate, Mode, Policy, Verdict};
use posse_workspace::{Scope, Watch};
use serde_json::{Map, Value};

use crate::arguments::tidy;
use crate::delivery::inline_deliveries;
use crate::hooks::nobody_to_ask;
use crate::watching::{scope_of, watched};
use crate::{Kit, TurnLoop};

const PANICKED: &str = "The tool crashed, and its effect is unknown. Try another way.";
/// How often a call is prepared again because its file has changed. When agents race to change one
/// file, one of them wins each round, so this is enough for the most agents that can run.
pub(crate) const MAX_RESTARTS: u32 = 2048;

/// On whose authority a call is made. This decides which of the gate's rules apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Authority {
    /// An agent makes the call, or an extension does within an agent's bounds. All rules apply, and
    /// the user may be asked.
    Agent,
    /// The user asked for the call beforehand, as for the merges of a map. The session's rules and
    /// its mode can still refuse the call, but nobody is asked.
    ApprovedInAdvance,
    /// The host makes the call. Only a deny rule can refuse it.
    Host,
    /// The user typed the call. Nothing refuses it.
    User,
}

/// Takes the calls of one caller through the hooks and the gate, and runs them.
pub struct Dispatcher<'a> {
    /// The turn loop, which holds the session's gate and approver.
    pub shared: &'a TurnLoop,
    /// The caller's tools, hooks and policy.
    pub kit: &'a Kit,
    /// What the tools are told of the caller.
    pub context: &'a CallContext,
    /// On whose authority the calls are made.
    pub authority: Authority,
    /// The caller's name, as it is shown in a question to the user.
    pub name: &'a str,
    /// The link of the caller's task, if it has a task. It tells the budget's clock when the caller
    /// waits for the user.
    pub link: Option<&'a dyn Link>,
}

/// A call that the hooks have let through to the gate.
pub(crate) struct PlannedCall {
    pub prepared: Prepared,
    /// Whether the hooks spare the user a question, or demand one.
    pub ruling: RulingKind,
}

/// A call that has passed the hooks and the gate.
pub(crate) struct ApprovedCall {
    pub prepared: Prepared,
    pub permit: Permit,
    pub was_asked: bool,
    /// Keeps the files that the call may change. [`Dispatcher::watch_files`] sets it.
    pub watch: Option<Watch>,
}

/// Why a call has no output.
pub(crate) struct CallFailure {
    pub status: CallStatus,
    pub message: String,
    /// Whether the call may be prepared and run again. That is so if its input changed after it was
    /// prepared, and the user was not asked about it.
    pub may_restart: bool,
}

impl CallFailure {
    pub fn failed(message: impl Into<String>) -> Self {
        Self { status: CallStatus::Failed, message: message.into(), may_restart: false }
    }

    pub fn refused(message: impl Into<String>) -> Self {
        Self { status: CallStatus::Refused, ..Self::failed(message) }
    }

    pub fn not_run() -> Self {
        Self::failed("Not run: the task was stopped.")
    }
}

impl Dispatcher<'_> {
    /// Makes a call that is not part of a conversation. A failure or a refusal is reported in the
    /// result's status.
    pub async fn call(&self, call: &ToolCall) -> ToolResult {
        let mut outcome = self.approve_and_run(call).await;
        for _ in 0..MAX_RESTARTS {
            if !outcome.as_ref().is_err_and(|failure| failure.may_restart) {
                break;
            }
            outcome = self.approve_and_run(call).await;
        }
        let mut result = match outcome.map(inline_deliveries) {
            Ok(output) => {
                let mut result = ToolResult::new(call, CallStatus::Ok, output.text);
                result.images = output.images;
                result
            }
            Err(failure) => ToolResult::new(call, failure.status, failure.message),
        };
        self.context.cancel.run_until_cancelled(self.run_result_hooks(call, &mut result)).await;
        result
    }

    async fn approve_and_run(&self, call: &ToolCall) -> Result<ToolOutput, CallFailure> {
        let Arguments::Parsed(arguments) = &call.arguments else {
            return Err(CallFailure::failed("The arguments are not an object."));
        };
        let approving = async {
            let planned = self.prepare(call, arguments).await?;
            let decided = self.judge(&call.name, &planned);
            let was_asked = decided.is_none();
            let permit = match decided {
                Some(permit) => permit?,
                None => self.ask(&call.name, &planned).await?,
            };
            let approved =
                ApprovedCall { prepared: planned.prepared, permit, was_asked, watch: None };
            self.watch_files(&call.name, approved).await
        };
        let approved = self.context.cancel.run_until_cancelled(approving).await;
        match approved {
            Some(approved) => approved?.run().await,
            None => Err(CallFailure::not_run()),
        }
    }

    /// Keeps the files that a permitted call may change. What the user or the host does is not a
    /// task's to undo.
    pub(crate) async fn watch_files(
        &self,
        tool: &str,
        mut approved: ApprovedCall,
    ) -> Result<ApprovedCall, CallFailure> {
        if self.authority == Authority::Agent
            && self.shared.parts.checkpoints.is_some()
            && let Some(scope) = scope_of(tool, approved.prepared.action())
        {
            let watching = Box::pin(self.shared.watch(&self.context.workspace, scope, self.link));
            let begun = self.context.cancel.run_until_cancelled(watching).await;
            approved.watch = begun.ok_or_else(CallFailure::not_run)?;
        }
        Ok(approved)
    }

    /// Takes an `action` that no tool has prepared through the hooks and the gate, as if `call` had
    /// asked for it. Nobody is asked.
    pub(crate) async fn approve(&self, call: &ToolCall, action: &Action) -> Result<Permit, String> {
        self.kit.pass_guards(self.context, action).await?;
        if let Some(reason) = self.objection_of_hooks(call, Some(action)).await {
            return Err(reason);
        }
        match self.verdict(&call.name, action) {
            Verdict::Allow(permit) => Ok(permit),
            Verdict::Deny(reason) | Verdict::Ask { unattended: reason, .. } => Err(reason),
        }
    }

    /// Plans a call, and shows it to the hooks.
    pub(crate) async fn prepare(
        &self,
        call: &ToolCall,
        arguments: &Map<String, Value>,
    ) -> Result<PlannedCall, CallFailure> {
        let blocked = |reason| Err(CallFailure::refused(format!("Blocked: {reason}")));
        let mut prepared = self.plan(&call.name, arguments).await;
        let ruling = match &prepared {
            Ok(prepared) => self.kit.ruling_on(self.context, Some(call), prepared.action()).await,
            Err(_) => Ruling::default(),
        };
        if let RulingKind::Deny(reason) = ruling.kind {
            return blocked(reason);
        }
        let mut call = Cow::Borrowed(call);
        if let Some(arguments) = ruling.arguments {
            prepared = Box::pin(self.plan(&call.name, &arguments)).await;
            call.to_mut().arguments = Arguments::Parsed(arguments);
        }
        let action = prepared.as_ref().ok().map(Prepared::action);
        match self.objection_of_hooks(&call, action).await {
            Some(reason) => blocked(reason),
            None => Ok(PlannedCall { prepared: prepared?, ruling: ruling.kind }),
        }
    }

    async fn objection_of_hooks(&self, call: &ToolCall, action: Option<&Action>) -> Option<String> {
        for hooks in self.kit.hooks.iter() {
            if let Some(reason) = hooks.after_tool_call(self.context, call, action).await {
                return Some(reason);
            }
        }
        None
    }

    async fn plan(
        &self,
        name: &str,
        arguments: &Map<String, Value>,
    ) -> Result<Prepared, CallFailure> {
        let Some((spec, tool)) = self.kit.tools.get(name) else {
            if self.authority != Authority::Agent {
                return Err(CallFailure::failed(format!("There is no tool `{name}`.")));
            }
            let offered: Vec<_> = self.kit.tools.specs().iter().map(|spec| &*spec.name).collect();
            let denied = self.shared.parts.gate.denies_wholly(name, name);
            let cause = if denied { ": the user's deny rule forbids it" } else { "" };
            return Err(CallFailure::refused(format!(
                "Refused: you have no tool `{}`{cause}. Your tools: {}.",
                text::one_line(name, 80),
                if offered.is_empty() { "none".to_owned() } else { offered.join(", ") }
            )));
        };
        let prepared = tool.prepare(tidy(arguments, &spec.parameters, tool), self.context);
        catch_panic(prepared).await.map_err(|error| CallFailure::failed(error.to_string()))
    }

    /// Passes a call's result to the hooks, which may change it.
    pub(crate) async fn run_result_hooks(&self, call: &ToolCall, result: &mut ToolResult) {
        for hooks in self.kit.hooks.iter() {
            let mut watch = None;
            if result.status == CallStatus::Ok && hooks.may_change_files(self.context, Some(call)) {
                let folder = &self.context.workspace;
                watch = Box::pin(self.shared.watch(folder, Scope::Anything, self.link)).await;
            }
            watched(watch, hooks.after_tool_result(self.context, call, result)).await;
            // A hook must not change the id, as providers refuse a call that has no result.
            result.call_id.clone_from(&call.id);
        }
    }

    /// The gate's decision, or `None` if the user is to be asked.
    pub(crate) fn judge(
        &self,
        tool: &str,
        planned: &PlannedCall,
    ) -> Option<Result<Permit, CallFailure>> {
        match self.verdict_with_ruling(tool, planned) {
            Verdict::Allow(permit) => Some(Ok(permit)),
            Verdict::Ask { .. } if self.shared.parts.approver.is_some() => None,
            Verdict::Deny(reason) | Verdict::Ask { unattended: reason, .. } => {
                Some(Err(CallFailure::refused(reason)))
            }
        }
    }

    /// Hooks can add a question or answer one, but they cannot undo a refusal.
    fn verdict_with_ruling(&self, tool: &str, planned: &PlannedCall) -> Verdict {
        let gate = &self.shared.parts.gate;
        let action = planned.prepared.action();
        match (self.verdict(tool, action), &planned.ruling) {
            (refused @ Verdict::Deny(_), _) => refused,
            (_, RulingKind::Ask(reason)) => Verdict::Ask {
                proposed: Vec::new(),
                unattended: format!("Blocked: {}", nobody_to_ask(reason)),
            },
            (Verdict::Ask { .. }, RulingKind::Allow) if self.hooks_may_approve(action) => {
                Verdict::Allow(gate.permit_if_approved(&self.kit.policy, action))
            }
            (verdict, _) => verdict,
        }
    }

    /// A script knows nothing of the sandbox or of read-only agents, so it cannot lift those bounds.
    fn hooks_may_approve(&self, action: &Action) -> bool {
        let is_read_only =
            self.kit.policy.is_read_only() || self.shared.parts.gate.mode() == Mode::Plan;
        !is_read_only
            && !matches!(action, Action::Command { escalate: true, .. } | Action::Input { .. })
    }

    fn verdict(&self, tool: &str, action: &Action) -> Verdict {
        let call = Call { tool, action, workspace: &self.context.workspace };
        self.authority.verdict(&self.shared.parts.gate, &self.kit.policy, &call)
    }

    /// Asks the user. Only this caller waits, and the question is withdrawn if another answer or a
    /// change of mode settles it meanwhile.
    pub(crate) async fn ask(
        &self,
        tool: &str,
        planned: &PlannedCall,
    ) -> Result<Permit, CallFailure> {
        let action = planned.prepared.action();
        let _asking = self.link.map(AskingGuard::begin);
        let parts = &self.shared.parts;
        // Listen before asking the gate, so that no change of the rules is missed.
        let mut rules_changed = pin!(self.shared.rules_changed.notified());
        let (proposed, approver) = match (self.verdict_with_ruling(tool, planned), &parts.approver)
        {
            (Verdict::Ask { proposed, .. }, Some(approver)) => (proposed, approver),
            (Verdict::Allow(permit), _) => return Ok(permit),
            (Verdict::Deny(reason) | Verdict::Ask { unattended: reason, .. }, _) => {
                return Err(CallFailure::refused(reason));
            }
        };
        // An internal action has nothing to show, and only a hook asks about one.
        let shown = match (action, &planned.ruling) {
            (Action::Internal, RulingKind::Ask(reason)) => {
                Action::Other { summary: reason.clone() }
            }
            _ => action.clone(),
        };
        let mut question = Question::new(self.context.agent, self.name, tool, shown);
        question.proposed_rules = proposed.iter().map(ToString::to_string).collect();
        let call = Call { tool, action, workspace: &self.context.workspace };
        question.offers_all_edits = parts.gate.would_allow_with_all_edits(&self.kit.policy, &call);
        let settled = CancellationToken::new();
        let mut asked = approver.ask_until(question, &settled);
        let mut by_new_rules = None;
        let answer = loop {
            tokio::select! {
                biased;
                () = &mut rules_changed, if by_new_rules.is_none() => {}
                answer = &mut asked => break answer,
            }
            rules_changed.set(self.shared.rules_changed.notified());
            by_new_rules = self.judge(tool, planned);
            if by_new_rules.is_some() {
                settled.cancel();
            }
        };
        // An answer that came before the withdrawal counts, whatever the new rules say.
        let Some(answer) = answer else {
            return by_new_rules.unwrap_or_else(|| Err(CallFailure::not_run()));
        };
        let permit = parts.gate.permit_if_approved(&self.kit.policy, action);
        match answer {
            Answer::Yes => {}
            Answer::YesForSession => {
                parts.gate.allow_for_session(&proposed);
                self.shared.rules_changed.notify_waiters();
            }
            Answer::YesForAllEdits => {
                parts.gate.set_allows_edits(true);
                self.shared.rules_changed.notify_waiters();
            }
            Answer::No(reason) if !reason.trim().is_empty() => {
                return Err(CallFailure::refused(format!("The user refused this call: {reason}")));
            }
            _ => {
                return Err(CallFailure::refused(
                    "The user refused this call. Do not try it again.",
                ));
            }
        }
        Ok(permit)
    }
}

impl ApprovedCall {
    /// Starts the call now, so that neighbours start in order. The future waits for its end.
    pub fn run(self) -> impl Future<Output = Result<ToolOutput, CallFailure>> + use<> {
        let Self { prepared, permit, was_asked, watch } = self;
        let started = std::panic::catch_unwind(AssertUnwindSafe(|| prepared.run(permit)));
        let started = started.map_err(|_| {
            tracing::warn!("a tool panicked as it started");
            CallFailure::failed(PANICKED)
        });
        async move {
            watched(watch, catch_panic(started?)).await.map_err(|error| CallFailure {
                may_restart: error.is_stale() && !was_asked,
                ..CallFailure::failed(error.to_string())
            })
        }
    }
}

impl Authority {
    fn verdict(self, gate: &Gate, policy: &Policy, call: &Call) -> Verdict {
        match self {
            Self::Agent => gate.judge_under(policy, call),
            Self::ApprovedInAdvance => gate.judge_as_approved(call),
            Self::Host => gate.judge_by_deny_rules(call),
            Self::User => Verdict::Allow(Permit::unchecked()),
        }
    }
}

impl TurnLoop {
    /// The context of the calls that `agent` makes with `kit`.
    pub fn context(&self, agent: AgentId, kit: &Kit, authority: Authority) -> CallContext {
        let mut context = CallContext::new(agent, kit.workspace.clone());
        context.takes_images = kit.model.info().takes_images;
        let gate = self.parts.gate.clone();
        let policy = kit.policy.clone();
        let workspace = kit.workspace.clone();
        context.may_read = Arc::new(move |tool, path| {
            let action = &Action::Read { path: path.to_owned() };
            let call = Call { tool, action, workspace: &workspace };
            matches!(authority.verdict(&gate, &policy, &call), Verdict::Allow(_))
        });
        context
    }
}

/// While this guard lives, the budget's clock knows that an agent waits for the user.
pub(crate) struct AskingGuard<'a>(&'a dyn Link);

impl<'a> AskingGuard<'a> {
    pub fn begin(link: &'a dyn Link) -> Self {
        link.set_asking(true);
        Self(link)
    }
}

impl Drop for AskingGuard<'_> {
    fn drop(&mut self) {
        self.0.set_asking(false);
    }
}

async fn catch_panic<T>(work: impl Future<Output = Result<T, ToolError>>) -> Result<T, ToolError> {
    match AssertUnwindSafe(work).catch_unwind().await {
        Ok(result) => result,
        Err(_) => {
            // The panic's message is not logged, because it may quote the call's arguments.
            tracing::warn!("a tool panicked");
            Err(ToolError::new(PANICKED))
        }
    }
}
