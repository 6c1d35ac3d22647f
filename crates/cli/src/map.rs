//! `posse map`: one task over many items, with no main agent.

use std::collections::BTreeSet;
use std::convert::identity;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use posse::{
    AgentId, Builder, Check, Isolation, ItemStatus, MapItem, MapSpec, Posse, SpawnRequest, Status,
};
use posse_protocol::{Client, Error, Reader};
use posse_report::Transcripts;
use tokio::sync::mpsc::Sender;

use crate::arguments::Map;
use crate::input::{self, Separator};
use crate::output::{End, Output, Printer, RunCommand, Task};
use crate::prompt;
use crate::review::{Stored, open_store};
use crate::run::{Ground, Run};
use crate::setup::{self, Failure};
use crate::start::{build, work_of_session};

const NAME: &str = "map";
const MAX_PAGE_ITEMS: usize = 32;
/// How often finished items are looked for, to be printed.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

enum Work {
    New(Box<MapSpec>, Box<SpawnRequest>),
    Resume { map: AgentId, retry: Retry, check: Option<Check>, final_check: Option<Check> },
}

/// Which finished items a resume does again.
enum Retry {
    None,
    Failed,
    /// The run does these items and no others.
    Only {
        indexes: Vec<u32>,
        advice: Option<String>,
    },
}

pub fn map(arguments: Map) -> ExitCode {
    let output = Output::of(&arguments.output, &arguments.session);
    let output = if arguments.limit.is_some() { output.with_estimate() } else { output };
    let width = arguments.jobs;
    let limit = arguments.limit;
    let (run, connection, work) =
        match Run::begin(arguments.background.into(), || get_ready(arguments, identity)) {
            Ok(begun) => begun,
            Err(end) => return output.finish(&end),
        };
    let snapshot = &connection.snapshot;
    // A resumed map keeps the width of its last run.
    let width = width.or(snapshot.session.is_resumed.then_some(snapshot.limits.max_concurrent));
    let limit = match &work {
        Work::Resume { retry: Retry::Only { indexes, .. }, .. } => Some(indexes.len() as u32),
        _ => limit,
    };
    // Hundreds of lines for items that were never meant to run would bury the few that did.
    let is_shown = move |item: &MapItem| limit.is_none() || item.id.is_some();
    run.drive(
        connection,
        output.for_command(RunCommand::Map),
        Task::Continued,
        async |mut driven| {
            let started = start(driven.client, work, width, limit).await;
            let started = started.map_err(|error| End::NotReady(error.to_string()));
            match started.and_then(|map| driven.has_begun().map(|()| map)) {
                Ok(map) => follow(driven.client, map, is_shown, &driven.items).await,
                Err(end) => end,
            }
        },
    )
}

/// Runs a whole new map that no other command can reach. `adapt` changes how its session is built.
pub fn private_map(
    arguments: Map,
    adapt: impl FnOnce(Builder) -> Builder + Send + 'static,
    printer: impl Printer,
) -> ExitCode {
    let width = arguments.jobs;
    let (run, connection, work) = match Run::begin(Ground::Private, || get_ready(arguments, adapt))
    {
        Ok(begun) => begun,
        Err(end) => return printer.finish(&end),
    };
    run.drive_with(connection, printer, async |driven| {
        match start(driven.client, work, width, None).await {
            Ok(map) => End::of(driven.client.wait(map).await),
            Err(error) => End::NotReady(error.to_string()),
        }
    })
}

fn get_ready(
    mut arguments: Map,
    adapt: impl FnOnce(Builder) -> Builder,
) -> Result<(Posse, Work), String> {
    let agent_type = arguments.session.agent.take();
    let folder = arguments.session.workspace.clone().unwrap_or_else(|| ".".into());
    let has_workers = arguments.session.workers.as_ref().is_some_and(|queue| !queue.is_empty());
    let builder = adapt(arguments.background.builder(arguments.session));
    let Map { check, final_check, .. } = arguments;
    if let Some(id) = arguments.resume {
        let id = if id == "last" { last_map(&folder).unwrap_or(id) } else { id };
        let posse = build(builder.resume(id))?;
        let map = work_of_session(&posse, RunCommand::Map)?;
        // A blank check takes the place of the old one, and always passes.
        let [check, final_check] = [check, final_check].map(|line| line.map(Check::new));
        let retry = if !arguments.retry.is_empty() {
            let advice = arguments.message.filter(|advice| !advice.trim().is_empty());
            Retry::Only { indexes: find_items(posse.session_id(), &arguments.retry)?, advice }
        } else if arguments.retry_failed {
            Retry::Failed
        } else {
            Retry::None
        };
        return Ok((posse, Work::Resume { map, retry, check, final_check }));
    }
    let task = arguments.task.unwrap_or_default();
    // The task is checked first, so that the user sees a mistake without waiting for the piped
    // items.
    validate(MapSpec::new(&task, ["item"]))?;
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
    let map = validate(map)?;
    let mut each = SpawnRequest::new(NAME, "");
    each.schema = arguments.output.read_schema()?;
    if arguments.isolate || has_workers || map.branch.is_some() || map.final_check.is_some() {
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

/// A task that may name a command gets its `{item}` later, and the session checks it then.
fn validate(mut map: MapSpec) -> Result<MapSpec, String> {
    let task = map.task.clone();
    if task.starts_with('/') {
        map.task += "{item}";
    }
    map.validate().map_err(|error| error.to_string())?;
    map.task = task;
    Ok(map)
}

/// The id of the latest map in `folder`. If there is none, resuming `last` explains why.
fn last_map(folder: &Path) -> Option<String> {
    let store = open_store(&setup::home().ok()?).ok()?;
    Some(store.last_map(&folder.canonicalize().ok()?).ok()??.id)
}

/// The indexes of the items that the user has named, each once and in order.
fn find_items(session: &str, names: &[String]) -> Result<Vec<u32>, String> {
    let read = || Stored::find(session, Path::new("."))?.review(Transcripts::LeftOut);
    let review = read().map_err(Failure::into_cause)?;
    let mut indexes = BTreeSet::new();
    for name in names {
        let (_, index) =
            review.find(name)?.item_of.ok_or_else(|| format!("`{name}` is no item"))?;
        indexes.insert(index);
    }
    Ok(indexes.into_iter().collect())
}

/// Sets how many agents run at once, unless `width` is `None`.
pub async fn set_width(client: &Client, width: Option<u32>) -> Result<(), Error> {
    let Some(width) = width else { return Ok(()) };
    let mut limits = client.snapshot().await?.limits;
    limits.max_concurrent = width;
    client.set_limits(limits).await
}

/// `limit` is how many items the run may begin.
async fn start(
    client: &Client,
    work: Work,
    width: Option<u32>,
    limit: Option<u32>,
) -> Result<AgentId, Error> {
    set_width(client, width).await?;
    if let Some(limit) = limit {
        client.limit_items(limit).await?;
    }
    match work {
        Work::New(mut map, each) => {
            let task = prompt::expand(client, map.task, Reader::EachItem).await?;
            if !task.images.is_empty() {
                return Err(Error::Failed("the task of a map cannot have an image".to_owned()));
            }
            map.task = task.text;
            client.start_map(map, each).await
        }
        Work::Resume { map, retry, check, final_check } => {
            if check.is_some() || final_check.is_some() {
                client.change_checks(map, check, final_check).await?;
            }
            if let Retry::Only { indexes, advice } = &retry {
                // Each goes to the front of the queue.
                for &index in indexes.iter().rev() {
                    client.retry_item(map, index, advice.clone()).await?;
                }
            }
            client.resume_map(map, matches!(retry, Retry::Failed)).await?;
            Ok(map)
        }
    }
}

/// Sends each item to the printer once that item and all before it are done. When the map ends, the
/// remaining items are sent as they are.
async fn follow(
    client: &Client,
    map: AgentId,
    is_shown: impl Fn(&MapItem) -> bool,
    items: &Sender<MapItem>,
) -> End {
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
                if is_shown(&item) {
                    let _ = items.send(item).await;
                }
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
