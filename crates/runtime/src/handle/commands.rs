//! The commands that stand for a prompt: the user's own, skills, workflows and the prompts of MCP servers.

use posse_agent::{Authority, Dispatcher};
use posse_config::commands::{self, Command, Commands, Piece, START_WORKFLOW};
use posse_core::workflow::{ScriptSource, Workflows};
use posse_core::{AgentId, CallStatus, ToolCall, tags, text};
use posse_protocol::{CommandInfo, CommandList, Expansion, Reader, mentions_in, readings_of};
use serde_json::json;

use crate::undo::refusal;
use crate::workflows::Scripts;
use crate::{Error, Posse};

/// A map puts each item in the place of this.
const ITEM: &str = "{item}";
const SHOWN_SCRIPT_BYTES: usize = 2000;
const MCP_PREFIX: &str = "mcp__";

impl Posse {
    /// The files are read each time, so a command works as soon as it is saved.
    fn load_commands(&self) -> Commands {
        Commands::load(self.session.home.as_ref(), self.workspace())
    }

    pub(crate) fn commands(&self) -> CommandList {
        let loaded = self.load_commands();
        let problems = loaded.problems().map(str::to_owned).collect();
        let commands = loaded.all.into_iter().map(|command| CommandInfo {
            name: command.name,
            description: command.description,
            argument_hint: command.argument_hint,
        });
        let prompts = self.session.agent_factory.servers.prompts().into_iter();
        let prompts = prompts.map(|prompt| CommandInfo {
            name: prompt.name,
            description: prompt.description,
            argument_hint: prompt.argument_hint,
        });
        let mut list = CommandList { commands: commands.chain(prompts).collect(), problems };
        if let Some(scripts) = self.scripts_for_main_agent() {
            scripts.add_commands(&mut list);
        }
        list
    }

    /// The saved workflows are commands only if the main agent can start them.
    fn scripts_for_main_agent(&self) -> Option<&Scripts> {
        self.session.roster.scripts.as_deref().filter(|_| self.toolbox().get("agents").is_some())
    }

    /// The main agent starts the workflow, so that it can turn words into `args`, and gets the result.
    async fn expand_workflow(
        &self,
        name: &str,
        arguments: &str,
    ) -> Result<Option<Expansion>, Error> {
        let name = name.strip_prefix(commands::OWN_PREFIX).unwrap_or(name);
        let Some(scripts) = self.scripts_for_main_agent().filter(|all| all.has(name)) else {
            return Ok(None);
        };
        let prepared = scripts.prepare(ScriptSource::Saved(name.to_owned()), None).await;
        let workflow = prepared.map_err(|cause| refusal(&cause))?;
        let call = json!({"action": "workflow", "name": name});
        let beginning = tags::escape_body(text::head(&workflow.script.source, SHOWN_SCRIPT_BYTES));
        let text = format!(
            "/{name} {arguments}\n\n{START_WORKFLOW} with {call}, and with the \
             `args` that the words after its name ask for. Then report its result. To show which \
             `args` it takes, its script begins:\n\n{beginning}"
        );
        Ok(Some(Expansion { text, mentions: Vec::new() }))
    }

    /// Makes the prompt for `line`, or returns `None` if it names no command.
    pub(crate) async fn expand(
        &self,
        line: &str,
        reader: Reader,
    ) -> Result<Option<Expansion>, Error> {
        let Some((name, arguments)) = commands::split(line) else { return Ok(None) };
        let has_servers = !self.session.settings.mcp_servers.is_empty();
        if has_servers && name.strip_prefix(MCP_PREFIX).is_some_and(|rest| rest.contains("__")) {
            return self.expand_servers_prompt(name, arguments).await.map(Some);
        }
        let loaded = self.load_commands();
        let Some(command) = loaded.find(name).map_err(|cause| refusal(&cause))? else {
            return match reader {
                Reader::MainAgent => self.expand_workflow(name, arguments).await,
                Reader::EachItem => Ok(None),
            };
        };
        let fill = |arguments| command.fill(arguments).map_err(|cause| refusal(&cause));
        let mut pieces = fill(arguments)?;
        let names_item = |(Piece::Text(text) | Piece::Snippet(text)): &Piece| text.contains(ITEM);
        if reader == Reader::EachItem && !pieces.iter().any(names_item) {
            pieces = fill(format!("{arguments} {ITEM}").trim_start())?;
        }
        if let Some(warning) = &command.warning {
            self.session.live_warnings.tell(warning);
        }

        let mut expansion = Expansion::default();
        for piece in pieces {
            match piece {
                Piece::Text(text) => {
                    let may_attach = |path: &String| {
                        arguments.contains(path) || self.stays_in_project(command, path)
                    };
                    // Only this text is searched, so a snippet's output cannot choose files to attach.
                    expansion.mentions.extend(mentions_in(&text).into_iter().filter(may_attach));
                    expansion.text += &text;
                }
                Piece::Snippet(line) if reader == Reader::EachItem && line.contains(ITEM) => {
                    expansion.text += &format!("(run this yourself, to see its output: {line})");
                }
                Piece::Snippet(line) => expansion.text += &self.run_snippet(name, line).await?,
            }
        }
        if expansion.text.trim().is_empty() {
            return Err(refusal(&format!("the command /{name} is empty")));
        }
        Ok(Some(expansion))
    }

    /// Whether `command` may attach `path`. One that a clone has brought must not choose among the
    /// user's other files, so this warns of that.
    fn stays_in_project(&self, command: &Command, path: &str) -> bool {
        let Some(project) = &command.project else { return true };
        let files = readings_of(path).into_iter().map(|name| self.file_named(name));
        let stays =
            files.filter_map(|file| file.canonicalize().ok()).all(|file| file.starts_with(project));
        if !stays {
            self.session.live_warnings.tell(&format!(
                "{path} is not attached: it is outside the project that /{} comes from. The agent can read it",
                command.name
            ));
        }
        stays
    }

    /// A server's text is no template, so it can neither run a line nor attach a file.
    async fn expand_servers_prompt(&self, name: &str, arguments: &str) -> Result<Expansion, Error> {
        self.start_servers().await?;
        let agent_factory = self.session.agent_factory.clone();
        let name = name.to_owned();
        let arguments = arguments.to_owned();
        let fetched =
            self.on_runtime(async move { agent_factory.servers.prompt(&name, &arguments).await });
        let text = fetched.await?.map_err(|cause| refusal(&cause))?;
        Ok(Expansion { text: tags::escape_body(&text), mentions: Vec::new() })
    }

    /// Runs `line` as the main agent's call to `bash` would run, as a project may have written it.
    async fn run_snippet(&self, command: &str, line: String) -> Result<String, Error> {
        let runner = self.session.runner.clone();
        let agent_factory = self.session.agent_factory.clone();
        let call = ToolCall::new("", "bash", &json!({"command": line}).to_string());
        let name = format!("/{command}");
        let cancel = posse_core::CancellationToken::new();
        let _cancel_on_drop = cancel.clone().drop_guard();
        let called = self.on_runtime(async move {
            agent_factory.extensions.start().await;
            let kit = agent_factory.main_kit()?;
            let mut context = runner.context(AgentId::MAIN, &kit, Authority::Agent);
            context.cancel = cancel;
            let dispatcher = Dispatcher {
                shared: &runner,
                kit: &kit,
                context: &context,
                authority: Authority::Agent,
                name: &name,
                link: None,
            };
            Ok(dispatcher.call(&call).await)
        });
        let result = called.await?.map_err(Error::Config)?;
        if result.status == CallStatus::Refused {
            let line = text::one_line(&line, 200);
            let cause = posse_gate::without_advice(&result.output);
            return Err(refusal(&format!("/{command} needs to run `{line}`. {cause}")));
        }
        Ok(tags::escape_body(result.output.trim_end()))
    }
}
