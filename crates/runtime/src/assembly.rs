//! Puts a session's parts together from a builder's choices and the user's files.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use posse_agent::{Parts, Toolbox, TurnLoop, prompts};
use posse_config::{Home, Settings};
use posse_core::{MemoryJournal, Processes, SystemClock, Tool};
use posse_gate::{Gate, Rule};
use posse_process::{LocalProcesses, Options};
use posse_providers::Catalog;
use posse_registry::{Registry, RegistryBuilder};
use posse_tools::{Agents, Bash, Edit, Files, Read};

use crate::builder::ModelChoice;
use crate::outfitter::{Outfitter, Role, Roles};
use crate::session::{self, Session};
use crate::user_files::UserFiles;
use crate::{Builder, Error};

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
    let UserFiles { settings, models, limits, instructions } =
        files.transpose().map_err(Error::config)?.unwrap_or_default();

    let gate = gate(&builder, &settings, home.as_ref())?;
    let processes = processes(&builder, &settings)?;
    let environment = builder.environment;
    let variable = move |name: &str| environment.get(name)?.into_string().ok();
    let catalog = Catalog::new(models, BTreeMap::new(), variable);
    let model = match builder.model {
        Some(ModelChoice::Given(model)) => Ok(model),
        Some(ModelChoice::Named(name)) => catalog.choose(Some(&name)),
        None => catalog.choose(settings.model.as_deref()),
    };
    let model = model.map_err(|error| Error::Model(error.to_string()))?;
    let thinking = builder.thinking.or(settings.thinking);
    let outfitter = Arc::new(Outfitter { catalog, model, thinking, workspace: workspace.clone() });

    let files = Files::new(secrets);
    let built_in: [Arc<dyn Tool>; 4] = [
        Arc::new(Read::new(files.clone())),
        Arc::new(Edit::new(files)),
        Arc::new(Bash::new(processes.clone())),
        Arc::new(Agents::new(outfitter.clone())),
    ];
    let tools = Toolbox::new(built_in.into_iter().chain(builder.tools));
    let tools = tools.filter(|name| !gate.denies_wholly(name));

    let clock = builder.clock.unwrap_or_else(|| Arc::new(SystemClock));
    let now = clock.now();
    let instructions = instructions.iter().map(|file| (&*file.path, &*file.text));
    let system = prompts::system(&workspace, &session::date(now), instructions);
    let sub_agent = Role {
        system: prompts::sub_agent(&system).into(),
        tools: Arc::new(tools.filter(|name| name != "agents")),
    };
    let main = Role { system: system.into(), tools: Arc::new(tools) };

    let mut random = fastrand::Rng::new();
    let id = session::new_id(now, &mut random);
    let journal = match (builder.journal, &home) {
        (Some(journal), _) => journal,
        (None, Some(home)) => session::stored_journal(home, &id, &workspace, now)?,
        (None, None) => Arc::new(MemoryJournal::default()),
    };
    let runner = TurnLoop::new(Parts {
        kits: Arc::new(Roles { outfitter: outfitter.clone(), main, sub_agent }),
        gate,
        approver: builder.approver,
        processes,
        retry: builder.retry.unwrap_or_else(|| settings.retry()),
        seed: random.u64(..),
    });
    let registry = Registry::builder(Arc::new(runner))
        .journal(journal)
        .clock(clock)
        .limits(builder.limits.unwrap_or(limits))
        .budget(builder.budget);
    Ok((registry, Session { id, outfitter }))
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

fn processes(builder: &Builder, settings: &Settings) -> Result<Arc<dyn Processes>, Error> {
    if let Some(processes) = &builder.processes {
        return Ok(processes.clone());
    }
    let watchdog = builder.watchdogs.then(posse_process::own_executable).flatten();
    let local = LocalProcesses::new(Options { shell: settings.shell.clone(), watchdog });
    Ok(Arc::new(local.map_err(Error::config)?))
}
