//! `posse map`: one task over many items, with no main agent.

use std::process::ExitCode;
use std::time::Duration;

use posse::{AgentId, Check, Isolation, ItemStatus, MapItem, MapSpec, Posse, SpawnRequest, Status};
use posse_protocol::{Client, Error};
use tokio::sync::mpsc::Sender;

use crate::arguments::Map;
use crate::input::{self, Separator};
use crate::output::{End, Output, Task};
use crate::run::Run;
use crate::start::{build, map_of_session};

const NAME: &str = "map";
const MAX_PAGE_ITEMS: usize = 32;
/// How often finished items are looked for, to be printed.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

enum Work {
    New(Box<MapSpec>, Box<SpawnRequest>),
    Resume { map: AgentId, retry_failed: bool, check: Option<Check>, final_check: Option<Check> },
}

pub fn map(arguments: Map) -> ExitCode {
    let output = Output::of(&arguments.output, &arguments.session);
    let width = arguments.jobs;
    let (run, connection, work) = match Run::begin(|| get_ready(arguments)) {
        Ok(begun) => begun,
        Err(end) => return output.finish(&end),
    };
    let snapshot = &connection.snapshot;
    // A resumed map keeps the width of its last run.
    let width = width.or(snapshot.session.is_resumed.then_some(snapshot.limits.max_concurrent));
    let output = output.for_map().started(snapshot, Task::Continued);
    run.drive(connection, output, async |client, items| match start(client, work, width).await {
        Ok(map) => follow(client, map, &items).await,
        Err(error) => End::NotReady(error.to_string()),
    })
}

fn get_ready(mut arguments: Map) -> Result<(Posse, Work), String> {
    let agent_type = arguments.session.agent.take();
    let builder = arguments.session.builder().single_task();
    let Map { check, final_check, .. } = arguments;
    if let Some(id) = arguments.resume {
        let posse = build(builder.resume(id))?;
        let map = map_of_session(&posse).ok_or_else(|| {
            format!(
                "the session {} is no map; `posse sessions` lists the others",
                posse.session_id()
            )
        })?;
        // With fewer permissions, every item that is left would be spent on refused calls.
        if let Some(flags) = posse.lapsed_flags() {
            return Err(format!("give {flags} again, or name another mode"));
        }
        // A blank check takes the place of the old one, and always passes.
        let [check, final_check] = [check, final_check].map(|line| line.map(Check::new));
        let retry_failed = arguments.retry_failed;
        return Ok((posse, Work::Resume { map, retry_failed, check, final_check }));
    }
    let task = arguments.task.unwrap_or_default();
    // The task is checked first, so that the user sees a mistake without waiting for the piped
    // items.
    MapSpec::new(&task, ["item"]).validate().map_err(|error| error.to_string())?;
    let mut map = match arguments.items {
        items if items.is_empty() => {
            let separator = if arguments.nul { Separator::Nul } else { Separator::LineBreak };
            MapSpec::new(task, input::items(separator)?)
        }
        items => MapSpec::new(task, items),
    };
    let unless_blank = |line: Option<String>| line.filter(|line| !line.trim().is_empty());
    map.check = unless_blank(check).map(Check::new);
    map.final_check = unless_blank(final_check).map(Check::new);
    map.branch = arguments.branch;
    map.merges = true;
    map.validate().map_err(|error| error.to_string())?;
    let mut each = SpawnRequest::new(NAME, "");
    each.schema = arguments.output.read_schema()?;
    if arguments.isolate || map.branch.is_some() || map.final_check.is_some() {
        each.isolation = Some(Isolation::Worktree);
    }
    let posse = build(builder)?;
    // When a model names an unknown type, the default type is used. When a person does, it is a
    // typing mistake, so the command fails.
    if let Some(name) = &agent_type {
        posse.agent_types().named(name)?;
    }
    each.agent_type = agent_type;
    Ok((posse, Work::New(map.into(), each.into())))
}

async fn start(client: &Client, work: Work, width: Option<u32>) -> Result<AgentId, Error> {
    if let Some(width) = width {
        let mut limits = client.snapshot().await?.limits;
        limits.max_concurrent = width;
        client.set_limits(limits).await?;
    }
    match work {
        Work::New(map, each) => client.start_map(map, each).await,
        Work::Resume { map, retry_failed, check, final_check } => {
            if check.is_some() || final_check.is_some() {
                client.change_checks(map, check, final_check).await?;
            }
            client.resume_map(map, retry_failed).await?;
            Ok(map)
        }
    }
}

/// Sends each item to the printer once that item and all before it are done. When the map ends, the
/// remaining items are sent as they are.
async fn follow(client: &Client, map: AgentId, items: &Sender<MapItem>) -> End {
    let mut waiting = std::pin::pin!(client.wait(map));
    let mut sent = 0;
    loop {
        let ended = tokio::time::timeout(POLL_INTERVAL, &mut waiting).await.ok();
        // The first page has one item. If that item is unfinished, reading later ones from the
        // journal would be wasted work.
        let mut limit = 1;
        while let Ok(page) = client.items(map, sent, limit).await {
            let before = sent;
            for mut item in
                page.into_iter().take_while(|item| ended.is_some() || !item.status.is_open())
            {
                // An item that is unfinished at a suspension waits for a resume.
                if item.status.is_open() {
                    item.status = ItemStatus::Agent(Status::Queued);
                }
                let _ = items.send(item).await;
                sent += 1;
            }
            if sent < before + limit {
                break;
            }
            limit = MAX_PAGE_ITEMS.min(limit * 2);
        }
        if let Some(outcome) = ended {
            return End::of(outcome);
        }
    }
}
