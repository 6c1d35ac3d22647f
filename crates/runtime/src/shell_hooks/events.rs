//! When each event's hooks run, and what their replies do.

use posse_config::hooks::HookEvent::{PostToolUse, PreToolUse, SessionStart, UserPromptSubmit};
use posse_core::{
    Action, AgentId, CallContext, CallStatus, Hooks, Ruling, RulingKind, ToolCall, ToolResult,
    async_trait, tags, text,
};
use serde_json::json;

use super::ShellHooks;
use super::reply::Reply;
use super::view::{CallView, views_of};

#[async_trait]
impl Hooks for ShellHooks {
    fn applies_to(&self, persona: &str) -> bool {
        self.is_session_wide() || self.agent_type.as_deref() == Some(&persona.to_lowercase())
    }

    async fn before_user_message(&self, text: String) -> Result<String, String> {
        self.start_session().await;
        let context = self.main_context();
        let hooks = self.bound(AgentId::MAIN, UserPromptSubmit).collect();
        let fields = json!({"prompt": tags::without_attachments(&text)});
        let replies = self.run(hooks, UserPromptSubmit, &context, fields).await;
        match replies.iter().find_map(|reply| reply.stop.as_ref().or(reply.block.as_ref())) {
            Some(reason) => return Err(format!("a hook blocked the message: {reason}")),
            None => self.keep_notices(AgentId::MAIN, &replies),
        }
        Ok(text)
    }

    async fn take_notices(&self, context: &CallContext) -> Vec<String> {
        // A map and a resumed task begin with no message from the user.
        self.start_session().await;
        let mut agents = self.agents.lock();
        let state = agents.get_mut(&context.agent);
        state.map(|state| std::mem::take(&mut state.notices)).unwrap_or_default()
    }

    async fn rule_on(
        &self,
        context: &CallContext,
        call: Option<&ToolCall>,
        action: &Action,
    ) -> Ruling {
        let mut ruling = Ruling::default();
        // A map's check is not the doing of its items, so the guards of their type leave it alone.
        let is_check = call.is_none() && matches!(action, Action::Command { .. });
        let has_hooks = self.hooks.iter().any(|hook| hook.event.is_about_a_call());
        if !has_hooks || (is_check && !self.is_session_wide()) {
            return ruling;
        }
        let mut views = views_of(call, action, &context.workspace);
        let mut is_all_allowed = true;
        for view in &mut views {
            let of_view = self.rule_on_view(context, call, view).await;
            is_all_allowed &= of_view.kind == RulingKind::Allow;
            ruling.add(of_view);
            if matches!(ruling.kind, RulingKind::Deny(_)) {
                return ruling;
            }
        }
        if ruling.kind == RulingKind::Allow && !is_all_allowed {
            ruling.kind = RulingKind::Neutral;
        }
        // The hooks saw the results of a merge's edits where those were made.
        if let Some(call) = call.filter(|_| !matches!(action, Action::Merge { .. })) {
            views.retain(|view| !self.for_call(context, PostToolUse, view).is_empty());
            self.take_views(context.agent, call);
            if !views.is_empty() {
                self.agents
                    .lock()
                    .entry(context.agent)
                    .or_default()
                    .calls
                    .push((call.clone(), views));
            }
        }
        ruling
    }

    async fn after_tool_result(
        &self,
        context: &CallContext,
        call: &ToolCall,
        result: &mut ToolResult,
    ) {
        let views = self.take_views(context.agent, call);
        if result.status != CallStatus::Ok {
            return;
        }
        let mut remarks = String::new();
        for view in views {
            let mut fields = view.fields(Some(call));
            fields["tool_response"] = view.response(&result.output);
            let hooks = self.for_call(context, PostToolUse, &view);
            for reply in self.run(hooks, PostToolUse, context, fields).await {
                for remark in reply.block.iter().chain(&reply.context) {
                    remarks += &format!("\n{}", tags::notice(&from_hook(remark)));
                }
                if reply.stop.is_some() {
                    context.cancel.cancel();
                }
            }
        }
        result.output += &remarks;
    }

    fn may_change_files(&self, context: &CallContext, call: Option<&ToolCall>) -> bool {
        let Some(call) = call else { return !self.for_answer(context).1.is_empty() };
        let agents = self.agents.lock();
        agents
            .get(&context.agent)
            .is_some_and(|state| state.calls.iter().any(|(kept, _)| kept == call))
    }

    async fn object_to_answer(
        &self,
        context: &CallContext,
        answer: &str,
        earlier: u32,
    ) -> Option<String> {
        let (event, hooks) = self.for_answer(context);
        let mut fields = json!({"stop_hook_active": earlier > 0, "last_assistant_message": answer});
        if context.agent != AgentId::MAIN {
            fields["agent_transcript_path"] = super::NO_TRANSCRIPT.into();
        }
        let replies = self.run(hooks, event, context, fields).await;
        if replies.iter().any(|reply| reply.stop.is_some()) {
            return None;
        }
        let reasons: Vec<_> = replies.into_iter().filter_map(|reply| reply.block).collect();
        (!reasons.is_empty()).then(|| reasons.join("\n"))
    }

    fn release(&self, agent: AgentId) {
        let mut agents = self.agents.lock();
        match agents.get_mut(&agent) {
            // The main agent's notices may belong to a message that waits for its next task.
            Some(state) if agent == AgentId::MAIN => state.calls.clear(),
            _ => drop(agents.remove(&agent)),
        }
    }
}

impl ShellHooks {
    /// Runs the `SessionStart` hooks, unless they have run. Every agent waits for them.
    async fn start_session(&self) {
        let starting = async || {
            let source = if self.session.is_resumed { "resume" } else { "startup" };
            let all = self.bound(AgentId::MAIN, SessionStart);
            let hooks = all.filter(|hook| hook.matcher.matches(source)).collect();
            let context = self.main_context();
            let replies = self.run(hooks, SessionStart, &context, json!({"source": source})).await;
            self.keep_notices(AgentId::MAIN, &replies);
        };
        self.started.get_or_init(starting).await;
    }

    /// Runs the guards of one view, and gives `view` the input with which the call will run.
    async fn rule_on_view(
        &self,
        context: &CallContext,
        call: Option<&ToolCall>,
        view: &mut CallView,
    ) -> Ruling {
        let hooks = self.for_call(context, PreToolUse, view);
        let mut replies = self.run(hooks.clone(), PreToolUse, context, view.fields(call)).await;
        for reply in replies.iter_mut().filter(|reply| reply.allows) {
            // Several hooks may share the command, which has run once for them all.
            let mut own = hooks.iter().filter(|hook| hook.command == reply.command);
            reply.allows = own.any(|hook| self.may_approve(hook, view, &context.workspace));
        }
        if call.is_some() {
            self.keep_notices(context.agent, &replies);
        }
        let mut ruling = Ruling::default();
        for reply in &replies {
            ruling.add(ruling_of(reply, call, view));
            if reply.stop.is_some() {
                context.cancel.cancel();
            }
        }
        view.input.extend(replies.into_iter().filter_map(|reply| reply.updated_input).flatten());
        ruling
    }

    fn take_views(&self, agent: AgentId, call: &ToolCall) -> Vec<CallView> {
        let mut agents = self.agents.lock();
        let Some(state) = agents.get_mut(&agent) else { return Vec::new() };
        let position = state.calls.iter().position(|(kept, _)| kept == call);
        position.map(|position| state.calls.swap_remove(position).1).unwrap_or_default()
    }

    fn keep_notices(&self, agent: AgentId, replies: &[Reply]) {
        for text in replies.iter().filter_map(|reply| reply.context.as_ref()) {
            self.agents.lock().entry(agent).or_default().notices.push(from_hook(text));
        }
    }

    fn main_context(&self) -> CallContext {
        CallContext::new(AgentId::MAIN, self.session.workspace.clone())
    }
}

fn ruling_of(reply: &Reply, call: Option<&ToolCall>, view: &CallView) -> Ruling {
    let deny = |reason| Ruling { kind: RulingKind::Deny(reason), arguments: None };
    if let Some(reason) = reply.stop.as_ref().or(reply.block.as_ref()) {
        return deny(format!("the user's hook forbids this: {reason}"));
    }
    let arguments = match reply.updated_input.as_ref().map(|input| view.rewrite(call, input)) {
        None => None,
        Some(Ok(arguments)) => arguments,
        Some(Err(key)) => {
            let key = text::one_line(&key, 60);
            return deny(format!("the user's hook changes `{key}`, which posse cannot do here"));
        }
    };
    let kind = match &reply.ask {
        Some(reason) => RulingKind::Ask(reason.clone()),
        None if reply.allows => RulingKind::Allow,
        None => RulingKind::Neutral,
    };
    Ruling { kind, arguments }
}

fn from_hook(text: &str) -> String {
    format!("The user's hook says: {text}")
}
