//! `posse` and `posse resume`: starts the interactive session, and builds the sessions that it
//! opens.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use posse_config::Home;
use posse_protocol::Error;
use posse_tui::{Closed, Launcher, Opening, Start};
use tokio::sync::oneshot;

use crate::arguments::SessionFlags;
use crate::setup::{self, Failure};
use crate::signals::{Signal, Signals};

pub fn open(session: SessionFlags, prompt: Option<String>, resume: Option<String>) -> ExitCode {
    match run(session, prompt, resume) {
        Ok(Closed::Quit) => ExitCode::SUCCESS,
        Ok(Closed::Signalled(signal)) => signal.exit_code().into(),
        Ok(Closed::Failed(cause)) => setup::finish(Err(cause.into())),
        Err(failure) => setup::finish(Err(failure)),
    }
}

fn run(
    session: SessionFlags,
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
        trusts_project: session.trust,
        resume,
        load_catalog: posse::user_catalog,
        launcher: launcher(session),
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let mut signals = Signals::listen()?;
        // The terminal reads Ctrl-C as a key. If Ctrl-C arrives as a signal, it is meant for the
        // user's editor.
        let end = async {
            while signals.next().await == Signal::Interrupt {}
            Signal::Terminate
        };
        Ok(posse_tui::run(start, end).await)
    })
}

fn launcher(mut flags: SessionFlags) -> Launcher {
    Box::new(move |opening, on_warning| {
        let builder = flags.clone().builder().ask_clients().on_warning(on_warning);
        // `--session-id` names only the first session.
        flags.session_id = None;
        let builder = match opening {
            Opening::New => builder,
            Opening::WithModel(model) => builder.model_named(model),
            Opening::Like { setup, workspace } => {
                builder.model_named(setup.model).mode(setup.mode).workspace(workspace)
            }
            Opening::Resume(id) => builder.resume(id),
        };
        // Building can wait for a locked store, so it has a thread that leaving does not wait for.
        let (sender, receiver) = oneshot::channel();
        std::thread::spawn(move || drop(sender.send(builder.build())));
        Box::pin(async move {
            let built = receiver.await.or(Err(Error::Failed("posse crashed".to_owned())))?;
            built?.connect().await
        })
    })
}
