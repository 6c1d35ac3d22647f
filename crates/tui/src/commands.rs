//! The commands that begin with `/`.

mod copy;
mod cost;
mod going_back;
mod import;
mod inspection;
mod maps;
mod models;
mod resumed;
mod sessions;
mod trust;

use std::error::Error;

use posse_config::Home;
use posse_config::commands::OWN_PREFIX;
use posse_core::Limits;
use posse_core::stored::Direction;
use posse_core::text::one_line;
use posse_protocol::{Client, CommandInfo, Mode, SessionInfo, Setup};

use crate::blocks;
use crate::cells::{self, BOLD, DIM, PLAIN, Paragraph};
use crate::dialog::Typing;
use crate::markdown::columns;
use crate::ui::{PanelUpdate, Ui, UiMessage};
use crate::viewer::Subject;

pub use models::LoadCatalog;
pub(crate) use resumed::{MESSAGES_SHOWN, show_resumed};
pub(crate) use sessions::offer_retry;

pub(crate) const COMMANDS: [(&str, &str); 26] = [
    ("/help", "Keys and commands"),
    ("/model", "Change the model"),
    ("/login", "Save a provider's key"),
    ("/mode", "Change what runs unasked"),
    ("/thinking", "Change how hard the model thinks"),
    ("/permissions", "See the rules; remove one"),
    ("/diff", "What the last task changed, or with `session` all tasks"),
    ("/undo", "Take back the last task's changes to your files"),
    ("/redo", "Bring them back"),
    ("/rewind", "Go back to an earlier prompt"),
    ("/fork", "Go on in a copy of this session"),
    ("/agents", "This session's agents, and the agent types"),
    ("/jobs", "Monitors and schedules; stop one"),
    ("/mcp", "The MCP servers and their tools"),
    ("/extensions", "Those that are loaded; open one's overlay"),
    ("/subagents:settings", "How many run at once, and their turn limits"),
    ("/subagents:sessions", "Read an agent's transcript"),
    ("/copy", "Copy the last answer"),
    ("/cost", "Tokens and dollars, by agent"),
    ("/context", "What fills the context"),
    ("/compact", "Sum up the conversation, to free context"),
    ("/clear", "Begin a new session"),
    ("/resume", "Go back to an earlier session"),
    ("/stop", "Stop every agent, job and command"),
    ("/detach", "Leave, and let the session go on"),
    ("/quit", "Leave"),
];

const KEYS: [(&str, &str); 13] = [
    ("Enter", "Send; while a task runs, steer it"),
    ("Tab", "Queue a task after this one"),
    ("Shift-Enter, Ctrl-J", "New line"),
    ("Shift-Tab", "Change the mode: default, auto, plan"),
    ("Up, Ctrl-R", "Go through earlier prompts, or search them"),
    ("Ctrl-V", "Paste an image"),
    ("Esc", "Interrupt the main agent; the others work on"),
    ("Esc Esc", "Go back to an earlier prompt"),
    ("Ctrl-C", "Stop the task with all its agents"),
    ("Down", "Pick an agent: Enter opens it, x stops it"),
    ("Ctrl-O", "The whole of what was cut short"),
    ("Ctrl-G", "Write the draft in $EDITOR"),
    ("@FILE, !COMMAND", "Attach a file, or run a command yourself"),
];

type CommandError = Box<dyn Error + Send + Sync>;
type CommandResult = Result<(), CommandError>;

/// What a command works with.
#[derive(Clone)]
pub(crate) struct CommandContext {
    pub ui: Ui,
    pub home: Home,
    pub workspace: std::path::PathBuf,
    pub load_catalog: LoadCatalog,
    /// There is no session until there is a model.
    pub session: Option<Session>,
}

/// What the terminal knows of the session that it is connected to.
#[derive(Clone)]
pub(crate) struct Session {
    pub client: Client,
    pub info: SessionInfo,
    pub setup: Setup,
    /// Whether another process runs it, so that leaving does not end it.
    pub is_attached: bool,
}

impl CommandContext {
    pub async fn run(self, line: String) {
        let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((&line, ""));
        if let Err(error) = self.dispatch(name, argument.trim()).await {
            self.ui.error(error);
        }
    }

    async fn dispatch(&self, name: &str, argument: &str) -> CommandResult {
        match name {
            "/help" => self.help().await?,
            "/model" => self.model(argument).await?,
            "/login" => self.login().await?,
            "/mode" => self.mode(argument).await?,
            "/thinking" => self.thinking(argument).await?,
            "/permissions" => self.permissions().await?,
            "/diff" => self.diff(argument).await?,
            "/undo" => self.restore(Direction::Undo, argument).await?,
            "/redo" => self.restore(Direction::Redo, argument).await?,
            "/rewind" => self.rewind().await?,
            "/fork" => self.fork().await?,
            "/mcp" => self.mcp().await?,
            "/context" => self.context().await?,
            "/agents" => self.agents().await?,
            "/jobs" => self.jobs().await?,
            "/extensions" => self.extensions(argument).await?,
            "/subagents:settings" => self.limits().await?,
            "/subagents:sessions" => self.pick_agent().await?,
            "/copy" => self.copy().await?,
            "/cost" => self.cost().await?,
            "/compact" => self.client()?.compact().await?,
            "/clear" => self.clear().await?,
            "/resume" => self.resume(argument).await?,
            "/stop" => {
                self.client()?.stop_everything("the user stopped everything".into()).await?;
                self.ui.note("Nothing is running.");
            }
            "/detach" => self.detach()?,
            "/quit" | "/exit" => self.quit().await?,
            _ => return Err(format!("there is no command {name}; /help lists them").into()),
        }
        Ok(())
    }

    fn session(&self) -> Result<&Session, &'static str> {
        self.session.as_ref().ok_or("there is no model yet; /login gets one")
    }

    fn client(&self) -> Result<&Client, &'static str> {
        Ok(&self.session()?.client)
    }

    /// Commands are only named, so that the help fits a small screen.
    async fn help(&self) -> CommandResult {
        self.ui.print(table(KEYS.iter().map(|&(key, purpose)| [key.into(), purpose.into()])));
        let mut names = Vec::from(COMMANDS.map(|(name, _)| name.to_owned()));
        let mut problems = Vec::new();
        if let Some(session) = &self.session {
            let list = session.client.commands().await?;
            names.extend(prompt_commands(list.commands).into_iter().map(|[name, _]| name));
            problems = list.problems;
        }
        let text = format!("Type a command to see what it does: {}", names.join(" "));
        self.ui.print(blocks::gap(blocks::note(&text)));
        for problem in problems {
            self.ui.print(blocks::warning(&problem));
        }
        Ok(())
    }

    async fn mode(&self, argument: &str) -> CommandResult {
        let client = self.client()?;
        let option = |mode: &Mode| match mode {
            Mode::Auto => format!("{mode:8} edits are free, and commands run in a sandbox"),
            Mode::Plan => format!("{mode:8} nothing is changed"),
            Mode::Bypass => format!("{mode:8} nothing asks"),
            _ => format!("{mode:8} edits and commands ask"),
        };
        let mode = match argument {
            "" => self
                .ui
                .choose("Mode", Mode::ALL.iter().map(option).collect())
                .await
                .map(|at| Mode::ALL[at]),
            name => Some(name.parse()?),
        };
        if let Some(mode) = mode {
            let obstacle = client.set_mode(mode).await?;
            self.ui.note(format!("The mode is {mode}, for every agent."));
            if let Some(cause) = obstacle {
                self.ui.note(format!("Commands still ask, as there is no sandbox: {cause}."));
            }
        }
        Ok(())
    }

    async fn agents(&self) -> CommandResult {
        let agents = self.client()?.snapshot().await?.agents.into_iter();
        let agents = agents.map(|agent| {
            [agent.name, agent.id.to_string(), agent.agent_type, agent.status.to_string()]
        });
        let types = self.client()?.agent_types().await?.into_iter();
        let types = types.map(|agent_type| {
            [agent_type.name.clone(), posse_core::text::one_line(&agent_type.description, 100)]
        });
        self.ui.print(
            [titled("In this session", table(agents)), titled("Types", table(types))].concat(),
        );
        Ok(())
    }

    async fn pick_agent(&self) -> CommandResult {
        let agents = self.client()?.snapshot().await?.agents;
        if agents.is_empty() {
            return Err("this session has had no sub-agent".into());
        }
        let options = agents
            .iter()
            .rev()
            .map(|agent| format!("{} ({}) {}", agent.name, agent.id, agent.status));
        if let Some(at) = self.ui.choose("Read the transcript of", options.collect()).await {
            let agent = &agents[agents.len() - 1 - at];
            if agent.map.is_some() {
                return self.pick_item(agent.id).await;
            }
            self.ui.send(UiMessage::View(Subject {
                agent: agent.id,
                name: agent.name.clone(),
                map: None,
            }));
        }
        Ok(())
    }

    async fn jobs(&self) -> CommandResult {
        let client = self.client()?;
        let jobs = client.jobs().await?;
        let lines: Vec<_> = jobs.iter().map(ToString::to_string).collect();
        self.ui.note(if jobs.is_empty() {
            "No job is running.".to_owned()
        } else {
            lines.join("\n")
        });
        let stops = jobs.iter().map(|job| format!("Stop {}", job.label.name));
        let options = ["Leave them running".to_owned()].into_iter().chain(stops).collect();
        if !jobs.is_empty()
            && let Some(at @ 1..) = self.ui.choose("Jobs", options).await
        {
            client.stop_job(jobs[at - 1].label.id).await?;
        }
        Ok(())
    }

    async fn extensions(&self, wanted: &str) -> CommandResult {
        let all = self.client()?.extensions().await?;
        let keys: Vec<_> =
            all.iter().filter(|one| one.has_overlay).map(|one| one.key.clone()).collect();
        let chosen = match wanted {
            "" if all.is_empty() => {
                return Err("none is loaded; `posse extensions add FILE` installs one".into());
            }
            "" => {
                self.ui.print(table(all.iter().map(|one| {
                    [one.key.clone(), posse_core::text::one_line(&one.description, 100)]
                })));
                if keys.is_empty() {
                    None
                } else {
                    self.ui.choose("Open the overlay of", keys.clone()).await
                }
            }
            _ => Some(
                keys.iter()
                    .position(|key| key == wanted)
                    .ok_or("no extension of that key has an overlay")?,
            ),
        };
        if let Some(at) = chosen {
            self.ui.send(UiMessage::Panels(PanelUpdate::Open(keys[at].clone())));
        }
        Ok(())
    }

    async fn limits(&self) -> CommandResult {
        type Field = fn(&mut Limits) -> &mut u32;
        let fields: [(&str, Field); 4] = [
            ("Agents at once", |limits| &mut limits.max_concurrent),
            ("Agents running or queued", |limits| &mut limits.max_open),
            ("Turns before wrapping up (0 is no limit)", |limits| &mut limits.default_max_turns),
            ("Turns to wrap up in", |limits| &mut limits.grace_turns),
        ];
        let mut limits = self.client()?.snapshot().await?.limits;
        let options = fields.iter().map(|(name, field)| format!("{name}: {}", field(&mut limits)));
        let Some(at) = self.ui.choose("Sub-agents", options.collect()).await else { return Ok(()) };
        let (name, field) = fields[at];
        let Some(typed) = self.ui.line(name, Typing::Row("a number")).await else { return Ok(()) };
        *field(&mut limits) = typed.parse().or(Err("that is not a whole number"))?;
        self.client()?.save_limits(limits).await?;
        self.ui.note(format!("{name}: {typed}. Saved in .pi/subagents.json."));
        Ok(())
    }
}

/// Whether the terminal itself carries out the command that `line` begins with.
pub(crate) fn is_terminal_command(line: &str) -> bool {
    let word = line.split_whitespace().next();
    word == Some("/exit") || COMMANDS.iter().any(|(name, _)| Some(*name) == word)
}

/// What to type for each of the commands that stand for a prompt, and its purpose.
pub(crate) fn prompt_commands(commands: Vec<CommandInfo>) -> Vec<[String; 2]> {
    let describe = |CommandInfo { name, description, argument_hint }| {
        let prefix = if is_terminal_command(&format!("/{name}")) { OWN_PREFIX } else { "" };
        let purpose = one_line(format!("{argument_hint} {description}").trim(), 100);
        [format!("/{prefix}{name}"), purpose]
    };
    commands.into_iter().map(describe).collect()
}

fn table<const N: usize>(rows: impl Iterator<Item = [String; N]>) -> Vec<Paragraph> {
    let cell = |(index, text)| {
        if index == 0 { cells::row(format!("  {text}"), PLAIN) } else { cells::row(text, DIM) }
    };
    blocks::gap(columns(rows.map(|row| row.into_iter().enumerate().map(cell).collect()).collect()))
}

/// Puts `title` above `table`. A table with no rows gives nothing.
fn titled(title: &str, mut table: Vec<Paragraph>) -> Vec<Paragraph> {
    table.insert(1, cells::row(title, BOLD).into());
    if table.len() > 2 { table } else { Vec::new() }
}
