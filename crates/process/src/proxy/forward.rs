//! Carrying one client's requests and tunnels. Each is checked separately.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::service::service_fn;
use hyper::upgrade::{self, OnUpgrade};
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use posse_core::{CancellationToken, is_loopback};
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;

use super::route::{Destination, Direction, Route, RouteError, Router};
use super::{FROM_OUTSIDE_HEADER, spawn_until};

type Answer = Response<Either<Incoming, Full<Bytes>>>;
type Failure = Box<dyn std::error::Error + Send + Sync>;

struct Client {
    router: Arc<Router>,
    stop: CancellationToken,
    /// The client's share of the limit on connections. A tunnel outlives its request, so it holds
    /// the permit too.
    permit: Arc<OwnedSemaphorePermit>,
}

pub(super) async fn serve(
    stream: TcpStream,
    router: Arc<Router>,
    permit: OwnedSemaphorePermit,
    stop: CancellationToken,
) {
    let _ = stream.set_nodelay(true);
    let client = &Client { router, stop, permit: Arc::new(permit) };
    let service = service_fn(|request| client.answer(request));
    let mut server = hyper::server::conn::http1::Builder::new();
    let connection =
        server.preserve_header_case(true).serve_connection(TokioIo::new(stream), service);
    if let Err(error) = connection.with_upgrades().await {
        tracing::debug!(%error, "a connection to a sandbox's proxy failed");
    }
}

impl Client {
    /// Answers one request. An error closes the connection with no answer.
    async fn answer(&self, request: Request<Incoming>) -> Result<Answer, RouteError> {
        let Some(destination) = destination(request.method(), request.uri()) else {
            let advice = "This is a proxy: use CONNECT, or a whole http URL.";
            return Ok(plain(StatusCode::BAD_REQUEST, advice));
        };
        let is_for_browser = self.router.direction == Direction::Inward;
        let route = match self.router.connect(&destination).await {
            Ok(route) => route,
            // A command that waits for its own server would mistake any answer for that server's,
            // so it gets none.
            Err(error) if is_loopback(&destination.host) && !is_for_browser => return Err(error),
            Err(refused @ RouteError::Refused(_)) => {
                return Ok(plain(StatusCode::FORBIDDEN, refused));
            }
            Err(unreachable) => return Ok(plain(StatusCode::BAD_GATEWAY, unreachable)),
        };
        let _ = route.stream.set_nodelay(true);
        if destination.is_tunnel && route.upstream.is_none() {
            self.tunnel(upgrade::on(request), async { Ok(route.stream) });
            return Ok(Response::new(Either::Right(Full::default())));
        }
        let needs_mark = is_for_browser && !route.is_into_sandbox;
        let mut answer = self.pass_on(request, route).await.unwrap_or_else(|cause| {
            plain(StatusCode::BAD_GATEWAY, format!("{} did not answer: {cause}", destination.host))
        });
        if needs_mark {
            answer.headers_mut().insert(FROM_OUTSIDE_HEADER, HeaderValue::from_static("1"));
        }
        Ok(answer)
    }

    /// Sends `request` along `route`, and returns the response.
    async fn pass_on(
        &self,
        mut request: Request<Incoming>,
        route: Route,
    ) -> Result<Answer, Failure> {
        let is_tunnel = request.method() == Method::CONNECT;
        let from_client = upgrade::on(&mut request);
        rewrite_for_route(&mut request, &route)?;
        let mut client = hyper::client::conn::http1::Builder::new();
        let (mut sender, connection) =
            client.preserve_header_case(true).handshake(TokioIo::new(route.stream)).await?;
        spawn_until(&self.stop, connection.with_upgrades());
        let mut response = sender.send_request(request).await?;
        let status = response.status();
        if (is_tunnel && status.is_success()) || status == StatusCode::SWITCHING_PROTOCOLS {
            let to_server = upgrade::on(&mut response);
            self.tunnel(from_client, async { to_server.await.map(TokioIo::new) });
        }
        Ok(response.map(Either::Left))
    }

    /// Copies bytes in both directions, in a task of its own.
    fn tunnel<S: AsyncRead + AsyncWrite + Unpin + Send>(
        &self,
        client: OnUpgrade,
        server: impl Future<Output = hyper::Result<S>> + Send + 'static,
    ) {
        let permit = self.permit.clone();
        spawn_until(&self.stop, async move {
            let _held_until_the_end = permit;
            let mut client = TokioIo::new(client.await.ok()?);
            copy_bidirectional(&mut client, &mut server.await.ok()?).await.ok()
        });
    }
}

/// Where a request line leads. `None` if it is not one for a proxy, or if its port is not valid.
fn destination(method: &Method, url: &Uri) -> Option<Destination> {
    let is_tunnel = method == Method::CONNECT;
    let default_port = match url.scheme_str() {
        None if is_tunnel => None,
        Some("http") if !is_tunnel => Some(80),
        _ => return None,
    };
    let host = url.host()?;
    let host_and_port = url.authority()?.as_str().rsplit('@').next()?;
    // `Uri` reads a port such as 65558 as none at all. An upstream proxy gets the URL as it was
    // written, and could read it as a port that is not allowed.
    let port = match host_and_port.strip_prefix(host)? {
        "" | ":" => default_port?,
        after_host => after_host.strip_prefix(':')?.parse().ok()?,
    };
    Some(Destination { host: host.to_owned(), port, is_tunnel })
}

/// The host and the port that a proxy would check for this request line. It needs no connection, so
/// that a fuzzer can call it.
pub fn read_recorded_destination(method: &str, target: &str) -> Option<(String, u16)> {
    let found = destination(&method.parse().ok()?, &target.parse().ok()?)?;
    Some((found.host, found.port))
}

/// Rewrites `request` for the server or the upstream proxy at the end of `route`.
fn rewrite_for_route(request: &mut Request<Incoming>, route: &Route) -> Result<(), Failure> {
    let url = request.uri().clone();
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    let headers = request.headers_mut();
    // Another name in this header could lead a shared server to a site that is not allowed.
    headers.insert(HOST, format!("{}{port}", url.host().unwrap_or_default()).parse()?);
    headers.remove("proxy-connection");
    headers.remove(PROXY_AUTHORIZATION);
    match &route.upstream {
        Some(upstream) => {
            if let Some(credentials) = upstream.basic_auth() {
                headers.insert(PROXY_AUTHORIZATION, credentials.clone());
            }
        }
        None => {
            *request.uri_mut() = url.path_and_query().map_or("/", |path| path.as_str()).parse()?
        }
    }
    Ok(())
}

fn plain(status: StatusCode, text: impl std::fmt::Display) -> Answer {
    let mut answer = Response::new(Either::Right(Full::from(format!("{text}\n"))));
    *answer.status_mut() = status;
    answer
}
