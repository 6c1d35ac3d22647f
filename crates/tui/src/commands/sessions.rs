//! Leaving a session, and coming back to one.

use std::time::Duration;

use posse_core::time_limit::timeout_awake;
use posse_core::{Clock, SystemClock, text};
use posse_protocol::Client;
use posse_store::Store;

use super::{CommandContext, CommandResult};
use crate::cells;
use crate::dialog::Dialog;
use crate::launch::Opening;
use crate::ui::{Ui, UiMessage};

const YES_AND_END: &str = "Yes; commands and monitors end, and a resume goes on with the rest";
/// A session that waits for a locked store answers nothing, and must not keep the user from leaving.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);

/// Describes the session's unfinished work, if it has any.
async fn under_way(client: &Client) -> Option<String> {
    let snapshot = client.snapshot().await.ok()?;
    let jobs = client.jobs().await.ok()?;
    let mut parts = Vec::new();
    if snapshot.main_has_task {
        parts.push("the task".to_owned());
    }
    for (count, noun) in [(snapshot.others_with_task, "agent"), (jobs.len(), "job")] {
        if count > 0 {
            parts.push(text::counted(count, noun));
        }
    }
    (!parts.is_empty()).then(|| parts.join(", "))
}

impl CommandContext {
    /// Describes the work that leaving would end, if it would end any.
    async fn work_at_stake(&self) -> Option<String> {
        let session = self.session.as_ref().filter(|session| !session.is_attached)?;
        let work = timeout_awake(ANSWER_TIMEOUT, under_way(&session.client)).await;
        work.unwrap_or_else(|_| Some("a write to the session store".to_owned()))
    }

    pub(super) async fn may_leave(&self, verb: &str) -> bool {
        let Some(work) = self.work_at_stake().await else { return true };
        self.ui.confirm(&format!("Under way: {work}. {verb}?"), YES_AND_END).await
    }

    pub(super) async fn quit(&self) -> CommandResult {
        let options = [YES_AND_END, "No", "Detach; the work goes on in the background"];
        let choice = match self.work_at_stake().await {
            Some(work) => {
                self.ui
                    .choose(&format!("Under way: {work}. Quit?"), options.map(String::from).into())
                    .await
            }
            None => Some(0),
        };
        match choice {
            Some(0) => self.ui.send(UiMessage::Quit),
            Some(2) => self.detach()?,
            _ => {}
        }
        Ok(())
    }

    pub(super) fn detach(&self) -> CommandResult {
        if let Some(cause) = &self.session()?.info.unreachable {
            return Err(format!("you could not come back to this session: {cause}").into());
        }
        self.ui.send(UiMessage::Detach);
        Ok(())
    }

    pub(super) async fn clear(&self) -> CommandResult {
        let session = self.session()?;
        // A new session would get the other's mode, but not the rules and budgets that go with it.
        if session.is_attached {
            return Err(
                "this terminal is only attached; leave it, and run `posse` for a new session"
                    .into(),
            );
        }
        if self.may_leave("End this session").await {
            self.ui.note(format!(
                "The session {} has ended, with its commands. /resume brings it back.",
                session.info.id
            ));
            // The terminal's own copy may lag behind a change to a stricter mode.
            let setup = session.client.snapshot().await?.setup;
            let workspace = session.info.workspace.clone();
            self.ui.send(UiMessage::Open(Opening::Like { setup, workspace }));
        }
        Ok(())
    }

    pub(super) async fn resume(&self, argument: &str) -> CommandResult {
        let store = Store::open(&self.home.sessions_dir())?;
        let own = self.session.as_ref().map(|session| &*session.info.id);
        let mut sessions = match argument {
            "" => store
                .list()?
                .into_iter()
                .filter(|session| session.workspace == self.workspace)
                .collect(),
            id => vec![store.find(id, &self.workspace)?],
        };
        sessions.retain(|session| Some(&*session.id) != own);
        let options = sessions.iter().map(|session| {
            let age = cells::time(SystemClock.now_ms().saturating_sub(session.used_ms) / 1000);
            let status = session.status.as_deref().unwrap_or_default();
            let agents = text::counted(session.agents, "agent");
            format!("{:42} {age} ago · {status} · {agents}", text::one_line(&session.task, 40))
        });
        let chosen = match argument {
            _ if sessions.is_empty() => return Err("this folder has no other session".into()),
            "" => self.ui.choose("Resume", options.collect()).await,
            _ => Some(0),
        };
        if let Some(at) = chosen
            && self.may_leave("Leave this session").await
        {
            self.ui.send(UiMessage::Open(Opening::Resume(sessions.swap_remove(at).id)));
        }
        Ok(())
    }
}

pub(crate) async fn offer_retry(ui: Ui, client: Client) {
    let options = ["Yes", "Not now: I may use /model or /login, and my next prompt goes on"];
    let dialog =
        Dialog { is_unprompted: true, ..Dialog::new("The work is kept. Try again?", options) };
    if ui.ask(dialog).await.is_some_and(|choice| choice.options == [0]) {
        let _ = client.go_on().await;
    }
}
