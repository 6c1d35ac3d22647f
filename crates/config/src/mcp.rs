//! MCP servers, in the shape that most clients share.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::settings::{or_default, text};

/// One entry of `mcpServers`. Its texts may hold `${NAME}` or `${NAME:-default}`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct McpServer {
    /// `stdio` or `http`. If it is absent, the other keys imply it.
    #[serde(rename = "type", deserialize_with = "text")]
    pub transport: Option<String>,
    /// The program that serves over stdio.
    #[serde(deserialize_with = "text")]
    pub command: Option<String>,
    /// The program's arguments.
    #[serde(deserialize_with = "or_default")]
    pub args: Vec<String>,
    /// The variables that are added to the program's environment.
    #[serde(deserialize_with = "or_default")]
    pub env: BTreeMap<String, Scalar>,
    /// The folder that the program runs in.
    #[serde(deserialize_with = "text")]
    pub cwd: Option<String>,
    /// The address of a server that serves over HTTP.
    #[serde(deserialize_with = "text")]
    pub url: Option<String>,
    /// The headers of each HTTP request.
    #[serde(deserialize_with = "or_default")]
    pub headers: BTreeMap<String, String>,
    /// How long a call may take.
    #[serde(rename = "timeoutSeconds")]
    pub timeout_seconds: Option<u32>,
    /// Whether the server is turned off.
    #[serde(deserialize_with = "or_default")]
    pub disabled: bool,
}

/// Text, which may be written as a number or a boolean, as ports and switches often are.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "serde_json::Value")]
pub struct Scalar(pub String);

impl From<serde_json::Value> for Scalar {
    fn from(value: serde_json::Value) -> Self {
        Self(posse_core::text::unquoted(&value))
    }
}

/// A project's `.mcp.json`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct McpFile {
    #[serde(rename = "mcpServers", deserialize_with = "or_default")]
    pub servers: BTreeMap<String, McpServer>,
}
