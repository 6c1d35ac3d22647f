//! Deciding whether a host may be reached, and connecting to it.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Weak};
use std::time::Duration;

use hyper::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use posse_core::{AllowedHost, is_loopback};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use super::refusals::Refusals;
use crate::sandbox::Keeper;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Outward,
    Inward,
}

pub(super) struct Router {
    pub direction: Direction,
    allowed: Vec<AllowedHost>,
    inside: Option<Weak<Keeper>>,
    /// The proxies that posse's own environment names, as on a company's network.
    upstream: Matcher,
    pub refusals: Arc<Refusals>,
}

/// Where a request is to go.
pub(super) struct Destination {
    /// The host is written as in a URL, so an IPv6 address has brackets.
    pub host: String,
    pub port: u16,
    pub is_tunnel: bool,
}

pub(super) struct Route {
    pub stream: TcpStream,
    /// The proxy that `stream` leads to, if it does not lead to the destination itself.
    pub upstream: Option<Intercept>,
    pub is_into_sandbox: bool,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum RouteError {
    #[error("{0}")]
    Refused(String),
    #[error("posse could not reach {0}: {1}")]
    Unreachable(String, io::Error),
}

impl Router {
    pub fn new(
        direction: Direction,
        allowed: Vec<AllowedHost>,
        inside: Option<Weak<Keeper>>,
    ) -> Self {
        Self { direction, allowed, inside, upstream: Matcher::from_env(), refusals: Arc::default() }
    }

    pub fn allows_loopback(&self) -> bool {
        self.allowed.iter().any(AllowedHost::is_loopback)
    }

    pub async fn connect(&self, to: &Destination) -> Result<Route, RouteError> {
        let name = format!("{}:{}", to.host, to.port);
        match timeout(CONNECT_TIMEOUT, self.connect_if_allowed(to)).await {
            Ok(Ok(Some(route))) => Ok(route),
            Ok(Ok(None)) => Err(RouteError::Refused(self.refusals.add(&name))),
            Ok(Err(error)) => Err(RouteError::Unreachable(name, error)),
            Err(elapsed) => Err(RouteError::Unreachable(name, elapsed.into())),
        }
    }

    /// Returns `None` if the destination is not allowed.
    async fn connect_if_allowed(&self, to: &Destination) -> io::Result<Option<Route>> {
        let direct = |stream| Some(Route { stream, upstream: None, is_into_sandbox: false });
        let is_local = is_loopback(&to.host);
        if is_local && let Some(stream) = self.connect_inside(to).await {
            return Ok(Some(Route { stream, upstream: None, is_into_sandbox: true }));
        }
        let entries: Vec<_> =
            self.allowed.iter().filter(|entry| entry.allows(&to.host, to.port)).collect();
        if entries.is_empty() {
            return Ok(None);
        }
        if is_local {
            return Ok(direct(TcpStream::connect(&loopback_addresses(to)[..]).await?));
        }
        if let Some(upstream) = self.upstream_for(to) {
            let host = upstream.uri().host().unwrap_or_default();
            let port = upstream.uri().port_u16().unwrap_or(80);
            let stream = TcpStream::connect((without_brackets(host), port)).await?;
            return Ok(Some(Route { stream, upstream: Some(upstream), is_into_sandbox: false }));
        }
        let addresses: Vec<_> = lookup_host((without_brackets(&to.host), to.port)).await?.collect();
        // Whoever can make a name below a wildcard can point it at this machine.
        let is_only_wildcard = entries.iter().all(|entry| entry.is_wildcard());
        if is_only_wildcard
            && addresses.iter().any(|address| is_loopback_or_link_local(address.ip()))
        {
            return Ok(None);
        }
        Ok(direct(TcpStream::connect(&addresses[..]).await?))
    }

    /// Connects to the sandbox's own loopback, if it has one and a server listens there.
    async fn connect_inside(&self, to: &Destination) -> Option<TcpStream> {
        for address in loopback_addresses(to) {
            let keeper = self.inside.as_ref()?.upgrade()?;
            let connecting = async { keeper.tcp_socket(address).await?.connect(address).await };
            match connecting.await {
                Ok(stream) => return Some(stream),
                Err(error) if error.kind() == ErrorKind::ConnectionRefused => {}
                Err(error) => tracing::debug!(%error, %address, "no connection into a sandbox"),
            }
        }
        None
    }

    fn upstream_for(&self, to: &Destination) -> Option<Intercept> {
        let scheme = if to.is_tunnel { "https" } else { "http" };
        let url: Uri = format!("{scheme}://{}:{}/", to.host, to.port).parse().ok()?;
        self.upstream.intercept(&url).filter(|proxy| proxy.uri().scheme_str() == Some("http"))
    }
}

/// A server on `localhost` may listen on either kind of address.
fn loopback_addresses(to: &Destination) -> Vec<SocketAddr> {
    let addresses = match without_brackets(&to.host).parse::<IpAddr>() {
        Ok(address) => vec![address],
        Err(_) => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
    };
    addresses.into_iter().map(|address| SocketAddr::new(address, to.port)).collect()
}

fn without_brackets(host: &str) -> &str {
    host.trim_start_matches('[').trim_end_matches(']')
}

/// Whether `address` leads to this machine, or is link-local as a cloud's metadata service is.
fn is_loopback_or_link_local(address: IpAddr) -> bool {
    let address = address.to_canonical();
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    is_link_local || address.is_loopback() || address.is_unspecified()
}
