//! The lines of `--json`.

use posse::Event;
use posse_protocol::Snapshot;
use serde::Serialize;
use serde_json::{Value, json};

use super::ending::RunResult;
use super::estimate::Estimate;
use super::tally::Tally;

#[derive(Default)]
pub struct Lines {
    seq: u64,
}

#[derive(Serialize)]
struct Line<T> {
    seq: u64,
    #[serde(flatten)]
    event: T,
}

impl Lines {
    pub fn started(&mut self, snapshot: &Snapshot) -> String {
        self.line(json!({
            "type": "run:started",
            "agent": "main",
            "version": env!("CARGO_PKG_VERSION"),
            "session": snapshot.session.id,
            "model": snapshot.setup.model,
            "workspace": snapshot.session.workspace.to_string_lossy(),
        }))
    }

    pub fn event(&mut self, event: &Event) -> String {
        self.line(event)
    }

    pub fn item(&mut self, item: &posse::MapItem) -> String {
        let mut line =
            json!({"type": "map:item", "agent": item.id.unwrap_or(posse::AgentId::MAIN)});
        append(&mut line, json!(item));
        self.line(line)
    }

    pub(super) fn estimate(&mut self, estimate: &Estimate, resume: Option<&str>) -> String {
        let mut line = json!({"type": "map:estimate", "agent": "main", "resume": resume});
        append(&mut line, json!(estimate));
        self.line(line)
    }

    pub(super) fn completed(&mut self, result: &RunResult, tally: &Tally) -> String {
        self.line(json!({
            "type": "run:completed",
            "agent": "main",
            "status": result.status,
            "answer": result.answer,
            "error": result.error,
            "usage": tally.usage,
            "refused": tally.refused,
            "agents_failed": tally.failed(),
        }))
    }

    fn line(&mut self, event: impl Serialize) -> String {
        self.seq += 1;
        serde_json::to_string(&Line { seq: self.seq, event }).expect("an event is a JSON object")
    }
}

fn append(line: &mut Value, mut fields: Value) {
    if let Some((line, fields)) = line.as_object_mut().zip(fields.as_object_mut()) {
        line.append(fields);
    }
}
