//! Puts a session's parts together from a builder's choices and the user's files.

use std::path::Path;
use std::sync::Arc;

use posse_agent::{Parts, Toolbox, TurnLoop, prompts};
use posse_config::{AgentFolders, AgentType, Home, ModelFiles, Settings, Skill, TOOL_NAMES};
use posse_core::{MemoryJournal, Processes, SystemClock, Tool};
use posse_gate::{Gate, Rule};
use posse_process::{LocalProcesses, Options};
use posse_providers::{Catalog, ModelsFile};
use posse_registry::{Registry, RegistryBuilder};
use posse_tools::{Agents, Bash, Edit, Files, Find, Grep, Ls, Read, Write, pi_agents};

use crate::builder::ModelChoice;
use crate::listing::listing;
use crate::models::{self, Models};
use crate::outfitter::Outfitter;
use crate::roster::{self, TypeRoster};
use crate::session::{self, Session};
use crate::user_files::UserFiles;
use crate::{Builder, Error, Toolset};

const MAX_SKILLS_BYTES: usize = 8000;

pub(crate) fn assemble(
    builder: Builder,
    warnings: &mut Vec<String>,
) -> Result<(RegistryBuilder, Session), Error> {
    let workspace = resolve_workspace(builder.workspace.as_deref().unwrap_or(Path::new(".")))?;
    let located = Home::locate(|name| builder.environment.get(name));
    // The user's keys stay hidden from the model even where posse itself does not read them.
    let secrets = located.as_ref().map(Home::secrets).unwrap_or_default();
    let home = builder.user_files.then_some(located).transpose().map_err(Error::config)?;
    let files = home.as_ref().map(|home| UserFiles::load(home, &workspace, warnings));
    let UserFiles { settings, models, limits, instructions, skills } =
        files.transpose().map_err(Error::config)?.unwrap_or_default();

    let gate = Arc::new(gate(&builder, &settings, home.as_ref())?);
    let processes = processes(&builder, &settings)?;
    let folders = Arc::new(AgentFolders::new(home.as_ref(), &workspace, &builder.agents_dirs));
    let kind = main_type(&builder, &folders, warnings)?;
    let mut main =
        roster::spec_of("main", &kind, builder.schema.as_ref()).map_err(Error::Config)?;
    main.thinking = builder.thinking.or(main.thinking);
    let models = Arc::new(choose_models(&builder, models, &settings, &kind, warnings)?);
    let roster = Arc::new(TypeRoster { models: models.clone(), folders });
    // A host may start a monitor before any agent has run.
    models.main.info().key_variables.iter().for_each(|name| processes.hide_variable(name));

    let toolset = builder.toolset.unwrap_or_default();
    let built_in = built_in_tools(toolset, Files::new(secrets), &processes, &roster);
    let clock = builder.clock.unwrap_or_else(|| Arc::new(SystemClock));
    let now = clock.now();
    let instructions = instructions.iter().map(|file| (&*file.path, &*file.text));
    let outfitter = Outfitter {
        models,
        thinking: main.thinking.or(settings.thinking),
        workspace: workspace.clone(),
        gate: gate.clone(),
        added: builder.tools.iter().map(|tool| tool.spec().name).collect(),
        tools: Toolbox::new(built_in.into_iter().chain(builder.tools)),
        toolset,
        context: prompts::context(
            &workspace,
            &session::date(now),
            instructions,
            &skill_lines(&skills),
        ),
        main_role: main.role.clone(),
        schedules: (!builder.single_task).then(|| roster.clone()),
        last: Default::default(),
    };

    warn_of_idle_rules(&gate, &outfitter.added, warnings);

    let mut random = builder.seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed);
    let id = session::new_id(now, &mut random);
    let journal = match (builder.journal, &home) {
        (Some(journal), _) => journal,
        (None, Some(home)) => session::stored_journal(home, &id, &workspace, now)?,
        (None, None) => Arc::new(MemoryJournal::default()),
    };
    let runner = TurnLoop::new(Parts {
        kits: Arc::new(outfitter),
        gate,
        approver: builder.approver,
        processes: processes.clone(),
        retry: builder.retry.unwrap_or_else(|| settings.retry()),
        seed: random.u64(..),
    });
    let mut registry = Registry::builder(Arc::new(runner))
        .processes(processes)
        .journal(journal)
        .clock(clock)
        .main_agent(main)
        .limits(builder.limits.unwrap_or(limits))
        .budget(builder.budget);
    if builder.single_task {
        registry = registry.single_task();
    }
    if let Some(longest) = builder.longest_monitor.or(settings.longest_monitor) {
        registry = registry.longest_monitor(longest);
    }
    Ok((registry, Session { id, workspace, roster }))
}

/// The main agent's type. With none named, it has nothing of its own.
fn main_type(
    builder: &Builder,
    folders: &AgentFolders,
    warnings: &mut Vec<String>,
) -> Result<AgentType, Error> {
    if let Some(missing) = builder.agents_dirs.iter().find(|folder| !folder.is_dir()) {
        return Err(Error::Config(format!("{} is no folder of agent files", missing.display())));
    }
    let types = folders.load();
    warnings.extend(types.skipped.iter().map(|(_, warning)| warning.clone()));
    let Some(name) = &builder.agent_type else {
        let mut plain = AgentType::default();
        plain.name = posse_core::AgentSpec::DEFAULT_TYPE.to_owned();
        return Ok(plain);
    };
    let unknown = || format!("there is no type `{name}`; `posse agents` lists them");
    types.find(name).and_then(|found| found.cloned().ok_or_else(unknown)).map_err(Error::Config)
}

fn choose_models(
    builder: &Builder,
    files: ModelFiles<ModelsFile>,
    settings: &Settings,
    kind: &AgentType,
    warnings: &mut Vec<String>,
) -> Result<Models, Error> {
    let environment = builder.environment.clone();
    let variable = move |name: &str| environment.get(name)?.into_string().ok();
    let catalog = Catalog::extended(files.refreshed, files.files, files.keys, variable);
    let usual = || catalog.choose(settings.model.as_deref());
    let main = match (&builder.model, kind.model.as_deref().filter(|_| kind.source.is_some())) {
        (Some(ModelChoice::Given(model)), _) => Ok(model.clone()),
        (Some(ModelChoice::Named(name)), _) => catalog.choose(Some(name)),
        (None, None) => usual(),
        (None, Some(query)) => {
            let usual = usual();
            let provider = usual.as_ref().ok().map(|model| model.info().provider().to_owned());
            catalog.find(query, provider.as_deref()).or_else(|_| {
                usual.inspect(|model| warnings.push(models::no_model(query, &model.info().id)))
            })
        }
    };
    Ok(Models { main: main.map_err(|error| Error::Model(error.to_string()))?, catalog })
}

fn built_in_tools(
    toolset: Toolset,
    files: Files,
    processes: &Arc<dyn Processes>,
    roster: &Arc<TypeRoster>,
) -> Vec<Arc<dyn Tool>> {
    let mut tools: Vec<Arc<dyn Tool>> = vec![
        Arc::new(Read::new(files.clone())),
        Arc::new(Edit::new(files.clone())),
        Arc::new(Bash::new(processes.clone())),
        Arc::new(Write::new(files.clone())),
        Arc::new(Grep::new(files.clone())),
        Arc::new(Find::new(files.clone())),
        Arc::new(Ls::new(files)),
    ];
    match toolset {
        Toolset::Posse => tools.push(Arc::new(Agents::new(roster.clone()))),
        Toolset::Pi => tools.extend(pi_agents(roster.clone())),
    }
    tools
}

fn skill_lines(skills: &[Skill]) -> String {
    let entries = skills
        .iter()
        .map(|skill| (format!("{} ({})", skill.name, skill.path.display()), &*skill.description));
    listing(&entries.collect::<Vec<_>>(), MAX_SKILLS_BYTES)
}

fn resolve_workspace(folder: &Path) -> Result<Arc<Path>, Error> {
    let unusable = |cause| Error::Config(format!("cannot work in {}: {cause}", folder.display()));
    let resolved = folder.canonicalize().map_err(|error| unusable(error.to_string()))?;
    if !resolved.is_dir() {
        return Err(unusable("it is not a folder".to_owned()));
    }
    Ok(resolved.into())
}

fn gate(builder: &Builder, settings: &Settings, home: Option<&Home>) -> Result<Gate, Error> {
    let in_settings = |key: &str, cause: String| {
        let path = home.map(Home::settings_file).unwrap_or_default();
        Error::Config(format!("{}: {key}: {cause}", path.display()))
    };
    let rules = |key: &str, saved: &[String], given: &[String]| {
        let parse = |text: &String| text.parse::<Rule>().map_err(|error| error.to_string());
        let saved = saved.iter().map(|text| parse(text).map_err(|cause| in_settings(key, cause)));
        let given = given.iter().map(|text| parse(text).map_err(Error::Config));
        saved.chain(given).collect::<Result<Vec<_>, _>>()
    };
    let saved_mode = settings.mode.as_deref().map(str::parse::<posse_gate::Mode>).transpose();
    let saved_mode = saved_mode.map_err(|error| in_settings("mode", error.to_string()))?;
    Ok(Gate::new(
        builder.mode.or(saved_mode).unwrap_or_default(),
        rules("permissions.allow", &settings.permissions.allow, &builder.allow)?,
        rules("permissions.deny", &settings.permissions.deny, &builder.deny)?,
    ))
}

/// A misspelt deny rule would look like a guard and be none.
fn warn_of_idle_rules(gate: &Gate, added: &[String], warnings: &mut Vec<String>) {
    let names = || TOOL_NAMES.iter().copied().chain(added.iter().map(String::as_str));
    for rule in gate.deny_rules().iter().filter(|rule| !rule.tool().contains("__")) {
        if !names().any(|name| name.eq_ignore_ascii_case(rule.tool())) {
            warnings.push(format!(
                "the deny rule `{rule}` has no effect, as there is no such tool. Commands are `bash`, \
                 changes to files `edit`, and reading `read`"
            ));
        }
    }
}

fn processes(builder: &Builder, settings: &Settings) -> Result<Arc<dyn Processes>, Error> {
    if let Some(processes) = &builder.processes {
        return Ok(processes.clone());
    }
    let watchdog = builder.watchdogs.then(posse_process::own_executable).flatten();
    let local = LocalProcesses::new(Options { shell: settings.shell.clone(), watchdog });
    Ok(Arc::new(local.map_err(Error::config)?))
}
