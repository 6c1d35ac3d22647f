//! Web pages on a port of this machine, and a browser that can reach nothing else.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use posse::text::shell_word;
use serde_json::json;

use crate::rig::{Rig, needs};

pub struct Site {
    pub host: String,
    /// Several browsers at once would starve each other on a small machine.
    _turn: MutexGuard<'static, ()>,
}

impl Site {
    /// `None` if there is no browser.
    pub fn start() -> Option<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        needs("browser", posse_window::find_browser(None).is_ok()).then_some(())?;
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = listener.local_addr().unwrap().to_string();
        std::thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .for_each(|stream| drop(std::thread::spawn(|| serve(stream))))
        });
        Some(Self { host, _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner) })
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.host)
    }

    pub fn admit(&self, rig: &Rig) {
        let browser = shell_word(posse_window::find_browser(None).unwrap().to_str().unwrap());
        let rules = "--no-proxy-server --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'";
        rig.write(
            "~/browser",
            format!("#!/bin/sh\nexec {browser} {rules} --log-net-log=$HOME/net.json \"$@\"\n"),
        );
        std::fs::set_permissions(rig.path("~/browser"), PermissionsExt::from_mode(0o755)).unwrap();
        rig.write("~/.posse/settings.json", json!({"browser": rig.path("~/browser")}).to_string());
    }
}

fn serve(mut stream: TcpStream) -> Option<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let target = head.first()?.split(' ').nth(1)?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let cookie =
        head.iter().find(|line| line.starts_with("Cookie")).map_or("no cookie", String::as_str);
    let (status, body) = match path {
        "/form" => (200, include_str!("pages/form.html").to_owned()),
        "/app" => (200, include_str!("pages/app.html").to_owned()),
        "/canvas" => (200, include_str!("pages/canvas.html").to_owned()),
        "/tricks" => (200, include_str!("pages/tricks.html").to_owned()),
        "/echo" => {
            (200, format!("<title>Echo</title><p>Got {}<p>{cookie}", query.replace('&', " ")))
        }
        "/links" => (
            200,
            (1..=5000).map(|n| format!("<p><a href='/echo?{n}'>Link number {n}</a>")).collect(),
        ),
        "/busy" => (200, "<p>Busy<script>for (;;) {}</script>".to_owned()),
        "/slow-image" => (200, "<p>Here<img src=/never>".to_owned()),
        "/never" => return stream.read(&mut [0]).ok().map(drop),
        _ => (404, "<p>Nothing here".to_owned()),
    };
    let length = body.len();
    write!(stream, "HTTP/1.1 {status} X\r\nContent-Type: text/html; charset=utf-8\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}").ok()
}
