//! What must hold for anything that a model, a script or a client gives a session, and for the
//! reports that show it.

use std::sync::{Arc, Mutex};

use posse::{
    CallContext, Entry, Model, ModelError, ModelInfo, Posse, Prepared, Progress, Reply, Request,
    Tool, ToolError, ToolSpec,
};
use posse_report::{Reader, Review, Session, Transcripts};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{block_on, survives_sending};

struct Unasked(ModelInfo);

#[posse::async_trait]
impl Model for Unasked {
    fn info(&self) -> &ModelInfo {
        &self.0
    }
    async fn respond(&self, _: Request<'_>, _: &dyn Progress) -> Result<Reply, ModelError> {
        unreachable!("a host's call needs no model")
    }
}

/// A tool that only keeps the arguments that it gets.
struct Keeper {
    schema: Value,
    takes_blanks: bool,
    kept: Arc<Mutex<Value>>,
}

#[posse::async_trait]
impl Tool for Keeper {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(if self.takes_blanks { "foreign" } else { "own" }, "", self.schema.clone())
    }
    fn takes_blanks(&self) -> bool {
        self.takes_blanks
    }
    async fn prepare(&self, arguments: Value, _: &CallContext) -> Result<Prepared, ToolError> {
        *self.kept.lock().unwrap() = arguments;
        Err(ToolError::new("Kept."))
    }
}

/// The bytes are a tool's schema and a call's arguments, in a JSON array. On the way to the tool,
/// only a blank that is not required can vanish, and only a string can change, to the JSON in it.
pub fn tool_arguments(bytes: &[u8]) {
    let Ok((schema, given)) = serde_json::from_slice::<(Value, Map<String, Value>)>(bytes) else {
        return;
    };
    let workspace = tempfile::tempdir().unwrap();
    let kept = Arc::new(Mutex::new(Value::Null));
    let keeper = |takes_blanks| Keeper { schema: schema.clone(), takes_blanks, kept: kept.clone() };
    let builder = Posse::builder().model(Unasked(ModelInfo::new("my/unasked")));
    let builder = builder.workspace(workspace.path()).tool(keeper(false)).tool(keeper(true));
    let posse = builder.build().unwrap();
    for tool in ["own", "foreign"] {
        let refusal = block_on(posse.call(tool, given.clone().into())).unwrap_err();
        assert_eq!(refusal.to_string(), "Kept.");
        let tidied = kept.lock().unwrap().take();
        assert!(tidied.as_object().unwrap().keys().all(|name| given.contains_key(name)));
        for (name, value) in &given {
            let is_required =
                schema["required"].as_array().is_some_and(|all| all.iter().any(|one| one == name));
            let is_blank =
                value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty());
            match tidied.get(name) {
                None => assert!(is_blank && !is_required, "{name} in {tidied}"),
                Some(same) if same == value => assert!(tool != "own" || is_required || value != ""),
                Some(other) => {
                    assert_ne!(schema["properties"][name]["type"], "string");
                    assert_eq!(
                        &serde_json::from_str::<Value>(value.as_str().unwrap()).unwrap(),
                        other
                    );
                }
            }
        }
    }
    block_on(posse.shut_down());
}

/// What one end of `posse attach` or of the store can read arrives unchanged when that end writes it.
pub fn message(bytes: &[u8]) {
    survives_sending::<posse_protocol::Request>(bytes);
    survives_sending::<posse_protocol::Response>(bytes);
    survives_sending::<posse_protocol::Update>(bytes);
    survives_sending::<Entry>(bytes);
}

/// The options of a script's call are refused in one line, or have a form for the call's key that
/// is the same when it is read again.
pub fn workflow_options(bytes: &[u8]) {
    let Ok(json) = serde_json::from_slice::<&RawValue>(bytes) else { return };
    match posse_workflow::read_recorded_options(json) {
        Ok(form) => {
            let again = posse_workflow::read_recorded_options(serde_json::from_str(&form).unwrap());
            assert_eq!(again, Ok(form));
        }
        Err(message) => assert!(!message.contains(['\n', '\x1b']), "{message:?}"),
    }
}

/// The bytes are the name of a map's failed item, its answer and its check's output. They add no
/// tag to the page, and no line and no cell to the Markdown.
pub fn report(bytes: &[u8]) {
    let shape = |text: &str| {
        let mut page = Vec::new();
        posse_report::write_page(review_with(text), &mut page).unwrap();
        let page = String::from_utf8(page).unwrap().to_ascii_lowercase();
        let markdown = posse_report::markdown(&review_with(text));
        assert!(!markdown.contains(['\r', '\x1b']), "{markdown:?}");
        let rows = markdown.lines().filter(|line| line.starts_with('|'));
        let bars = Vec::from_iter(rows.map(|row| row.matches('|').count()));
        let tags = ["<script", "</script", "<!--"].map(|tag| page.matches(tag).count());
        (tags, markdown.lines().count(), bars)
    };
    // An empty text would leave its part out.
    assert_eq!(shape(&format!("x{}", String::from_utf8_lossy(bytes))), shape("plain"));
}

/// The review of a stored map, with `text` in the place of the word `bad`.
fn review_with(text: &str) -> Review {
    let quoted = serde_json::to_string(text).unwrap();
    let mut reader = Reader::new(Transcripts::Kept);
    for line in include_str!("../fixtures/format-4-map.jsonl").lines() {
        reader.read(
            &serde_json::from_str(&line.replace("bad", &quoted[1..quoted.len() - 1])).unwrap(),
        );
    }
    let session = Session {
        id: "session".to_owned(),
        workspace: "/project".into(),
        began_ms: 0,
        is_running: false,
        now_ms: 0,
    };
    Review::new(reader, session).unwrap()
}
