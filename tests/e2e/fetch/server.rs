//! A web server on a port of this machine, whose answers a test gives.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

pub struct Server {
    pub host: String,
    targets: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `answer` gives the bytes for a request's target. The connection then stays open until the
    /// client closes it, so an answer that is not whole never ends.
    pub fn start(answer: impl Fn(&str) -> Vec<u8> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let targets = Arc::<Mutex<Vec<String>>>::default();
        let heard = targets.clone();
        let serve = Arc::new(move |mut stream: TcpStream| {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let target = head.first()?.split(' ').nth(1)?;
            heard.lock().unwrap().push(target.to_owned());
            stream.write_all(&answer(target)).ok()?;
            stream.read(&mut [0]).ok()
        });
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let serve = serve.clone();
                std::thread::spawn(move || serve(stream));
            }
        });
        Self { host, targets }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.host)
    }

    /// The rule that names this server.
    pub fn rule(&self) -> String {
        format!("window(fetch {})", self.host)
    }

    /// What has been requested, oldest first.
    pub fn targets(&self) -> Vec<String> {
        self.targets.lock().unwrap().clone()
    }
}

pub fn answer(status: u16, headers: &[&str], body: impl AsRef<[u8]>) -> Vec<u8> {
    let body = body.as_ref();
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let length = format!("Content-Length: {}", body.len());
    let head = format!("HTTP/1.1 {status} X\r\n{headers}{length}\r\nConnection: close\r\n\r\n");
    [head.as_bytes(), body].concat()
}

pub fn typed(content_type: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    answer(200, &[&format!("Content-Type: {content_type}")], body)
}

pub fn html(body: impl AsRef<[u8]>) -> Vec<u8> {
    typed("text/html", body)
}

pub fn redirect(location: &str) -> Vec<u8> {
    answer(302, &[&format!("Location: {location}")], "")
}
