//! Puts a session together: read the inputs, decide the settings, start the shared services, equip
//! the agents, and describe the registry.

mod factory;
mod inputs;
mod models;
mod precedence;
mod services;

use std::sync::Arc;

use posse_agent::{Parts, TurnLoop};
use posse_core::{MemoryJournal, SystemClock};
use posse_gate::Mode;
use posse_registry::{Registry, RegistryBuilder};

use self::inputs::Inputs;
use self::services::Services;
use crate::error::Error;
use crate::options::Options;
use crate::past::Setup;
use crate::session::{self, Session};
use crate::shell_hooks::{self, OnceWarnings, Surroundings};
use crate::store;
use crate::undo::checkpoints_of;
use crate::warnings::LiveWarnings;

pub(crate) fn assemble(
    options: Options,
    live_warnings: &LiveWarnings,
    warnings: &mut Vec<String>,
) -> Result<(RegistryBuilder, Session), Error> {
    let Options { sources, choices, mut parts, is_single_task, seed } = options;
    parts.is_seeded = seed.is_some();
    let mut random = seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed);
    let clock = parts.clock.take().unwrap_or_else(|| Arc::new(SystemClock));

    let is_all_local = parts.journal.is_none() && parts.processes.is_none();
    let mut inputs = Inputs::read(sources, parts.journal.take(), live_warnings, warnings)?;
    let run_settings = precedence::decide(choices, &inputs, warnings)?;
    let id =
        inputs.session_id.get_or_insert_with(|| session::new_id(clock.now(), &mut random)).clone();
    let services = Services::start(
        &parts,
        &run_settings,
        &mut inputs,
        clock.clone(),
        &mut random,
        live_warnings,
        warnings,
    )?;
    let mut agent_factory =
        factory::build(parts, &run_settings, &mut inputs, &services, clock.now(), warnings);
    if !is_single_task {
        agent_factory.schedules = Some(services.roster.clone());
    }
    let surroundings = Surroundings {
        session_id: id.clone(),
        workspace: inputs.workspace.clone(),
        user_dir: inputs.home.as_ref().and_then(|home| Some(home.user_dir()?.to_owned())),
        is_resumed: inputs.earlier.is_some(),
        main_type: run_settings.main.agent_type.clone(),
        gate: services.gate.clone(),
        processes: services.processes.clone(),
        warnings: OnceWarnings::new(live_warnings.clone()),
    };
    let type_hooks = &services.roster.type_hooks;
    agent_factory.hooks.extend(shell_hooks::all(&inputs.files.settings, type_hooks, surroundings));
    let agent_factory = Arc::new(agent_factory);

    if run_settings.rules.mode == Mode::Auto
        && let Some(cause) = agent_factory.sandbox_obstacle()
    {
        warnings.push(format!("commands need approval, as there is no sandbox: {cause}"));
    }
    if let Some(flags) = &run_settings.rules.lapsed_flags {
        warnings.push(format!("this session ran with {flags}, which a resume must be given again"));
    }
    if let Some(warning) = inputs.home.as_ref().and_then(store::warning) {
        warnings.push(warning);
    }

    let other_folder = inputs.is_in_other_folder.then(|| inputs.workspace.to_string_lossy().into());
    let Inputs { home, workspace, environment, files, earlier, journal, .. } = inputs;
    let journal = match (journal, &home) {
        (Some(journal), _) => journal,
        (None, Some(home)) => store::create(home, &id, &workspace, clock.now_ms(), live_warnings)?,
        (None, None) => Arc::new(MemoryJournal::default()),
    };

    let Services { gate, approver, questions, processes, worktrees, roster, traffic, instructions } =
        services;
    let keeps_files =
        cfg!(feature = "sqlite") && is_all_local && files.settings.checkpoints != Some(false);
    let checkpoints = home.as_ref().filter(|_| keeps_files);
    let checkpoints =
        checkpoints.map(|home| checkpoints_of(home, workspace.clone(), &id, processes.clone()));
    let runner = Arc::new(TurnLoop::new(Parts {
        kits: agent_factory.clone(),
        gate: gate.clone(),
        approver,
        processes: processes.clone(),
        workspace: workspace.clone(),
        workspaces: roster.workspaces.clone(),
        worktrees,
        traffic: traffic.clone(),
        local_instructions: instructions.map(|instructions| instructions as _),
        checkpoints: checkpoints.clone(),
        scripts: roster.scripts.as_ref().map(|all| all.runner(roster.clone())),
        has_had_main_task: earlier.as_ref().is_some_and(|run| run.state.has_had_main_task()),
    }));
    let fallback_ids = traffic.fallbacks().iter().map(|model| model.info().id.clone());
    let model = roster.models.main().info().id.clone();
    let setup = Setup { other_folder, ..run_settings.setup(model, fallback_ids.collect()) };
    let resumed_from = earlier.map(|run| run.state);
    let mut registry = Registry::builder(runner.clone())
        .processes(processes.clone())
        .journal(journal)
        .clock(clock)
        .main_agent(run_settings.main)
        .limits(run_settings.limits)
        .budget(run_settings.budget)
        .setup(serde_json::json!(setup))
        .resume(resumed_from.clone().unwrap_or_default());
    if is_single_task {
        registry = registry.single_task();
    }
    if let Some(longest) = run_settings.longest_monitor {
        registry = registry.longest_monitor(longest);
    }
    let session = Session {
        id,
        workspace,
        roster,
        agent_factory,
        runner,
        traffic,
        questions,
        is_single_task,
        user_message_lock: Default::default(),
        emergency_stop_lock: Default::default(),
        checkpoints,
        resumed_from,
        lapsed_flags: run_settings.rules.lapsed_flags,
        home,
        settings: files.settings,
        environment,
        gate,
        processes,
        budget: run_settings.budget,
        setup: setup.into(),
        live_warnings: live_warnings.clone(),
    };
    Ok((registry, session))
}
