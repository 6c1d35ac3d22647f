//! Lists and reads a server's resources. Each gives a tool's result, so it is shown like one.

use posse_core::text;
use rmcp::model::{CallToolResult, ContentBlock, ReadResourceRequestParams, Tool};
use serde_json::{Map, Value, json};

use crate::remote_server::RemoteServer;

const MAX_DESCRIPTION_CHARS: usize = 200;

pub(crate) fn list_tool() -> Tool {
    let filter = json!({"type": "string", "description": "Lists only the lines with this text"});
    let description = "Lists this server's resources and URI templates.";
    Tool::new("list_resources", description, schema([("properties", json!({"filter": filter}))]))
}

pub(crate) fn read_tool() -> Tool {
    let description =
        "Reads one of this server's resources: a listed one, a filled-in template, or a link.";
    let fields = [("properties", json!({"uri": {"type": "string"}})), ("required", json!(["uri"]))];
    Tool::new("read_resource", description, schema(fields))
}

fn schema<const N: usize>(fields: [(&str, Value); N]) -> Map<String, Value> {
    fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

pub(crate) async fn list(server: &RemoteServer, filter: &str) -> Result<CallToolResult, String> {
    let listing = server.ask(|connection| async move {
        let resources = connection.service.list_all_resources().await?;
        // Many servers have no templates, and do not know the request.
        let templates = connection.service.list_all_resource_templates().await.unwrap_or_default();
        Ok((resources, templates))
    });
    let (resources, templates) = listing.await?;
    let resources = resources.into_iter().map(|one| (one.uri, one.name, one.description));
    let templates = templates.into_iter().map(|one| (one.uri_template, one.name, one.description));
    let filter = filter.to_lowercase();
    let mut lines = Vec::new();
    for (uri, name, description) in resources.chain(templates) {
        let description = text::one_line(&description.unwrap_or_default(), MAX_DESCRIPTION_CHARS);
        let line = format!("{uri} ({name}) {description}");
        if line.to_lowercase().contains(&filter) {
            lines.push(ContentBlock::text(line.trim_end()));
        }
    }
    if lines.is_empty() {
        lines.push(ContentBlock::text("No resource was found."));
    }
    Ok(CallToolResult::success(lines))
}

pub(crate) async fn read(server: &RemoteServer, uri: &str) -> Result<CallToolResult, String> {
    let request = ReadResourceRequestParams::new(uri);
    let read =
        server.ask(|connection| async move { connection.service.read_resource(request).await });
    let blocks = read.await?.contents.into_iter().map(ContentBlock::resource);
    Ok(CallToolResult::success(blocks.collect()))
}
