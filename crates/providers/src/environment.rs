//! The variables, HTTP clients and key commands that all the models of a catalog share.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, ClientBuilder, NoProxy, Proxy, Url};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::sync::{Mutex, OnceCell};

use crate::key_command;

const CONNECT_LIMIT: Duration = Duration::from_secs(30);
const NEVER_PROXIED: &str = "localhost,127.0.0.0/8,::1";

type Env = Box<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// What all the models of a catalog share: the environment, connections, and keys from commands.
pub(crate) struct Environment {
    env: Env,
    /// The client for http. It loads no root certificates, which saves time and works on a machine
    /// that has none.
    plain: OnceCell<Client>,
    /// The client for https.
    secure: OnceCell<Client>,
    /// What each key command has printed, by its command line.
    outputs: Mutex<HashMap<String, String>>,
}

impl Environment {
    pub fn new(env: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        Self {
            env: Box::new(env),
            plain: OnceCell::new(),
            secure: OnceCell::new(),
            outputs: Mutex::default(),
        }
    }

    /// A variable's value, trimmed. `None` if the variable is unset or blank.
    pub fn variable(&self, name: &str) -> Option<String> {
        Some((self.env)(name)?.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// The key that `command` prints. The command is not run again once it has succeeded. Only one
    /// command runs at a time, because a command may ask the user to unlock something.
    pub async fn output(&self, command: &str) -> Result<String, String> {
        let mut outputs = self.outputs.lock().await;
        if let Some(output) = outputs.get(command) {
            return Ok(output.clone());
        }
        let output = key_command::run(command, key_command::TIME_LIMIT).await?;
        outputs.insert(command.to_owned(), output.clone());
        Ok(output)
    }

    /// Makes `command` run again when its output is next needed.
    pub async fn forget(&self, command: &str) {
        self.outputs.lock().await.remove(command);
    }

    /// The client for the scheme of `url`, which is built on first use.
    pub async fn client(&self, url: &Url) -> Result<&Client, String> {
        if url.scheme() == "http" {
            return self
                .plain
                .get_or_try_init(|| async { self.build("http", tls(Roots::None)?) })
                .await;
        }
        let build = || async {
            let loaded = tokio::task::spawn_blocking(|| tls(Roots::System)).await;
            self.build("https", loaded.map_err(|error| error.to_string())??)
        };
        self.secure.get_or_try_init(build).await
    }

    fn build(&self, scheme: &str, tls: ClientConfig) -> Result<Client, String> {
        let mut builder = direct_client(tls);
        let either_case = |name: &str| self.variable(name).or(self.variable(&name.to_uppercase()));
        let name = format!("{scheme}_proxy");
        if let Some(address) = either_case(&name).or_else(|| either_case("all_proxy")) {
            let proxy = Proxy::all(address)
                .map_err(|_| format!("{name} or all_proxy is no URL; correct or unset it"))?;
            let direct = format!("{NEVER_PROXIED},{}", either_case("no_proxy").unwrap_or_default());
            builder = builder.proxy(proxy.no_proxy(NoProxy::from_string(&direct)));
        }
        builder.build().map_err(|error| error.to_string())
    }
}

/// A client for `url` that treats roots, proxies and redirects as the models' clients do.
///
/// # Errors
///
/// Returns a message for the user if the system's certificates cannot be loaded, or if a proxy
/// variable does not hold a URL.
pub async fn http_client(
    url: &Url,
    env: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
) -> Result<Client, String> {
    Environment::new(env).client(url).await.cloned()
}

/// Like [`http_client`], but every request goes through the HTTP proxy at `proxy`, even one to this
/// machine.
///
/// # Errors
///
/// Returns a message for the user if the system's certificates cannot be loaded.
pub async fn http_client_through(url: &Url, proxy: SocketAddr) -> Result<Client, String> {
    let roots = if url.scheme() == "http" { Roots::None } else { Roots::System };
    let loaded = tokio::task::spawn_blocking(|| tls(roots)).await;
    let builder = direct_client(loaded.map_err(|error| error.to_string())??);
    Proxy::all(format!("http://{proxy}"))
        .and_then(|proxy| builder.proxy(proxy).build())
        .map_err(|error| error.to_string())
}

fn direct_client(tls: ClientConfig) -> ClientBuilder {
    Client::builder()
        .tls_backend_preconfigured(tls)
        .user_agent(concat!("posse/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_LIMIT)
        // A redirect would take the conversation and the headers to another server.
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .no_proxy()
}

/// Which root certificates a client trusts.
enum Roots {
    None,
    System,
}

fn tls(roots: Roots) -> Result<ClientConfig, String> {
    // aws-lc has post-quantum algorithms, but is slow to build and slow at its first handshake.
    #[expect(deprecated, reason = "deprecated only for lacking post-quantum algorithms")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?;
    let builder = match roots {
        Roots::System => builder.with_platform_verifier().map_err(|error| {
            format!("{error}; install the system's CA certificates, or set SSL_CERT_FILE")
        })?,
        Roots::None => builder.with_root_certificates(RootCertStore::empty()),
    };
    Ok(builder.with_no_client_auth())
}
