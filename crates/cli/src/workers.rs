//! `posse worker`, `posse workers`, and the check of `--workers`.

use std::sync::Arc;
use std::time::Duration;

use posse::{FleetRequest, text};
use posse_config::Settings;
use posse_workers::{Listed, SessionOptions, Temporal, WorkerOptions};
use posse_workspace::Fleet;
use serde_json::json;

use crate::arguments::{Worker, Workers};
use crate::output::{Stream, table, warn};
use crate::running::block_on;
use crate::setup::{CommandResult, Failure, home};
use crate::signals::Signals;

const USUAL_TIMEOUT: Duration = Duration::from_secs(20);

/// Checks that the queue has a worker, before any agent is paid for.
pub fn connect(request: FleetRequest, timeout: Option<Duration>) -> Result<Arc<dyn Fleet>, String> {
    let FleetRequest { queue, session, warn } = request;
    let timeout = timeout.unwrap_or(USUAL_TIMEOUT);
    let options = SessionOptions { queue, session, timeout, warn: warn.into() };
    // The caller may be on a runtime, where no other can be started.
    let checking = std::thread::spawn(|| {
        block_on(posse_workers::Workers::check(options)).map_err(Failure::into_cause)
    });
    let checked = checking.join().map_err(|_| "posse crashed".to_owned())??;
    Ok(checked.map_err(|error| error.to_string())?)
}

pub fn work(arguments: Worker) -> CommandResult {
    let home = home()?;
    let mut warnings = Vec::new();
    let settings = Settings::load(&home, &mut warnings)?;
    warnings.iter().for_each(|warning| warn(warning));
    let host = || nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
    let name = arguments.name.unwrap_or_else(host);
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    let slots = arguments.slots.map_or_else(cores, |slots| slots as usize);
    let options = WorkerOptions {
        queue: arguments.queue,
        name,
        slots,
        is_sandboxed: !arguments.bypass,
        home,
        settings,
        log: Arc::new(log),
    };
    block_on(async {
        let mut signals = Signals::listen()?;
        let worker = posse_workers::Worker::new(options).await?;
        let obey_signals = async {
            signals.next().await;
            log("finishing the calls that are under way; a second signal ends them");
            worker.drain();
            signals.next().await
        };
        tokio::select! {
            ran = worker.run() => ran.map_err(|error| Failure::of_work(error.to_string()))?,
            // The watchdogs end whatever is left.
            signal = obey_signals => std::process::exit(signal.exit_code().into()),
        }
        Ok("The worker has ended.".to_owned())
    })?
}

fn log(line: &str) {
    let mut stderr = Stream::new(std::io::stderr());
    stderr.line(&text::printable(line));
    stderr.flush();
}

pub fn list(Workers { queue, json }: &Workers) -> CommandResult {
    let listing =
        async { posse_workers::list(&Temporal::connect("posse", warn).await?, queue).await };
    let all = block_on(listing)??;
    let busy = |worker: &Listed| worker.status.as_ref().map(|status| status.busy);
    let slots = |worker: &Listed| worker.status.as_ref().map(|status| status.slots);
    if *json {
        let describe = |worker: &Listed| {
            json!({
                "name": worker.name,
                "version": worker.version,
                "state": state_of(worker),
                "busy": busy(worker),
                "slots": slots(worker),
                "sandboxed": worker.status.as_ref().map(|status| status.is_sandboxed),
            })
        };
        return Ok(serde_json::to_string_pretty(&Vec::from_iter(all.iter().map(describe)))?);
    }
    if all.is_empty() {
        return Ok(format!("The queue {queue} has no worker."));
    }
    let cells = |worker: &Listed| {
        let load = busy(worker).zip(slots(worker)).map(|(busy, slots)| format!("{busy}/{slots}"));
        let sandbox = worker
            .status
            .as_ref()
            .map(|status| if status.is_sandboxed { "always" } else { "if asked" });
        [
            worker.name.clone(),
            worker.version.clone(),
            state_of(worker).to_owned(),
            load.unwrap_or_default(),
            sandbox.unwrap_or_default().to_owned(),
        ]
    };
    Ok(table(["NAME", "VERSION", "STATE", "BUSY", "SANDBOX"], all.iter().map(cells)))
}

fn state_of(worker: &Listed) -> &'static str {
    match &worker.status {
        Some(status) if status.is_draining => "draining",
        Some(_) => "ready",
        None => "other_version",
    }
}
