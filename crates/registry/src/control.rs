//! The operations on agents and jobs, as commands to the registry.

use std::sync::Arc;

use posse_core::changes::files_of;
use posse_core::workflow::{NewWorkflow, Rerun};
use posse_core::{
    AgentId, AgentInfo, AgentSpec, Claim, Control, ControlError, JobInfo, JobLabel, JobSpec,
    JournalError, Lane, MapItem, MapSpec, Message, Pending, Permit, Report, Reservation, Sent,
    Step, Wait, Waited,
};
use tokio::sync::oneshot;

use crate::command::{Attempt, Command, FoundItem, Operation, Respond};
use crate::mailbox::Mailbox;

type Answered<T> = Pending<Result<T, ControlError>>;

pub(crate) struct ScopedControl {
    /// `None` is the host.
    pub caller: Option<Attempt>,
    /// The place of the call in its reply, if a repeat must have no effect.
    pub position: Option<usize>,
    pub mailbox: Mailbox,
}

impl ScopedControl {
    fn ask<T: Send + 'static>(
        &self,
        operation: impl FnOnce(Respond<T>) -> Operation,
    ) -> Answered<T> {
        let Self { caller, position, .. } = *self;
        self.mailbox.ask(|respond| Command::Control {
            caller,
            position,
            operation: operation(respond),
        })
    }
}

impl posse_core::Sealed for ScopedControl {}

impl Control for ScopedControl {
    fn spawn(&self, spec: AgentSpec, task: String, lane: Lane) -> Answered<AgentInfo> {
        self.ask(|respond| Operation::Spawn { spec, task, lane, respond })
    }

    fn map(&self, spec: AgentSpec, mut map: MapSpec, permit: Permit) -> Answered<AgentInfo> {
        if let Some(check) = &mut map.check {
            check.is_confined |= permit.sandbox().is_some();
        }
        self.ask(|respond| Operation::Map(spec, map, respond))
    }

    fn workflow(&self, workflow: NewWorkflow) -> Answered<AgentInfo> {
        self.ask(|respond| Operation::Workflow(workflow.into(), respond))
    }

    fn rerun_workflow(&self, workflow: &str, rerun: Rerun) -> Answered<AgentInfo> {
        self.ask(|respond| Operation::RerunWorkflow(workflow.to_owned(), rerun, respond))
    }

    fn items(&self, map: &str, offset: usize, limit: usize) -> Answered<Vec<MapItem>> {
        let found =
            self.ask(|respond| Operation::Items { map: map.to_owned(), offset, limit, respond });
        let mailbox = self.mailbox.clone();
        Box::pin(async move {
            let mut items = Vec::new();
            for FoundItem { mut item, ended_at, changes } in found.await? {
                if let Some((agent, seq)) = item.id.zip(ended_at)
                    && let Some(outcome) = mailbox.outcome(agent, seq).await.map_err(unreadable)?
                {
                    let outcome = Arc::unwrap_or_clone(outcome);
                    item.answer = outcome.result;
                    item.error = outcome.error;
                    item.changes = outcome.changes;
                    item.duration_ms = outcome.duration_ms;
                    let patches = mailbox.patches(&changes.agents).await.map_err(unreadable)?;
                    if changes.are_complete || !patches.is_empty() {
                        item.files = Some(files_of(&patches));
                    }
                }
                items.push(item);
            }
            Ok(items)
        })
    }

    fn send(&self, agent: &str, message: String, lane: Lane) -> Answered<Sent> {
        self.ask(|respond| Operation::Send { agent: agent.to_owned(), message, lane, respond })
    }

    fn wait(&self, wait: Wait) -> Answered<Waited> {
        self.ask(|respond| Operation::Wait(wait, respond))
    }

    fn result(&self, agent: &str) -> Answered<Report> {
        let found = self.ask(|respond| Operation::Result(agent.to_owned(), respond));
        let mailbox = self.mailbox.clone();
        Box::pin(async move {
            let (mut report, ended_at) = found.await?;
            let Some(ended_at) = ended_at else { return Ok(report) };
            report.outcome =
                mailbox.outcome(report.agent.id, ended_at).await.map_err(unreadable)?;
            Ok(report)
        })
    }

    fn info(&self, agent: &str) -> Answered<AgentInfo> {
        self.ask(|respond| Operation::Find(agent.to_owned(), respond))
    }

    fn transcript(&self, agent: &str) -> Answered<Vec<Message>> {
        let found = self.info(agent);
        let mailbox = self.mailbox.clone();
        Box::pin(async move {
            let steps = mailbox.steps(found.await?.id, u64::MAX).await.map_err(unreadable)?;
            Ok(steps.iter().filter_map(Step::message).collect())
        })
    }

    fn list(&self) -> Answered<Vec<AgentInfo>> {
        self.ask(Operation::List)
    }

    fn close(&self, agent: &str) -> Answered<Waited> {
        self.ask(|respond| Operation::Close(agent.to_owned(), respond))
    }

    fn check_job(&self, spec: JobSpec) -> Answered<()> {
        self.ask(|respond| Operation::CheckJob(spec, respond))
    }

    fn start_job(&self, spec: JobSpec, permit: Permit) -> Answered<JobInfo> {
        self.ask(|respond| Operation::StartJob(spec, permit, respond))
    }

    fn jobs(&self) -> Answered<Vec<JobInfo>> {
        self.ask(Operation::Jobs)
    }

    fn stop_job(&self, job: &str) -> Answered<JobLabel> {
        self.ask(|respond| Operation::StopJob(job.to_owned(), respond))
    }

    fn reserve(&self, claim: Claim) -> Answered<Reservation> {
        let mailbox = self.mailbox.clone();
        let ticket = mailbox.new_ticket();
        let agent = self.caller.map_or(AgentId::MAIN, |attempt| attempt.agent);
        // This is made before the wait, so that a caller who leaves meanwhile holds nothing.
        let mut reservation =
            Reservation::new(move |used| mailbox.send(Command::Settle { agent, ticket, used }));
        let (respond, response) = oneshot::channel();
        let operation = Operation::Reserve(ticket, claim, respond);
        self.mailbox.send(Command::Control { caller: self.caller, position: None, operation });
        Box::pin(async move {
            let granted = response.await.or(Err(ControlError::Closed))?;
            reservation.grant = granted.map_err(|halt| ControlError::Invalid(halt.to_string()))?;
            Ok(reservation)
        })
    }
}

fn unreadable(error: JournalError) -> ControlError {
    ControlError::Journal(error.to_string())
}
