//! MCP servers, in the shape that most clients share.

use std::collections::BTreeMap;

use posse_core::text::unquoted;
use serde::Deserialize;
use serde_json::Value;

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
    /// How to log in, where the defaults do not do.
    pub oauth: OAuthSettings,
    /// How long a call may take.
    #[serde(rename = "timeoutSeconds")]
    pub timeout_seconds: Option<u32>,
    /// Whether the server is turned off.
    #[serde(deserialize_with = "or_default")]
    pub disabled: bool,
    /// Whether its texts hold no variables, as an editor has filled those in.
    #[serde(skip)]
    pub is_literal: bool,
}

impl McpServer {
    /// Whether the user gives the server a key in a header, in which case no login is used.
    pub fn has_authorization_header(&self) -> bool {
        self.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"))
    }
}

/// A server's `oauth`. It is read leniently, because other clients read the same file and give
/// this key other shapes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Value")]
pub struct OAuthSettings {
    /// The id of a client that the user has registered. Without it, posse registers itself.
    pub client_id: Option<String>,
    /// That client's secret.
    pub client_secret: Option<String>,
    /// The port of that client's redirect address.
    pub callback_port: Option<u16>,
    /// The scopes to ask for, in place of those that the server names.
    pub scopes: Vec<String>,
}

impl From<Value> for OAuthSettings {
    fn from(value: Value) -> Self {
        let text = |key: &str| Some(&value[key]).filter(|value| !value.is_null()).map(unquoted);
        let scopes = match &value["scopes"] {
            Value::Array(scopes) => scopes.iter().map(unquoted).collect(),
            Value::String(scopes) => scopes.split_whitespace().map(str::to_owned).collect(),
            _ => Vec::new(),
        };
        Self {
            client_id: text("clientId"),
            client_secret: text("clientSecret"),
            callback_port: text("callbackPort").and_then(|port| port.parse().ok()),
            scopes,
        }
    }
}

/// Text, which may be written as a number or a boolean, as ports and switches often are.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "Value")]
pub struct Scalar(pub String);

impl From<Value> for Scalar {
    fn from(value: Value) -> Self {
        Self(unquoted(&value))
    }
}

/// A project's `.mcp.json`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct McpFile {
    #[serde(rename = "mcpServers", deserialize_with = "or_default")]
    pub servers: BTreeMap<String, McpServer>,
}
