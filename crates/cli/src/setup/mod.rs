//! The commands that look at the user's set-up or change it, and run no agent.

mod agents;
mod clean;
mod doctor;
mod extensions;
mod import;
mod login;
mod models;
mod sessions;
mod trust;

use std::fmt::Display;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use posse::{Processes, text};
use posse_config::Home;
use posse_process::{LocalProcesses, Options};
use posse_providers::Catalog;

pub use self::agents::agents;
pub use self::clean::clean;
pub use self::doctor::doctor;
pub use self::extensions::extensions;
pub use self::import::import;
pub use self::login::login;
pub use self::models::models;
pub use self::sessions::{Listed, list_table, sessions};
pub use self::trust::trust;
use crate::arguments::Place;
use crate::output::{self, Stream};

/// Why a command did not do its work, and the exit code for that.
pub struct Failure {
    cause: String,
    exit_code: u8,
}

impl Failure {
    pub fn into_cause(self) -> String {
        self.cause
    }

    /// The command was used rightly, but its work failed.
    pub fn of_work(cause: String) -> Self {
        Self { cause, exit_code: 1 }
    }
}

/// Any other error counts as bad usage, or as a set-up that is not ready.
impl<T: Display> From<T> for Failure {
    fn from(cause: T) -> Self {
        Self { cause: cause.to_string(), exit_code: 2 }
    }
}

/// The text that a command prints on stdout, or why the command failed.
pub type CommandResult = Result<String, Failure>;

/// Prints a command's result, and returns its exit code.
pub fn finish(result: CommandResult) -> ExitCode {
    let mut stdout = Stream::new(io::stdout());
    let Failure { cause, exit_code } = match result {
        Err(failure) => failure,
        Ok(text) => {
            stdout.line(text.trim_end());
            stdout.flush();
            let Some(error) = stdout.failure() else { return ExitCode::SUCCESS };
            Failure::of_work(format!("cannot write to standard output: {error}"))
        }
    };
    let mut stderr = Stream::new(io::stderr());
    stderr.line(&format!("error: {}", text::printable(&cause)));
    stderr.flush();
    exit_code.into()
}

pub fn home() -> Result<Home, Failure> {
    Ok(Home::locate(|name| std::env::var_os(name))?)
}

fn workspace(Place { workspace }: &Place) -> Result<PathBuf, Failure> {
    Ok(workspace
        .canonicalize()
        .map_err(|e| format!("cannot work in {}: {e}", workspace.display()))?)
}

/// Lets `work` run commands, and afterwards ends any that still run.
pub fn with_processes<T>(work: impl AsyncFnOnce(Arc<LocalProcesses>) -> T) -> Result<T, Failure> {
    let options = Options { shell: None, watchdog: posse_process::own_executable() };
    let processes = Arc::new(LocalProcesses::new(options)?);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    Ok(runtime.block_on(async {
        let result = work(processes.clone()).await;
        processes.shut_down().await;
        result
    }))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

fn catalog(home: &Home) -> Result<Catalog, Failure> {
    let mut warnings = Vec::new();
    let catalog = posse::user_catalog(home, &mut warnings);
    for warning in &warnings {
        output::warn(warning);
    }
    Ok(catalog?)
}
