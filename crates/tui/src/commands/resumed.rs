//! What the user is shown and asked when a session has been resumed.

use posse_core::AgentId;
use posse_protocol::{Client, Error, Mode, SessionInfo};

use crate::blocks;
use crate::dialog::Dialog;
use crate::ui::{Ui, UiMessage};

pub(crate) const MESSAGES_SHOWN: usize = 40;

/// Shows where a resumed session stands, and offers to go on.
pub(crate) async fn show_resumed(ui: Ui, client: Client) -> Result<(), Error> {
    // This begins the run, which ends the jobs that died with the last one.
    let snapshot = client.snapshot().await?;
    let jobs = client.jobs().await?;
    let latest = client.transcript(AgentId::MAIN, 0, MESSAGES_SHOWN).await?;
    ui.send(UiMessage::Replay(latest.messages));
    ui.print(blocks::gap(blocks::note(&format!("Resumed {}.", snapshot.session.id))));
    for job in &jobs {
        ui.note(format!("Restored the {job}"));
    }
    for (monitor, ending) in &snapshot.ended_monitors {
        ui.print(blocks::job_ended(monitor, ending));
    }
    ui.send(UiMessage::Jobs(jobs));
    offer_earlier_mode(&ui, &client, &snapshot.session, snapshot.setup.mode).await?;
    ui.send(UiMessage::SendHeldPrompt);
    let mut unfinished = Vec::new();
    if snapshot.main_has_task {
        unfinished.push("the task".to_owned());
    }
    let open_agents = snapshot.agents.into_iter().filter(|agent| agent.status.is_open());
    unfinished.extend(open_agents.map(|agent| agent.name));
    if !unfinished.is_empty() {
        ui.note(format!("Unfinished: {}.", unfinished.join(", ")));
        match ui.choose("Go on with it?", vec!["Yes".into(), "No, stop it".into()]).await {
            Some(0) => {}
            Some(_) => client.stop_all("the user did not want it resumed".into()).await?,
            None => {
                ui.note("It goes on with your next prompt.");
                return Ok(());
            }
        }
    }
    // Events report how the task ends, so the result is not needed here.
    let _ = client.go_on().await;
    Ok(())
}

/// A resume never loosens the gate by itself, so the user is asked for the earlier run's mode.
async fn offer_earlier_mode(
    ui: &Ui,
    client: &Client,
    session: &SessionInfo,
    current: Mode,
) -> Result<(), Error> {
    let only_mode = session.lapsed_mode.map(|mode| format!("--mode {mode}"));
    if let Some(flags) =
        session.lapsed_flags.as_ref().filter(|&flags| Some(flags) != only_mode.as_ref())
    {
        ui.print(blocks::warning(&format!(
            "This session ran with {flags}. Its allow rules hold only if you give them again."
        )));
    }
    let Some(earlier) = session.lapsed_mode else { return Ok(()) };
    let title = format!("This session ran in {earlier}. Go on in that mode?");
    let options = ["Yes".to_owned(), format!("No, in {current}")];
    // One Enter too many must not turn the gate off.
    let selected = usize::from(earlier == Mode::Bypass);
    let choice = ui.ask(Dialog { selected, ..Dialog::new(title, options) }).await;
    if choice.is_some_and(|choice| choice.options == [0])
        && let Some(cause) = client.set_mode(earlier).await?
    {
        ui.note(format!("Commands still ask, as there is no sandbox: {cause}."));
    }
    Ok(())
}
