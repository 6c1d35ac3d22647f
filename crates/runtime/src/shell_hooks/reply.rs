//! Reads what a hook says with its exit code and its output.

use posse_config::hooks::HookEvent;
use posse_core::text::{head, one_line, unquoted};
use serde_json::{Map, Value};

use super::command::Output;

const BLOCKING_CODE: i32 = 2;
/// This is the most that one text of a hook adds to a conversation.
const MAX_TEXT_BYTES: usize = 10_000;
const NO_REASON: &str = "it gave no reason";

/// What one run of a hook asks for.
#[derive(Default)]
pub(super) struct Reply {
    /// The command that has given this reply.
    pub command: String,
    /// Why the call, the message or the answer is refused.
    pub block: Option<String>,
    /// Why the user must approve the call.
    pub ask: Option<String>,
    pub allows: bool,
    /// Why the task must end.
    pub stop: Option<String>,
    pub updated_input: Option<Map<String, Value>>,
    /// Text for the model.
    pub context: Option<String>,
    /// Text for the user.
    pub message: Option<String>,
    /// What went wrong or was ignored, in words that follow the hook's name.
    pub problems: Vec<String>,
}

impl Reply {
    /// The reply of a hook whose decision is unknown.
    pub fn of_failure(event: HookEvent, cause: &str) -> Self {
        let mut reply = Self::default();
        reply.fail(event, cause);
        reply
    }

    pub fn read(event: HookEvent, output: &Output) -> Self {
        let Output { code, stdout, stderr } = output;
        let mut reply = Self::default();
        let takes_text = matches!(event, HookEvent::UserPromptSubmit | HookEvent::SessionStart);
        match json_in(stdout) {
            Some(fields) => reply.read_fields(event, &fields),
            None if *code != 0 => {}
            None if stdout.starts_with('{') && !takes_text => {
                reply.fail(event, "printed JSON that is not valid");
            }
            None if takes_text => reply.context = text_of(&stdout.as_str().into()),
            None => {}
        }
        if *code == BLOCKING_CODE && reply.block.is_none() {
            reply.block = Some(reason(&stderr.as_str().into()));
        } else if *code != 0 && reply.block.is_none() {
            reply.allows = false;
            let problem = format!("exited with {code}: {}", one_line(stderr, 300));
            reply.problems.push(problem.trim_end_matches([':', ' ']).to_owned());
        }
        if event == HookEvent::SessionStart
            && let Some(reason) = reply.block.take().or_else(|| reply.stop.take())
        {
            reply.problems.push(format!("cannot stop a session, but says: {reason}"));
        }
        reply
    }

    /// A guard that has come to no decision refuses the call.
    fn fail(&mut self, event: HookEvent, cause: &str) {
        self.problems.push(cause.to_owned());
        if event == HookEvent::PreToolUse {
            self.block = Some(format!("it must check the call, but {cause}"));
        }
    }

    fn read_fields(&mut self, event: HookEvent, fields: &Map<String, Value>) {
        let is_guard = event == HookEvent::PreToolUse;
        let reason_in = |key: &str| reason(fields.get(key).unwrap_or(&Value::Null));
        let mut ignored = Vec::new();
        for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            match (key.as_str(), value) {
                ("hookSpecificOutput", Value::Object(inner)) => self.read_fields(event, inner),
                ("continue", Value::Bool(true)) => {}
                ("continue", Value::Bool(false)) => self.stop = Some(reason_in("stopReason")),
                ("systemMessage", _) => self.message = text_of(value),
                ("additionalContext", _)
                    if !matches!(event, HookEvent::Stop | HookEvent::SubagentStop) =>
                {
                    self.context = text_of(value);
                }
                ("decision", _) => self.decide(event, value, reason_in("reason")),
                ("permissionDecision", _) if is_guard => {
                    self.decide(event, value, reason_in("permissionDecisionReason"));
                }
                ("updatedInput", Value::Object(input)) if is_guard => {
                    self.updated_input = Some(input.clone());
                }
                ("updatedInput", _) if is_guard => {
                    self.fail(event, "gave an `updatedInput` that is no object");
                }
                ("reason" | "stopReason" | "permissionDecisionReason", _) => {}
                // posse never shows a hook's plain output, and it knows the event.
                ("suppressOutput" | "hookEventName", _) => {}
                _ => ignored.push(key.as_str()),
            }
        }
        if !ignored.is_empty() {
            let keys = one_line(&ignored.join(", "), 200);
            self.problems.push(format!("gave fields that posse ignores: {keys}"));
        }
    }

    fn decide(&mut self, event: HookEvent, decision: &Value, reason: String) {
        match unquoted(decision).as_str() {
            "block" | "deny" => self.block = Some(reason),
            "approve" | "allow" => self.allows = true,
            "ask" if event == HookEvent::PreToolUse => self.ask = Some(reason),
            "" => {}
            other => {
                let other = one_line(other, 40);
                self.fail(event, &format!("gave the decision `{other}`, which posse lacks"));
            }
        }
    }
}

/// Why a hook that ends in this way blocks its event, if it does. A fuzzer so needs no process.
pub fn recorded_hook_block(event: HookEvent, code: i32, stdout: &str) -> Option<String> {
    Reply::read(event, &Output { code, stdout: stdout.to_owned(), stderr: String::new() }).block
}

/// The object that is the whole output. A script may print other lines first, so the last line counts
/// too.
fn json_in(stdout: &str) -> Option<Map<String, Value>> {
    let last_line = || {
        let fields: Map<_, _> = serde_json::from_str(stdout.lines().last()?).ok()?;
        let decides = ["decision", "hookSpecificOutput", "continue"];
        decides.iter().any(|key| fields.contains_key(*key)).then_some(fields)
    };
    serde_json::from_str(stdout).ok().or_else(last_line)
}

fn text_of(value: &Value) -> Option<String> {
    let text = unquoted(value);
    let text = text.trim();
    if text.len() > MAX_TEXT_BYTES {
        return Some(format!("{}\n[The rest is cut off.]", head(text, MAX_TEXT_BYTES)));
    }
    (!value.is_null() && !text.is_empty()).then(|| text.to_owned())
}

fn reason(value: &Value) -> String {
    text_of(value).unwrap_or_else(|| NO_REASON.to_owned())
}
