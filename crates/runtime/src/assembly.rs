//! Puts a session's parts together from a builder's choices and the user's files.

mod factory;
mod fallbacks;
mod inputs;
mod main_agent;

use std::sync::Arc;

use posse_agent::{Parts, Traffic, TrafficOptions, TurnLoop};
use posse_config::{AgentFolders, Home, Settings, WorktreeSettings};
use posse_core::{AgentSpec, Clock, MemoryJournal, Processes, SystemClock, Workspaces};
use posse_gate::Mode;
use posse_process::{LocalProcesses, Options};
use posse_registry::{Registry, RegistryBuilder, State};
use posse_tools::Files;
use posse_workspace::{GitWorktrees, WorktreeOptions, WorktreeProcesses};

use self::factory::Shared;
use self::inputs::Inputs;
use crate::past::Setup;
use crate::roster::TypeRoster;
use crate::session::{self, Session};
use crate::user_files::UserFiles;
use crate::{Builder, Error, rules, store};

pub(crate) fn assemble(
    mut builder: Builder,
    warnings: &mut Vec<String>,
) -> Result<(RegistryBuilder, Session), Error> {
    let mut inputs = Inputs::gather(&mut builder, warnings)?;
    let mut random = builder.seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed);
    let clock = builder.clock.take().unwrap_or_else(|| Arc::new(SystemClock));
    let (shared, main) = shared(&mut builder, &mut inputs, &mut random, clock.clone(), warnings)?;
    let model = shared.roster.models.main();
    let budget = main_agent::budget(builder.budget, model.info(), inputs.past.as_ref())?;
    // A host may start a monitor before any agent has run.
    for model in shared.traffic.fallbacks().iter().chain([&model]) {
        model.info().key_variables.iter().for_each(|name| shared.processes.hide_variable(name));
    }

    let agent_factory =
        Arc::new(factory::build(&mut builder, &mut inputs, &shared, &main, clock.now(), warnings));
    if let (Mode::Auto, Some(cause)) = (shared.gate.mode(), agent_factory.sandbox_obstacle()) {
        warnings.push(format!("commands need approval, as there is no sandbox: {cause}"));
    }
    let setup = Setup::of(&agent_factory, &builder, &shared.traffic);
    let lapsed =
        builder.earlier.as_ref().and_then(|earlier| earlier.lapsed(&builder, shared.gate.mode()));
    warnings.extend(
        lapsed.as_ref().map(|flags| {
            format!("this session ran with {flags}, which a resume must be given again")
        }),
    );

    let Inputs { home, workspace, past, files: UserFiles { settings, limits, .. }, .. } = inputs;
    let Shared { gate, processes, worktrees, roster, traffic } = shared;
    let id = builder.session_id.unwrap_or_else(|| session::new_id(clock.now(), &mut random));
    warnings.extend(home.as_ref().and_then(store::warning));
    let journal = match (builder.journal, &home) {
        (Some(journal), _) => journal,
        (None, Some(home)) => store::create(home, &id, &workspace, clock.now_ms())?,
        (None, None) => Arc::new(MemoryJournal::default()),
    };
    let runner = Arc::new(TurnLoop::new(Parts {
        kits: agent_factory.clone(),
        gate: gate.clone(),
        approver: builder.approver,
        processes: processes.clone(),
        workspace: workspace.clone(),
        workspaces: roster.workspaces.clone(),
        worktrees,
        traffic: traffic.clone(),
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
    let session = Session {
        id,
        workspace,
        roster,
        agent_factory,
        runner,
        traffic,
        is_single_task: builder.single_task,
        speaking: Default::default(),
        stopping: Default::default(),
        resumed_from: past,
        lapsed,
        home,
        settings,
        environment: builder.environment,
        gate,
        processes,
        budget,
        setup: setup.into(),
    };
    Ok((registry, session))
}

/// With the main agent's description.
fn shared(
    builder: &mut Builder,
    inputs: &mut Inputs,
    random: &mut fastrand::Rng,
    clock: Arc<dyn Clock>,
    warnings: &mut Vec<String>,
) -> Result<(Shared, AgentSpec), Error> {
    let model_files = std::mem::take(&mut inputs.files.models);
    let (settings, home) = (&inputs.files.settings, inputs.home.as_ref());
    let gate = Arc::new(rules::gate(builder, &inputs.files, home)?);
    let processes =
        Arc::new(WorktreeProcesses::new(processes(builder, settings)?, &inputs.workspace));
    let (workspaces, worktrees) = workspaces(builder, inputs, processes.clone());
    let folders = Arc::new(AgentFolders::new(home, &inputs.workspace, &builder.agents_dirs));
    let kind = main_agent::kind(builder, &folders, warnings)?;
    let main = main_agent::spec(builder, &kind, inputs.past.as_ref())?;
    let roster = Arc::new(TypeRoster {
        models: Arc::new(main_agent::choose_models(
            builder,
            model_files,
            settings,
            &kind,
            warnings,
        )?),
        folders,
        workspaces,
        key: (0..6).map(|_| random.digit(36)).collect(),
        files: Files::new(inputs.any_home.as_ref().map(Home::secrets).unwrap_or_default()),
    });
    let mut retry = builder.retry.unwrap_or_else(|| settings.retry());
    retry.wait = builder.wait.unwrap_or(retry.wait);
    let traffic = Arc::new(Traffic::new(TrafficOptions {
        retry,
        fallbacks: fallbacks::choose(builder, settings, &roster.models, warnings)?,
        was_served: inputs.past.as_ref().is_some_and(State::has_had_reply),
        clock,
        seed: random.u64(..),
    }));
    Ok((Shared { gate, processes, worktrees, roster, traffic }, main))
}

/// The host's own workspaces, or else git worktrees, which are then also given as such.
fn workspaces(
    builder: &mut Builder,
    inputs: &Inputs,
    processes: Arc<dyn Processes>,
) -> (Arc<dyn Workspaces>, Option<Arc<GitWorktrees>>) {
    if let Some(own) = builder.workspaces.take() {
        return (own, None);
    }
    let WorktreeSettings { copy, setup } = inputs.files.settings.worktree.clone();
    let home = inputs.home.as_ref().map(|home| home.dir().to_owned());
    let secrets = inputs.any_home.as_ref().map(Home::secrets).unwrap_or_default();
    let options = WorktreeOptions { home, secrets, copy, setup };
    let worktrees = Arc::new(GitWorktrees::new(&inputs.workspace, processes, options));
    (worktrees.clone(), Some(worktrees))
}

fn processes(builder: &Builder, settings: &Settings) -> Result<Arc<dyn Processes>, Error> {
    if let Some(processes) = &builder.processes {
        return Ok(processes.clone());
    }
    let watchdog = builder.watchdogs.then(posse_process::own_executable).flatten();
    let local = LocalProcesses::new(Options { shell: settings.shell.clone(), watchdog });
    Ok(Arc::new(local.map_err(Error::config)?))
}
