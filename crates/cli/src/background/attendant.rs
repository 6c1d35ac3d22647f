//! Looks after a detached session: tells the user what needs them, and knows when nothing is left.

use std::collections::BTreeSet;
use std::time::Duration;

use posse_core::stored::QuestionId;
use posse_core::{AgentId, Command, EventKind, Permit, ProcessEvent, Processes};
use posse_protocol::{Client, Connection, Error, Occasion, SessionInfo, Update, Updates};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::Listener;
use crate::setup::with_processes;

const LONGEST_NOTIFY: Duration = Duration::from_secs(30);

/// Who decides that a detached session is over.
#[derive(Clone, Copy, PartialEq)]
pub enum Idling {
    /// It is a run of `exec` or `map`, which ends with its task.
    Never,
    /// It is an interactive session, which ends once it has long had no work and no terminal.
    Ends,
}

pub struct Attendant {
    client: Client,
    session: SessionInfo,
    updates: Box<dyn Updates>,
    terminals: watch::Receiver<usize>,
    /// The open questions that `notify` has not told of.
    untold: BTreeSet<QuestionId>,
}

impl Attendant {
    pub async fn of(listener: &Listener) -> Result<Self, Error> {
        let Connection { client, snapshot, updates } = listener.posse.connect().await?;
        let untold = snapshot.questions.iter().map(|question| question.id).collect();
        Ok(Self {
            client,
            session: snapshot.session,
            updates,
            terminals: listener.terminals(),
            untold,
        })
    }

    /// Returns when the session should end.
    pub async fn attend(&mut self, idling: Idling) {
        let may_end = idling == Idling::Ends;
        loop {
            let is_alone = *self.terminals.borrow_and_update() == 0;
            if is_alone && !self.untold.is_empty() {
                self.untold.clear();
                self.notify(Occasion::Question).await;
            }
            tokio::select! {
                update = self.updates.next() => match update {
                    None => return,
                    Some(Update::Asked(question)) => drop(self.untold.insert(question.id)),
                    Some(Update::QuestionClosed(id)) => drop(self.untold.remove(&id)),
                    Some(Update::Event(event)) if may_end && is_alone => match event.kind {
                        EventKind::TaskEnded(_) => self.notify(Occasion::Ended).await,
                        // Nobody is there to tell it to go on, and a resume does that as well.
                        EventKind::Suspended { .. } => return self.notify(Occasion::Suspended).await,
                        _ => {}
                    },
                    Some(Update::Event(_) | Update::Setup(_)) => {}
                },
                Ok(()) = self.terminals.changed() => {}
                () = sleep(self.session.idle_limit), if may_end && is_alone => {
                    if !self.has_work().await.unwrap_or(false) {
                        return;
                    }
                }
            }
        }
    }

    async fn notify(&self, occasion: Occasion) {
        let Some(line) = self.session.notify_command(occasion) else { return };
        if !matches!(timeout(LONGEST_NOTIFY, self.client.run_command(line)).await, Ok(Ok(_))) {
            tracing::warn!("the command in `notify` failed, or took too long");
        }
    }

    async fn has_work(&self) -> Result<bool, Error> {
        let has_task =
            self.client.snapshot().await?.has_task() && !self.client.is_suspended().await?;
        Ok(has_task || !self.client.jobs().await?.is_empty())
    }
}

/// Runs `notify` for a run that is over, so that the command finds the run's result stored.
pub fn notify_of_end(session: &SessionInfo, occasion: Occasion) {
    let Some(line) = session.notify_command(occasion) else { return };
    let command = Command::new(AgentId::MAIN, line, &session.workspace);
    // Nobody is left to tell of a failure.
    let _ = with_processes(async |processes| {
        let mut process = processes.start(command, &Permit::unchecked()).await.ok()?;
        let exit = async { while !matches!(process.next().await, ProcessEvent::Exited(_)) {} };
        timeout(LONGEST_NOTIFY, exit).await.ok()
    });
}
