//! Puts a session's parts together from a builder's choices and the user's files.

use std::path::Path;
use std::sync::Arc;

use posse_agent::{Parts, Toolbox, TurnLoop, prompts};
use posse_config::{AgentFolders, AgentType, Home, ModelFiles, Settings, Skill, WorktreeSettings};
use posse_core::{
    AgentSpec, Budget, MemoryJournal, ModelInfo, Place, Processes, SystemClock, Tool,
};
use posse_gate::Mode;
use posse_process::{LocalProcesses, Options};
use posse_providers::ModelsFile;
use posse_registry::{Registry, RegistryBuilder, State};
use posse_tools::{Bash, Edit, Files, Find, Grep, Ls, Read, Write, pi_agents};
use posse_workspace::{GitWorktrees, WorktreeOptions, git_folders};

use crate::builder::ModelChoice;
use crate::extensions::Extensions;
use crate::listing::listing;
use crate::models::{self, Models};
use crate::outfitter::Outfitter;
use crate::past::{self, Setup, distinct};
use crate::roster::{self, TypeRoster};
use crate::sandbox::SandboxPlan;
use crate::session::{self, Session};
use crate::user_files::UserFiles;
use crate::{Builder, Error, Toolset, mcp, rules, store, window};

const MAX_SKILLS_BYTES: usize = 8000;

pub(crate) fn assemble(
    mut builder: Builder,
    warnings: &mut Vec<String>,
) -> Result<(RegistryBuilder, Session), Error> {
    let located = Home::locate(|name| builder.environment.get(name));
    // The user's keys stay hidden from the model even where posse itself does not read them.
    let any_home = located.as_ref().ok().cloned();
    let secrets = any_home.as_ref().map(Home::secrets).unwrap_or_default();
    let home = builder.user_files.then_some(located).transpose().map_err(Error::config)?;
    builder.session_id.as_deref().map(session::check_id).transpose()?;
    let here = resolve_workspace(&builder)?;
    let past = past::take_up(&mut builder, home.as_ref(), &here)?;
    let workspace = if past.is_some() { resolve_workspace(&builder)? } else { here };
    let files =
        home.as_ref().map(|home| UserFiles::load(home, &workspace, builder.trusts, warnings));
    let UserFiles { settings, models, limits, instructions, skills, allowed, extensions } =
        files.transpose().map_err(Error::config)?.unwrap_or_default();

    builder.allow.extend(allowed);
    let gate = Arc::new(rules::gate(&builder, &settings, home.as_ref())?);
    let processes = processes(&builder, &settings)?;
    let folders = Arc::new(AgentFolders::new(home.as_ref(), &workspace, &builder.agents_dirs));
    let kind = main_type(&builder, &folders, warnings)?;
    let main = main_agent(&builder, &kind, past.as_ref())?;
    let models = Arc::new(choose_models(&builder, models, &settings, &kind, warnings)?);
    let budget = budget(builder.budget, models.main().info(), past.as_ref())?;
    let mut random = builder.seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed);
    let workspaces = builder.workspaces.take().unwrap_or_else(|| {
        let WorktreeSettings { copy, setup } = settings.worktree.clone();
        let options =
            WorktreeOptions { home: home.as_ref().map(|home| home.dir().to_owned()), copy, setup };
        Arc::new(GitWorktrees::new(&workspace, processes.clone(), options))
    });
    let key = (0..6).map(|_| random.digit(36)).collect();
    let roster = Arc::new(TypeRoster {
        models: models.clone(),
        folders,
        workspaces: workspaces.clone(),
        key,
        files: Files::new(secrets),
    });
    let sandbox = SandboxPlan::new(processes.clone(), any_home, &settings.sandbox, &workspace);
    let mut place = Place::new(&*workspace);
    place.also_writable = git_folders(&workspace);
    let sandbox_obstacle = sandbox.around(&place).workspace.err();
    if let (Mode::Auto, Some(cause)) = (gate.mode(), &sandbox_obstacle) {
        warnings.push(format!("commands need approval, as there is no sandbox: {cause}"));
    }
    // A host may start a monitor before any agent has run.
    models.main().info().key_variables.iter().for_each(|name| processes.hide_variable(name));

    let toolset = builder.toolset.unwrap_or_default();
    let folders = builder.agents_dirs.iter().filter_map(|folder| folder.canonicalize().ok());
    let setup = Setup {
        model: Some(models.main().info().id.clone()),
        thinking: main.thinking.or(settings.thinking),
        toolset,
        agents_dirs: distinct(folders.map(|folder| folder.to_string_lossy().into_owned())),
        plan: gate.mode() == Mode::Plan,
        deny: distinct(gate.deny_rules().iter().map(ToString::to_string)),
    };
    // pi has no tool that asks.
    builder.tools.retain(|tool| toolset != Toolset::Pi || !tool.asks_the_user());
    let built_in = built_in_tools(toolset, &processes, &roster);
    let clock = builder.clock.unwrap_or_else(|| Arc::new(SystemClock));
    let now = clock.now();
    let instructions = instructions.iter().map(|file| (&*file.path, &*file.text));
    let keys = extensions.iter().map(|file| file.key.clone()).collect();
    let retry = builder.retry.unwrap_or_else(|| settings.retry());
    let outfitter = Arc::new(Outfitter {
        extensions: Arc::new(Extensions::new(extensions, warnings)),
        hooks: builder.hooks,
        main_type: main.agent_type.clone(),
        window: window::open(
            &settings,
            &builder.environment,
            processes.clone(),
            models.clone(),
            retry,
            warnings,
        ),
        servers: mcp::servers(
            &settings,
            &builder.environment,
            processes.clone(),
            workspace.clone(),
        ),
        models,
        thinking: setup.thinking,
        place,
        sandbox,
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
    });

    rules::warn_of_idle_rules(&gate, &[outfitter.added.clone(), keys].concat(), warnings);

    let id = builder.session_id.unwrap_or_else(|| session::new_id(now, &mut random));
    let journal = match (builder.journal, &home) {
        (Some(journal), _) => journal,
        (None, Some(home)) => store::create(home, &id, &workspace, clock.now_ms())?,
        (None, None) => Arc::new(MemoryJournal::default()),
    };
    let runner = Arc::new(TurnLoop::new(Parts {
        kits: outfitter.clone(),
        gate: gate.clone(),
        approver: builder.approver,
        processes: processes.clone(),
        workspaces,
        retry,
        seed: random.u64(..),
    }));
    let mut registry = Registry::builder(runner.clone())
        .processes(processes.clone())
        .journal(journal)
        .clock(clock)
        .main_agent(main)
        .limits(builder.limits.unwrap_or(limits))
        .setup(serde_json::json!(setup))
        .resume(past.clone().unwrap_or_default())
        .budget(budget);
    if builder.single_task {
        registry = registry.single_task();
    }
    if let Some(longest) = builder.longest_monitor.or(settings.longest_monitor) {
        registry = registry.longest_monitor(longest);
    }
    let (setup, environment) = (setup.into(), builder.environment);
    Ok((
        registry,
        Session {
            id,
            workspace,
            roster,
            outfitter,
            runner,
            retry,
            is_single_task: builder.single_task,
            speaking: Default::default(),
            stopping: Default::default(),
            resumed_from: past,
            home,
            environment,
            gate,
            processes,
            budget,
            setup,
            sandbox_obstacle,
        },
    ))
}

fn main_agent(
    builder: &Builder,
    kind: &AgentType,
    past: Option<&State>,
) -> Result<AgentSpec, Error> {
    let mut main = roster::spec_of("main", kind, builder.schema.as_ref()).map_err(Error::Config)?;
    if let Some(earlier) = past.and_then(State::main_agent) {
        let schema = main.schema.take().or(earlier.schema.clone());
        if builder.agent_type.is_none() {
            main = earlier.clone();
        }
        main.schema = schema;
    }
    main.thinking = builder.thinking.or(main.thinking);
    Ok(main)
}

fn budget(mut budget: Budget, model: &ModelInfo, past: Option<&State>) -> Result<Budget, Error> {
    budget.turns = budget.turns.filter(|&turns| turns > 0);
    let unknown = match past.map(|past| past.usage().cost_usd) {
        _ if budget.usd.is_none() => return Ok(budget),
        _ if model.price.is_none() => {
            format!("the price of {} is unknown. Give its `cost` in models.json", model.id)
        }
        Some(None) => "the session's cost so far is unknown. Start a new one".to_owned(),
        _ => return Ok(budget),
    };
    Err(Error::Config(format!(
        "a budget in dollars cannot be kept, as {unknown}, or use a budget in tokens"
    )))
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
        plain.name = AgentSpec::DEFAULT_TYPE.to_owned();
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
    let catalog = models::catalog(files, &builder.environment);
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
    Ok(Models::new(catalog, main.map_err(|error| Error::Model(error.to_string()))?))
}

fn built_in_tools(
    toolset: Toolset,
    processes: &Arc<dyn Processes>,
    roster: &Arc<TypeRoster>,
) -> Vec<Arc<dyn Tool>> {
    let files = roster.files.clone();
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
        Toolset::Posse => tools.push(Arc::new(roster.agents_tool())),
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

fn resolve_workspace(builder: &Builder) -> Result<Arc<Path>, Error> {
    let folder = builder.workspace.as_deref().unwrap_or(Path::new("."));
    let unusable = |cause| Error::Config(format!("cannot work in {}: {cause}", folder.display()));
    let resolved = folder.canonicalize().map_err(|error| unusable(error.to_string()))?;
    if !resolved.is_dir() {
        return Err(unusable("it is not a folder".to_owned()));
    }
    Ok(resolved.into())
}

fn processes(builder: &Builder, settings: &Settings) -> Result<Arc<dyn Processes>, Error> {
    if let Some(processes) = &builder.processes {
        return Ok(processes.clone());
    }
    let watchdog = builder.watchdogs.then(posse_process::own_executable).flatten();
    let local = LocalProcesses::new(Options { shell: settings.shell.clone(), watchdog });
    Ok(Arc::new(local.map_err(Error::config)?))
}
