//! The commands that look at the user's set-up or change it, and run no agent.

mod agents;
mod clean;
mod doctor;
mod extensions;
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
pub use self::login::login;
pub use self::models::models;
pub use self::sessions::sessions;
pub use self::trust::trust;
use crate::arguments::Place;
use crate::output::{self, Stream};

/// Why a command did not do its work, and the exit code for that.
pub struct Failure(String, u8);

impl<T: Display> From<T> for Failure {
    fn from(cause: T) -> Self {
        Self(cause.to_string(), 2)
    }
}

/// What to print on stdout.
pub type Done = Result<String, Failure>;

pub fn finish(done: Done) -> ExitCode {
    let mut stdout = Stream::new(io::stdout());
    let Failure(cause, code) = match done {
        Err(failure) => failure,
        Ok(text) => {
            stdout.line(text.trim_end());
            stdout.flush();
            let Some(error) = stdout.failure() else { return ExitCode::SUCCESS };
            Failure(format!("cannot write to standard output: {error}"), 1)
        }
    };
    let mut stderr = Stream::new(io::stderr());
    stderr.line(&format!("error: {}", text::printable(&cause)));
    stderr.flush();
    code.into()
}

fn home() -> Result<Home, Failure> {
    Ok(Home::locate(|name| std::env::var_os(name))?)
}

fn workspace(Place { workspace }: &Place) -> Result<PathBuf, Failure> {
    Ok(workspace
        .canonicalize()
        .map_err(|e| format!("cannot work in {}: {e}", workspace.display()))?)
}

/// Gives `work` the means to run commands, and ends them afterwards.
fn with_processes<T>(work: impl AsyncFnOnce(Arc<LocalProcesses>) -> T) -> Result<T, Failure> {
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
    warnings.iter().for_each(|warning| output::warn(warning));
    Ok(catalog?)
}
