use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use posse::{Budget, Builder, Mode, Posse, Thinking, Toolset};

use crate::output;

/// A coding agent built around delegation
#[derive(Parser)]
#[command(name = "posse", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Work one task to its end, with nobody to ask
    #[command(
        after_help = "Exit codes: 0 done, 1 failed, 2 bad usage or not ready, 3 a limit was \
                            reached, 130 and 143 signals"
    )]
    Exec(Exec),
    /// Watch sub-agents survey this folder, with a scripted model and no key
    Demo(Place),
    /// List the agent types
    Agents(Agents),
    /// List the models that can be used now
    Models(Models),
    /// Save a provider's key, typed or piped in
    Login(Login),
    /// Say what works here, and how to mend the rest
    Doctor(Place),
    /// Print a script that completes posse's commands in a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Exec {
    /// The task. Piped input joins it; with `-` or none, piped input is the task
    pub prompt: Option<String>,
    /// Print events as JSON, one a line, in place of the answer
    #[arg(long)]
    pub json: bool,
    /// Exit with 1 if a call was refused or a sub-agent failed
    #[arg(long)]
    pub strict: bool,
    /// Make the answer JSON that matches the JSON Schema in this file
    #[arg(long, value_name = "FILE")]
    pub schema: Option<PathBuf>,
    #[command(flatten)]
    pub session: Session,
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
pub struct Login {
    /// Such as anthropic, openai or one from models.json
    pub provider: Option<String>,
    /// Remove its saved key
    #[arg(long, requires = "provider")]
    pub remove: bool,
}

#[derive(Args)]
pub struct Place {
    /// Work in this folder
    #[arg(short = 'C', value_name = "DIR", default_value = ".", hide_default_value = true)]
    pub workspace: PathBuf,
}

#[derive(Args)]
pub struct Session {
    /// PROVIDER/ID, or a part of a model's name
    #[arg(short, long)]
    model: Option<String>,
    /// off, minimal, low, medium, high or xhigh
    #[arg(long, value_name = "LEVEL")]
    thinking: Option<Thinking>,
    /// Make the main agent one of this type
    #[arg(long, value_name = "TYPE")]
    agent: Option<String>,
    /// Read the agent files in this folder too
    #[arg(long, value_name = "DIR")]
    agents_dir: Vec<PathBuf>,
    /// The main agent's tools: posse or pi
    #[arg(long)]
    toolset: Option<Toolset>,
    /// default: edits and commands need an allow rule. bypass: they do not
    #[arg(long)]
    mode: Option<Mode>,
    /// The same as --mode bypass
    #[arg(short = 'y', conflicts_with = "mode")]
    bypass: bool,
    /// Let matching calls run, such as 'bash(cargo test *)' or 'edit(src/**)'
    #[arg(long, value_name = "RULE")]
    allow: Vec<String>,
    /// Refuse matching calls, in every mode
    #[arg(long, value_name = "RULE")]
    deny: Vec<String>,
    /// Stop after this many model replies, those of sub-agents included. 0 is unlimited
    #[arg(long, value_name = "N")]
    max_turns: Option<u64>,
    #[command(flatten)]
    place: Place,
}

impl Session {
    pub fn builder(self) -> Builder {
        let mut budget = Budget::default();
        budget.turns = self.max_turns.filter(|&turns| turns > 0);
        let mut builder = Posse::builder()
            .workspace(self.place.workspace)
            .user_files()
            .watchdogs()
            .on_warning(output::warn)
            .budget(budget);
        if let Some(model) = self.model.filter(|name| !name.trim().is_empty()) {
            builder = builder.model_named(model);
        }
        if let Some(level) = self.thinking {
            builder = builder.thinking(level);
        }
        if let Some(mode) = self.mode.or(self.bypass.then_some(Mode::Bypass)) {
            builder = builder.mode(mode);
        }
        if let Some(name) = self.agent {
            builder = builder.agent_type(name);
        }
        if let Some(toolset) = self.toolset {
            builder = builder.toolset(toolset);
        }
        builder = self.agents_dir.into_iter().fold(builder, Builder::agents_dir);
        builder = self.allow.into_iter().fold(builder, Builder::allow);
        self.deny.into_iter().fold(builder, Builder::deny)
    }
}
