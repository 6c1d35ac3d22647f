//! `posse`, `posse resume` and `posse attach`: starts the interactive session, and builds the
//! sessions that it opens.

use std::cell::RefCell;
use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::rc::Rc;

use posse_config::Home;
use posse_protocol::{Connection, Error};
use posse_tui::{Closed, First, Launcher, Opening, Start};
use tokio::sync::oneshot;

use crate::arguments::{Attach, FirstPrompt, SessionFlags};
use crate::background::{self, Address, Attendant, Detachable, Idling, Listener, Purpose};
use crate::running::Found;
use crate::setup::{self, Failure};
use crate::signals::{Signal, Signals};

/// The terminal asks about these flags after the conversation, where it does not scroll away.
const LAPSED_FLAGS_WARNING: &str = "this session ran with ";

/// The listener of the session that this process runs, if it runs one.
type OwnSession = Rc<RefCell<Option<Listener>>>;

pub fn attach(Attach { id, place }: Attach) -> ExitCode {
    let found = match &id {
        Some(id) => Found::of(id, &place.workspace),
        None => Found::only_running(&place.workspace),
    };
    match found.and_then(|session| session.address()) {
        Ok(address) => {
            let flags = SessionFlags { workspace: Some(place.workspace), ..Default::default() };
            open(flags, FirstPrompt::default(), First::Attach(address.session))
        }
        Err(failure) => setup::finish(Err(failure)),
    }
}

pub fn open(session: SessionFlags, prompt: FirstPrompt, first: First) -> ExitCode {
    match run(session, prompt, first) {
        Ok(Closed::Quit | Closed::Detached) => ExitCode::SUCCESS,
        Ok(Closed::Signalled(signal)) => signal.exit_code().into(),
        Ok(Closed::Failed(cause)) => setup::finish(Err(cause.into())),
        Err(failure) => setup::finish(Err(failure)),
    }
}

fn run(
    session: SessionFlags,
    FirstPrompt { prompt, image }: FirstPrompt,
    first: First,
) -> Result<Closed<Signal>, Failure> {
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Err("a session needs a terminal. In a script or a pipe, use `posse exec`".into());
    }
    let process = Detachable::fork()?;
    let home = setup::home()?;
    let own_session = OwnSession::default();
    let folder = session.workspace.clone().unwrap_or_else(|| ".".into());
    let start = Start {
        home: home.clone(),
        workspace: folder.canonicalize().unwrap_or(folder),
        prompt: prompt.filter(|text| !text.trim().is_empty()),
        images: image,
        trusts_project: session.trust,
        first,
        load_catalog: posse::user_catalog,
        launcher: launcher(session, home, own_session.clone()),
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
        let closed = posse_tui::run(start, end).await;
        let Some(listener) = own_session.take() else { return Ok(closed) };
        if matches!(closed, Closed::Detached) {
            let mut attendant = Attendant::of(&listener).await?;
            process.detach()?;
            tokio::select! {
                () = attendant.attend(Idling::Ends) => {}
                _ = signals.next() => {}
            }
            listener.posse.shut_down().await;
        }
        listener.finish().await;
        Ok(closed)
    })
}

fn launcher(mut flags: SessionFlags, home: Home, own_session: OwnSession) -> Launcher {
    Box::new(move |opening, on_warning| {
        let builder = flags.clone().builder().ask_clients().on_warning(move |warning| {
            if !warning.starts_with(LAPSED_FLAGS_WARNING) {
                on_warning(warning);
            }
        });
        // `--session-id` names only the first session.
        flags.session_id = None;
        let builder = match opening {
            Opening::New => builder,
            Opening::WithModel(model) => builder.model_named(model),
            Opening::Like { setup, workspace } => {
                builder.model_named(setup.model).mode(setup.mode).workspace(workspace)
            }
            Opening::Resume(id) => builder.resume(id),
            Opening::Fork { id, setup } => {
                builder.resume(id).model_named(setup.model).mode(setup.mode)
            }
            Opening::Attach(id) => return Box::pin(connect_to(Address::of(&home, &id))),
        };
        // Building can wait for a locked store, so it has a thread that leaving does not wait for.
        let (sender, receiver) = oneshot::channel();
        std::thread::spawn(move || drop(sender.send(builder.build())));
        let home = home.clone();
        let own_session = own_session.clone();
        Box::pin(async move {
            let posse = receiver.await.or(Err(Error::Failed("posse crashed".to_owned())))??;
            let mut connection = posse.connect().await?;
            let listener = Listener::start(&home, &posse);
            connection.snapshot.session.unreachable =
                listener.as_ref().err().map(ToString::to_string);
            own_session.replace(listener.ok());
            Ok(connection)
        })
    })
}

async fn connect_to(address: Option<Address>) -> Result<Connection, Error> {
    let address = address.ok_or(Error::Closed)?;
    background::connect(&address, Purpose::Attach).await.map_err(Error::Failed)
}
