//! Leaving a session, and coming back to one.

use posse::{AgentId, Clock, Posse, SystemClock, text};
use posse_store::Store;

use super::{CommandContext, Done};
use crate::blocks;
use crate::cells;
use crate::dialog::Dialog;
use crate::ui::{Opening, Request, Ui};

const MESSAGES_SHOWN: usize = 40;

/// What is under way, in words, if anything is.
async fn under_way(posse: &Posse) -> Option<String> {
    let (state, jobs) = (posse.state().await.ok()?, posse.jobs().await.ok()?);
    let agents = state.unfinished().filter(|&agent| agent != AgentId::MAIN).count();
    let task = (state.unfinished().count() > agents).then(|| "the task".to_owned());
    let counts = [(agents, "agent"), (jobs.len(), "job")].into_iter().filter(|count| count.0 > 0);
    let parts: Vec<_> =
        task.into_iter().chain(counts.map(|(count, noun)| text::counted(count, noun))).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

impl CommandContext {
    async fn may_leave(&self, verb: &str) -> bool {
        let Some(posse) = &self.posse else { return true };
        let Some(work) = under_way(posse).await else { return true };
        self.ui
            .confirm(
                &format!("Under way: {work}. {verb}?"),
                "Yes; commands and monitors end, and a resume goes on with the rest",
            )
            .await
    }

    pub(super) async fn quit(&self) -> Done {
        if self.may_leave("Quit").await {
            self.ui.send(Request::Quit);
        }
        Ok(())
    }

    pub(super) async fn clear(&self) -> Done {
        let posse = self.posse()?;
        if self.may_leave("End this session").await {
            self.ui.note(format!(
                "The session {} has ended, with its commands. /resume brings it back.",
                posse.session_id()
            ));
            self.ui.send(Request::Open(Opening::New(Some(posse.model().id))));
        }
        Ok(())
    }

    pub(super) async fn resume(&self, argument: &str) -> Done {
        let store = Store::open(&self.home.sessions_dir())?;
        let own = self.posse.as_ref().map(Posse::session_id);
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
            let (status, agents) = (
                session.status.as_deref().unwrap_or_default(),
                text::counted(session.agents, "agent"),
            );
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
            self.ui.send(Request::Open(Opening::Resume(sessions.swap_remove(at).id)));
        }
        Ok(())
    }
}

/// Shows where a resumed session stands, and offers to go on.
pub(crate) async fn show_resumed(ui: Ui, posse: Posse) -> Result<(), posse::Error> {
    let (messages, jobs) = (posse.transcript(AgentId::MAIN).await?, posse.jobs().await?);
    ui.send(Request::Replay(messages[messages.len().saturating_sub(MESSAGES_SHOWN)..].to_vec()));
    ui.print(blocks::gap(blocks::note(&format!("Resumed {}.", posse.session_id()))));
    jobs.iter().for_each(|job| ui.note(format!("Restored the {job}")));
    ui.send(Request::Jobs(jobs));
    let state = posse.state().await?;
    let task = (state.unfinished().next() == Some(AgentId::MAIN)).then(|| "the task".to_owned());
    let agents = state.sub_agents().filter(|agent| agent.status.is_open()).map(|agent| agent.name);
    let unfinished: Vec<_> = task.into_iter().chain(agents).collect();
    if !unfinished.is_empty() {
        ui.note(format!("Unfinished: {}.", unfinished.join(", ")));
        match ui.choose("Go on with it?", vec!["Yes".into(), "No, stop it".into()]).await {
            Some(0) => {}
            Some(_) => posse.stop_all("the user did not want it resumed").await?,
            None => {
                ui.note("It goes on with your next prompt.");
                return Ok(());
            }
        }
    }
    // Events tell how it ends.
    let _ = posse.go_on(None).await;
    Ok(())
}

pub(crate) async fn offer_retry(ui: Ui, posse: Posse) {
    let options = ["Yes", "Not now: I may use /model or /login, and my next prompt goes on"];
    let dialog =
        Dialog { is_unasked: true, ..Dialog::new("The work is kept. Try again?", options) };
    if ui.ask(dialog).await.is_some_and(|choice| choice.options == [0]) {
        let _ = posse.go_on(None).await;
    }
}
