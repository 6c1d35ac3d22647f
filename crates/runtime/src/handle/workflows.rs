//! Workflows that the user starts.

use posse_core::workflow::{NewWorkflow, Rerun, ScriptSource, Workflows};
use posse_core::{AgentId, ControlError, Event, EventKind};
use posse_protocol::{WorkflowRerun, WorkflowStart};

use crate::{Error, Posse};

impl Posse {
    /// Starts a workflow, which is waited for and stopped as one agent is. Its merges are the
    /// user's own, and ask nobody.
    pub(crate) async fn start_workflow(&self, start: WorkflowStart) -> Result<AgentId, Error> {
        let mut workflow = self.prepare_workflow(start.source, start.args).await?;
        if let Some(name) = start.agent_type {
            workflow.spec.agent_type = name;
        }
        workflow.map.merges = true;
        workflow.map.branch = start.branch;
        let warning = self.examine(workflow.spec.clone(), workflow.map.clone()).await?;
        // A project's script can have the name of the user's own, or of one of posse's.
        let text = format!("running {}", workflow.script.file);
        let id = self.registry.control().workflow(workflow).await?.id;
        self.registry.publish(Event::new(id, EventKind::Logged { text }));
        if let Some(message) = warning {
            self.registry.publish(Event::new(id, EventKind::Warning { message }));
        }
        Ok(id)
    }

    pub(crate) async fn rerun_workflow(
        &self,
        id: AgentId,
        rerun: WorkflowRerun,
    ) -> Result<(), Error> {
        let WorkflowRerun { source, args, retries } = rerun;
        let script = match source {
            Some(source) => Some(self.prepare_workflow(source, None).await?.script),
            None => None,
        };
        let rerun = Rerun { script, args, retries };
        self.registry.control().rerun_workflow(&id.to_string(), rerun).await?;
        Ok(())
    }

    async fn prepare_workflow(
        &self,
        source: ScriptSource,
        args: Option<String>,
    ) -> Result<NewWorkflow, ControlError> {
        let none = || ControlError::Invalid("this host runs no workflows".to_owned());
        let scripts = self.session.roster.scripts.as_ref().ok_or_else(none)?;
        scripts.prepare(source, args).await.map_err(ControlError::Invalid)
    }
}
