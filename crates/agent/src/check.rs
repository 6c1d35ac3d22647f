//! The command that an item's answer must pass.

use std::time::Duration;

use posse_core::{Action, Check, Command, Ending, Hitch, Permit, ProcessEvent, Step, tags, text};
use posse_gate::{Call, Verdict};

use crate::turn::Task;

/// How often an agent may try again.
const MAX_RETRIES: usize = 2;
const TIME_LIMIT: Duration = Duration::from_secs(600);
const KEPT_BYTES: usize = 8000;
const FAILED: &str = "Your work fails its check.";

/// How often the check has failed in a task of these `steps`.
pub(crate) fn failures(steps: &[Step]) -> usize {
    let notice = tags::notice(FAILED);
    let start = notice.trim_end_matches("</posse_notice>");
    steps
        .iter()
        .filter(|step| matches!(step, Step::Heard { text, .. } if text.contains(start)))
        .count()
}

impl Task<'_> {
    /// Gives what the agent is to be told, if it is to try again.
    pub(crate) async fn check_answer(&mut self, may_retry: bool) -> Result<Option<String>, Ending> {
        let spec = self.assignment.spec.clone();
        let Some((item, check)) =
            spec.item.as_ref().and_then(|item| Some((&item.item, item.check.as_ref()?)))
        else {
            return Ok(None);
        };
        let shown = check.as_judged(&text::shell_word(item));
        let permit = self
            .permit_for(check, &shown)
            .map_err(|cause| Ending::hitched(Hitch::CheckFailed, cause))?;
        let Err((how, output)) = self.run_check(check.for_item(item), &permit).await else {
            return Ok(None);
        };
        if !may_retry || self.failed_checks == MAX_RETRIES {
            return Err(Ending::hitched(
                Hitch::CheckFailed,
                match output.trim() {
                    "" => format!("its check {how}"),
                    output => format!("its check {how}: {output}"),
                },
            ));
        }
        self.failed_checks += 1;
        Ok(Some(format!(
            "{FAILED} Mend that, and answer again. `{shown}` {how}, and said:\n{output}"
        )))
    }

    /// It was approved as a whole, but no deny rule has seen it with this item.
    fn permit_for(&self, check: &Check, line: &str) -> Result<Permit, String> {
        let (gate, policy, workspace) =
            (&self.shared.parts.gate, &self.kit.policy, &*self.kit.workspace);
        let action = &Action::Command {
            line: line.to_owned(),
            workdir: workspace.to_owned(),
            escalate: false,
        };
        if let Verdict::Deny(reason) = gate.judge(&Call { tool: "bash", action, workspace }) {
            return Err(format!("its check did not run. {reason}"));
        }
        match (gate.permit_if_approved(policy, action), &policy.sandboxes.workspace) {
            (permit, _)
                if permit.sandbox().is_some()
                    || !check.is_confined
                    || gate.mode() == posse_gate::Mode::Bypass =>
            {
                Ok(permit)
            }
            (_, Ok(sandbox)) => Ok(Permit::within(sandbox.clone())),
            (_, Err(cause)) => {
                Err(format!("its check needs a sandbox, and there is none: {cause}"))
            }
        }
    }

    /// An error says how it failed, and has the end of its output.
    async fn run_check(&self, line: String, permit: &Permit) -> Result<(), (String, String)> {
        let command = Command::new(self.assignment.agent, line, &*self.kit.workspace);
        let started = self.shared.parts.processes.start(command, permit).await;
        let mut process =
            started.map_err(|error| ("did not start".to_owned(), error.to_string()))?;
        let mut output = Vec::new();
        let exit = tokio::time::timeout(TIME_LIMIT, async {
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
            Err(_) => format!("took over {} s", TIME_LIMIT.as_secs()),
        };
        how.extend(permit.sandbox().map(|_| " in the sandbox"));
        Err((how, String::from_utf8_lossy(&output).into_owned()))
    }
}
