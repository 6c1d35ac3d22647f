//! `posse acp`: builds the sessions that an editor opens.

use std::pin::Pin;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::{Duration, UNIX_EPOCH};

use posse_acp::{Host, Model, Opened, Opening, Stored};
use posse_config::Home;
use posse_protocol::Error;
use tokio::sync::oneshot;

use crate::arguments::{Acp, Login, SessionFlags};
use crate::background::Listener;
use crate::review::open_store;
use crate::setup::{self, Failure};
use crate::signals::Signals;

pub fn serve(Acp { login, session }: Acp) -> ExitCode {
    if login {
        return setup::finish(setup::login(Login { provider: None, remove: false }));
    }
    run(session).unwrap_or_else(|failure| setup::finish(Err(failure)))
}

fn run(flags: SessionFlags) -> Result<ExitCode, Failure> {
    if flags.session_id.is_some() || flags.workspace.is_some() {
        return Err(
            "the editor chooses each session and its folder, so leave out --session-id and -C"
                .into(),
        );
    }
    let sessions = Sessions { home: setup::home()?, flags };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut code = ExitCode::SUCCESS;
    let mut signals = runtime.block_on(async { Signals::listen() })?;
    let stop = async { code = signals.next().await.exit_code().into() };
    runtime.block_on(posse_acp::serve(sessions, tokio::io::stdin(), tokio::io::stdout(), stop));
    // A read of standard input cannot be interrupted.
    runtime.shutdown_background();
    Ok(code)
}

struct Sessions {
    home: Home,
    flags: SessionFlags,
}

impl Host for Sessions {
    fn open(&self, opening: Opening) -> Pin<Box<dyn Future<Output = Result<Opened, Error>>>> {
        let Opening { workspace, resume, mcp_servers, buffers } = opening;
        let (warn, warnings) = mpsc::channel();
        let mut builder = self.flags.clone().builder().ask_clients().workspace(workspace);
        builder = builder
            .editor(mcp_servers, buffers)
            .on_warning(move |warning| drop(warn.send(warning.to_owned())));
        if let Some(id) = resume {
            builder = builder.resume(id);
        }
        // Building can wait for a locked store, and the other sessions must go on meanwhile.
        let (sender, built) = oneshot::channel();
        std::thread::spawn(move || drop(sender.send(builder.build())));
        let home = self.home.clone();
        Box::pin(async move {
            let posse = built.await.or(Err(Error::Failed("posse crashed".to_owned())))??;
            let connection = posse.connect().await?;
            // With this, `posse ps` and `posse attach` reach the session too.
            let guard = Box::new(Listener::start(&home, &posse).ok());
            Ok(Opened { connection, warnings: warnings.try_iter().collect(), guard })
        })
    }

    fn sessions(&self) -> Result<Vec<Stored>, String> {
        let list = || Ok(open_store(&self.home)?.list()?);
        let mut all = list().map_err(Failure::into_cause)?;
        all.retain(|summary| !summary.is_map);
        let describe = |summary: posse_store::Summary| {
            let used = UNIX_EPOCH + Duration::from_millis(summary.used_ms);
            Stored {
                id: summary.id,
                workspace: summary.workspace,
                task: summary.task,
                used: humantime::format_rfc3339_seconds(used).to_string(),
            }
        };
        Ok(all.into_iter().map(describe).collect())
    }

    fn models(&self) -> Vec<Model> {
        // A session that is opened warns of what is wrong with the files.
        let listed = posse::user_catalog(&self.home, &mut Vec::new()).map(|catalog| catalog.list());
        let usable = listed.into_iter().flatten().filter(|model| model.obstacle.is_none());
        usable.map(|model| Model { id: model.id, takes_images: model.takes_images }).collect()
    }

    fn describe_call(&self, tool: &str, arguments: &serde_json::Value) -> String {
        posse_tui::call_summary(tool, arguments)
    }
}
