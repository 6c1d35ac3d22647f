//! Reaching one server, over stdio or streamable HTTP.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use futures_util::{sink, stream};
use posse_config::{Home, McpServer};
use posse_core::Processes;
use posse_core::text::shell_word;
use posse_process::{LastWords, Peer, parse_message};
use regex::{Captures, Regex};
use reqwest::Url;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ProtocolVersion};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::auth::AuthClient;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;

use crate::listener::{ListListener, subscribe};
use crate::oauth;
use crate::remote_server::RemoteServer;

/// The environment that a session's MCP servers are started in.
pub struct Surroundings {
    /// Runs the servers that use stdio.
    pub processes: Arc<dyn Processes>,
    /// The working folder of a server that names none.
    pub workspace: Arc<Path>,
    /// Reads an environment variable.
    pub variable: Arc<ReadVariable>,
    /// Where the user's logins are kept.
    pub home: Option<Home>,
}

pub(crate) type ReadVariable = dyn Fn(&str) -> Option<String> + Send + Sync;

/// A connection to a server. Dropping it disconnects, and ends a server that posse started.
pub(crate) struct Connection {
    pub service: RunningService<RoleClient, ListListener>,
    pub last_words: LastWords,
}

pub(crate) async fn connect(
    remote: &RemoteServer,
    listener: ListListener,
) -> Result<Connection, String> {
    let server = &remote.config;
    let transport = server.transport.as_deref();
    if transport == Some("sse") {
        let cause = "its type is `sse`, the older transport; use its address for streamable HTTP, with the type `http`";
        return Err(cause.to_owned());
    }
    let may_use_stdio = matches!(transport, None | Some("stdio"));
    let may_use_http =
        matches!(transport, None | Some("http" | "streamable-http" | "streamableHttp"));
    let preferred_versions = vec![ProtocolVersion::LATEST];
    let connection = if may_use_stdio && let Some(command) = &server.command {
        let open = |mode| over_stdio(command, server, &remote.surroundings, listener.clone(), mode);
        // `initialize` comes first, because some older servers never answer `server/discover`, and
        // their silence looks the same as a slow start.
        match open(ClientLifecycleMode::Initialize).await {
            Ok(connection) => connection,
            Err(cause) => {
                tracing::debug!("an MCP server refused `initialize`, and gets `server/discover`");
                let discover = ClientLifecycleMode::Discover { preferred_versions };
                open(discover).await.map_err(|_| cause)?
            }
        }
    } else if may_use_http && server.url.is_some() {
        let newest_first = ClientLifecycleMode::Auto { preferred_versions, legacy_version: None };
        match over_http(remote, listener.clone(), newest_first).await {
            Ok(connection) => connection,
            // Some older servers give a wrong answer if `initialize` does not come first.
            Err(_) => {
                tracing::debug!("an MCP server failed at its start, and gets `initialize` next");
                over_http(remote, listener, ClientLifecycleMode::Initialize).await?
            }
        }
    } else {
        return Err("it needs a `command`, or the type `http` and a `url`".to_owned());
    };
    subscribe(&connection.service).await;
    Ok(connection)
}

async fn over_stdio(
    command: &str,
    server: &McpServer,
    surroundings: &Surroundings,
    listener: ListListener,
    lifecycle: ClientLifecycleMode,
) -> Result<Connection, String> {
    let word =
        |text: &str| value_of(server, text, &*surroundings.variable).map(|text| shell_word(&text));
    let mut line = String::new();
    // The shell exports the variables. As arguments of `env`, keys would show in the list of
    // processes.
    for (name, value) in &server.env {
        line += &format!("export {}={} && ", shell_word(name), word(&value.0)?);
    }
    line += &format!("exec {}", word(command)?);
    for argument in &server.args {
        line += &format!(" {}", word(argument)?);
    }
    let workdir = surroundings.workspace.join(value_of(
        server,
        server.cwd.as_deref().unwrap_or_default(),
        &*surroundings.variable,
    )?);
    let started = Peer::start(&*surroundings.processes, &line, &workdir, b'\n').await;
    let Peer { outgoing, incoming, last_words } = started.map_err(|error| error.to_string())?;
    let sink = sink::unfold(outgoing, async |outgoing, message: ClientJsonRpcMessage| {
        // This fails only if the server has ended, which the stream below reports.
        let _ = outgoing.send(serde_json::to_vec(&message).unwrap_or_default());
        Ok::<_, Infallible>(outgoing)
    });
    // A line that is not a message is skipped, because some servers log to stdout. A message that
    // is too long ends the connection, and with it the call that waits for the message.
    let stream = stream::unfold(incoming, async |mut incoming| {
        loop {
            let line = incoming.recv().await?.ok()?;
            if let Some(message) = parse_message(&line) {
                return Some((message, incoming));
            }
            // The line itself is not logged, because it may hold a key.
            tracing::debug!(bytes = line.len(), "an MCP server wrote a line that is not a message");
        }
    });
    let served = listener.serve_with_lifecycle((Box::pin(sink), Box::pin(stream)), lifecycle).await;
    Ok(Connection {
        service: served.map_err(|error| last_words.after(&error.to_string()))?,
        last_words,
    })
}

async fn over_http(
    remote: &RemoteServer,
    listener: ListListener,
    lifecycle: ClientLifecycleMode,
) -> Result<Connection, String> {
    let RemoteServer { name, config: server, surroundings, refreshes, .. } = remote;
    let variable = surroundings.variable.clone();
    let address = address_of(server, &*variable)?;
    let mut headers = HashMap::new();
    for (name, value) in &server.headers {
        let header = name.parse().ok().zip(value_of(server, value, &*variable)?.parse().ok());
        let Some((header_name, header_value)) = header else {
            return Err(format!("its header `{name}` has characters that none can have"));
        };
        headers.insert(header_name, header_value);
    }
    let login = match &surroundings.home {
        Some(home) if !server.has_authorization_header() => {
            let saved =
                oauth::saved_login(home, &address, variable.clone(), refreshes.clone()).await;
            saved.map_err(|error| root_cause(&error))?
        }
        _ => None,
    };
    let client = posse_providers::http_client(&address, move |name| variable(name)).await?;
    let config =
        StreamableHttpClientTransportConfig::with_uri(address.as_str()).custom_headers(headers);
    let served = match login {
        Some(login) => {
            let client = AuthClient::new(client, login);
            let transport = StreamableHttpClientTransport::with_client(client, config);
            listener.serve_with_lifecycle(transport, lifecycle).await
        }
        None => {
            let transport = StreamableHttpClientTransport::with_client(client, config);
            listener.serve_with_lifecycle(transport, lifecycle).await
        }
    };
    let service = served.map_err(|error| {
        let advice = match &error {
            ClientInitializeError::TransportError { error, .. } => {
                oauth::advice(error, name, server)
            }
            _ => None,
        };
        advice.unwrap_or_else(|| root_cause(&error))
    })?;
    Ok(Connection { service, last_words: LastWords::default() })
}

/// The server's `url`, with its variables filled in.
pub(crate) fn address_of(server: &McpServer, variable: &ReadVariable) -> Result<Url, String> {
    let url = server.url.as_ref().ok_or("it has no `url`")?;
    value_of(server, url, variable)?.parse().map_err(|error| format!("its `url` is none: {error}"))
}

/// The message of the innermost cause of `error`. The outer messages are left out, because they
/// name Rust types and an address that may hold a key.
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"Transport \[.*\] error: | for url \(\S*\)").expect("the pattern is valid")
    });
    let last = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    posse_core::text::one_line(&ADDRESS.replace_all(&last.to_string(), ""), 500)
}

fn value_of(server: &McpServer, text: &str, variable: &ReadVariable) -> Result<String, String> {
    if server.is_literal { Ok(text.to_owned()) } else { expand(text, variable) }
}

/// Fills in each `${NAME}` and `${NAME:-default}`. A variable that is not set and has no default is
/// an error.
pub(crate) fn expand(text: &str, variable: &ReadVariable) -> Result<String, String> {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\$\{(?:env:)?([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")
            .expect("the pattern is valid")
    });
    let mut unset = None;
    let expanded = VARIABLE.replace_all(text, |found: &Captures| {
        let value =
            variable(&found[1]).or_else(|| found.get(2).map(|default| default.as_str().to_owned()));
        value.unwrap_or_else(|| {
            unset = Some(format!("the variable {} is not set", &found[1]));
            String::new()
        })
    });
    match unset {
        Some(cause) => Err(cause),
        None => Ok(expanded.into_owned()),
    }
}
