//! Running the command that an item's answer, or a whole map's work, must pass.

use std::sync::Arc;
use std::time::Duration;

use posse_core::stored::{CheckRun, Note};
use posse_core::{
    Action, AgentId, CallContext, Check, Command, Link, Permit, Place, Process, ProcessError,
    ProcessEvent, Separation, TerminalText, text, time_limit,
};
use posse_gate::{Call, Mode, Verdict};
use posse_workspace::Scope;
use tokio::time::Instant;

use crate::watching::watched;
use crate::{Kit, TurnLoop};

const TIME_LIMIT: Duration = Duration::from_secs(10 * 60);
const FINAL_TIME_LIMIT: Duration = Duration::from_secs(60 * 60);
const KEPT_BYTES: usize = 8000;
/// How programs say that a file which they need is not there, in lower case.
const SIGNS_OF_A_MISSING_FILE: [&str; 5] = [
    "no such file",
    "command not found",
    "no module named",
    "cannot find module",
    "cannot find package",
];

/// Runs checks where one agent works.
pub(crate) struct Checker<'a> {
    pub shared: &'a TurnLoop,
    pub kit: &'a Kit,
    /// The agent that owns the checks' processes.
    pub owner: AgentId,
    pub worktree: Option<&'a Place>,
    /// Each run of a check is noted here, for a later review.
    pub link: Option<&'a dyn Link>,
    /// If nobody has approved the check in advance, it asks in this agent's name, as a command does.
    pub asks_as: Option<&'a str>,
}

pub(crate) enum CheckFailure {
    /// The check may not run, for this reason. Nothing that an agent does can change that.
    Refused(String),
    /// The machine could not start the check, which says nothing about the work.
    NotStarted(ProcessError),
    Failed {
        /// The command, as it is shown.
        command: String,
        /// How the command ended, such as `exited with 1`.
        how: String,
        /// The end of the command's output.
        output: String,
    },
}

impl CheckFailure {
    /// Says what happened to the check that is called `name`, without its command.
    pub fn cause(&self, name: &str) -> String {
        match self {
            Self::Refused(reason) => format!("{name} {reason}"),
            Self::NotStarted(cause) => format!("{name} did not start: {cause}"),
            Self::Failed { how, output, .. } if output.trim().is_empty() => format!("{name} {how}"),
            Self::Failed { how, output, .. } => format!("{name} {how}: {}", output.trim()),
        }
    }

    /// Describes the failure for an agent. This includes the command, which the agent has not seen.
    pub fn for_agent(&self) -> String {
        match self {
            Self::Refused(_) | Self::NotStarted(_) => self.cause("It"),
            Self::Failed { command, how, output } => {
                format!("`{command}` {how}, and said:\n{output}")
            }
        }
    }
}

impl Checker<'_> {
    /// Runs the check of `item`.
    pub async fn check_item(&self, check: &Check, item: &str) -> Result<(), CheckFailure> {
        let check = self.relocated(check);
        self.run(&check, check.as_judged(&text::shell_word(item)), check.for_item(item), TIME_LIMIT)
            .await
    }

    /// Runs a map's final check.
    pub async fn check_all(&self, check: &Check) -> Result<(), CheckFailure> {
        let check = self.relocated(check);
        self.run(&check, check.command.clone(), check.command.clone(), FINAL_TIME_LIMIT).await
    }

    /// Rewrites paths in the main checkout to paths in the worktree. A check that names the
    /// checkout, as `$PWD/test.sh` does, means the files under test.
    fn relocated(&self, check: &Check) -> Check {
        let mut check = check.clone();
        if let Some(place) = self.worktree {
            check.command = place.separation.relocation.text(&check.command);
        }
        check
    }

    async fn run(
        &self,
        check: &Check,
        shown: String,
        line: String,
        limit: Duration,
    ) -> Result<(), CheckFailure> {
        let permit = self.permit_for(check, &shown).await.map_err(CheckFailure::Refused)?;
        let mut command = Command::new(self.owner, line, &*self.kit.workspace);
        command.site = posse_core::Site::Worker;
        let watch = self.shared.watch(&self.kit.workspace, Scope::Anything, self.link).await;
        let started = self.shared.processes().start(command, &permit).await;
        let process = started.map_err(CheckFailure::NotStarted)?;
        let began = Instant::now();
        self.note(Note::Checking);
        let Ran { mut failure, mut output } = watched(watch, follow(process, limit)).await;
        if let Some(how) = &mut failure {
            if permit.sandbox().is_some() {
                *how += " in the sandbox";
            }
            let advice = self.worktree.and_then(|place| advice_on(&output, &place.separation));
            if let Some(advice) = advice {
                output = format!("{}\n[{advice}]", output.trim_end());
            }
        }
        let duration_ms = began.elapsed().as_millis() as u64;
        let run = CheckRun { command: shown, failure, output, duration_ms };
        self.note(Note::Checked(Arc::new(run.clone())));
        match run.failure {
            Some(how) => {
                Err(CheckFailure::Failed { command: run.command, how, output: run.output })
            }
            None => Ok(()),
        }
    }

    fn note(&self, note: Note) {
        if let Some(link) = self.link {
            link.note(note);
        }
    }

    /// Gets the permit to run `line`. A map's check was approved together with the map, but the deny
    /// rules and the hooks have not yet seen it with this item filled in.
    async fn permit_for(&self, check: &Check, line: &str) -> Result<Permit, String> {
        let gate = &self.shared.parts.gate;
        let Kit { policy, workspace, .. } = self.kit;
        let action = &Action::Command {
            line: line.to_owned(),
            workdir: workspace.to_path_buf(),
            escalate: false,
        };
        if let Verdict::Deny(reason) = gate.judge(&Call { tool: "bash", action, workspace }) {
            return Err(format!("did not run. {reason}"));
        }
        let context = CallContext::new(self.owner, workspace.clone());
        let passed = self.kit.pass_guards(&context, action).await;
        passed.map_err(|reason| format!("did not run: {reason}"))?;
        if let Some(name) = self.asks_as {
            let dispatcher = self.shared.dispatcher(self.kit, &context, name, self.link);
            let decided = dispatcher.decide("bash", action).await;
            return decided.map_err(|reason| format!("did not run. {reason}"));
        }
        let permit = gate.permit_if_approved(policy, action);
        if permit.sandbox().is_some() || !check.is_confined || gate.mode() == Mode::Bypass {
            return Ok(permit);
        }
        match &policy.sandboxes.workspace {
            Ok(sandbox) => Ok(Permit::within(sandbox.clone())),
            Err(cause) => Err(format!("needs a sandbox, and there is none: {cause}")),
        }
    }
}

/// How a check's command ended, and the end of its output.
struct Ran {
    failure: Option<String>,
    output: String,
}

/// Follows a check's command to its end.
async fn follow(mut process: Box<dyn Process>, limit: Duration) -> Ran {
    let mut deadline = std::pin::pin!(time_limit::missed(Instant::now() + limit));
    let mut terminal = TerminalText::default();
    let mut output = Vec::new();
    let failure = loop {
        let event = tokio::select! {
            // In this order, a flood of output cannot put off the end.
            biased;
            () = &mut deadline => break Some(format!("took over {} s", limit.as_secs())),
            event = process.next() => event,
        };
        match event {
            ProcessEvent::Stdout(bytes) | ProcessEvent::Stderr(bytes) => {
                output.extend(terminal.push(&bytes));
            }
            ProcessEvent::Exited(exit) => match exit.code {
                Some(0) => break None,
                Some(code) => break Some(format!("exited with {code}")),
                None => break Some("was ended by a signal".to_owned()),
            },
            _ => {}
        }
        output.drain(..output.len().saturating_sub(KEPT_BYTES));
        tokio::task::coop::consume_budget().await;
    };
    output.extend(terminal.finish());
    let end = &output[output.len().saturating_sub(KEPT_BYTES)..];
    Ran { failure, output: String::from_utf8_lossy(end).into_owned() }
}

/// Returns advice to add to the `output` of a failed check, if the worktree may have caused the
/// failure.
fn advice_on(output: &str, separation: &Separation) -> Option<String> {
    let checkout = separation.checkout.as_ref()?.to_string_lossy();
    let lower_case = output.to_lowercase();
    if output.contains(&*checkout) && lower_case.contains("permission denied") {
        return Some(format!("The sandbox hides the main checkout's files. {}", separation.advice));
    }
    let lacks_a_file = SIGNS_OF_A_MISSING_FILE.iter().any(|sign| lower_case.contains(sign));
    lacks_a_file.then(|| separation.advice.clone())
}
