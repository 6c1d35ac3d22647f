use std::collections::{BTreeMap, HashSet, VecDeque};

use posse_core::Thinking;
use serde_json::Value;

/// One request, in terms that belong to no protocol.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Seen {
    /// The model that was asked, without its provider.
    pub model: String,
    /// The system prompt.
    pub system: String,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    /// The conversation.
    pub messages: Vec<SeenMessage>,
    /// The images in the conversation, as data URLs.
    pub images: Vec<String>,
    /// The thinking level, if the request named one.
    pub thinking: Option<Thinking>,
    /// The limit on the reply in tokens, if the request named one.
    pub max_output: Option<u64>,
    /// The body as sent. Null for a scripted model.
    pub body: Value,
    /// The size of the body in bytes. Zero for a scripted model.
    pub size: usize,
    /// The headers, with names in lower case. Empty for a scripted model.
    pub headers: BTreeMap<String, String>,
}

/// One message of a request.
#[derive(Clone, Debug, PartialEq)]
pub enum SeenMessage {
    /// What the agent was told.
    User(String),
    /// An earlier reply.
    Assistant {
        /// The reply's visible text.
        text: String,
        /// The reply's tool calls.
        calls: Vec<SeenCall>,
    },
    /// The result of a call.
    Tool {
        /// The call's id.
        call_id: String,
        /// What the tool said.
        output: String,
    },
}

/// A call in an earlier reply.
#[derive(Clone, Debug, PartialEq)]
pub struct SeenCall {
    /// The call's id, which its result names.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The call's arguments, as a JSON object.
    pub arguments: Value,
}

impl SeenMessage {
    /// The message's text, or the tool's output.
    pub fn text(&self) -> &str {
        match self {
            Self::User(text) | Self::Assistant { text, .. } | Self::Tool { output: text, .. } => {
                text
            }
        }
    }

    fn is_reply(&self) -> bool {
        matches!(self, Self::Assistant { .. })
    }
}

impl Seen {
    /// The first user message, which tells one agent from another.
    pub fn task(&self) -> &str {
        let first = self.messages.iter().find(|message| matches!(message, SeenMessage::User(_)));
        first.map_or("", SeenMessage::text)
    }

    /// How many replies came before: 0 in an agent's first request.
    pub fn turn(&self) -> usize {
        self.messages.iter().filter(|message| message.is_reply()).count()
    }

    /// The text of the last message.
    pub fn last(&self) -> &str {
        self.messages.last().map_or("", SeenMessage::text)
    }

    /// The text of the messages after the last reply, joined by line breaks.
    pub fn since_reply(&self) -> String {
        joined(self.messages.rsplit(SeenMessage::is_reply).next().unwrap_or_default())
    }

    /// The text of all messages, joined by line breaks.
    pub fn text(&self) -> String {
        joined(&self.messages)
    }

    /// Checks what every provider demands: each call has an id of its own, and the results follow
    /// their reply directly and in order.
    pub(crate) fn check_pairing(&self) -> Result<(), String> {
        let mut used = HashSet::new();
        let mut unanswered = VecDeque::<&str>::new();
        for message in &self.messages {
            match (message, unanswered.pop_front()) {
                (SeenMessage::Tool { call_id, .. }, Some(due)) if call_id == due => {}
                (SeenMessage::Tool { call_id, .. }, Some(due)) => {
                    return Err(format!(
                        "the result of `{call_id}` is where that of `{due}` is due"
                    ));
                }
                (SeenMessage::Tool { call_id, .. }, None) => {
                    return Err(format!("the result of `{call_id}` answers no open call"));
                }
                (_, Some(due)) => return Err(format!("the call `{due}` has no result")),
                (SeenMessage::User(_), None) => {}
                (SeenMessage::Assistant { calls, .. }, None) => {
                    for SeenCall { id, name, .. } in calls {
                        if id.is_empty() {
                            return Err(format!("a call to `{name}` has no id"));
                        }
                        if !used.insert(id) {
                            return Err(format!("the call id `{id}` is used twice"));
                        }
                        unanswered.push_back(id);
                    }
                }
            }
        }
        unanswered.front().map_or(Ok(()), |due| Err(format!("the call `{due}` has no result")))
    }
}

fn joined(messages: &[SeenMessage]) -> String {
    messages.iter().map(SeenMessage::text).collect::<Vec<_>>().join("\n")
}
