use std::io::{self, IsTerminal};
use std::process::ExitCode;

use posse_config::Home;
use posse_tui::{Closed, Start};

use crate::arguments::Session;
use crate::setup::{self, Failure};
use crate::signals::{Signal, Signals};

pub fn open(session: Session, prompt: Option<String>, resume: Option<String>) -> ExitCode {
    match run(session, prompt, resume) {
        Ok(Closed::Quit) => ExitCode::SUCCESS,
        Ok(Closed::Signalled(signal)) => signal.exit_code().into(),
        Ok(Closed::Failed(cause)) => setup::finish(Err(cause.into())),
        Err(failure) => setup::finish(Err(failure)),
    }
}

fn run(
    mut session: Session,
    prompt: Option<String>,
    resume: Option<String>,
) -> Result<Closed<Signal>, Failure> {
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Err("a session needs a terminal. In a script or a pipe, use `posse exec`".into());
    }
    let folder = session.workspace.clone().unwrap_or_else(|| ".".into());
    let start = Start {
        home: Home::locate(|name| std::env::var_os(name))?,
        workspace: folder.canonicalize().unwrap_or(folder),
        prompt: prompt.filter(|text| !text.trim().is_empty()),
        trusts: session.trust,
        resume,
        builder: Box::new(move || {
            let builder = session.clone().builder();
            // It names only the first.
            session.session_id = None;
            builder
        }),
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let mut signals = Signals::listen()?;
        // Ctrl-C comes as a key. As a signal it is meant for the user's editor.
        let end = async {
            while signals.next().await == Signal::Interrupt {}
            Signal::Terminate
        };
        Ok(posse_tui::run(start, end).await)
    })
}
