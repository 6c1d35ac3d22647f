//! What must hold for any input to the parsers that posse has of its own. `fuzz/` runs these too.

// Every folder here is one of samples, so these files lie beside this one.
#[path = "of_files.rs"]
mod files;
#[path = "of_git.rs"]
mod git;
#[path = "of_peers.rs"]
mod peers;
#[path = "of_sandboxes.rs"]
mod sandboxes;
#[path = "of_sessions.rs"]
mod sessions;
#[path = "of_terminals.rs"]
mod terminals;
#[path = "of_workers.rs"]
mod workers;

use std::path::Path;
use std::sync::Arc;

use posse_config::{AgentFolders, AgentType};
use posse_core::{
    Action, AgentId, AgentLabel, AgentResult, AgentSpec, Outcome, Progress, Status, tags,
};
use posse_gate::{Call, Gate, Mode, Policy, Rule, Verdict};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub type Property = fn(&[u8]);

/// Each has its samples in the folder of its name.
pub const PROPERTIES: &[(&str, Property)] = &[
    ("streams", stream),
    ("agent-files", agent_file),
    ("rules", rule),
    ("tags", tag),
    ("scripts", script),
    ("commands", files::command),
    ("instructions", files::instructions),
    ("hooks", files::hooks),
    ("hosts", files::host),
    ("claude-rules", files::claude_rule),
    ("claude-settings", files::claude_settings),
    ("codex-config", files::codex_config),
    ("codex-rules", files::codex_rules),
    ("checkpoint-spans", files::checkpoint_span),
    ("checkpoint-indexes", files::checkpoint_index),
    ("python-files", files::python_file),
    ("git-names", git::names),
    ("git-output", git::output),
    ("diffs", git::diff),
    ("item-commits", git::item_commit),
    ("remotes", git::remote),
    ("worker-messages", workers::message),
    ("worker-identities", workers::identity),
    ("small-changes", workers::small_change),
    ("tool-arguments", sessions::tool_arguments),
    ("session-messages", sessions::message),
    ("workflow-options", sessions::workflow_options),
    ("reports", sessions::report),
    ("chat-texts", peers::chat_text),
    ("server-errors", peers::server_error),
    ("reply-texts", peers::reply_text),
    ("schemas", peers::schema),
    ("gemini-calls", peers::gemini_call),
    ("pages", peers::page),
    ("editor-messages", peers::editor_message),
    ("hook-replies", peers::hook_reply),
    ("patches", peers::patch),
    ("keys", terminals::keys),
    ("mentions", terminals::mentions),
    ("prompt-arguments", terminals::prompt_arguments),
    ("command-output", terminals::command_output),
    ("prompt-history", terminals::prompt_history),
    ("mount-tables", sandboxes::mount_table),
    ("proxy-requests", sandboxes::proxy_request),
    ("sandbox-notes", sandboxes::note),
];

/// Splits `bytes` into pieces whose size depends on their number.
fn pieces_of(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.chunks(1 + bytes.len() % 13).collect()
}

/// Runs `work` on a runtime that lasts as long as the thread, as a replica needs.
fn block_on<T>(work: impl Future<Output = T>) -> T {
    thread_local! {
        static RUNTIME: tokio::runtime::Runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    }
    RUNTIME.with(|runtime| runtime.block_on(work))
}

/// If `json` is a `T`, then the other end reads what this end writes of it as the same value.
/// Returns whether it is a `T`.
fn survives_sending<T: Serialize + DeserializeOwned>(json: &[u8]) -> bool {
    let Ok(value) = serde_json::from_slice::<T>(json) else { return false };
    let sent = serde_json::to_string(&value).unwrap();
    let received: T = serde_json::from_str(&sent).unwrap();
    assert_eq!(serde_json::to_string(&received).unwrap(), sent);
    true
}

struct Unheard;

impl Progress for Unheard {
    fn text(&self, _: &str) {}
    fn alive(&self) {}
    fn warn(&self, _: &str) {}
}

/// How the network splits a stream makes no difference, and the journal can hold the reply.
fn stream(bytes: &[u8]) {
    let whole = posse_providers::read_recorded(&[bytes], &Unheard);
    assert_eq!(posse_providers::read_recorded(&pieces_of(bytes), &Unheard), whole);
    for reply in whole.into_iter().flatten() {
        let record = posse_core::Record::Stepped(posse_core::Step::Replied(Arc::new(reply)));
        let stored = serde_json::to_string(&record).unwrap();
        assert_eq!(serde_json::from_str::<posse_core::Record>(&stored).unwrap(), record);
    }
}

/// A file is loaded or named in a warning, and one saved on Windows reads as a clean one.
fn agent_file(bytes: &[u8]) {
    thread_local!(static FOLDER: tempfile::TempDir = tempfile::tempdir().unwrap());
    let folder = FOLDER.with(|folder| folder.path().to_owned());
    let load = |bytes: &[u8]| -> Option<AgentType> {
        std::fs::write(folder.join("sample.md"), bytes).unwrap();
        let all = AgentFolders::new(None, &folder, std::slice::from_ref(&folder)).load();
        let found = all.types.iter().find(|kind| kind.name == "sample").cloned();
        assert_eq!(found.is_none(), all.skipped.len() == 1);
        found.inspect(|kind| drop(Policy::of(&kind.role)))
    };
    let loaded = load(bytes);
    if let Some(text) = str::from_utf8(bytes).ok().filter(|text| !text.contains('\r')) {
        assert_eq!(load(format!("\u{feff}{}", text.replace('\n', "\r\n")).as_bytes()), loaded);
    }
}

/// The first line is a rule, and the rest a command line, a path or a host. A rule survives being
/// saved, denies whatever it would allow, and one that the gate proposes allows its call.
fn rule(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (rule, rest) = text.split_once('\n').unwrap_or((&text, ""));
    let rules = Vec::from_iter(rule.parse::<Rule>());
    for rule in &rules {
        assert_eq!(rule.to_string().parse().as_ref(), Ok(rule));
    }
    let workspace = Path::new("/project");
    let command = Action::Command { line: rest.into(), workdir: workspace.into(), escalate: false };
    let edit = Action::Edit { path: workspace.join(rest), diff: String::new() };
    let fetch = Action::Fetch { url: format!("https://{rest}/"), host: rest.into(), port: 443 };
    let mut calls = vec![("bash", &command), ("edit", &edit)];
    // The gate gets a host only from a valid address, which has it in this form.
    let is_label = |label: &str| !label.is_empty() && label.bytes().all(|b| b.is_ascii_lowercase());
    if rest.split('.').all(is_label) {
        calls.push(("window", &fetch));
    }
    for (tool, action) in calls {
        let judge = |allow: &[Rule], deny: &[Rule]| {
            Gate::new(Mode::Default, allow.into(), deny.into()).judge(&Call {
                tool,
                action,
                workspace,
            })
        };
        match judge(&rules, &[]) {
            Verdict::Allow(_) => assert!(matches!(judge(&rules, &rules), Verdict::Deny(_))),
            Verdict::Ask { proposed, .. } if !proposed.is_empty() => {
                assert!(matches!(judge(&[&rules[..], &proposed].concat(), &[]), Verdict::Allow(_)));
            }
            _ => drop(judge(&[], &rules)),
        }
    }
}

/// A script's `meta` is read or refused, and the engine never crashes. A comment above it changes
/// nothing.
fn script(bytes: &[u8]) {
    let name_in = |text: String| {
        let read = posse_workflow::inspect(&posse_workflow::Source { file: "w.js".into(), text });
        assert!(!read.as_ref().is_err_and(|error| error.to_string().ends_with("engine crashed")));
        read.ok().map(|meta| meta.name)
    };
    let text = String::from_utf8_lossy(bytes);
    let name = name_in(text.to_string());
    if !text.starts_with(['#', '\u{feff}']) {
        assert_eq!(name_in(format!("// A comment\n{text}")), name);
    }
}

/// No text opens or closes one of posse's own tags, and escaping changes nothing but `<`.
fn tag(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let escaped = tags::escape_body(&text);
    assert_eq!(escaped.replace("&lt;", "<"), text.replace("&lt;", "<"));
    assert_eq!(own_tags(&tags::notice(&text)), 2);

    let mut outcome = Outcome::new(Status::Error, &*text);
    (outcome.error, outcome.changes) = (Some(text.to_string()), Some(text.to_string()));
    let label = AgentLabel::new(AgentId::new(1), &AgentSpec::new(&*text));
    let result = tags::agent_result(&AgentResult::new(label, &outcome), bytes.len() * 2 / 3);
    assert_eq!(own_tags(&result), 2);
    assert_eq!(result.split_once('>').unwrap().0.matches('"').count(), 12);
}

/// Counts as a lenient reader would, in any case and across white space.
fn own_tags(text: &str) -> usize {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    let names = text.split('<').skip(1).map(|rest| {
        let name = rest.chars().skip_while(|c| c.is_whitespace() || *c == '/');
        name.take_while(|c| is_in_name(*c)).collect::<String>().to_lowercase()
    });
    names.filter(|name| ["agent_result", "monitor", "posse_notice"].contains(&&**name)).count()
}
