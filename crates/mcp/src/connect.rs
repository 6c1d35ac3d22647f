//! Reaching one server, over stdio or streamable HTTP.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, LazyLock};

use futures_util::{sink, stream};
use posse_config::McpServer;
use posse_core::text::shell_word;
use posse_process::{LastWords, Peer, parse_message};
use regex::{Captures, Regex};
use rmcp::model::{ClientConfig, ClientJsonRpcMessage, Implementation};
use rmcp::service::{NotificationContext, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, RoleClient, ServiceExt};
use tokio::sync::Notify;

use crate::Surroundings;

/// Dropping it hangs up, and ends a server that posse started.
pub(crate) struct Connection {
    pub service: RunningService<RoleClient, Listener>,
    pub last_words: LastWords,
}

/// Is told that a server's tools have changed.
pub(crate) struct Listener(pub Arc<Notify>);

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.client_info = Implementation::new("posse", env!("CARGO_PKG_VERSION"));
        info
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.notify_one();
    }
}

pub(crate) async fn connect(
    server: &McpServer,
    around: &Surroundings,
    listener: Listener,
) -> Result<Connection, String> {
    match (server.transport.as_deref(), &server.command, &server.url) {
        (Some("sse"), ..) => Err("its type is `sse`, the older transport; use its address for streamable HTTP, with the type `http`".to_owned()),
        (None | Some("stdio"), Some(command), _) => over_stdio(command, server, around, listener).await,
        (None | Some("http" | "streamable-http" | "streamableHttp"), _, Some(url)) => over_http(url, server, around, listener).await,
        _ => Err("it needs a `command`, or the type `http` and a `url`".to_owned()),
    }
}

async fn over_stdio(
    command: &str,
    server: &McpServer,
    around: &Surroundings,
    listener: Listener,
) -> Result<Connection, String> {
    let word = |text: &str| expand(text, around).map(|text| shell_word(&text));
    let mut line = String::new();
    // As arguments of `env`, keys would show in the list of processes.
    for (name, value) in &server.env {
        line += &format!("export {}={} && ", shell_word(name), word(&value.0)?);
    }
    line += &format!("exec {}", word(command)?);
    for argument in &server.args {
        line += &format!(" {}", word(argument)?);
    }
    let workdir = around.workspace.join(expand(server.cwd.as_deref().unwrap_or_default(), around)?);
    let started = Peer::start(&*around.processes, &line, &workdir, b'\n').await;
    let Peer { outgoing, incoming, last_words } = started.map_err(|error| error.to_string())?;
    let sink = sink::unfold(outgoing, async |outgoing, message: ClientJsonRpcMessage| {
        let _ = outgoing.send(serde_json::to_vec(&message).unwrap_or_default());
        Ok::<_, Infallible>(outgoing)
    });
    // Servers do log to stdout. A message that is too long ends the connection, and so its call.
    let stream = stream::unfold(incoming, async |mut incoming| {
        loop {
            if let Some(message) = parse_message(&incoming.recv().await?.ok()?) {
                return Some((message, incoming));
            }
        }
    });
    let served = listener.serve((Box::pin(sink), Box::pin(stream))).await;
    Ok(Connection {
        service: served.map_err(|error| last_words.after(&error.to_string()))?,
        last_words,
    })
}

async fn over_http(
    url: &str,
    server: &McpServer,
    around: &Surroundings,
    listener: Listener,
) -> Result<Connection, String> {
    let expanded = expand(url, around)?;
    let address: reqwest::Url =
        expanded.parse().map_err(|error| format!("its `url` is none: {error}"))?;
    let mut headers = HashMap::new();
    for (name, value) in &server.headers {
        let header = name.parse().ok().zip(expand(value, around)?.parse().ok());
        headers.extend([header
            .ok_or_else(|| format!("its header `{name}` has characters that none can have"))?]);
    }
    let variable = around.variable.clone();
    let client = posse_providers::http_client(&address, move |name| variable(name)).await?;
    let config =
        StreamableHttpClientTransportConfig::with_uri(address.as_str()).custom_headers(headers);
    let served = listener.serve(StreamableHttpClientTransport::with_client(client, config)).await;
    Ok(Connection {
        service: served.map_err(|error| innermost(&error))?,
        last_words: LastWords::default(),
    })
}

/// The outer causes name Rust types, and an address that may hold a key.
pub(crate) fn innermost(error: &(dyn std::error::Error + 'static)) -> String {
    static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"Transport \[.*\] error: | for url \(\S*\)").expect("the pattern is valid")
    });
    let last = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    posse_core::text::one_line(&ADDRESS.replace_all(&last.to_string(), ""), 500)
}

/// Fills in each `${NAME}` and `${NAME:-default}`.
fn expand(text: &str, around: &Surroundings) -> Result<String, String> {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\$\{(?:env:)?([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")
            .expect("the pattern is valid")
    });
    let mut unset = None;
    let expanded = VARIABLE.replace_all(text, |found: &Captures| {
        let value = (around.variable)(&found[1])
            .or_else(|| found.get(2).map(|default| default.as_str().to_owned()));
        value.unwrap_or_else(|| {
            unset.insert(format!("the variable {} is not set", &found[1])).clone()
        })
    });
    unset.map_or(Ok(expanded.into_owned()), Err)
}
