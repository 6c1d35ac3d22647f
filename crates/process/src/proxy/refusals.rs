//! Naming the hosts that were refused, since many programs print no more than "403".

use std::sync::Arc;

use parking_lot::Mutex;
use posse_core::{Process, ProcessEvent, async_trait, is_loopback, text};

use super::Proxy;

const MAX_NAMED: usize = 8;

/// The hosts that were refused since a command last ended.
#[derive(Default)]
pub(super) struct Refusals(Mutex<Vec<String>>);

impl Refusals {
    /// Notes that `host` was refused. Returns the sentence for the program that asked.
    pub fn add(&self, host: &str) -> String {
        let host = text::one_line(host, 260);
        let mut hosts = self.0.lock();
        if hosts.len() < MAX_NAMED && !hosts.contains(&host) {
            hosts.push(host.clone());
        }
        sentence(&[host])
    }

    fn take(&self) -> Option<String> {
        let hosts = std::mem::take(&mut *self.0.lock());
        (!hosts.is_empty()).then(|| sentence(&hosts))
    }
}

fn sentence(hosts: &[String]) -> String {
    let is_local = |host: &String| host.rsplit_once(':').is_some_and(|(name, _)| is_loopback(name));
    let own = if hosts.iter().any(is_local) { " No server of your own listens there." } else { "" };
    format!(
        "posse: the sandbox refused to connect to {}.{own} The user can allow a host with the \
         setting `sandbox.allowHosts`.",
        hosts.join(", ")
    )
}

/// Wraps a command, and adds the hosts that its sandbox's proxy refused to the end of its stderr.
pub(crate) struct ReportingRefusals {
    process: Box<dyn Process>,
    /// This is `None` once the command has ended.
    refusals: Option<Arc<Refusals>>,
}

impl ReportingRefusals {
    pub fn new(process: Box<dyn Process>, proxy: &Proxy) -> Self {
        Self { process, refusals: Some(proxy.router.refusals.clone()) }
    }
}

#[async_trait]
impl Process for ReportingRefusals {
    async fn next(&mut self) -> ProcessEvent {
        let event = self.process.next().await;
        // The exit is not lost if the sentence takes its place: the next call returns it again.
        if matches!(event, ProcessEvent::Exited(_))
            && let Some(sentence) = self.refusals.take().and_then(|refusals| refusals.take())
        {
            return ProcessEvent::Stderr(format!("\n{sentence}\n").into_bytes());
        }
        event
    }

    fn terminate(&mut self) {
        self.process.terminate();
    }
}
