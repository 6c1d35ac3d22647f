//! Decides each setting. This is the only place that knows which source wins.
//!
//! The order is: what the host gives (for the command, its flags), the run that is resumed, the main
//! agent's type, the user's files, and the default. A comment explains each exception. The project's
//! settings have been laid over the user's before this, by `Settings::overlay`.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use posse_config::{AgentFolders, AgentType, Home, Permissions, Settings};
use posse_core::{AgentSpec, Budget, Limits, Retry, Thinking, text};
use posse_gate::{Mode, Rule};
use serde_json::Value;

use super::inputs::Inputs;
use crate::error::Error;
use crate::options::{Choices, ModelChoice};
use crate::past::Setup;
use crate::roster;
use crate::toolset::Toolset;

/// The settings of this run.
pub(super) struct RunSettings {
    pub model: MainModel,
    pub fallbacks: Fallbacks,
    pub main: AgentSpec,
    /// The thinking level of agents that have none of their own.
    pub thinking: Option<Thinking>,
    pub retry: Retry,
    pub rules: Rules,
    pub limits: Limits,
    pub budget: Budget,
    pub toolset: Toolset,
    pub agents_dirs: Vec<PathBuf>,
    pub agent_folders: Arc<AgentFolders>,
    pub longest_monitor: Option<Duration>,
    /// The queue of the workers that isolated agents work on.
    pub workers: Option<String>,
}

/// Names the main agent's model, which `models.rs` then looks up.
pub(super) struct MainModel {
    /// The model that the host or the resumed run chose. It must be usable.
    pub chosen: Option<ModelChoice>,
    /// The model of the main agent's type. It is used if none was chosen and it is usable.
    pub of_type: Option<String>,
    /// The model in the settings, which is the last choice. If it is `None`, the first provider
    /// that has a key is used.
    pub in_settings: Option<String>,
}

pub(super) enum Fallbacks {
    /// The host gave these fallbacks for this run, so each must be usable.
    Given(Vec<ModelChoice>),
    /// These fallbacks were saved earlier. One that is no longer usable is left out.
    Saved(Vec<String>),
}

/// What the gate starts with.
pub(super) struct Rules {
    pub mode: Mode,
    pub allow: Vec<Rule>,
    pub deny: Vec<Rule>,
    /// The allow rules that the host gave, which a resume must be given again.
    pub given_allow: Vec<String>,
    /// The flags that allowed the resumed run more than this one, unless the user has chosen anew.
    pub lapsed_flags: Option<String>,
}

pub(super) fn decide(
    given: Choices,
    inputs: &Inputs,
    warnings: &mut Vec<String>,
) -> Result<RunSettings, Error> {
    // All three sources are taken apart without `..`, so a new field does not compile until it has
    // its place here.
    let Choices {
        model,
        fallbacks,
        thinking,
        retry,
        wait,
        mode,
        allow,
        deny,
        limits,
        budget,
        agent_type,
        agents_dirs,
        toolset,
        schema,
        longest_monitor,
        workers,
    } = given;
    let no_setup = Setup::default();
    let earlier_state = inputs.earlier.as_ref().map(|run| &run.state);
    let Setup {
        model: earlier_model,
        fallbacks: earlier_fallbacks,
        thinking: earlier_thinking,
        toolset: earlier_toolset,
        agents_dirs: earlier_agents_dirs,
        mode: earlier_mode,
        allow: earlier_allow,
        deny: earlier_deny,
        workers: earlier_workers,
        other_folder: _,
    } = inputs.earlier.as_ref().map_or(&no_setup, |run| &run.setup);
    let Settings {
        model: saved_model,
        fallback_models: saved_fallbacks,
        thinking: saved_thinking,
        mode: saved_mode,
        permissions: Permissions { allow: saved_allow, deny: saved_deny },
        longest_monitor: saved_longest_monitor,
        // `Settings::retry` reads this.
        retry: _,
        // These have no other source, so each is read where it is used.
        shell: _,
        notify: _,
        detached_idle_seconds: _,
        checkpoints: _,
        browser: _,
        decision_model: _,
        mcp_servers: _,
        sandbox: _,
        worktree: _,
        hooks: _,
        trusted_agent_hooks: _,
    } = &inputs.files.settings;
    let home = inputs.home.as_ref();

    // A resume never loosens the gate: it keeps a stricter mode and the deny rules, and no more.
    let usual_mode = match saved_mode {
        Some(name) => name.parse::<Mode>().map_err(|error| in_settings(home, "mode", error))?,
        None => Mode::default(),
    };
    let earlier_mode = earlier_mode.as_deref().and_then(|name| name.parse::<Mode>().ok());
    let stricter_mode = earlier_mode.filter(|earlier| earlier.is_stricter_than(usual_mode));
    let has_chosen_anew = mode.is_some() || !allow.is_empty();
    let mode = mode.or(stricter_mode).unwrap_or(usual_mode);
    let lapsed_flags = earlier_mode
        .filter(|_| !has_chosen_anew)
        .and_then(|earlier_mode| lapsed_flags(mode, earlier_mode, earlier_allow));
    // Rules add up, and none replaces another.
    let allowed = allow.iter().chain(&inputs.files.allowed);
    let rules = Rules {
        mode,
        allow: parse_rules(home, "permissions.allow", saved_allow, allowed)?,
        deny: parse_rules(home, "permissions.deny", saved_deny, deny.iter().chain(earlier_deny))?,
        given_allow: allow,
        lapsed_flags,
    };

    // Folders add up too, and a later one overrides.
    let kept_dirs = earlier_agents_dirs.iter().map(PathBuf::from).filter(|folder| folder.is_dir());
    let agents_dirs: Vec<_> = kept_dirs.chain(agents_dirs).collect();
    AgentFolders::check(&agents_dirs).map_err(Error::Config)?;
    let agent_folders = Arc::new(AgentFolders::new(home, &inputs.workspace, &agents_dirs));

    let main_type = find_main_type(agent_type.as_deref(), &agent_folders, warnings)?;
    let earlier_main = earlier_state.and_then(|state| state.main_agent());
    let mut main = main_spec(&main_type, schema.as_ref())?;
    let schema = main.schema.take().or_else(|| earlier_main?.schema.clone());
    if let Some(earlier) = earlier_main.filter(|_| agent_type.is_none()) {
        main = earlier.clone();
    }
    main.schema = schema;
    main.thinking = thinking.or(*earlier_thinking).or(main.thinking);

    let model = MainModel {
        chosen: model.or_else(|| earlier_model.clone().map(ModelChoice::Named)),
        // A built-in type's model is only a hint for sub-agents.
        of_type: main_type.model.clone().filter(|_| main_type.source.is_some()),
        in_settings: saved_model.clone(),
    };
    let fallbacks = if !fallbacks.is_empty() {
        Fallbacks::Given(fallbacks)
    } else if !earlier_fallbacks.is_empty() {
        Fallbacks::Saved(earlier_fallbacks.clone())
    } else {
        Fallbacks::Saved(saved_fallbacks.clone().unwrap_or_default())
    };

    let mut retry = retry.unwrap_or_else(|| inputs.files.settings.retry());
    retry.wait = wait.unwrap_or(retry.wait);
    // Each of a budget's limits is decided by itself. Giving 0 turns lifts an earlier limit.
    let mut budget = budget.or(earlier_state.map(|state| state.budget()).unwrap_or_default());
    budget.turns = budget.turns.filter(|&turns| turns > 0);

    Ok(RunSettings {
        model,
        fallbacks,
        thinking: main.thinking.or(*saved_thinking),
        main,
        retry,
        rules,
        limits: limits.unwrap_or(inputs.files.limits),
        budget,
        toolset: toolset.unwrap_or(*earlier_toolset),
        agents_dirs,
        agent_folders,
        longest_monitor: longest_monitor.or(*saved_longest_monitor),
        workers: workers.or(earlier_workers.clone()).filter(|queue| !queue.is_empty()),
    })
}

impl RunSettings {
    /// Returns the setup that a resume gets back. `model` and `fallbacks` are the ids of the models
    /// that were found.
    pub fn setup(&self, model: String, fallbacks: Vec<String>) -> Setup {
        let folders = self.agents_dirs.iter().filter_map(|folder| folder.canonicalize().ok());
        Setup {
            model: Some(model),
            fallbacks,
            thinking: self.thinking,
            toolset: self.toolset,
            agents_dirs: distinct(folders.map(|folder| folder.to_string_lossy().into_owned())),
            mode: Some(self.rules.mode.to_string()),
            allow: self.rules.given_allow.clone(),
            deny: distinct(self.rules.deny.iter().map(ToString::to_string)),
            workers: self.workers.clone(),
            other_folder: None,
        }
    }
}

fn lapsed_flags(mode: Mode, earlier_mode: Mode, earlier_allow: &[String]) -> Option<String> {
    let mut flags = Vec::new();
    if mode.is_stricter_than(earlier_mode) {
        flags.push(format!("--mode {earlier_mode}"));
    }
    for rule in earlier_allow {
        flags.push(format!("--allow {}", text::shell_word(rule)));
    }
    (!flags.is_empty()).then(|| flags.join(" "))
}

/// An error in one of the `saved` rules names the settings file and the `key`.
fn parse_rules<'a>(
    home: Option<&Home>,
    key: &str,
    saved: &[String],
    others: impl Iterator<Item = &'a String>,
) -> Result<Vec<Rule>, Error> {
    let saved =
        saved.iter().map(|rule| rule.parse().map_err(|error| in_settings(home, key, error)));
    saved.chain(others.map(|rule| rule.parse().map_err(Error::config))).collect()
}

fn in_settings(home: Option<&Home>, key: &str, cause: impl std::fmt::Display) -> Error {
    let path = home.map(Home::settings_file).unwrap_or_default();
    Error::Config(format!("{}: {key}: {cause}", path.display()))
}

/// With no `name`, the main agent's type has nothing of its own.
fn find_main_type(
    name: Option<&str>,
    folders: &AgentFolders,
    warnings: &mut Vec<String>,
) -> Result<AgentType, Error> {
    let types = folders.load();
    warnings.extend(types.skipped.iter().map(|(_, warning)| warning.clone()));
    let Some(name) = name else {
        let mut plain = AgentType::default();
        plain.name = AgentSpec::DEFAULT_TYPE.to_owned();
        return Ok(plain);
    };
    types.named(name).cloned().map_err(Error::Config)
}

fn main_spec(main_type: &AgentType, schema: Option<&Value>) -> Result<AgentSpec, Error> {
    roster::spec_of("main", main_type, schema).map_err(Error::Config)
}

/// Removes repeats from `items`, because each resume would otherwise add more.
fn distinct(items: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    items.filter(|item| seen.insert(item.clone())).collect()
}
