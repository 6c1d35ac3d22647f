//! The flags of every command that runs agents, and the builder that they come to.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use posse::{Budget, Builder, Mode, Posse, Thinking, Toolset};

use crate::output;

#[derive(Args, Clone)]
pub struct Session {
    /// PROVIDER/ID, or a part of a model's name
    #[arg(short, long)]
    model: Option<String>,
    /// Go on with this model while another is down or out of quota. Repeat it for more
    #[arg(long, value_name = "MODEL")]
    fallback: Vec<String>,
    /// Wait this long for a provider that is down before suspending [default: 15m]
    #[arg(long, value_name = "DURATION", value_parser = wait)]
    wait: Option<Duration>,
    /// off, minimal, low, medium, high or xhigh
    #[arg(long, value_name = "LEVEL")]
    thinking: Option<Thinking>,
    /// Make the main agent, or that of each item, one of this type
    #[arg(long, value_name = "TYPE")]
    pub agent: Option<String>,
    /// Read the agent files in this folder too
    #[arg(long, value_name = "DIR")]
    pub agents_dir: Vec<PathBuf>,
    /// The main agent's tools: posse or pi
    #[arg(long)]
    toolset: Option<Toolset>,
    /// default: edits and commands ask. auto: they do not, and commands are sandboxed. plan: read
    /// only. bypass: anything goes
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
    /// Apply the project's own settings in this run, trusted or not
    #[arg(long)]
    pub trust: bool,
    /// Stop after this many model replies, those of sub-agents included. 0 is unlimited
    #[arg(long, value_name = "N")]
    max_turns: Option<u64>,
    /// Never spend more than this, sub-agents included
    #[arg(long, value_name = "DOLLARS", value_parser = dollars)]
    budget: Option<f64>,
    /// Never use more input and output tokens than this
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    token_budget: Option<u64>,
    /// Stop after this much working time, such as 90s or 1h30m
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
    /// Name the new session
    #[arg(long, value_name = "ID")]
    pub session_id: Option<String>,
    /// Work in this folder
    #[arg(short = 'C', value_name = "DIR")]
    pub workspace: Option<PathBuf>,
}

impl Session {
    /// Those that loosen the gate, and so must be given again at a resume. Each begins with a space.
    pub fn loosening_flags(&self) -> String {
        let mode = self
            .mode
            .filter(|mode| Mode::Default.is_stricter_than(*mode))
            .map(|mode| format!(" --mode {mode}"));
        let switches =
            [(self.bypass, " -y"), (self.trust, " --trust")].into_iter().filter(|switch| switch.0);
        let rules =
            self.allow.iter().map(|rule| format!(" --allow {}", posse::text::shell_word(rule)));
        mode.into_iter().chain(switches.map(|switch| switch.1.to_owned())).chain(rules).collect()
    }

    pub fn builder(self) -> Builder {
        let mut budget = Budget::default();
        (budget.turns, budget.tokens, budget.usd) =
            (self.max_turns, self.token_budget, self.budget);
        budget.time_ms = self.timeout.map(|time| time.as_millis().try_into().unwrap_or(u64::MAX));
        let mut builder =
            Posse::builder().user_files().watchdogs().on_warning(output::warn).budget(budget);
        if let Some(folder) = self.workspace {
            builder = builder.workspace(folder);
        }
        if let Some(id) = self.session_id {
            builder = builder.session_id(id);
        }
        if let Some(model) = self.model.filter(|name| !name.trim().is_empty()) {
            builder = builder.model_named(model);
        }
        let fallbacks = self.fallback.into_iter().filter(|name| !name.trim().is_empty());
        builder = fallbacks.fold(builder, Builder::fallback_named);
        if let Some(wait) = self.wait {
            builder = builder.wait(wait);
        }
        if let Some(level) = self.thinking {
            builder = builder.thinking(level);
        }
        if let Some(mode) = self.mode.or(self.bypass.then_some(Mode::Bypass)) {
            builder = builder.mode(mode);
        }
        if self.trust {
            builder = builder.trust_project();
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

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().trim_start_matches('$').parse::<f64>().ok();
    amount
        .filter(|amount| amount.is_finite() && *amount > 0.0)
        .ok_or("give an amount above 0, such as 2.50")
}

fn wait(text: &str) -> Result<Duration, &'static str> {
    let is_none = humantime::parse_duration(text).is_ok_and(|time| time.is_zero());
    if is_none { Ok(Duration::ZERO) } else { duration(text) }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    // To humantime, `M` is months.
    let time = humantime::parse_duration(&text.to_lowercase()).ok();
    time.filter(|time| time.as_millis() > 0)
        .ok_or("give a time with its unit, such as 90s or 1h30m")
}
