//! Running the command that an item's answer, or a whole map's work, must pass.

use std::time::Duration;

use posse_core::{Action, AgentId, Check, Command, Permit, Place, ProcessEvent, Separation, text};
use posse_gate::{Call, Mode, Verdict};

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
    /// Whose processes the checks are.
    pub owner: AgentId,
    pub worktree: Option<&'a Place>,
}

pub(crate) enum CheckFailure {
    /// It may not run, for this reason. Nothing that an agent does can change that.
    Refused(String),
    Failed {
        /// The command, as it is shown.
        command: String,
        /// How it ended, such as `exited with 1`.
        how: String,
        /// The end of its output.
        output: String,
    },
}

impl CheckFailure {
    /// Says what happened to the check that is called `name`, without its command.
    pub fn cause(&self, name: &str) -> String {
        match self {
            Self::Refused(reason) => format!("{name} {reason}"),
            Self::Failed { how, output, .. } if output.trim().is_empty() => format!("{name} {how}"),
            Self::Failed { how, output, .. } => format!("{name} {how}: {}", output.trim()),
        }
    }

    /// The same for an agent, which has not seen the command.
    pub fn for_agent(&self) -> String {
        match self {
            Self::Refused(_) => self.cause("It"),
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

    /// A check that names the main checkout, as `$PWD/test.sh` does, means the files under test.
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
        let permit = self.permit_for(check, &shown).map_err(CheckFailure::Refused)?;
        let Err((how, mut output)) = self.run_command(line, &permit, limit).await else {
            return Ok(());
        };
        if let Some(advice) = self.worktree.and_then(|place| advice_on(&output, &place.separation))
        {
            output = format!("{}\n[{advice}]", output.trim_end());
        }
        Err(CheckFailure::Failed { command: shown, how, output })
    }

    /// It was approved as a whole, but no deny rule has seen it with this item.
    fn permit_for(&self, check: &Check, line: &str) -> Result<Permit, String> {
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
        let permit = gate.permit_if_approved(policy, action);
        if permit.sandbox().is_some() || !check.is_confined || gate.mode() == Mode::Bypass {
            return Ok(permit);
        }
        match &policy.sandboxes.workspace {
            Ok(sandbox) => Ok(Permit::within(sandbox.clone())),
            Err(cause) => Err(format!("needs a sandbox, and there is none: {cause}")),
        }
    }

    /// An error says how it failed, and has the end of its output.
    async fn run_command(
        &self,
        line: String,
        permit: &Permit,
        limit: Duration,
    ) -> Result<(), (String, String)> {
        let command = Command::new(self.owner, line, &*self.kit.workspace);
        let started = self.shared.processes().start(command, permit).await;
        let mut process =
            started.map_err(|error| ("did not start".to_owned(), error.to_string()))?;
        let mut output = Vec::new();
        let exit = tokio::time::timeout(limit, async {
            loop {
                match process.next().await {
                    ProcessEvent::Stdout(bytes) | ProcessEvent::Stderr(bytes) => {
                        output.extend(bytes)
                    }
                    ProcessEvent::Exited(exit) => return exit,
                    _ => {}
                }
                output.drain(..output.len().saturating_sub(KEPT_BYTES));
                tokio::task::coop::consume_budget().await;
            }
        });
        let mut how = match exit.await.map(|exit| exit.code) {
            Ok(Some(0)) => return Ok(()),
            Ok(Some(code)) => format!("exited with {code}"),
            Ok(None) => "was ended by a signal".to_owned(),
            Err(_) => format!("took over {} s", limit.as_secs()),
        };
        if permit.sandbox().is_some() {
            how += " in the sandbox";
        }
        Err((how, String::from_utf8_lossy(&output).into_owned()))
    }
}

/// What to add to the `output` of a check that failed in a worktree, if that may be the cause.
fn advice_on(output: &str, separation: &Separation) -> Option<String> {
    let checkout = separation.checkout.as_ref()?.to_string_lossy();
    let lower_case = output.to_lowercase();
    if output.contains(&*checkout) && lower_case.contains("permission denied") {
        return Some(format!("The sandbox hides the main checkout's files. {}", separation.advice));
    }
    let lacks_a_file = SIGNS_OF_A_MISSING_FILE.iter().any(|sign| lower_case.contains(sign));
    lacks_a_file.then(|| separation.advice.clone())
}
