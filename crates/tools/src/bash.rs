//! The `bash` tool.

mod blocked;
mod capture;
mod report;
mod saved;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use posse_core::{
    Action, CallContext, CancellationToken, Command, Permit, Prepared, ProcessEvent, Processes,
    Tool, ToolError, ToolOutput, ToolSpec, parameters_of, parse_declared_arguments, time_limit,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;

pub use self::blocked::recorded_sandbox_note;
use self::capture::Capture;
use self::report::{CommandReport, StopReason};
use self::saved::OutputStore;

const DEFAULT_SECONDS: f64 = 120.0;
const MAX_SECONDS: f64 = 600.0;
pub(crate) const ESCALATE_DESCRIPTION: &str =
    "Only after the sandbox stopped it: ask to run outside";

/// The `bash` tool: runs a shell command. Long output is saved in temporary files, which are
/// removed when the tool is dropped.
pub struct Bash {
    processes: Arc<dyn Processes>,
    store: Arc<OutputStore>,
}

impl Bash {
    /// The tool, with `processes` to run its commands.
    pub fn new(processes: Arc<dyn Processes>) -> Self {
        Self { processes, store: Arc::default() }
    }

    /// Saves long output in `folder`, and not in the temporary folder that all commands can read.
    #[must_use]
    #[doc(hidden)]
    pub fn saving_in(self, folder: PathBuf) -> Self {
        Self { store: Arc::new(OutputStore::in_folder(folder)), ..self }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    command: String,
    #[schemars(description = "Default: the workspace")]
    workdir: Option<PathBuf>,
    #[schemars(description = "Seconds: default 120, at most 600")]
    timeout: Option<f64>,
    #[serde(default)]
    #[schemars(description = ESCALATE_DESCRIPTION)]
    escalate: bool,
}

#[async_trait]
impl Tool for Bash {
    fn spec(&self) -> ToolSpec {
        let shell = match self.processes.shell() {
            "bash" => "bash".to_owned(),
            other => format!("{other} (not bash: avoid bash-only syntax)"),
        };
        let description = format!(
            "Run a command in {shell}. Each call is a new shell, so cd and variables do not carry \
             over. There is no stdin or terminal: use non-interactive flags. Long output is cut in \
             the middle and saved to a file that the result names. Returns when the shell exits; \
             to leave a process running, use & and redirect its output to a file."
        );
        ToolSpec::new("bash", description, parameters_of::<Arguments>())
    }

    async fn prepare(
        &self,
        arguments: Value,
        context: &CallContext,
    ) -> Result<Prepared, ToolError> {
        let Arguments { command: line, workdir, timeout, escalate } =
            parse_declared_arguments(arguments)?;
        if line.trim().is_empty() {
            return Err(ToolError::new("`command` is empty. Give a command line to run."));
        }
        let seconds = match timeout {
            // Models that fill in every field send 0 for "no preference".
            None | Some(0.0) => DEFAULT_SECONDS,
            Some(seconds @ 0.0..) => seconds,
            Some(_) => return Err(ToolError::new("`timeout` is negative. Give 1 to 600 seconds.")),
        };
        let workdir = match workdir {
            Some(workdir) => resolve_folder(context.workspace.join(workdir)).await?,
            None => context.workspace.to_path_buf(),
        };
        let action = Action::Command { line: line.clone(), workdir: workdir.clone(), escalate };
        let call = Call {
            processes: self.processes.clone(),
            store: self.store.clone(),
            command: Command::new(context.agent, line, workdir),
            seconds,
            cancel: context.cancel.clone(),
        };
        Ok(Prepared::new(action, |permit| call.run(permit)))
    }
}

async fn resolve_folder(path: PathBuf) -> Result<PathBuf, ToolError> {
    let refuse = |path: &Path, cause: &dyn std::fmt::Display| {
        ToolError::new(format!(
            "Cannot run in {}: {cause}. Set `workdir` to a folder that exists, or leave it out.",
            path.display()
        ))
    };
    let resolve = move || match path.canonicalize() {
        Ok(folder) if folder.is_dir() => Ok(folder),
        Ok(_) => Err(refuse(&path, &"it is not a folder")),
        Err(error) => Err(refuse(&path, &error)),
    };
    tokio::task::spawn_blocking(resolve).await.map_err(ToolError::new)?
}

struct Call {
    processes: Arc<dyn Processes>,
    store: Arc<OutputStore>,
    command: Command,
    /// The timeout that the model asked for, which may be above the maximum.
    seconds: f64,
    cancel: CancellationToken,
}

impl Call {
    async fn run(self, permit: Permit) -> Result<ToolOutput, ToolError> {
        if self.cancel.is_cancelled() {
            return Err(ToolError::new("Interrupted before the command started."));
        }
        let mut process =
            self.processes.start(self.command, &permit).await.map_err(ToolError::new)?;
        let seconds = self.seconds.min(MAX_SECONDS);
        let deadline = Instant::now() + Duration::from_secs_f64(seconds);
        let mut deadline = std::pin::pin!(time_limit::missed(deadline));
        let mut stdout = Capture::new(self.store.clone());
        let mut stderr = Capture::new(self.store);
        let mut stop = None;
        let exit = loop {
            let event = tokio::select! {
                // The branches are polled in order, so endless output cannot delay a stop.
                biased;
                () = self.cancel.cancelled(), if stop.is_none() => Err(StopReason::Interrupted),
                () = &mut deadline, if stop.is_none() => Err(StopReason::TimedOut { seconds }),
                event = process.next() => Ok(event),
            };
            match event {
                Ok(ProcessEvent::Stdout(bytes)) => stdout.push(&bytes).await,
                Ok(ProcessEvent::Stderr(bytes)) => stderr.push(&bytes).await,
                Ok(ProcessEvent::Exited(exit)) => break exit,
                Ok(_) => {}
                Err(reason) => {
                    stop = Some(reason);
                    process.terminate();
                }
            }
            // Other agents share this thread, and `next` may be ready every time.
            tokio::task::coop::consume_budget().await;
        };
        let report = CommandReport {
            has_hidden_text: stdout.has_hidden_text(),
            stdout: stdout.into_text().await,
            stderr: stderr.into_text().await,
            exit,
            stop,
            timeout_lowered: self.seconds > MAX_SECONDS,
            sandbox: permit.sandbox(),
        };
        report.into_result()
    }
}
