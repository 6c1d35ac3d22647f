//! An extension's exports as the turn loop's hooks.

use std::borrow::Cow;
use std::sync::Arc;

use parking_lot::Mutex;
use posse_core::text::unquoted;
use posse_core::{
    Action, AgentId, CallContext, CallStatus, Contribution, Hooks, Placement, ToolCall, ToolResult,
    async_trait, text,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Extension;
use crate::api::MAX_PROMPT_BYTES;
use crate::engine::{Scope, Services};
use crate::extension::is_truthy;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct Returned {
    prompt_contributions: Vec<Contribution>,
    resources: Value,
    user: Value,
}

/// Why a hook blocks, if it does. This reads the raw value, so that a mistake elsewhere in what the
/// hook returned cannot undo the block.
fn block_reason(returned: &Value) -> Option<String> {
    if !is_truthy(&returned["block"]) {
        return None;
    }
    let given = ["reason", "alert"]
        .into_iter()
        .map(|key| render(&returned[key]))
        .find(|text| !text.is_empty());
    Some(text::head(given.as_deref().unwrap_or("it gave no reason"), 4000).to_owned())
}

fn scope(context: &CallContext) -> Scope {
    Scope { context: Some(context.clone()), images: None }
}

/// The `ctx` of `onAfterToolCall`. It borrows its data, because building a `Value` would cost as
/// much as running the hook.
#[derive(Serialize)]
struct ToolCallFields<'a> {
    call: PlannedCall<'a>,
}

#[derive(Serialize)]
struct PlannedCall<'a> {
    #[serde(flatten)]
    call: ShownCall<'a>,
    edits: Vec<Cow<'a, str>>,
    reads: Vec<Cow<'a, str>>,
    command: Option<&'a String>,
}

/// The `ctx` of `onAfterToolResult`.
#[derive(Serialize)]
struct ToolResultFields<'a> {
    call: ShownCall<'a>,
    result: ShownResult<'a>,
}

#[derive(Serialize)]
struct ShownCall<'a> {
    id: &'a str,
    name: &'a str,
    arguments: Value,
}

#[derive(Serialize)]
struct ShownResult<'a> {
    output: &'a str,
    failed: bool,
    refused: bool,
}

fn shown(call: &ToolCall) -> ShownCall<'_> {
    ShownCall { id: &call.id, name: &call.name, arguments: call.arguments.to_value() }
}

fn planned<'a>(call: &'a ToolCall, action: Option<&'a Action>) -> PlannedCall<'a> {
    let mut planned =
        PlannedCall { call: shown(call), edits: Vec::new(), reads: Vec::new(), command: None };
    match action {
        Some(Action::Edit { path, .. }) => planned.edits.push(path.to_string_lossy()),
        Some(Action::Merge { paths, .. }) => {
            planned.edits = paths.iter().map(|path| path.to_string_lossy()).collect();
        }
        Some(Action::Read { path }) => planned.reads.push(path.to_string_lossy()),
        Some(Action::Command { line: text, .. } | Action::Input { text, .. }) => {
            planned.command = Some(text);
        }
        _ => {}
    }
    planned
}

/// A value as text for a prompt. A list gives a line for each item, and an object a `name: value`
/// line for each field.
fn render(state: &Value) -> String {
    match state {
        Value::Null => String::new(),
        Value::Array(items) => items.iter().map(|item| format!("- {}\n", unquoted(item))).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| format!("- {name}: {}\n", unquoted(value))).collect()
        }
        other => unquoted(other),
    }
}

impl Extension {
    fn within_limit(&self, contributions: Vec<Contribution>) -> Vec<Contribution> {
        if contributions.iter().map(|one| one.text.len()).sum::<usize>() > MAX_PROMPT_BYTES {
            self.api.complain("its additions to the prompt are left out, as they are over 64 KiB");
            return Vec::new();
        }
        contributions
    }
}

#[async_trait]
impl Hooks for Extension {
    fn applies_to(&self, persona: &str) -> bool {
        self.personas.iter().any(|enabled| enabled == "*" || enabled.eq_ignore_ascii_case(persona))
    }

    async fn before_user_message(&self, text: String) -> Result<String, String> {
        let returned: Value = self
            .run("onBeforeUserMessageSend", Scope::default(), json!({"text": text}))
            .await
            .unwrap_or_default();
        match block_reason(&returned) {
            Some(alert) => {
                Err(format!("the extension `{}` blocked the message: {alert}", self.api.key))
            }
            None => Ok(returned["text"].as_str().map_or(text, str::to_owned)),
        }
    }

    async fn prompt_contributions(&self, context: &CallContext) -> Vec<Contribution> {
        let mut all: Vec<_> =
            self.run("getPromptContributions", scope(context), json!({})).await.unwrap_or_default();
        let Returned { resources, user, .. } =
            self.run("promptState", scope(context), json!({})).await.unwrap_or_default();
        all.extend([
            Contribution::new(Placement::Resources, render(&resources)),
            Contribution::new(Placement::User, render(&user)),
        ]);
        self.within_limit(all)
    }

    async fn before_request(&self, context: &CallContext, round: u32) -> Vec<Contribution> {
        let returned: Returned = self
            .run("onBeforeLLMRequest", scope(context), json!({"round": round}))
            .await
            .unwrap_or_default();
        let instructions = self.api.counts().instructions.remove(&context.agent);
        [self.within_limit(returned.prompt_contributions), instructions.unwrap_or_default()]
            .concat()
    }

    async fn after_chunk(&self, context: &CallContext, chunk: &str) {
        self.run::<Value>("onAfterAssistantChunk", scope(context), json!({"chunk": chunk})).await;
    }

    async fn after_tool_call(
        &self,
        context: &CallContext,
        call: &ToolCall,
        action: Option<&Action>,
    ) -> Option<String> {
        const EXPORT: &str = "onAfterToolCall";
        if !self.manifest().has(EXPORT) {
            return None;
        }
        let key = &self.api.key;
        match self
            .try_run::<Value>(
                EXPORT,
                scope(context),
                ToolCallFields { call: planned(call, action) },
            )
            .await
        {
            Ok(Some(returned)) => block_reason(&returned)
                .map(|reason| format!("the user's extension `{key}` forbids this call: {reason}")),
            Err(cause) if self.manifest().fail_closed => Some(format!(
                "the user's extension `{key}` must check each call, and failed: {cause}"
            )),
            _ => None,
        }
    }

    async fn after_tool_result(
        &self,
        context: &CallContext,
        call: &ToolCall,
        result: &mut ToolResult,
    ) {
        const EXPORT: &str = "onAfterToolResult";
        if !self.manifest().has(EXPORT) {
            return;
        }
        let failed = result.status != CallStatus::Ok;
        let refused = result.status == CallStatus::Refused;
        let output = &result.output;
        let fields =
            ToolResultFields { call: shown(call), result: ShownResult { output, failed, refused } };
        let images = Arc::new(Mutex::default());
        self.run::<Value>(EXPORT, Scope { images: Some(images.clone()), ..scope(context) }, fields)
            .await;
        result.images.append(&mut images.lock());
    }

    async fn after_message(&self, context: &CallContext, text: &str) {
        self.run::<Value>("onAfterAssistantMessage", scope(context), json!({"text": text})).await;
    }

    fn release(&self, agent: AgentId) {
        self.api.counts().instructions.remove(&agent);
    }

    async fn after_emergency_stop(&self) {
        self.run::<Value>("onEmergencyStop", Scope::default(), json!({})).await;
    }
}
