mod mcp;
mod review;
mod running;
mod session;
mod workers;
mod workflow;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

pub use self::mcp::{Mcp, McpAction, McpTarget};
pub use self::review::{Format, Report, Revert, Sessions, SessionsAction, Undo};
pub use self::running::{Attach, DetachFlags, Ps, Send, Target, Wait};
pub use self::session::SessionFlags;
pub use self::workers::{Worker, Workers};
pub use self::workflow::Workflow;

/// A coding agent built around delegation
#[derive(Parser)]
#[command(name = "posse", version, args_conflicts_with_subcommands = true)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub prompt: FirstPrompt,
    /// Go on with the latest session of this folder
    #[arg(short = 'c', long = "continue", conflicts_with = "session_id")]
    pub continues: bool,
    #[command(flatten)]
    pub session: SessionFlags,
}

#[derive(Args, Default)]
pub struct FirstPrompt {
    /// The first task of an interactive session
    pub prompt: Option<String>,
    /// Attach this image to the first prompt. Repeat it for more
    #[arg(long, value_name = "FILE", value_parser = existing_file)]
    pub image: Vec<String>,
}

/// The session may work in another folder than the one that the path is relative to.
fn existing_file(path: &str) -> Result<String, String> {
    let file = std::fs::canonicalize(path).map_err(|error| error.to_string())?;
    file.into_os_string().into_string().or(Err("the path is not UTF-8".to_owned()))
}

#[derive(Subcommand)]
// Only the flags of the command that runs are built.
#[command(defer = true)]
pub enum Command {
    /// Work one task to its end, with nobody to ask
    #[command(
        after_help = "Exit codes: 0 done, 1 failed, 2 bad usage or not ready, 3 a limit was \
                            reached, 130 and 143 signals"
    )]
    Exec(Box<Exec>),
    /// Work one task on each of many items, with an agent for each
    #[command(
        after_help = "Example: git ls-files '*.py' | posse map --mode auto --check 'mypy {item}' 'Add type hints to {item}'"
    )]
    Map(Box<Map>),
    /// Run a workflow: a script that runs agents in stages
    #[command(after_help = "Example: posse run verified-review --args '{\"base\": \"main\"}'")]
    Run(Box<Workflow>),
    /// Go back to a session, interactively
    Resume(Box<Resume>),
    /// List the sessions that run, and those that died with work left
    Ps(Ps),
    /// Watch, steer and answer a session that runs elsewhere
    Attach(Attach),
    /// Print a detached run from its start, and exit as it does
    Wait(Wait),
    /// Steer an agent of a session that runs, or give an idle session a task
    Send(Send),
    /// End a session that runs, with all its processes. It can be resumed
    Stop(Target),
    /// Run the commands of other machines' isolated agents, through Temporal
    Worker(Worker),
    /// List the workers on a queue
    Workers(Workers),
    /// Serve an editor over the Agent Client Protocol, on stdin and stdout
    Acp(Box<Acp>),
    /// Serve the `window` tool to another agent, over MCP on stdin and stdout
    Mcp(Box<Mcp>),
    /// Show a map with checks, a conflict and a report in a scratch repository. It needs no key
    Demo(Demo),
    /// List the stored sessions, or show, export or delete one
    Sessions(Sessions),
    /// Write a session's results, diffs and transcripts as one web page
    Report(Report),
    /// Take one item's or agent's merged changes back out of your files
    Revert(Revert),
    /// Take back what a session's last task did to your files
    Undo(Undo),
    /// Remove the worktrees, branches and temporary files that runs have left
    Clean(Clean),
    /// List the agent types
    Agents(Agents),
    /// List the extensions, or add, remove, enable or disable one
    Extensions(Extensions),
    /// List the models that can be used now
    Models(Models),
    /// Save a provider's key, typed or piped in
    Login(Login),
    /// Bring over the rules, hooks and MCP servers of Claude Code, Codex and pi
    Import(Import),
    /// Show this project's own settings, and let them apply until they change
    Trust(Trust),
    /// Say what works here, and how to fix the rest
    Doctor(Place),
    /// Print a script that completes posse's commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    #[command(hide = true)]
    Manual { folder: PathBuf },
}

#[derive(Args)]
pub struct Exec {
    /// The task. Piped input joins it; with `-` or none, piped input is the task
    pub prompt: Option<String>,
    /// Finish this session's task, which a prompt steers or follows. `last` is this folder's latest
    #[arg(long, value_name = "ID", conflicts_with = "session_id")]
    pub resume: Option<String>,
    /// Attach this image to the prompt. Repeat it for more
    #[arg(long, value_name = "FILE", value_parser = existing_file)]
    pub image: Vec<String>,
    #[command(flatten)]
    pub background: DetachFlags,
    #[command(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    pub session: SessionFlags,
}

#[derive(Args)]
pub struct OutputFlags {
    /// Print events as JSON, one a line, in place of the answer
    #[arg(long)]
    pub json: bool,
    /// Exit with 1 if a call was refused or a sub-agent failed
    #[arg(long)]
    pub strict: bool,
    /// Make the answer JSON that matches the JSON Schema in this file
    #[arg(long, value_name = "FILE")]
    pub schema: Option<PathBuf>,
}

impl OutputFlags {
    pub fn read_schema(&self) -> Result<Option<serde_json::Value>, String> {
        let Some(path) = &self.schema else { return Ok(None) };
        let schema =
            posse_config::read_json(path, &mut Vec::new()).map_err(|error| error.to_string())?;
        schema.map(Some).ok_or(format!("{} is missing or empty", path.display()))
    }
}

#[derive(Args)]
pub struct Map {
    /// The task, in which {item} is the item
    #[arg(required_unless_present = "resume")]
    pub task: Option<String>,
    /// The items. With none, they are the lines of stdin
    pub items: Vec<String>,
    /// The items on stdin end with NUL, not with a line break
    #[arg(short = '0')]
    pub nul: bool,
    /// Work on so many at once. The default is maxConcurrent
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    pub jobs: Option<u32>,
    /// A command that each answer must pass, in which {item} is one word. The agent has two more tries
    #[arg(long, value_name = "COMMAND")]
    pub check: Option<String>,
    /// Give each item a git worktree, and merge what passes
    #[arg(long)]
    pub isolate: bool,
    /// Commit each item that passes to this branch, and leave your files alone. It implies --isolate
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
    /// A command that all items together must pass before any is merged. It implies --isolate
    #[arg(long, value_name = "COMMAND")]
    pub final_check: Option<String>,
    /// Do what is left of this session's map, with new checks if you give any. `last` is this folder's latest map
    #[arg(long, value_name = "ID", conflicts_with_all = ["task", "nul", "branch", "isolate", "schema", "agent", "session_id"])]
    pub resume: Option<String>,
    /// With --resume, do the failed items again too
    #[arg(long, requires = "resume", conflicts_with = "task")]
    pub retry_failed: bool,
    /// With --resume, do only this item again, whether it failed or passed. Repeat it for more
    #[arg(long, value_name = "ITEM", requires = "resume", conflicts_with_all = ["task", "retry_failed", "limit"])]
    pub retry: Vec<String>,
    /// With --retry, a word of advice for the item's new agent
    #[arg(long, value_name = "TEXT", requires = "retry", conflicts_with = "task")]
    pub message: Option<String>,
    /// Do only this many items, and estimate what the rest will cost and take
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: Option<u32>,
    #[command(flatten)]
    pub background: DetachFlags,
    #[command(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    pub session: SessionFlags,
}

// The editor chooses the session and the folder. The flags stay, so that their refusal can say so.
#[derive(Args)]
#[command(mut_arg("session_id", |flag| flag.hide(true)))]
#[command(mut_arg("workspace", |flag| flag.hide(true)))]
pub struct Acp {
    /// Save a provider's key, as `posse login` does, and exit. Editors add this to log in
    #[arg(long)]
    pub login: bool,
    #[command(flatten)]
    pub session: SessionFlags,
}

#[derive(Args)]
pub struct Resume {
    /// Its id, or `last`. With none, pick one of this folder's
    #[arg(conflicts_with = "session_id")]
    pub id: Option<String>,
    #[command(flatten)]
    pub session: SessionFlags,
}

#[derive(Args)]
pub struct Demo {
    /// Ignored, because the demo makes a folder of its own
    #[arg(short = 'C', value_name = "DIR")]
    _workspace: Option<PathBuf>,
}

#[derive(Args)]
pub struct Clean {
    /// Also remove work that exists nowhere else
    #[arg(short, long)]
    pub force: bool,
    /// Only list what would be removed
    #[arg(short = 'n', long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Args)]
pub struct Agents {
    /// Print a JSON array
    #[arg(long)]
    pub json: bool,
    /// Read the agent files in this folder too
    #[arg(long, value_name = "DIR")]
    pub agents_dir: Vec<PathBuf>,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Models {
    #[command(subcommand)]
    pub action: Option<ModelsAction>,
    /// List those that lack a key too
    #[arg(long)]
    pub all: bool,
    /// Print a JSON array
    #[arg(long)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum ModelsAction {
    /// Fetch the presets' newest models and prices
    Refresh {
        /// A list in the format of models.dev
        #[arg(long, value_name = "URL", default_value = posse_providers::MODELS_DEV)]
        from: String,
    },
}

#[derive(Args)]
pub struct Extensions {
    #[command(subcommand)]
    pub action: Option<ExtensionsAction>,
    /// List them as a JSON array
    #[arg(long, global = true)]
    pub json: bool,
    /// The project whose extensions count too
    #[arg(short = 'C', value_name = "DIR", default_value = ".", global = true)]
    pub workspace: PathBuf,
}

#[derive(Subcommand)]
pub enum ExtensionsAction {
    /// List them, with who has each enabled
    List,
    /// Check a JavaScript module, install it and enable it for the main agent
    Add { file: PathBuf },
    /// Uninstall one. What it has stored stays
    Remove { key: String },
    /// Have one act for an agent
    Enable(Enabling),
    /// Have it no longer do so
    Disable(Enabling),
    /// Print the TypeScript declarations of the API
    Types,
}

#[derive(Args)]
pub struct Enabling {
    pub key: String,
    /// An agent type, `main`, or `*` for all
    #[arg(long, value_name = "TYPE", default_value = "main")]
    pub agent: String,
}

#[derive(Args)]
pub struct Login {
    /// Such as anthropic, openai or one from models.json
    pub provider: Option<String>,
    /// Remove its saved key
    #[arg(long, requires = "provider")]
    pub remove: bool,
}

#[derive(Args)]
pub struct Import {
    /// Write without asking. Of a project's files, only deny rules then apply until you trust it
    #[arg(short, long)]
    pub yes: bool,
    /// With --yes, also trust what is imported from this project
    #[arg(long, requires = "yes")]
    pub trust: bool,
    /// Import nothing, and stop warning of the deny rules and hooks that are there now
    #[arg(long, conflicts_with = "yes")]
    pub dismiss: bool,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Args)]
pub struct Trust {
    /// Take the trust back
    #[arg(long)]
    pub remove: bool,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Args)]
pub struct Place {
    /// Work in this folder
    #[arg(short = 'C', value_name = "DIR", default_value = ".", hide_default_value = true)]
    pub workspace: PathBuf,
}
