//! The checks and the monitors of an agent that works on a worker.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use posse_core::{
    CancellationToken, Command, Exit, Permit, Process, ProcessEvent, Relocation, Site, async_trait,
};
use tokio::sync::mpsc;

use super::remote_agent::{Finished, RemoteAgent};
use crate::messages::{Bounds, Failure, Operation, Outcome, Output, Work};
use crate::random_name;

/// A check whose worker is lost says nothing about the work, so it runs again on another. One that
/// is lost this often may be what kills them.
const MAX_CHECK_RUNS: u32 = 5;

struct RemoteProcess {
    events: mpsc::Receiver<ProcessEvent>,
    exit: Option<Exit>,
    must_end: CancellationToken,
}

pub(super) fn start(
    remote: Arc<RemoteAgent>,
    command: Command,
    permit: &Permit,
) -> Box<dyn Process> {
    let (sender, events) = mpsc::channel(4);
    let must_end = CancellationToken::new();
    let relay =
        Relay { remote, command, bounds: Bounds::of(permit), must_end: must_end.clone(), sender };
    tokio::spawn(async move {
        let ran = match relay.command.site {
            Site::WorkerStreaming => relay.follow().await,
            Site::Worker | Site::Session => relay.run().await,
        };
        let cause = match ran {
            Ok(()) => return,
            Err(Failure::Gone | Failure::Lost) => "its worker was lost".to_owned(),
            Err(Failure::Failed(cause)) => cause,
        };
        let _ = relay.sender.send(ProcessEvent::Stderr(format!("posse: {cause}\n").into())).await;
    });
    Box::new(RemoteProcess { events, exit: None, must_end })
}

/// Turns a worker's replies into the events of one process.
struct Relay {
    remote: Arc<RemoteAgent>,
    command: Command,
    bounds: Bounds,
    must_end: CancellationToken,
    sender: mpsc::Sender<ProcessEvent>,
}

impl Relay {
    async fn call(&self) -> Result<Finished, Failure> {
        let work = |paths: &Relocation| {
            let line = paths.text(&self.command.line);
            let workdir = paths.path(&self.command.workdir);
            let bounds = self.bounds.clone();
            match self.command.site {
                Site::WorkerStreaming => Work::Start { line, workdir, bounds },
                Site::Worker | Site::Session => Work::Run { line, workdir, bounds },
            }
        };
        self.remote.call(&random_name(), work, &self.must_end).await
    }

    async fn run(&self) -> Result<(), Failure> {
        for _ in 0..MAX_CHECK_RUNS {
            match self.call().await {
                Ok(Finished { outcome: Outcome::Ran(output), to_session, .. }) => {
                    return self.pass_on(output, &to_session).await;
                }
                Ok(_) => return Err(Failure::of("the worker's reply is not valid")),
                Err(Failure::Lost) if !self.must_end.is_cancelled() => {}
                Err(failure) => return Err(failure),
            }
        }
        Err(Failure::Lost)
    }

    async fn follow(&self) -> Result<(), Failure> {
        let Finished { to_session, call, .. } = self.call().await?;
        let (lease, id) = call.ok_or(Failure::Lost)?;
        let reading = async {
            loop {
                let output: Output = lease.ask(Operation::Follow(id.clone()), &[]).await?;
                let has_exited = output.exit.is_some();
                self.pass_on(output, &to_session).await?;
                if has_exited {
                    return Ok(());
                }
            }
        };
        let mut reading = std::pin::pin!(reading);
        if let Some(read) = self.must_end.run_until_cancelled(&mut reading).await {
            return read;
        }
        lease.interrupt(&id);
        reading.await
    }

    /// Events that nobody reads any more are dropped.
    async fn pass_on(&self, output: Output, paths: &Relocation) -> Result<(), Failure> {
        let decode = |text: &str| {
            STANDARD.decode(text).map(|bytes| paths.bytes(&bytes)).map_err(Failure::of)
        };
        let mut events = Vec::new();
        if !output.stdout.is_empty() {
            events.push(ProcessEvent::Stdout(decode(&output.stdout)?));
        }
        if !output.stderr.is_empty() {
            events.push(ProcessEvent::Stderr(decode(&output.stderr)?));
        }
        if let Some((code, signal)) = output.exit {
            let mut exit = Exit::default();
            exit.code = code;
            exit.signal = signal;
            events.push(ProcessEvent::Exited(exit));
        }
        for event in events {
            let _ = self.sender.send(event).await;
        }
        Ok(())
    }
}

#[async_trait]
impl Process for RemoteProcess {
    async fn next(&mut self) -> ProcessEvent {
        if let Some(exit) = self.exit {
            return ProcessEvent::Exited(exit);
        }
        // A command that was lost has no exit code.
        let event = self.events.recv().await.unwrap_or(ProcessEvent::Exited(Exit::default()));
        if let ProcessEvent::Exited(exit) = event {
            self.exit = Some(exit);
        }
        event
    }

    fn terminate(&mut self) {
        self.must_end.cancel();
    }
}

impl Drop for RemoteProcess {
    fn drop(&mut self) {
        self.must_end.cancel();
    }
}
