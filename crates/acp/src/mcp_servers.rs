//! The MCP servers that an editor names.

use std::collections::BTreeMap;

use posse_config::McpServer;
use serde_json::Value;

use crate::acp;

/// Their settings, by name. A server that cannot be used adds to `warnings`.
pub(crate) fn settings_of(
    servers: Vec<acp::McpServer>,
    warnings: &mut Vec<String>,
) -> BTreeMap<String, McpServer> {
    let mut all = BTreeMap::new();
    for server in servers {
        let mut settings = McpServer { is_literal: true, ..McpServer::default() };
        match server {
            acp::McpServer::Stdio(server) => {
                settings.command = Some(server.command.to_string_lossy().into_owned());
                settings.args = server.args;
                let variables = server.env.into_iter();
                settings.env =
                    variables.map(|one| (one.name, Value::from(one.value).into())).collect();
                all.insert(server.name, settings);
            }
            acp::McpServer::Http(server) => {
                settings.url = Some(server.url);
                settings.headers =
                    server.headers.into_iter().map(|one| (one.name, one.value)).collect();
                all.insert(server.name, settings);
            }
            _ => warnings.push(
                "An MCP server of the editor's is left out, as it uses neither stdio nor HTTP."
                    .to_owned(),
            ),
        }
    }
    all
}
