//! Calls to tools that the host makes itself.

use std::sync::Arc;

use posse_agent::Toolbox;
use posse_core::{AgentId, CallContext, Permit, Tool, ToolError, ToolOutput, ToolSpec};
use posse_gate::{Call, Gate, Mode, Verdict};
use posse_tools::Bash;
use serde_json::{Value, json};

use crate::{Error, Posse};

impl Posse {
    /// The tools that [`Posse::call`] takes: those of the main agent.
    pub fn tools(&self) -> Vec<ToolSpec> {
        self.toolbox().specs().to_vec()
    }

    /// Calls a tool as the host's own act, which only a deny rule can refuse. Dropping the future
    /// stops the call. From the first such call on, `agents` hands out the results of the host's agents.
    pub async fn call(&self, name: &str, arguments: Value) -> Result<ToolOutput, ToolError> {
        self.registry.keep_results();
        let denying = Gate::new(Mode::Bypass, Vec::new(), self.session.gate.deny_rules().to_vec());
        let called = self.call_one(self.toolbox(), name.to_owned(), arguments, denying).await;
        called.map_err(ToolError::new)?.map(posse_agent::spell_out)
    }

    /// Runs a command of the host's own as `bash` would, but past the gate, and gives what an agent
    /// would be told. Dropping the future ends the command.
    pub async fn run_command(&self, line: &str) -> Result<String, Error> {
        let bash: Arc<dyn Tool> = Arc::new(Bash::new(self.session.processes.clone()));
        let (arguments, open) = (
            json!({"command": line, "timeout": 600}),
            Gate::new(Mode::Bypass, Vec::new(), Vec::new()),
        );
        let ran = self.call_one(Toolbox::new([bash]), "bash".to_owned(), arguments, open).await?;
        Ok(ran.map_or_else(|error| error.to_string(), |output| output.text))
    }

    fn toolbox(&self) -> Toolbox {
        let kit = self.session.outfitter.main_kit();
        let mut tools = kit.map(|kit| Toolbox::clone(&kit.tools)).unwrap_or_default();
        if tools.get("agents").is_some() {
            tools.add(Arc::new(self.session.roster.agents_tool().for_host()));
        }
        tools
    }

    async fn call_one(
        &self,
        tools: Toolbox,
        name: String,
        arguments: Value,
        gate: Gate,
    ) -> Result<Result<ToolOutput, ToolError>, Error> {
        let mut context = CallContext::new(AgentId::MAIN, self.session.workspace.clone());
        (context.control, context.takes_images) = (Some(self.registry.control()), true);
        let _stops_it = context.cancel.clone().drop_guard();
        let called = self.on_runtime(async move {
            let (spec, tool) = tools
                .get(&name)
                .ok_or_else(|| ToolError::new(format!("There is no tool `{name}`.")))?;
            let arguments = posse_agent::tidy(
                &arguments.as_object().cloned().unwrap_or_default(),
                &spec.parameters,
                tool,
            );
            let prepared = tool.prepare(arguments, &context).await?;
            match gate.judge(&Call {
                tool: &name,
                action: prepared.action(),
                workspace: &context.workspace,
            }) {
                Verdict::Deny(reason) => Err(ToolError::new(reason)),
                _ => prepared.run(Permit::grant()).await,
            }
        });
        Ok(called.await?)
    }
}
