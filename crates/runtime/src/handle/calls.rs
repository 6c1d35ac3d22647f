//! Calls to tools that the host makes itself.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use posse_agent::{Authority, Dispatcher, Kit, Toolbox};
use posse_core::{
    AgentId, Arguments, CallStatus, ControlError, Tool, ToolCall, ToolError, ToolOutput,
    ToolResult, ToolSpec, tags,
};
use posse_protocol::Attachment;
use posse_tools::{Bash, Read};
use serde_json::{Value, json};

use crate::{Error, Posse};

impl Posse {
    /// The tools that [`Posse::call`] takes: those of the main agent.
    pub fn tools(&self) -> Vec<ToolSpec> {
        self.toolbox().specs().to_vec()
    }

    /// Calls a tool as the host's own act, which only a deny rule can refuse. Dropping the future
    /// stops the call. From the first such call on, `agents` hands out the results of the host's agents.
    ///
    /// # Errors
    ///
    /// It fails if the tool is unknown, if the call is refused, or if the tool itself fails.
    pub async fn call(&self, name: &str, arguments: Value) -> Result<ToolOutput, ToolError> {
        self.registry.keep_results();
        let called =
            self.dispatch(self.host_kit(self.toolbox()), name, &arguments, Authority::Host).await;
        let result = called.map_err(ToolError::new)?;
        if result.status != CallStatus::Ok {
            return Err(ToolError::new(result.output));
        }
        let mut output = ToolOutput::from(result.output);
        output.images = result.images;
        Ok(output)
    }

    /// Runs a command of the host's own as `bash` would, but past the gate, and gives what an agent
    /// would be told. Dropping the future ends the command.
    pub async fn run_command(&self, line: &str) -> Result<String, Error> {
        let bash: Arc<dyn Tool> = Arc::new(Bash::new(self.session.processes.clone()));
        let arguments = json!({"command": line, "timeout": 600});
        Ok(self
            .dispatch(self.host_kit(Toolbox::new([bash])), "bash", &arguments, Authority::User)
            .await?
            .output)
    }

    /// Reads a file that the user names in a prompt, as the main agent's `read` would. Returns
    /// `None` if there is no such file.
    pub(crate) async fn attach(&self, path: &str) -> Result<Option<Attachment>, Error> {
        let file = self.file_named(path);
        if file.symlink_metadata().is_err() {
            return Ok(None);
        }
        let read: Arc<dyn Tool> = Arc::new(Read::new(self.session.roster.files.clone()));
        let arguments = json!({"path": file.to_string_lossy()});
        let mut kit = self.host_kit(Toolbox::new([read]));
        // A hook that guards reads holds for a mention too.
        kit.hooks = self.session.agent_factory.main_kit().map_err(Error::Config)?.hooks;
        let read = self.dispatch(kit, "read", &arguments, Authority::Host).await?;
        let refuse =
            |cause: &str| ControlError::Invalid(format!("{path} is not attached: {cause}"));
        match read.status {
            CallStatus::Ok => {}
            CallStatus::Refused => return Err(refuse("a deny rule or a hook covers it").into()),
            _ => return Err(refuse(&read.output).into()),
        }
        let model = self.model();
        if !read.images.is_empty() && !model.takes_images {
            return Err(refuse(&format!("{} takes no images", model.id)).into());
        }
        Ok(Some(Attachment { text: tags::attached_file(path, &read.output), images: read.images }))
    }

    /// The file that a prompt means by `@path`.
    pub(super) fn file_named(&self, path: &str) -> PathBuf {
        match path.strip_prefix("~/").zip(self.session.environment.get("HOME")) {
            Some((rest, home)) => Path::new(&home).join(rest),
            None => self.workspace().join(path),
        }
    }

    fn host_kit(&self, tools: Toolbox) -> Kit {
        self.session.agent_factory.host_kit(tools)
    }

    pub(super) fn toolbox(&self) -> Toolbox {
        let kit = self.session.agent_factory.main_kit();
        let mut tools = kit.map(|kit| Toolbox::clone(&kit.tools)).unwrap_or_default();
        if tools.get("agents").is_some() {
            tools.add(Arc::new(self.session.roster.agents_tool().for_host()));
        }
        tools
    }

    /// Runs one call for the host. No agent's policy applies to such a call.
    async fn dispatch(
        &self,
        kit: Kit,
        name: &str,
        arguments: &Value,
        authority: Authority,
    ) -> Result<ToolResult, Error> {
        let runner = self.session.runner.clone();
        let mut context = runner.context(AgentId::MAIN, &kit, authority);
        context.control = Some(self.registry.control());
        context.takes_images = true;
        let _cancel_on_drop = context.cancel.clone().drop_guard();
        let mut call = ToolCall::new("", name, "{}");
        call.arguments = Arguments::Parsed(arguments.as_object().cloned().unwrap_or_default());
        let called = self.on_runtime(async move {
            Dispatcher {
                shared: &runner,
                kit: &kit,
                context: &context,
                authority,
                name: "the host",
                link: None,
            }
            .call(&call)
            .await
        });
        Ok(called.await?)
    }
}
