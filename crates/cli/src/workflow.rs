//! `posse run`: a workflow's script, with no main agent.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use posse::{AgentId, MapItem, Posse};
use posse_core::workflow::ScriptSource;
use posse_protocol::{Client, Error, WorkflowRerun, WorkflowStart};
use posse_workflow::Library;
use serde_json::Value;
use tokio::sync::mpsc::Sender;

use crate::arguments::{OutputFlags, Workflow};
use crate::map::set_width;
use crate::output::{End, Output, RunCommand, Task, table};
use crate::review::open_store;
use crate::run::Run;
use crate::setup::{self, CommandResult};
use crate::start::{build, work_of_session};

/// How many calls are read from the journal at a time.
const PAGE_CALLS: usize = 64;

enum Work {
    New(WorkflowStart),
    Again(AgentId, WorkflowRerun),
}

pub fn run(arguments: Workflow) -> ExitCode {
    if arguments.types {
        return setup::finish(Ok(posse_workflow::TYPES.trim_end().to_owned()));
    }
    let folder = arguments.session.workspace.clone().unwrap_or_else(|| ".".into());
    if arguments.script.is_none() && arguments.resume.is_none() {
        return setup::finish(list_saved(&folder));
    }
    let flags = OutputFlags { json: arguments.json, strict: arguments.strict, schema: None };
    let output = Output::of(&flags, &arguments.session);
    let width = arguments.jobs;
    // Whoever waits for a detached run may ask for JSON.
    let lists_calls = arguments.json || arguments.background.detach;
    let (run, connection, work) =
        match Run::begin(arguments.background.into(), move || get_ready(arguments, &folder)) {
            Ok(begun) => begun,
            Err(end) => return output.finish(&end),
        };
    let snapshot = &connection.snapshot;
    let width = width.or(snapshot.session.is_resumed.then_some(snapshot.limits.max_concurrent));
    let output = output.for_command(RunCommand::Workflow);
    run.drive(connection, output, Task::Continued, async |mut driven| {
        let started = start(driven.client, work, width).await;
        let started = started.map_err(|error| End::NotReady(error.to_string()));
        let workflow = match started.and_then(|id| driven.has_begun().map(|()| id)) {
            Ok(workflow) => workflow,
            Err(end) => return end,
        };
        let end = End::of(driven.client.wait(workflow).await);
        if lists_calls {
            send_calls(driven.client, workflow, &driven.items).await;
        }
        end
    })
}

fn list_saved(folder: &Path) -> CommandResult {
    let workspace = folder.canonicalize()?;
    let saved = Library::new(Some(setup::home()?), &workspace, |_| true).list();
    let rows = saved.into_iter().map(|saved| {
        [saved.name, saved.description.unwrap_or_else(|error| format!("cannot be used: {error}"))]
    });
    Ok(table(["NAME", "DESCRIPTION"], rows))
}

fn get_ready(mut arguments: Workflow, folder: &Path) -> Result<(Posse, Work), String> {
    let source = arguments.script.map(source_of).transpose()?;
    let args = arguments.args.as_deref().map(read_args).transpose()?;
    let agent_type = arguments.session.agent.take();
    let builder = arguments.background.builder(arguments.session);
    if let Some(id) = arguments.resume {
        let id = if id == "last" { last_workflow(folder).unwrap_or(id) } else { id };
        let posse = build(builder.resume(id))?;
        let workflow = work_of_session(&posse, RunCommand::Workflow)?;
        let rerun = WorkflowRerun { source, args, retries: arguments.retry_failed };
        return Ok((posse, Work::Again(workflow, rerun)));
    }
    let source = source.ok_or("name a script")?;
    let posse = build(builder)?;
    if let Some(name) = &agent_type {
        posse.agent_types().named(name)?;
    }
    Ok((posse, Work::New(WorkflowStart { source, args, agent_type, branch: arguments.branch })))
}

/// The id of the latest workflow in `folder`. If there is none, resuming `last` explains why.
fn last_workflow(folder: &Path) -> Option<String> {
    let store = open_store(&setup::home().ok()?).ok()?;
    Some(store.last_workflow(&folder.canonicalize().ok()?).ok()??.id)
}

/// A path is relative to where the user is, and the session may work in another folder.
fn source_of(script: String) -> Result<ScriptSource, String> {
    if !script.contains('/') && !Path::new(&script).is_file() && !script.ends_with(".js") {
        return Ok(ScriptSource::Saved(script));
    }
    let path =
        std::path::absolute(&script).map_err(|error| format!("cannot read {script}: {error}"))?;
    Ok(ScriptSource::File(path))
}

fn read_args(given: &str) -> Result<String, String> {
    let value: Value = match given.strip_prefix('@').map(PathBuf::from) {
        Some(path) => posse_config::read_json(&path, &mut Vec::new())
            .map_err(|error| error.to_string())?
            .ok_or_else(|| format!("{} is missing or empty", path.display()))?,
        None => serde_json::from_str(given).map_err(|error| {
            format!("--args is not JSON: {error}. Give it as in --args '{{\"root\": \"src\"}}'")
        })?,
    };
    Ok(value.to_string())
}

async fn start(client: &Client, work: Work, width: Option<u32>) -> Result<AgentId, Error> {
    set_width(client, width).await?;
    match work {
        Work::New(start) => client.start_workflow(start.into()).await,
        Work::Again(id, rerun) => client.rerun_workflow(id, rerun.into()).await.map(|()| id),
    }
}

/// Sends every call that the script has made to the printer.
async fn send_calls(client: &Client, workflow: AgentId, items: &Sender<MapItem>) {
    let mut offset = 0;
    while let Ok(page) = client.items(workflow, offset, PAGE_CALLS).await
        && !page.is_empty()
    {
        offset += page.len();
        for item in page.into_iter().filter(|item| !item.dropped) {
            let _ = items.send(item).await;
        }
    }
}
