use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Usage;

/// One part of a conversation. Cloning it copies no text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Message {
    /// What the agent is told: a task, steering, or the results of other agents.
    User(Arc<str>),
    /// What the model said.
    Assistant(Arc<Reply>),
    /// The result of one call. The results of a reply follow it directly, in the order of its
    /// calls.
    Tool(Arc<ToolResult>),
    /// Pictures that the user has attached to the `User` message before this one.
    Images(Arc<[Image]>),
}

/// Formats the message for a reader: `[told]`, `[said]`, `[called]` or `[result]`, and then the
/// text.
impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User(text) => write!(f, "[told] {text}"),
            Self::Images(all) => write!(f, "[shown] {}", crate::text::counted(all.len(), "image")),
            Self::Tool(result) => write!(f, "[result] {}", result.output),
            Self::Assistant(reply) => {
                let mut lines = Vec::new();
                if !reply.text.is_empty() {
                    lines.push(format!("[said] {}", reply.text));
                }
                for call in &reply.calls {
                    lines.push(format!("[called] {} {}", call.name, call.arguments.to_value()));
                }
                f.write_str(&lines.join("\n"))
            }
        }
    }
}

/// A model's whole reply to one request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    /// The visible text.
    pub text: String,
    /// The tool calls that the model makes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// Why the model stopped.
    pub stop: StopReason,
    /// The provider's reason, if the reply ends in a refusal and it gives one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Box<str>>,
    /// What the request used.
    #[serde(serialize_with = "crate::stored::usage")]
    pub usage: Usage,
    /// Whether the provider gave no counts. A budget is then charged all that was reserved.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub usage_is_estimate: bool,
    /// The [`ModelInfo::id`](crate::ModelInfo::id) of the model that wrote the reply. The turn loop
    /// fills this in.
    pub model: String,
    /// Reasoning and signatures, in a form that only the model that wrote them can read. They are
    /// sent back to that model and to no other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<Value>,
}

impl Reply {
    /// A reply that only says `text`.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Adds a call to a tool. The turn loop gives it an id.
    pub fn call(mut self, name: impl Into<String>, arguments: Value) -> Self {
        self.calls.push(ToolCall::new("", name, &arguments.to_string()));
        self
    }
}

/// Why a model stopped writing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// The model finished its reply, with or without calls.
    #[default]
    Finished,
    /// The model reached its output limit.
    Length,
    /// The model or the provider's filter declined.
    Refusal,
    /// The provider paused a long reply; the next request goes on with it.
    Paused,
}

/// A model's request to use a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// The call's id. The turn loop replaces an id that is missing or was used before in the
    /// conversation.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// What the tool is given.
    pub arguments: Arguments,
}

impl ToolCall {
    /// A call whose `arguments` are the JSON text that the model wrote.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: &str) -> Self {
        let arguments = match arguments.trim() {
            "" | "null" => Arguments::Parsed(Map::new()),
            text if crate::text::has_too_many_values(text.as_bytes()) => {
                Arguments::Malformed("they have over 200,000 values".to_owned())
            }
            text => serde_json::from_str(text)
                .map_or_else(|error| Arguments::Malformed(error.to_string()), Arguments::Parsed),
        };
        Self { id: id.into(), name: name.into(), arguments }
    }
}

/// The arguments of a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arguments {
    /// A JSON object.
    Parsed(Map<String, Value>),
    /// The model's text is not a JSON object, for this reason. The text is dropped, so nothing can
    /// run or replay it.
    Malformed(String),
}

impl Arguments {
    /// The object, which is empty if the arguments did not parse.
    pub fn to_value(&self) -> Value {
        match self {
            Self::Parsed(fields) => Value::Object(fields.clone()),
            Self::Malformed(_) => Value::Object(Map::new()),
        }
    }
}

/// What the model is told about one call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The call's id.
    pub call_id: String,
    /// The tool's name.
    pub name: String,
    /// The output, or what went wrong and what to do next.
    pub output: String,
    /// How the call ended.
    pub status: CallStatus,
    /// Pictures that follow the output. A model that takes none is sent none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

impl ToolResult {
    /// The result of `call`.
    pub fn new(call: &ToolCall, status: CallStatus, output: impl Into<String>) -> Self {
        let call_id = call.id.clone();
        let name = call.name.clone();
        Self { call_id, name, output: output.into(), status, images: Vec::new() }
    }
}

/// A picture that has been checked and scaled for a model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Image {
    /// `image/png` or `image/jpeg`.
    pub media_type: String,
    /// The picture's bytes in standard base64.
    pub base64: Arc<str>,
    /// Whether the picture soon goes out of date. A conversation keeps only the last three such
    /// pictures.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_screenshot: bool,
}

impl Image {
    /// A picture of this media type.
    pub fn new(media_type: impl Into<String>, base64: impl Into<Arc<str>>) -> Self {
        Self { media_type: media_type.into(), base64: base64.into(), is_screenshot: false }
    }
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallStatus {
    /// The tool did its work.
    Ok,
    /// The tool could not do its work.
    Failed,
    /// The gate or the user refused the call.
    Refused,
}
