//! The demo's model. Like a real one, it decides from the conversation alone.

use posse::{
    CallStatus, Message, Model, ModelError, ModelInfo, Progress, Reply, Request, ToolResult,
    async_trait, text,
};
use serde_json::json;
use tokio::sync::Barrier;

const LIST: &str = "TODO.md";

pub struct Script {
    info: ModelInfo,
    /// No agent gets its first reply before all have asked for one. So all start from the same
    /// files, and the conflict comes however fast each of them is.
    first_requests: Barrier,
}

impl Script {
    pub fn new(agents: usize) -> Self {
        Self { info: ModelInfo::new("demo/script"), first_requests: Barrier::new(agents) }
    }
}

#[async_trait]
impl Model for Script {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    async fn respond(&self, request: Request<'_>, _: &dyn Progress) -> Result<Reply, ModelError> {
        if !request.messages.iter().any(|message| matches!(message, Message::Assistant(_))) {
            self.first_requests.wait().await;
        }
        Ok(next_reply(request.messages))
    }
}

/// Whatever the agent is told, it reads its two files, edits what is wrong there, and answers.
fn next_reply(messages: &[Message]) -> Reply {
    let mut told = Vec::new();
    let mut results: Vec<&ToolResult> = Vec::new();
    for message in messages {
        match message {
            Message::User(text) => {
                told.push(&**text);
                results.clear();
            }
            Message::Tool(result) => results.push(result),
            _ => {}
        }
    }
    let mut words = told.iter().flat_map(|text| text.split([' ', ',']));
    let Some(item) = words.find(|word| word.ends_with(".sh")) else {
        return Reply::text("The task names no script.");
    };
    if let Some(failed) = results.iter().find(|result| result.status != CallStatus::Ok) {
        return Reply::text(format!("I cannot go on: {}", failed.output));
    }
    let [script, list, edits @ ..] = &results[..] else {
        let reply = Reply::default().call("read", json!({"path": item}));
        return reply.call("read", json!({"path": LIST}));
    };

    let script = without_line_numbers(&script.output);
    let list = without_line_numbers(&list.output);
    let has_failed_check = told.iter().any(|text| text.contains("fails its check"));
    let new_script = if has_failed_check {
        script.replace("say '", "log '")
    } else {
        // The first try overlooks a call in the middle of a line.
        script.replace("\nsay '", "\nlog '")
    };
    if !edits.is_empty() {
        let calls = text::counted(new_script.matches("log '").count(), "call");
        return Reply::text(format!("Replaced {calls}."));
    }
    let mut reply = Reply::default();
    for (path, old, new) in [(item, &script, new_script), (LIST, &list, ticked(&list, item))] {
        if *old != new {
            reply = reply.call("edit", json!({"path": path, "old_string": old, "new_string": new}));
        }
    }
    if reply.calls.is_empty() {
        return Reply::text(format!("I find no call of say left in {item}."));
    }
    reply
}

fn without_line_numbers(output: &str) -> String {
    let lines = output.lines().filter_map(|line| line.split_once('\t'));
    lines.flat_map(|(_, line)| [line, "\n"]).collect()
}

/// Ticks `item` in `list`. If the list has a conflict, the ticks of both sides stay.
fn ticked(list: &str, item: &str) -> String {
    let mut resolved = String::new();
    for name in list.lines().filter_map(|line| Some(line.split_once("] ")?.1)) {
        let is_done = name == item || list.contains(&format!("[x] {name}"));
        if !resolved.contains(name) {
            resolved += &format!("- [{}] {name}\n", if is_done { 'x' } else { ' ' });
        }
    }
    resolved
}
