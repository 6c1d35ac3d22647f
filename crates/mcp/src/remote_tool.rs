//! A server's tool, as one of posse's.

use std::collections::HashSet;
use std::sync::Arc;

use posse_core::{Action, CallContext, Prepared, Tool, ToolError, ToolSpec, async_trait, text};
use rmcp::model::{CallToolRequestParams, CallToolResult};
use serde_json::{Value, json};

use crate::content::Content;
use crate::names::unique_name;
use crate::remote_server::{Listing, RemoteServer};
use crate::resources;
use crate::schema::plain_schema;

const MAX_DESCRIPTION_BYTES: usize = 4000;

#[derive(Clone)]
pub(crate) struct RemoteTool {
    pub name: String,
    server: Arc<RemoteServer>,
    tool: rmcp::model::Tool,
    operation: Operation,
    /// The name of the tool that reads this server's resources, if there is one.
    resource_reader: Option<String>,
}

/// What a tool asks of its server.
#[derive(Clone, Copy, PartialEq)]
enum Operation {
    CallTool,
    ListResources,
    ReadResource,
}

/// Stands in for the tools of a server that is still starting.
pub(crate) struct WaitTool(pub Arc<RemoteServer>);

/// A server's own tools, and two more for its resources if it has any. Those two are named like the
/// others, so that a rule for the server covers them.
pub(crate) fn tools_of(
    server: &Arc<RemoteServer>,
    listing: &Listing,
    taken: &mut HashSet<String>,
) -> Vec<RemoteTool> {
    let mut make = |tool: rmcp::model::Tool, operation| RemoteTool {
        name: unique_name(&server.name, &tool.name, taken),
        server: server.clone(),
        tool,
        operation,
        resource_reader: None,
    };
    let mut tools: Vec<_> =
        listing.tools.iter().map(|tool| make(tool.clone(), Operation::CallTool)).collect();
    if listing.has_resources {
        let lister = make(resources::list_tool(), Operation::ListResources);
        let reader = make(resources::read_tool(), Operation::ReadResource);
        for tool in &mut tools {
            tool.resource_reader = Some(reader.name.clone());
        }
        tools.extend([lister, reader]);
    }
    tools
}

impl RemoteTool {
    async fn call(&self, arguments: Value) -> Result<CallToolResult, String> {
        let text_of = |name: &str| arguments[name].as_str().unwrap_or_default();
        match self.operation {
            Operation::ListResources => resources::list(&self.server, text_of("filter")).await,
            Operation::ReadResource => resources::read(&self.server, text_of("uri")).await,
            Operation::CallTool => {
                let call = CallToolRequestParams::new(self.tool.name.clone())
                    .with_arguments(arguments.as_object().cloned().unwrap_or_default());
                self.server.call_tool(call).await
            }
        }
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
        if self.operation == Operation::ReadResource && !arguments["uri"].is_string() {
            return Err(ToolError::new("Give the resource's `uri`."));
        }
        let tool = self.clone();
        let cancel = context.cancel.clone();
        let content = Content::new(context.takes_images, self.resource_reader.clone());
        let action = Action::Other { summary: format!("{arguments:#}") };
        Ok(Prepared::new(action, move |_| async move {
            let Some(called) = cancel.run_until_cancelled(tool.call(arguments)).await else {
                return Err(ToolError::new("Interrupted: its effect is unknown."));
            };
            let result = called.map_err(|cause| {
                ToolError::new(format!("The MCP server `{}` failed: {cause}.", tool.server.name))
            })?;
            // Decoding and scaling images would block the thread that all agents share.
            let converting = tokio::task::spawn_blocking(move || content.of_result(result));
            converting.await.map_err(ToolError::new)?
        }))
    }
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
            match server.listing() {
                Ok(listing) => {
                    Ok(format!("It has started, with {} tools.", listing.tools.len()).into())
                }
                Err(cause) => Err(ToolError::new(format!("It offers no tools: {cause}."))),
            }
        }))
    }
}
