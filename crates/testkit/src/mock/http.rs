//! As much of HTTP/1.1 as the mock needs. A server library would hide the framing, and tests
//! have to choose where chunks end and where a connection breaks.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::Response;
use crate::response::Ending;

pub(super) struct HttpRequest {
    pub method: String,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

/// A reply in some protocol's events.
pub(super) struct Pieces {
    pub content: Vec<Vec<u8>>,
    /// The finish marker and what follows it.
    pub finish: Vec<u8>,
}

impl Pieces {
    /// Encodes the events of a protocol in which each event is named after its `type`.
    pub fn named(content: Vec<Value>, finish: Vec<Value>) -> Self {
        let event = |data: Value| {
            let name = data["type"].as_str().unwrap_or_default();
            format!("event: {name}\ndata: {data}\n\n").into_bytes()
        };
        let finish = finish.into_iter().flat_map(event).collect();
        Self { content: content.into_iter().map(event).collect(), finish }
    }
}

pub(super) struct Connection {
    stream: TcpStream,
    unread: Vec<u8>,
}

impl Connection {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self { stream, unread: Vec::new() })
    }

    pub async fn read(&mut self) -> io::Result<HttpRequest> {
        let mut request = loop {
            if let Some(request) = self.take_head()? {
                break request;
            }
            self.fill().await?;
        };
        let length = request.headers.get("content-length").map_or(Ok(0), |text| text.parse());
        let length = length.map_err(io::Error::other)?;
        while self.unread.len() < length {
            self.fill().await?;
        }
        let rest = self.unread.split_off(length);
        request.body = std::mem::replace(&mut self.unread, rest);
        Ok(request)
    }

    fn take_head(&mut self) -> io::Result<Option<HttpRequest>> {
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut head = httparse::Request::new(&mut headers);
        let httparse::Status::Complete(size) =
            head.parse(&self.unread).map_err(io::Error::other)?
        else {
            return Ok(None);
        };
        let headers = head.headers.iter().map(|header| {
            (header.name.to_ascii_lowercase(), String::from_utf8_lossy(header.value).into_owned())
        });
        let request = HttpRequest {
            method: head.method.unwrap_or_default().to_owned(),
            path: head.path.unwrap_or_default().to_owned(),
            headers: headers.collect(),
            body: Vec::new(),
        };
        self.unread.drain(..size);
        Ok(Some(request))
    }

    async fn fill(&mut self) -> io::Result<()> {
        self.unread.reserve(16 * 1024);
        match self.stream.read_buf(&mut self.unread).await? {
            0 => Err(ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }

    /// Sends `pieces`, or else the response's raw bytes. An error ends the connection.
    pub async fn send(&mut self, mut response: Response, pieces: Option<Pieces>) -> io::Result<()> {
        let Pieces { content, finish } = pieces.unwrap_or_else(|| Pieces {
            content: response.raw.take().unwrap_or_default(),
            finish: Vec::new(),
        });
        self.stream.write_all(head(&response).as_bytes()).await?;
        let comments = std::iter::repeat_n(b": keep-alive\n\n".to_vec(), response.keep_alives);
        for piece in comments.chain(content) {
            response.before_piece().await;
            self.stream.write_all(&chunk(&piece)).await?;
        }
        response.before_end().await;
        if response.ending == Ending::Cut {
            return Err(ErrorKind::ConnectionAborted.into());
        }
        self.stream.write_all(&[&chunk(&finish), &b"0\r\n\r\n"[..]].concat()).await
    }
}

fn head(response: &Response) -> String {
    let mut head = format!("HTTP/1.1 {} Mock\r\ntransfer-encoding: chunked\r\n", response.status);
    if response.header_value("content-type").is_none() {
        let kind = if response.status == 200 { "text/event-stream" } else { "application/json" };
        head += &format!("content-type: {kind}\r\n");
    }
    for (name, value) in &response.headers {
        head += &format!("{name}: {value}\r\n");
    }
    head + "\r\n"
}

/// An empty chunk would end the body, so an empty piece makes none.
fn chunk(piece: &[u8]) -> Vec<u8> {
    if piece.is_empty() {
        return Vec::new();
    }
    [format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat()
}
