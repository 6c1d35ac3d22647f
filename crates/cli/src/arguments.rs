use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use posse::{Budget, Builder, Mode, Posse, Thinking};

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
    #[command(flatten)]
    pub session: Session,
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
        builder = self.allow.into_iter().fold(builder, Builder::allow);
        self.deny.into_iter().fold(builder, Builder::deny)
    }
}
