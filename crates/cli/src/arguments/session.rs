//! The flags of every command that runs agents.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use posse::{Mode, Thinking, Toolset};

#[derive(Args, Clone, Default)]
pub struct SessionFlags {
    /// PROVIDER/ID, or a part of a model's name
    #[arg(short, long)]
    pub model: Option<String>,
    /// Go on with this model while another is down or out of quota. Repeat it for more
    #[arg(long, value_name = "MODEL")]
    pub fallback: Vec<String>,
    /// Wait this long for a provider that is down before suspending [default: 15m]
    #[arg(long, value_name = "DURATION", value_parser = wait)]
    pub wait: Option<Duration>,
    /// off, minimal, low, medium, high or xhigh
    #[arg(long, value_name = "LEVEL")]
    pub thinking: Option<Thinking>,
    /// Make the main agent, or that of each item, one of this type
    #[arg(long, value_name = "TYPE")]
    pub agent: Option<String>,
    /// Read the agent files in this folder too
    #[arg(long, value_name = "DIR")]
    pub agents_dir: Vec<PathBuf>,
    /// The main agent's tools: posse or pi
    #[arg(long)]
    pub toolset: Option<Toolset>,
    /// default: edits and commands ask. auto: they do not, and commands are sandboxed. plan: read
    /// only. bypass: anything goes
    #[arg(long)]
    pub mode: Option<Mode>,
    /// The same as --mode bypass
    #[arg(short = 'y', conflicts_with = "mode")]
    pub bypass: bool,
    /// Let matching calls run, such as 'bash(cargo test *)' or 'edit(src/**)'
    #[arg(long, value_name = "RULE")]
    pub allow: Vec<String>,
    /// Refuse matching calls, in every mode
    #[arg(long, value_name = "RULE")]
    pub deny: Vec<String>,
    /// Apply the project's own settings in this run, trusted or not
    #[arg(long)]
    pub trust: bool,
    /// Stop after this many model replies, those of sub-agents included. 0 is unlimited
    #[arg(long, value_name = "N")]
    pub max_turns: Option<u64>,
    /// Never spend more than this, sub-agents included
    #[arg(long, value_name = "DOLLARS", value_parser = dollars)]
    pub budget: Option<f64>,
    /// Never use more input and output tokens than this
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub token_budget: Option<u64>,
    /// Stop after this much working time, such as 90s or 1h30m
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// Run the commands of isolated agents on this queue's workers. For `map` it implies --isolate
    #[arg(long, value_name = "QUEUE")]
    pub workers: Option<String>,
    /// Give up a worker, and have workers give up this session, after this long a silence [default: 20s]
    #[arg(long, value_name = "DURATION", value_parser = worker_timeout)]
    pub worker_timeout: Option<Duration>,
    /// Name the new session
    #[arg(long, value_name = "ID")]
    pub session_id: Option<String>,
    /// Work in this folder
    #[arg(short = 'C', value_name = "DIR")]
    pub workspace: Option<PathBuf>,
}

impl SessionFlags {
    /// Returns the flags that loosen the gate, which the user must give again at a resume. Each
    /// flag begins with a space.
    pub fn loosening_flags(&self) -> String {
        let mut flags = String::new();
        if let Some(mode) = self.mode
            && Mode::Default.is_stricter_than(mode)
        {
            flags += &format!(" --mode {mode}");
        }
        if self.bypass {
            flags += " -y";
        }
        if self.trust {
            flags += " --trust";
        }
        for rule in &self.allow {
            flags += &format!(" --allow {}", posse::text::shell_word(rule));
        }
        flags
    }
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().trim_start_matches('$').parse::<f64>().ok();
    amount
        .filter(|amount| amount.is_finite() && *amount > 0.0)
        .ok_or("give an amount above 0, such as 2.50")
}

fn wait(text: &str) -> Result<Duration, &'static str> {
    let is_zero = humantime::parse_duration(text).is_ok_and(|time| time.is_zero());
    if is_zero { Ok(Duration::ZERO) } else { duration(text) }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    // The text is put in lower case, because humantime reads `M` as months.
    let time = humantime::parse_duration(&text.to_lowercase()).ok();
    time.filter(|time| time.as_millis() > 0)
        .ok_or("give a time with its unit, such as 90s or 1h30m")
}

fn worker_timeout(text: &str) -> Result<Duration, &'static str> {
    let range = Duration::from_secs(2)..=Duration::from_secs(10 * 60);
    Some(duration(text)?).filter(|time| range.contains(time)).ok_or("give a time from 2s to 10m")
}
