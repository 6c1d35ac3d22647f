use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use posse_core::{AllowedHost, Retry, Thinking};
use serde::{Deserialize, Deserializer, de};

use crate::hooks::HookSet;
use crate::{ConfigError, Home, McpServer, read_json};

/// The user's `settings.json`. Text that is blank or null counts as unset.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The main agent's model.
    #[serde(deserialize_with = "text")]
    pub model: Option<String>,
    /// The models that stand in for one that is down, in order.
    #[serde(rename = "fallbackModels")]
    pub fallback_models: Option<Vec<String>>,
    /// How hard it thinks.
    #[serde(deserialize_with = "thinking")]
    pub thinking: Option<Thinking>,
    /// The gate's mode, not yet checked.
    #[serde(deserialize_with = "text")]
    pub mode: Option<String>,
    /// The program that runs commands.
    #[serde(deserialize_with = "text")]
    pub shell: Option<String>,
    /// A command that runs in place of the bell.
    #[serde(deserialize_with = "text")]
    pub notify: Option<String>,
    /// The browser's name or path.
    #[serde(deserialize_with = "text")]
    pub browser: Option<String>,
    /// The model that pursues a `goal` on a page.
    #[serde(rename = "decisionModel", deserialize_with = "text")]
    pub decision_model: Option<String>,
    /// MCP servers, by name.
    #[serde(rename = "mcpServers", deserialize_with = "or_default")]
    pub mcp_servers: BTreeMap<String, McpServer>,
    /// The gate's rules.
    #[serde(deserialize_with = "or_default")]
    pub permissions: Permissions,
    /// The commands that run before and after what agents do.
    pub hooks: HookSet,
    /// The hooks of a trusted project's agent files, as the user saw them.
    #[serde(skip)]
    pub trusted_agent_hooks: BTreeMap<PathBuf, HookSet>,
    /// What commands may do in the mode `auto`.
    #[serde(deserialize_with = "or_default")]
    pub sandbox: SandboxSettings,
    /// How worktrees are made.
    #[serde(deserialize_with = "or_default")]
    pub worktree: WorktreeSettings,
    /// The latest deadline of a monitor.
    #[serde(rename = "monitorMaxMinutes", deserialize_with = "minutes")]
    pub longest_monitor: Option<Duration>,
    /// How long a detached session goes on with no work, no job and no terminal.
    #[serde(rename = "detachedIdleSeconds")]
    pub detached_idle_seconds: Option<std::num::NonZeroU32>,
    /// Whether the user's files are kept before a task changes them. They are by default.
    pub checkpoints: Option<bool>,
    /// How failed requests are repeated.
    #[serde(deserialize_with = "or_default")]
    pub retry: RetrySettings,
}

/// The gate's rules as the user wrote them, not yet checked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Permissions {
    /// What runs without a question.
    #[serde(deserialize_with = "or_default")]
    pub allow: Vec<String>,
    /// What never runs.
    #[serde(deserialize_with = "or_default")]
    pub deny: Vec<String>,
}

/// What is added to the workspace sandbox.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct SandboxSettings {
    /// Paths that start at `/`, at `~` or in the workspace.
    #[serde(deserialize_with = "or_default")]
    pub writable: Vec<PathBuf>,
    /// Whether the network can be used.
    pub network: Option<bool>,
    /// The hosts that can be reached without that.
    #[serde(rename = "allowHosts", deserialize_with = "or_default")]
    pub allow_hosts: Vec<AllowedHost>,
}

/// What a new worktree gets beyond its files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct WorktreeSettings {
    /// Ignored files to bring along.
    #[serde(deserialize_with = "or_default")]
    pub copy: Vec<String>,
    /// A command to run first.
    #[serde(deserialize_with = "text")]
    pub setup: Option<String>,
}

/// How failed requests are repeated, as far as the user has said.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RetrySettings {
    #[serde(deserialize_with = "attempts")]
    attempts: Option<u32>,
    #[serde(deserialize_with = "stall")]
    stall_seconds: Option<Duration>,
    #[serde(deserialize_with = "wait")]
    wait_minutes: Option<Duration>,
}

impl Settings {
    /// Reads the settings in `home`. With no file, everything has its default.
    pub fn load(home: &Home, warnings: &mut Vec<String>) -> Result<Self, ConfigError> {
        let file = home.settings_file();
        let mut settings: Self = read_json(&file, warnings)?.unwrap_or_default();
        settings.hooks.report(&file, warnings);
        Ok(settings)
    }

    /// Lays a project's settings over these: lists add up, and any other value that is set wins.
    pub(crate) fn overlay(&mut self, upper: Self) {
        fn replace<T>(lower: &mut Option<T>, upper: Option<T>) {
            if upper.is_some() {
                *lower = upper;
            }
        }
        // There is no `..` here, so a new setting does not compile until it has its line below.
        let Self {
            model,
            fallback_models,
            thinking,
            mode,
            shell,
            notify,
            browser,
            decision_model,
            mcp_servers,
            permissions: Permissions { allow, deny },
            hooks,
            trusted_agent_hooks,
            sandbox: SandboxSettings { writable, network, allow_hosts },
            worktree: WorktreeSettings { copy, setup },
            longest_monitor,
            detached_idle_seconds,
            checkpoints,
            retry: RetrySettings { attempts, stall_seconds, wait_minutes },
        } = upper;
        replace(&mut self.model, model);
        replace(&mut self.fallback_models, fallback_models);
        replace(&mut self.thinking, thinking);
        replace(&mut self.mode, mode);
        replace(&mut self.shell, shell);
        replace(&mut self.notify, notify);
        replace(&mut self.browser, browser);
        replace(&mut self.decision_model, decision_model);
        replace(&mut self.sandbox.network, network);
        replace(&mut self.worktree.setup, setup);
        replace(&mut self.longest_monitor, longest_monitor);
        replace(&mut self.detached_idle_seconds, detached_idle_seconds);
        replace(&mut self.checkpoints, checkpoints);
        replace(&mut self.retry.attempts, attempts);
        replace(&mut self.retry.stall_seconds, stall_seconds);
        replace(&mut self.retry.wait_minutes, wait_minutes);
        self.mcp_servers.extend(mcp_servers);
        self.permissions.allow.extend(allow);
        self.permissions.deny.extend(deny);
        self.hooks.hooks.extend(hooks.hooks);
        self.trusted_agent_hooks.extend(trusted_agent_hooks);
        self.sandbox.writable.extend(writable);
        self.sandbox.allow_hosts.extend(allow_hosts);
        self.worktree.copy.extend(copy);
    }

    /// How failed requests are repeated.
    pub fn retry(&self) -> Retry {
        let mut retry = Retry::default();
        retry.attempts = self.retry.attempts.unwrap_or(retry.attempts);
        retry.has_chosen_attempts = self.retry.attempts.is_some();
        retry.wait = self.retry.wait_minutes.unwrap_or(retry.wait);
        retry.stall = self.retry.stall_seconds.unwrap_or(retry.stall);
        retry
    }
}

pub(crate) fn or_default<'de, D, T>(value: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Default + Deserialize<'de>,
{
    Ok(Option::deserialize(value)?.unwrap_or_default())
}

pub(crate) fn text<'de, D: Deserializer<'de>>(value: D) -> Result<Option<String>, D::Error> {
    let text: String = or_default(value)?;
    Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty()))
}

fn thinking<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Thinking>, D::Error> {
    text(value)?.map(|text| text.parse().map_err(de::Error::custom)).transpose()
}

fn attempts<'de, D: Deserializer<'de>>(value: D) -> Result<Option<u32>, D::Error> {
    match Option::deserialize(value)? {
        attempts @ (None | Some(1..=100)) => Ok(attempts),
        Some(other) => Err(de::Error::custom(format!("it is {other}, but must be from 1 to 100"))),
    }
}

fn stall<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Duration>, D::Error> {
    match Option::<f64>::deserialize(value)? {
        None => Ok(None),
        Some(seconds @ 0.001..=86_400.0) => Ok(Some(Duration::from_secs_f64(seconds))),
        Some(other) => {
            Err(de::Error::custom(format!("it is {other}, but must be from 0.001 to 86400")))
        }
    }
}

fn wait<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Duration>, D::Error> {
    match Option::<f64>::deserialize(value)? {
        None => Ok(None),
        Some(minutes @ 0.0..=10_080.0) => Ok(Some(Duration::from_secs_f64(minutes * 60.0))),
        Some(other) => {
            Err(de::Error::custom(format!("it is {other}, but must be from 0 to 10080")))
        }
    }
}

fn minutes<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Duration>, D::Error> {
    match Option::<u64>::deserialize(value)? {
        minutes @ (None | Some(1..=10_080)) => Ok(minutes.map(|m| Duration::from_secs(m * 60))),
        Some(other) => {
            Err(de::Error::custom(format!("it is {other}, but must be from 1 to 10080")))
        }
    }
}
