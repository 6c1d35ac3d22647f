use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, NoProxy, Proxy, Url};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::sync::{Mutex, OnceCell};

use crate::key_command;

const CONNECT_LIMIT: Duration = Duration::from_secs(30);
const NEVER_PROXIED: &str = "localhost,127.0.0.0/8,::1";

type Env = Box<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// What all the models of a catalog share: the environment, connections, and keys from commands.
pub(crate) struct Host {
    env: Env,
    /// Trusts nobody, so that plain http costs no roots and works where there are none.
    plain: OnceCell<Client>,
    secure: OnceCell<Client>,
    outputs: Mutex<HashMap<String, String>>,
}

impl Host {
    pub fn new(env: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        let (plain, secure) = (OnceCell::new(), OnceCell::new());
        Self { env: Box::new(env), plain, secure, outputs: Mutex::default() }
    }

    /// A variable's value without the white space round it, unless that leaves nothing.
    pub fn variable(&self, name: &str) -> Option<String> {
        Some((self.env)(name)?.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// What `command` prints. It runs until it has once succeeded, and never two at a time, as it
    /// may ask the user to unlock something.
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

    pub async fn client(&self, url: &Url) -> Result<&Client, String> {
        if url.scheme() == "http" {
            return self.plain.get_or_try_init(|| async { self.build("http", tls(false)?) }).await;
        }
        let build = || async {
            let loaded = tokio::task::spawn_blocking(|| tls(true)).await;
            self.build("https", loaded.map_err(|error| error.to_string())??)
        };
        self.secure.get_or_try_init(build).await
    }

    fn build(&self, scheme: &str, tls: ClientConfig) -> Result<Client, String> {
        let mut builder = Client::builder()
            .tls_backend_preconfigured(tls)
            .user_agent(concat!("posse/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_LIMIT)
            // A redirect would take the conversation and the headers to another server.
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .no_proxy();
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
pub async fn http_client(
    url: &Url,
    env: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
) -> Result<Client, String> {
    Host::new(env).client(url).await.cloned()
}

fn tls(system_roots: bool) -> Result<ClientConfig, String> {
    // The other provider, aws-lc, has it, but is slow to build and slow at its first handshake.
    #[expect(deprecated, reason = "deprecated only for lacking post-quantum algorithms")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?;
    let builder = if system_roots {
        builder.with_platform_verifier().map_err(|error| {
            format!("{error}; install the system's CA certificates, or set SSL_CERT_FILE")
        })?
    } else {
        builder.with_root_certificates(RootCertStore::empty())
    };
    Ok(builder.with_no_client_auth())
}
