//! Runs the user's shell hooks, with Claude Code's JSON and exit codes.
//!
//! The settings give one [`ShellHooks`], and so does each agent type that has hooks. `view.rs` shows
//! a call as scripts expect it, `command.rs` runs a script, `reply.rs` reads what it says, and
//! `events.rs` acts on that.

mod command;
mod events;
mod merged_files;
mod once_warnings;
pub(crate) mod reply;
mod type_hooks;
mod view;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use posse_config::Settings;
use posse_config::hooks::{Condition, Hook, HookEvent};
use posse_core::{AgentId, AgentSpec, CallContext, Hooks, Processes, ToolCall, text};
use posse_gate::{Gate, Mode};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

pub(crate) use self::once_warnings::OnceWarnings;
use self::reply::Reply;
pub(crate) use self::type_hooks::TypeHooks;
use self::view::CallView;

/// posse keeps no transcript in Claude Code's format. A script can open this one, and finds it empty.
const NO_TRANSCRIPT: &str = "/dev/null";

/// What all of a session's shell hooks share.
pub(crate) struct Surroundings {
    pub session_id: String,
    pub workspace: Arc<Path>,
    /// The folder that `~` stands for in a hook's `if`.
    pub user_dir: Option<PathBuf>,
    pub is_resumed: bool,
    pub main_type: String,
    pub gate: Arc<Gate>,
    pub processes: Arc<dyn Processes>,
    pub warnings: OnceWarnings,
}

/// The hooks of the settings, or those of one agent type.
struct ShellHooks {
    session: Arc<Surroundings>,
    hooks: Vec<Hook>,
    /// The type whose file has the hooks, or `None` for the settings.
    agent_type: Option<String>,
    started: OnceCell<()>,
    agents: Mutex<HashMap<AgentId, AgentState>>,
}

/// What is kept for one agent from one event to the next.
#[derive(Default)]
struct AgentState {
    /// The text that goes with the agent's next request.
    notices: Vec<String>,
    /// The calls that `PostToolUse` hooks wait for, as they were shown before they ran.
    calls: Vec<(ToolCall, Vec<CallView>)>,
}

/// The session's shell hooks. With none configured there are none, so the turn loop skips them all.
pub(crate) fn all(
    settings: &Settings,
    type_hooks: &TypeHooks,
    session: Surroundings,
) -> Vec<Arc<dyn Hooks>> {
    let session = Arc::new(session);
    let of_types = type_hooks.iter().map(|(name, set)| (Some(name.clone()), set));
    let sets = std::iter::once((None, &settings.hooks)).chain(of_types);
    sets.filter(|(_, set)| !set.hooks.is_empty())
        .map(|(agent_type, set)| {
            Arc::new(ShellHooks {
                session: session.clone(),
                hooks: set.hooks.clone(),
                agent_type,
                started: OnceCell::new(),
                agents: Mutex::default(),
            }) as _
        })
        .collect()
}

impl ShellHooks {
    /// Whether these are the hooks of the settings or of the main agent's type. Those bind every
    /// agent, so that delegating does not get round them.
    fn is_session_wide(&self) -> bool {
        let main_type = &self.session.main_type;
        self.agent_type.as_ref().is_none_or(|name| {
            name.eq_ignore_ascii_case(main_type) && main_type != AgentSpec::DEFAULT_TYPE
        })
    }

    /// The hooks for `event` that bind `agent`.
    fn bound(&self, agent: AgentId, event: HookEvent) -> impl Iterator<Item = &Hook> {
        // A type may have the name `main`, which is also the main agent's persona.
        let binds = agent != AgentId::MAIN || self.is_session_wide();
        self.hooks.iter().filter(move |hook| binds && hook.event == event)
    }

    fn for_call(&self, context: &CallContext, event: HookEvent, view: &CallView) -> Vec<&Hook> {
        self.bound(context.agent, event)
            .filter(|hook| view.is_selected_by(&hook.matcher))
            .filter(|hook| self.meets_condition(hook, view, &context.workspace))
            .collect()
    }

    /// The event of the agent's answer, and its hooks.
    fn for_answer(&self, context: &CallContext) -> (HookEvent, Vec<&Hook>) {
        let agent = context.agent;
        if agent == AgentId::MAIN {
            return (HookEvent::Stop, self.bound(agent, HookEvent::Stop).collect());
        }
        let all = self.bound(agent, HookEvent::SubagentStop);
        let mut hooks: Vec<_> = all.filter(|hook| hook.matcher.matches(&context.persona)).collect();
        // In an agent file, `Stop` means the end of that type's own task.
        if self.agent_type.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(&context.persona))
        {
            hooks.extend(self.bound(agent, HookEvent::Stop));
        }
        (HookEvent::SubagentStop, hooks)
    }

    /// A hook's `if` is met by the calls that it would refuse if it were a deny rule.
    fn meets_condition(&self, hook: &Hook, view: &CallView, workspace: &Path) -> bool {
        let Some(text) = &hook.condition else { return true };
        match Condition::parse(text, self.session.user_dir.as_deref()) {
            Ok(condition) => condition.may_match(&view.as_call(workspace)),
            Err(cause) => {
                let text = text::one_line(text, 80);
                self.warn(
                    hook,
                    &format!(
                        "runs whatever its `if` says, as `{text}` cannot be translated: {cause}"
                    ),
                );
                true
            }
        }
    }

    /// A hook for `Bash(git *)` runs for `git log; rm x` too, but was not written to approve that.
    fn may_approve(&self, hook: &Hook, view: &CallView, workspace: &Path) -> bool {
        let Some(text) = &hook.condition else { return true };
        Condition::parse(text, self.session.user_dir.as_deref())
            .is_ok_and(|condition| condition.covers(&view.as_call(workspace)))
    }

    /// Runs `hooks` at the same time, each command once.
    async fn run(
        &self,
        hooks: Vec<&Hook>,
        event: HookEvent,
        context: &CallContext,
        fields: Value,
    ) -> Vec<Reply> {
        let mut distinct: Vec<&Hook> = Vec::new();
        for hook in hooks {
            if distinct.iter().all(|other| other.command != hook.command) {
                distinct.push(hook);
            }
        }
        if distinct.is_empty() {
            return Vec::new();
        }
        let input = self.input(event, context, fields).to_string();
        join_all(distinct.into_iter().map(|hook| self.run_one(hook, context, &input))).await
    }

    async fn run_one(&self, hook: &Hook, context: &CallContext, input: &str) -> Reply {
        let mut reply = match command::run(&self.session, hook, context, input).await {
            Ok(output) => Reply::read(hook.event, &output),
            Err(cause) => Reply::of_failure(hook.event, &cause),
        };
        reply.command.clone_from(&hook.command);
        for problem in &reply.problems {
            self.warn(hook, problem);
        }
        for message in reply.message.iter().chain(&reply.ask).chain(&reply.stop) {
            self.session.warnings.tell_again(&format!("{}: {message}", name_of(hook)));
        }
        reply
    }

    fn input(&self, event: HookEvent, context: &CallContext, fields: Value) -> Value {
        let mut input = json!({
            "session_id": self.session.session_id,
            "transcript_path": NO_TRANSCRIPT,
            "cwd": context.workspace.to_string_lossy(),
            "permission_mode": match self.session.gate.mode() {
                Mode::Plan => "plan",
                Mode::Auto => "acceptEdits",
                Mode::Bypass => "bypassPermissions",
                _ => "default",
            },
            "hook_event_name": event.name(),
        });
        if context.agent != AgentId::MAIN {
            input["agent_id"] = context.agent.to_string().into();
            // The checks and merges of a map have no persona of their own.
            if &*context.persona != "main" {
                input["agent_type"] = json!(&*context.persona);
            }
        } else if self.session.main_type != AgentSpec::DEFAULT_TYPE {
            input["agent_type"] = json!(self.session.main_type);
        }
        if let (Some(input), Value::Object(fields)) = (input.as_object_mut(), fields) {
            input.extend(fields);
        }
        input
    }

    fn warn(&self, hook: &Hook, problem: &str) {
        self.session.warnings.tell(format!("{} {problem}", name_of(hook)));
    }
}

fn name_of(hook: &Hook) -> String {
    format!("the {} hook `{}`", hook.event.name(), text::one_line(&hook.command, 80))
}
