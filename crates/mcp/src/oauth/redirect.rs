//! The address on this machine to which the browser returns after a login.

use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use reqwest::Url;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

pub(super) struct Redirect {
    listener: TcpListener,
    pub address: String,
}

impl Redirect {
    /// Listens on `port`, or else on a free one.
    pub async fn listen(port: Option<u16>) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0))).await?;
        // A fixed port belongs to a client that was registered by hand, by custom as `localhost`.
        let host = if port.is_some() { "localhost" } else { "127.0.0.1" };
        let address = format!("http://{host}:{}/callback", listener.local_addr()?.port());
        Ok(Self { listener, address })
    }

    /// Waits for the request that has `state`, and returns its address. Others are turned away.
    pub async fn wait(&self, state: &str) -> io::Result<Url> {
        // A browser opens connections that it never uses, so each is served on its own.
        let mut visits = JoinSet::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => {
                    visits.spawn(serve(accepted?.0, state.to_owned()));
                }
                Some(visit) = visits.join_next() => {
                    if let Ok(Some(url)) = visit {
                        return Ok(url);
                    }
                }
            }
        }
    }
}

async fn serve(stream: TcpStream, state: String) -> Option<Url> {
    let awaited = Mutex::new(None);
    let answer = service_fn(|request: Request<_>| {
        let url = Url::parse(&format!("http://localhost{}", request.uri())).ok();
        let url = url.filter(|url| parameter(url, "state").as_ref() == Some(&state));
        let (status, text) = match url {
            Some(_) => (StatusCode::OK, "You can close this page, and return to posse."),
            None => (StatusCode::BAD_REQUEST, "This is not the login that posse waits for."),
        };
        *awaited.lock() = url;
        let mut response = Response::new(text.to_owned());
        *response.status_mut() = status;
        std::future::ready(Ok::<_, Infallible>(response))
    });
    // The login counts even if the browser hangs up before it has the page.
    let _ = http1::Builder::new()
        .keep_alive(false)
        .serve_connection(TokioIo::new(stream), answer)
        .await;
    awaited.into_inner()
}

/// The value of `name` in the query of `url`.
pub(super) fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}
