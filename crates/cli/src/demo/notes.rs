//! What an agent of the demo has learnt so far, read back out of its conversation.

use std::collections::{BTreeMap, HashMap};

use posse::{CallStatus, Message};

#[derive(Default)]
pub struct Notes<'a> {
    /// Every message and tool result, in order.
    heard: Vec<&'a str>,
    /// The output of `read` for each path. It is empty if the call failed.
    read: BTreeMap<String, &'a str>,
}

impl<'a> Notes<'a> {
    pub fn of(messages: &'a [Message]) -> Self {
        let mut notes = Self::default();
        let mut paths = HashMap::new();
        for message in messages {
            match message {
                Message::User(text) => notes.heard.push(text),
                Message::Assistant(reply) => {
                    for call in &reply.calls {
                        if let Some(path) = call.arguments.to_value()["path"].as_str() {
                            paths.insert(&call.id, path.to_owned());
                        }
                    }
                }
                Message::Tool(result) => {
                    notes.heard.push(&result.output);
                    let output = if result.status == CallStatus::Ok { &*result.output } else { "" };
                    if let Some(path) = paths.remove(&result.call_id) {
                        notes.read.insert(path, output);
                    }
                }
                _ => {}
            }
        }
        notes
    }

    pub fn task(&self) -> &str {
        self.heard.first().unwrap_or(&"")
    }

    pub fn was_told(&self, words: &str) -> bool {
        self.heard.iter().any(|text| text.contains(words))
    }

    /// The body of the result of the sub-agent `name`, once that has come.
    pub fn result_of(&self, name: &str) -> Option<&str> {
        let mut results = self.heard.iter().flat_map(|text| text.split("<agent_result ").skip(1));
        results.find_map(|result| {
            let (attributes, rest) = result.split_once(">\n")?;
            let (body, _) = rest.split_once("\n</agent_result>")?;
            attributes.contains(&format!(" name=\"{name}\"")).then_some(body)
        })
    }

    /// The first line that a monitor reported, or else the words of its end.
    pub fn monitor_said(&self) -> Option<&str> {
        self.heard.iter().find_map(|text| text.split_once("<monitor id=")?.1.lines().nth(1))
    }

    pub fn has_read(&self, path: &str) -> bool {
        self.read.contains_key(path)
    }

    /// The names in a folder, with `/` after each folder. Links are left out.
    pub fn entries(&self, folder: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let is_note = |line: &str| line.starts_with('[') && line.ends_with(".]");
        self.output(folder).lines().filter(move |line| !is_note(line) && !line.ends_with('@'))
    }

    /// The lines of a file that are not blank, without their numbers.
    pub fn lines(&self, file: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let lines = self.output(file).lines().filter_map(|line| line.split_once('\t'));
        lines.map(|(_, text)| text.trim()).filter(|text| !text.is_empty())
    }

    fn output(&self, path: &str) -> &'a str {
        self.read.get(path).unwrap_or(&"")
    }
}
