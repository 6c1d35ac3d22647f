//! A page in a real Chromium, driven over its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Stdio};

use posse_testkit::DEADLINE;
use serde_json::{Value, json};

use crate::rig::{Rig, eventually, needs};

/// No name resolves, so not even a faulty page could reach another machine.
const START: &str = r#"exec "$0" --headless --no-sandbox --remote-debugging-pipe --no-first-run \
    --disable-background-networking --disable-component-update --disable-dev-shm-usage \
    --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir="$HOME/chromium" about:blank \
    3<&0 4>&1 >/dev/null 2>&1"#;

pub struct Page {
    browser: Child,
    answers: BufReader<UnixStream>,
    session: Value,
    calls: u64,
    /// Every address that the page has asked for.
    pub requests: Vec<String>,
    /// Its exceptions, dialogs and violations of its policy.
    pub troubles: Vec<Value>,
}

impl Page {
    /// Starts a browser with an empty tab, if this machine has one.
    pub fn start(rig: &Rig) -> Option<Self> {
        let program = posse_window::find_browser(None).ok();
        needs("browser", program.is_some());
        // Unlike a pipe, a socket can give up waiting.
        let (answers, output) = UnixStream::pair().unwrap();
        answers.set_read_timeout(Some(DEADLINE)).unwrap();
        let mut command = rig.program("sh");
        command.args(["-c", START]).arg(program?).stdin(Stdio::piped());
        let browser = command.stdout(OwnedFd::from(output)).spawn().unwrap();
        // The command holds the other end too, which would hide the browser's exit.
        drop(command);
        let mut page = Self {
            browser,
            answers: BufReader::new(answers),
            session: Value::Null,
            calls: 0,
            requests: vec![],
            troubles: vec![],
        };
        let target = page.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        page.session = page.call("Target.attachToTarget", attach)["sessionId"].take();
        for domain in ["Network", "Runtime", "Page", "Log"] {
            page.call(&format!("{domain}.enable"), json!({}));
        }
        page.resize(1280);
        Some(page)
    }

    /// Opens a report, and waits until it is usable.
    pub fn open(&mut self, file: &Path) {
        self.call("Page.navigate", json!({"url": format!("file://{}", file.display())}));
        self.until("document.documentElement?.dataset.ready === 'true'");
    }

    pub fn resize(&mut self, width: u32) {
        let size = json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size);
    }

    #[track_caller]
    pub fn eval(&mut self, script: &str) -> Value {
        let mut ran =
            self.call("Runtime.evaluate", json!({"expression": script, "returnByValue": true}));
        assert!(ran["exceptionDetails"].is_null(), "{script}: {ran}");
        ran["result"]["value"].take()
    }

    #[track_caller]
    pub fn until(&mut self, condition: &str) {
        eventually(condition, || self.eval(condition) == true);
    }

    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let script =
            format!("[...document.querySelectorAll({})].map(e => e.textContent)", json!(selector));
        serde_json::from_value(self.eval(&script)).unwrap()
    }

    /// Moves the focus to an element and presses Enter, as someone with no mouse does.
    #[track_caller]
    pub fn activate(&mut self, selector: &str) {
        self.eval(&format!("document.querySelector({}).focus()", json!(selector)));
        self.press("Enter", "\r");
    }

    pub fn press(&mut self, key: &str, text: &str) {
        self.call("Input.dispatchKeyEvent", json!({"type": "keyDown", "key": key, "text": text}));
        self.call("Input.dispatchKeyEvent", json!({"type": "keyUp", "key": key}));
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": params});
        if !self.session.is_null() {
            call["sessionId"] = self.session.clone();
        }
        write!(self.browser.stdin.as_mut().unwrap(), "{call}\0").unwrap();
        loop {
            let mut bytes = Vec::new();
            self.answers.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "the browser has ended");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            match message["method"].as_str() {
                None => {
                    assert!(message["error"].is_null(), "{method}: {message}");
                    return message["result"].take();
                }
                Some("Network.requestWillBeSent") => {
                    self.requests
                        .push(message["params"]["request"]["url"].as_str().unwrap().into());
                }
                Some("Page.javascriptDialogOpening") => panic!("{message}"),
                Some("Runtime.exceptionThrown" | "Log.entryAdded") => self.troubles.push(message),
                Some(_) => {}
            }
        }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // The browser ends when its pipe closes.
        let _ = self.browser.wait();
    }
}
