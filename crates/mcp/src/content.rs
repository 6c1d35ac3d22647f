//! Turns what a server returns into text and images for the model.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use posse_core::{ToolError, ToolOutput, text};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::{Value, json};

const MAX_RESULT_BYTES: usize = 50_000;
const MAX_IMAGES: usize = 5;

/// Collects the parts of one result.
#[derive(Default)]
pub(crate) struct Content {
    takes_images: bool,
    /// The name of the tool that reads this server's resources, if there is one.
    resource_reader: Option<String>,
    parts: Vec<String>,
    output: ToolOutput,
}

impl Content {
    pub fn new(takes_images: bool, resource_reader: Option<String>) -> Self {
        Self { takes_images, resource_reader, ..Self::default() }
    }

    /// The output of a call that gave `result`.
    pub fn of_result(mut self, result: CallToolResult) -> Result<ToolOutput, ToolError> {
        let data = result.structured_content.filter(|data| !repeats(data, &result.content));
        for block in result.content {
            self.add(block);
        }
        if let Some(data) = data {
            self.parts.push(data.to_string());
        }
        let text = if self.parts.is_empty() { "[No text.]".to_owned() } else { self.text() };
        self.output.text = text::cut_result(&text, MAX_RESULT_BYTES);
        match result.is_error {
            Some(true) => Err(ToolError::new(self.output.text)),
            _ => Ok(self.output),
        }
    }

    pub fn add(&mut self, block: ContentBlock) {
        match block {
            ContentBlock::Text(block) => self.parts.push(block.text),
            ContentBlock::Image(block) => self.add_image(&block.data),
            ContentBlock::Resource(block) => self.add_resource(block.resource),
            ContentBlock::ResourceLink(link) => {
                let mut line = format!("{}: {}", link.name, link.uri);
                if let Some(reader) = &self.resource_reader {
                    line += &format!(" (read it with {reader})");
                }
                self.parts.push(line);
            }
            _ => self.parts.push("[A sound is not shown.]".to_owned()),
        }
    }

    /// All the text so far.
    pub fn text(&self) -> String {
        self.parts.join("\n")
    }

    fn add_resource(&mut self, resource: ResourceContents) {
        match resource {
            ResourceContents::TextResourceContents { text, .. } => self.parts.push(text),
            ResourceContents::BlobResourceContents { blob, mime_type: Some(kind), .. }
                if kind.starts_with("image/") =>
            {
                self.add_image(&blob);
            }
            // Some servers send text as a blob.
            ResourceContents::BlobResourceContents { blob, .. }
                if let Ok(bytes) = BASE64_STANDARD.decode(&blob)
                    && !bytes.contains(&0)
                    && let Ok(text) = str::from_utf8(&bytes) =>
            {
                self.parts.push(text.to_owned());
            }
            _ => self.parts.push("[A binary resource is not shown.]".to_owned()),
        }
    }

    fn add_image(&mut self, encoded: &str) {
        if !self.takes_images || self.output.images.len() == MAX_IMAGES {
            return self.parts.push("[An image is not shown.]".to_owned());
        }
        let bytes = BASE64_STANDARD.decode(encoded).map_err(ToolError::new);
        match bytes.and_then(|bytes| posse_tools::fit_image(&bytes)) {
            Ok(image) => self.output.images.push(image),
            Err(error) => self.parts.push(format!("[An image cannot be shown: {error}]")),
        }
    }
}

/// Whether `data` says only what `blocks` say already. The spec asks servers to repeat their data
/// as text, and SDKs wrap a plain result in an object with one field.
fn repeats(data: &Value, blocks: &[ContentBlock]) -> bool {
    let is_same = |data: &Value, block: &ContentBlock| match block {
        ContentBlock::Text(block) => {
            *data == block.text
                || serde_json::from_str::<Value>(&block.text).is_ok_and(|parsed| parsed == *data)
        }
        block => *data == json!(block),
    };
    let only_field = data
        .as_object()
        .filter(|fields| fields.len() == 1)
        .and_then(|fields| fields.values().next());
    [data].into_iter().chain(only_field).any(|data| {
        let lists_the_blocks = data.as_array().is_some_and(|items| {
            !items.is_empty()
                && items.len() == blocks.len()
                && items.iter().zip(blocks).all(|(item, block)| is_same(item, block))
        });
        lists_the_blocks || blocks.iter().any(|block| is_same(data, block))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_is_shown_beside_text_unless_the_text_repeats_it() {
        for (text, data, shown) in [
            ("Two rows.", json!({"rows": [1, 2]}), "Two rows.\n{\"rows\":[1,2]}"),
            ("{ \"a\": 1 }", json!({"a": 1}), "{ \"a\": 1 }"),
            ("hello", json!({"result": "hello"}), "hello"),
            ("hello", json!({"result": ["hello"]}), "hello"),
        ] {
            let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
            result.structured_content = Some(data);
            assert_eq!(Content::default().of_result(result).unwrap().text, shown);
        }
    }
}
