//! `posse mcp`: lends tools to another agent, or logs in to a server.

mod login;

use std::process::ExitCode;

use posse::{
    EventKind, MemoryJournal, Model, ModelError, ModelErrorKind, ModelInfo, Progress, Reply,
    Request, ToolError, ToolOutput, ToolSpec, Toolset, async_trait,
};
use posse_core::time_limit::timeout_awake;
use posse_mcp::Lender;
use posse_protocol::{Client, Connection, Update, Updates};
use serde_json::Value;

use crate::arguments::Mcp;
use crate::output;
use crate::run::LONGEST_STOP;
use crate::setup::{self, Failure};
use crate::signals::Signals;

struct SessionTools {
    client: Client,
    tools: Vec<ToolSpec>,
}

#[async_trait]
impl Lender for SessionTools {
    fn tools(&self) -> Vec<ToolSpec> {
        self.tools.clone()
    }

    async fn call(&self, name: &str, arguments: Value) -> Result<ToolOutput, ToolError> {
        // After an outage, each call is a new try. There is no main task for this to wait for.
        let _ = self.client.go_on().await;
        self.client.call_tool(name.to_owned(), arguments).await.map_err(ToolError::new)?
    }
}

/// Only a `goal` needs a model, so the tabs are served without one.
struct NoModel {
    info: ModelInfo,
    /// Why no model can be used.
    cause: String,
}

#[async_trait]
impl Model for NoModel {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    async fn respond(&self, _: Request<'_>, _: &dyn Progress) -> Result<Reply, ModelError> {
        Err(ModelError::new(ModelErrorKind::Access, &self.cause).free())
    }
}

pub fn serve(arguments: Mcp) -> ExitCode {
    if let Some(action) = arguments.action {
        return setup::finish(login::run(action));
    }
    run(arguments).unwrap_or_else(|failure| setup::finish(Err(failure)))
}

fn run(Mcp { agents, session, .. }: Mcp) -> Result<ExitCode, Failure> {
    let builder = || {
        let builder = session.clone().builder().toolset(Toolset::Posse).single_task();
        // A session without agents has nothing to resume, so it is not stored.
        if agents { builder } else { builder.journal(MemoryJournal::default()) }
    };
    let posse = match builder().build() {
        Err(posse::Error::Model(cause)) if !agents => {
            let model = NoModel { info: ModelInfo::new("none/none"), cause };
            builder().on_warning(|_| {}).model(model).build()
        }
        built => built,
    }?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        let mut signals = Signals::listen()?;
        let Connection { client, mut updates, .. } = posse.connect().await?;
        let mut tools = client.tools().await?;
        tools.retain(|tool| tool.name == "window" || (agents && tool.name == "agents"));
        let serving = posse_mcp::serve(SessionTools { client: client.clone(), tools });
        let served = tokio::select! {
            served = serving => served.map(|()| ExitCode::SUCCESS).map_err(Failure::from),
            signal = signals.next() => Ok(signal.exit_code().into()),
            () = print_warnings(&mut *updates) => Err("the session has ended".into()),
        };
        // A failure of these requests means that the session has ended already.
        let stop = async {
            if client.snapshot().await.is_ok_and(|snapshot| !snapshot.agents.is_empty()) {
                let _ = client.stop_all("the MCP client hung up".to_owned()).await;
            }
        };
        let _ = timeout_awake(LONGEST_STOP, stop).await;
        let _ = client.shut_down().await;
        served
    });
    // A read of stdin cannot be interrupted, so the runtime must not wait for it.
    runtime.shutdown_background();
    served
}

async fn print_warnings(updates: &mut dyn Updates) {
    while let Some(update) = updates.next().await {
        let Update::Event(event) = update else { continue };
        match &event.kind {
            EventKind::Warning { message } | EventKind::Suspended { error: message } => {
                output::warn(message);
            }
            EventKind::ProviderWaiting(wait) => output::warn(&posse_tui::Waits::describe(wait)),
            EventKind::ProviderSwitched(switch) => output::warn(&switch.to_string()),
            _ => {}
        }
    }
}
