//! A client of `posse mcp`, through which a test calls tools one by one.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::rig::{Ran, Rig, assert_has, finish};

pub struct Lent {
    pub child: Child,
    output: BufReader<ChildStdout>,
    requests: u64,
}

impl Lent {
    pub fn start(rig: &Rig, flags: &[&str]) -> Self {
        rig.write("~/tmp/.keep", "");
        let mut command = rig.command(&[&["mcp"], flags].concat());
        let mut child =
            command.env("TMPDIR", rig.path("~/tmp")).stdin(Stdio::piped()).spawn().unwrap();
        let mut lent =
            Self { output: BufReader::new(child.stdout.take().unwrap()), child, requests: 0 };
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        assert_eq!(lent.ask("initialize", hello)["result"]["serverInfo"]["name"], "posse");
        lent.notify("notifications/initialized", json!({}));
        lent
    }

    fn write(&mut self, message: Value) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    /// Gives the request's id.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.write(
            json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}),
        );
        self.requests
    }

    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let mut replies = (&mut self.output)
            .lines()
            .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        replies.find(|reply| reply["id"] == id).expect("posse has ended")
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.ask("tools/call", json!({"name": tool, "arguments": arguments}))["result"].take()
    }

    #[track_caller]
    pub fn text(&mut self, tool: &str, arguments: Value, fails: bool, parts: &[&str]) -> String {
        let result = self.call(tool, arguments);
        let text = result["content"][0]["text"].as_str().unwrap().to_owned();
        assert_eq!(result["isError"] == true, fails, "{text}");
        assert_has(&text, parts);
        text
    }

    /// A call to `window` that works, and says each of `parts`.
    #[track_caller]
    pub fn works(&mut self, arguments: Value, parts: &[&str]) -> String {
        self.text("window", arguments, false, parts)
    }

    #[track_caller]
    pub fn fails(&mut self, arguments: Value, parts: &[&str]) -> String {
        self.text("window", arguments, true, parts)
    }

    pub fn peak_mib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() / 1024
    }

    pub fn hang_up(self) -> Ran {
        finish(self.child)
    }
}
