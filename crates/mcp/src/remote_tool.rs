//! A server's tool, as one of posse's.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use posse_core::{
    Action, CallContext, Prepared, Tool, ToolError, ToolOutput, ToolSpec, async_trait, text,
};
use rmcp::ServiceError;
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientRequest, ContentBlock, PingRequest,
    ResourceContents,
};
use serde_json::{Map, Value, json};
use tokio::time::timeout;

use crate::connect::root_cause;
use crate::remote_server::RemoteServer;

/// The longest tool name that every provider accepts.
const MAX_NAME_BYTES: usize = 64;
const MAX_DESCRIPTION_BYTES: usize = 4000;
const MAX_RESULT_BYTES: usize = 50_000;
const MAX_IMAGES: usize = 5;
const DEFAULT_TIMEOUT_SECONDS: u32 = 120;
const PING_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct RemoteTool {
    server: Arc<RemoteServer>,
    tool: rmcp::model::Tool,
    name: String,
}

/// Stands in for the tools of a server that is still starting.
pub(crate) struct WaitTool(pub Arc<RemoteServer>);

/// A name for a server's tool that every provider accepts. A name that is too long, or is `taken`
/// already, gets a hash at its end.
fn unique_name(server: &str, tool: &str, taken: &mut HashSet<String>) -> String {
    let whole = format!("mcp__{server}__{tool}");
    let plain = whole.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if plain.len() <= MAX_NAME_BYTES && taken.insert(plain.clone()) {
        return plain;
    }
    // Users' rules contain the name, so the hash must not change with the release of Rust, as the
    // standard hasher may.
    let hash =
        whole.bytes().fold(0_u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    format!("{}_{hash:08x}", text::head(&plain, MAX_NAME_BYTES - 9))
}

/// Makes `schema` a plain object schema, by merging the properties of its alternatives. Providers
/// refuse the whole request if one tool has another kind of schema.
fn plain_schema(mut schema: Map<String, Value>) -> Value {
    let mut properties =
        schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    for key in ["anyOf", "oneOf", "allOf"] {
        let Some(Value::Array(forms)) = schema.shift_remove(key) else { continue };
        for (name, property) in
            forms.iter().filter_map(|form| form["properties"].as_object()).flatten()
        {
            let known = properties.entry(name).or_insert_with(|| property.clone());
            if known != property {
                *known = json!({"anyOf": [known.take(), property]});
            }
        }
    }
    schema.shift_remove("$schema");
    schema.insert("type".to_owned(), "object".into());
    schema.insert("properties".to_owned(), properties.into());
    schema.into()
}

impl RemoteTool {
    pub fn new(
        server: Arc<RemoteServer>,
        tool: rmcp::model::Tool,
        taken: &mut HashSet<String>,
    ) -> Self {
        Self { name: unique_name(&server.name, &tool.name, taken), server, tool }
    }

    async fn call(&self, arguments: Value) -> Result<CallToolResult, String> {
        let connection = self.server.connection().await?;
        let request = CallToolRequestParams::new(self.tool.name.clone())
            .with_arguments(arguments.as_object().cloned().unwrap_or_default());
        let seconds = self
            .server
            .config
            .timeout_seconds
            .filter(|&seconds| seconds > 0)
            .unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        let call = connection.service.peer().call_tool(request);
        let cause = match timeout(Duration::from_secs(seconds.into()), call).await {
            Ok(Ok(result)) => return Ok(result),
            Ok(Err(ServiceError::McpError(error))) => {
                return Err(text::one_line(&error.message, 2000));
            }
            Ok(Err(ServiceError::TransportClosed)) => {
                "it ended, or sent over 32 MiB or 200,000 values, so the call's effect is unknown"
                    .to_owned()
            }
            Ok(Err(error)) => root_cause(&error),
            Err(_) => {
                let cause = format!(
                    "it did not answer within {seconds} s, so the call's effect is unknown"
                );
                // A server that answers a ping keeps its connection: perhaps only this call is
                // stuck, and the server may hold state that other calls need.
                let ping = connection
                    .service
                    .send_request(ClientRequest::PingRequest(PingRequest::default()));
                if timeout(PING_LIMIT, ping).await.is_ok() {
                    return Err(cause);
                }
                cause
            }
        };
        self.server.discard(&connection).await;
        Err(format!("{}. The next call connects afresh", connection.last_words.after(&cause)))
    }
}

#[async_trait]
impl Tool for RemoteTool {
    fn spec(&self) -> ToolSpec {
        let description = text::head(
            self.tool.description.as_deref().unwrap_or(&self.tool.name),
            MAX_DESCRIPTION_BYTES,
        );
        ToolSpec::new(&self.name, description, plain_schema((*self.tool.input_schema).clone()))
    }

    fn takes_blanks(&self) -> bool {
        true
    }

    async fn prepare(
        &self,
        arguments: Value,
        context: &CallContext,
    ) -> Result<Prepared, ToolError> {
        let tool = self.clone();
        let cancel = context.cancel.clone();
        let takes_images = context.takes_images;
        let action = Action::Other { summary: format!("{arguments:#}") };
        Ok(Prepared::new(action, move |_| async move {
            let Some(called) = cancel.run_until_cancelled(tool.call(arguments)).await else {
                return Err(ToolError::new("Interrupted: its effect is unknown."));
            };
            let result = called.map_err(|cause| {
                ToolError::new(format!("The MCP server `{}` failed: {cause}.", tool.server.name))
            })?;
            // Decoding and scaling images would block the thread that all agents share.
            let converting = tokio::task::spawn_blocking(move || output_of(result, takes_images));
            converting.await.map_err(ToolError::new)?
        }))
    }
}

fn output_of(result: CallToolResult, takes_images: bool) -> Result<ToolOutput, ToolError> {
    let mut output = ToolOutput::default();
    let mut parts = Vec::new();
    for block in result.content {
        match block {
            ContentBlock::Text(block) => parts.push(block.text),
            ContentBlock::Image(block) if takes_images && output.images.len() < MAX_IMAGES => {
                let bytes = BASE64_STANDARD.decode(&block.data).map_err(ToolError::new);
                match bytes.and_then(|bytes| posse_tools::fit_image(&bytes)) {
                    Ok(image) => output.images.push(image),
                    Err(error) => parts.push(format!("[An image cannot be shown: {error}]")),
                }
            }
            ContentBlock::Resource(block) => parts.push(match block.resource {
                ResourceContents::TextResourceContents { text, .. } => text,
                _ => "[A binary resource is not shown.]".to_owned(),
            }),
            ContentBlock::ResourceLink(link) => parts.push(format!("{}: {}", link.name, link.uri)),
            _ => parts.push("[An image or a sound is not shown.]".to_owned()),
        }
    }
    if parts.is_empty() {
        parts.push(
            result.structured_content.map_or("[No text.]".to_owned(), |value| value.to_string()),
        );
    }
    output.text = text::cut_result(&parts.join("\n"), MAX_RESULT_BYTES);
    if result.is_error == Some(true) { Err(ToolError::new(output.text)) } else { Ok(output) }
}

#[async_trait]
impl Tool for WaitTool {
    fn spec(&self) -> ToolSpec {
        let description =
            "This MCP server is still starting. If you need its tools, call this to wait for them.";
        ToolSpec::new(
            unique_name(&self.0.name, "wait_for_tools", &mut HashSet::new()),
            description,
            json!({"type": "object", "properties": {}}),
        )
    }

    async fn prepare(&self, _: Value, context: &CallContext) -> Result<Prepared, ToolError> {
        let server = self.0.clone();
        let cancel = context.cancel.clone();
        Ok(Prepared::new(Action::Internal, |_| async move {
            cancel
                .run_until_cancelled(server.has_started.cancelled())
                .await
                .ok_or_else(|| ToolError::new("Interrupted."))?;
            match &*server.tools.lock() {
                Ok(tools) => Ok(format!("It has started, with {} tools.", tools.len()).into()),
                Err(cause) => Err(ToolError::new(format!("It offers no tools: {cause}."))),
            }
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_fit_every_provider_and_stay_apart() {
        let (mut taken, long) = (HashSet::new(), "x".repeat(80));
        let names = ["a.b", "a_b", &format!("{long}a"), &format!("{long}b")]
            .map(|tool| unique_name("my.db", tool, &mut taken));
        assert_eq!(
            (&*names[0], names[2].len(), HashSet::from(names.clone()).len()),
            ("mcp__my_db__a_b", 64, 4)
        );
        assert!(
            ["mcp__my.db", "mcp__my_db__a.b"].iter().all(|rule| text::names_tool(rule, &names[0]))
        );
    }

    #[test]
    fn the_parameters_of_alternative_forms_are_kept() {
        let forms = json!({"oneOf": [{"properties": {"kind": {"const": 1}, "a": {}}}, {"properties": {"kind": {"const": 2}}}]});
        let kept = json!({"kind": {"anyOf": [{"const": 1}, {"const": 2}]}, "a": {}});
        assert_eq!(
            plain_schema(forms.as_object().unwrap().clone()),
            json!({"type": "object", "properties": kept})
        );
    }
}
