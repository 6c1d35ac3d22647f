//! Starts the parts that all of a session's agents share.

use std::sync::Arc;

use posse_agent::{Traffic, TrafficOptions};
use posse_config::{Home, WorktreeSettings};
use posse_core::{AgentKind, AgentSpec, Approver, Clock, Processes, Workspaces};
use posse_gate::Gate;
use posse_process::LocalProcesses;
use posse_registry::State;
use posse_tools::Files;
use posse_workspace::{Fleet, GitWorktrees, WorktreeOptions, WorktreeProcesses};

use super::inputs::Inputs;
use super::models::{check_budget, find_fallbacks, find_main};
use super::precedence::RunSettings;
use crate::error::Error;
use crate::instructions::GuardedInstructions;
use crate::models::{self, Models};
use crate::options::{Answerer, HostParts};
use crate::questions::Questions;
use crate::roster::TypeRoster;
use crate::shell_hooks::{OnceWarnings, TypeHooks};
use crate::warnings::LiveWarnings;
use crate::workers::FleetRequest;
use crate::workflows::Scripts;

pub(super) struct Services {
    pub gate: Arc<Gate>,
    pub approver: Option<Arc<dyn Approver>>,
    /// The recorder of questions, if clients answer them. It is then also the `approver`.
    pub questions: Option<Arc<Questions>>,
    pub processes: Arc<WorktreeProcesses>,
    /// The git worktrees, or `None` if the host has workspaces of its own.
    pub worktrees: Option<Arc<GitWorktrees>>,
    pub roster: Arc<TypeRoster>,
    pub traffic: Arc<Traffic>,
    pub instructions: Option<Arc<GuardedInstructions>>,
}

impl Services {
    /// Takes the model files and the instructions out of `inputs`.
    pub fn start(
        parts: &HostParts,
        run_settings: &RunSettings,
        inputs: &mut Inputs,
        clock: Arc<dyn Clock>,
        random: &mut fastrand::Rng,
        live_warnings: &LiveWarnings,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let fleet = fleet(parts, run_settings, inputs, live_warnings)?;
        let processes = WorktreeProcesses::new(processes(parts, inputs)?, &inputs.workspace);
        let processes = Arc::new(processes.with_fleet(fleet));
        let (workspaces, worktrees): (Arc<dyn Workspaces>, _) = match parts.workspaces.clone() {
            Some(own) => (own, None),
            None => {
                let worktrees = git_worktrees(inputs, processes.clone());
                (worktrees.clone(), Some(worktrees))
            }
        };

        let catalog =
            models::catalog(std::mem::take(&mut inputs.files.models), &inputs.environment);
        let main = find_main(&run_settings.model, &catalog, warnings)?;
        let models = Arc::new(Models::new(catalog, main.clone()));
        let fallbacks =
            find_fallbacks(&run_settings.fallbacks, &models, run_settings.budget, warnings)?;
        let earlier = inputs.earlier.as_ref().map(|run| &run.state);
        check_budget(run_settings.budget, main.info(), earlier)?;
        // The keys are hidden now, because a host may start a monitor before any agent has run.
        for model in fallbacks.iter().chain([&main]) {
            for name in &model.info().key_variables {
                processes.hide_variable(name);
            }
        }

        let types = run_settings.agent_folders.load();
        let type_hooks = TypeHooks::fix(&types, &inputs.files.settings, inputs.trusts_project);
        let main_type = &run_settings.main.agent_type;
        // The main agent has no type unless one is named.
        if main_type != AgentSpec::DEFAULT_TYPE
            && let Ok(main_type) = types.named(main_type)
        {
            warnings.extend(type_hooks.warnings_for(main_type, AgentKind::Main));
        }
        let rules = &run_settings.rules;
        let gate = Arc::new(Gate::new(rules.mode, rules.allow.clone(), rules.deny.clone()));
        let key: String = (0..6).map(|_| random.digit(36)).collect();
        let scripts = Scripts::new(
            inputs.home.clone(),
            inputs.workspace.clone(),
            gate.clone(),
            key.clone(),
            parts.is_seeded,
        );
        let roster = Arc::new(TypeRoster {
            scripts,
            type_hooks,
            warnings: OnceWarnings::new(live_warnings.clone()),
            models,
            folders: run_settings.agent_folders.clone(),
            workspaces,
            key,
            files: Files::new(inputs.any_home.as_ref().map(Home::secrets).unwrap_or_default())
                .with_buffers(parts.buffers.clone()),
        });
        let traffic = Arc::new(Traffic::new(TrafficOptions {
            retry: run_settings.retry,
            fallbacks,
            was_served: earlier.is_some_and(State::has_had_reply),
            clock,
            seed: random.u64(..),
        }));
        let (approver, questions): (Option<Arc<dyn Approver>>, _) = match &parts.answerer {
            Answerer::Nobody => (None, None),
            Answerer::Host(approver) => (Some(approver.clone()), None),
            Answerer::Clients => {
                let questions = Questions::new(inputs.home.clone(), inputs.workspace.clone());
                let questions = Arc::new(questions);
                (Some(questions.clone()), Some(questions))
            }
        };
        let instructions = inputs.files.instructions.take().map(|files| {
            let workspace = inputs.workspace.clone();
            Arc::new(GuardedInstructions { files, gate: gate.clone(), workspace })
        });
        Ok(Self { gate, approver, questions, processes, worktrees, roster, traffic, instructions })
    }
}

fn fleet(
    parts: &HostParts,
    run_settings: &RunSettings,
    inputs: &Inputs,
    live_warnings: &LiveWarnings,
) -> Result<Option<Arc<dyn Fleet>>, Error> {
    let Some(queue) = run_settings.workers.clone() else { return Ok(None) };
    let unsupported =
        || Error::config("this session ran on workers, so only the command can resume it");
    let connect = parts.connect_to_workers.as_ref().ok_or_else(unsupported)?;
    let live_warnings = live_warnings.clone();
    let warn = Box::new(move |warning: &str| live_warnings.tell(warning));
    let session = inputs.session_id.clone().unwrap_or_default();
    connect(FleetRequest { queue, session, warn }).map(Some).map_err(Error::Config)
}

fn git_worktrees(inputs: &Inputs, processes: Arc<WorktreeProcesses>) -> Arc<GitWorktrees> {
    let WorktreeSettings { copy, setup } = inputs.files.settings.worktree.clone();
    let home = inputs.home.as_ref().map(|home| home.dir().to_owned());
    let secrets = inputs.any_home.as_ref().map(Home::secrets).unwrap_or_default();
    let has_workers = processes.fleet().is_some();
    let options = WorktreeOptions { home, secrets, copy, setup, setup_sandbox: None, has_workers };
    Arc::new(GitWorktrees::new(&inputs.workspace, processes, options))
}

fn processes(parts: &HostParts, inputs: &Inputs) -> Result<Arc<dyn Processes>, Error> {
    if let Some(own) = &parts.processes {
        return Ok(own.clone());
    }
    let options = posse_process::Options {
        shell: inputs.files.settings.shell.clone(),
        watchdog: if parts.has_watchdogs { posse_process::own_executable() } else { None },
    };
    Ok(Arc::new(LocalProcesses::new(options).map_err(Error::config)?))
}
