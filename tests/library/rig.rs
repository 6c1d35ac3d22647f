use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use posse::{Builder, Error, Event, Limits, MapItem, MapSpec, Mode, Outcome, Posse, SpawnRequest};
use posse_testkit::{FakeClock, FakeProcesses, Response, ScriptedModel, Seen};
use serde_json::{Value, json};
use tempfile::TempDir;

/// The main agent's task in every test.
pub const LEAD: &str = "lead";

pub struct Rig {
    pub model: ScriptedModel,
    pub workspace: TempDir,
    pub clock: FakeClock,
    pub processes: FakeProcesses,
}

impl Rig {
    pub fn new(script: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> Self {
        Self {
            model: ScriptedModel::new(script),
            workspace: tempfile::tempdir().unwrap(),
            clock: FakeClock::default(),
            processes: FakeProcesses::default(),
        }
    }

    pub fn builder(&self) -> Builder {
        let builder = Posse::builder().environment([("HOME", self.path("home"))]);
        builder.workspace(self.workspace.path()).model(self.model.clone())
    }

    /// A builder with a fake clock and fake processes, which allows every call.
    pub fn faked(&self) -> Builder {
        self.builder()
            .clock(self.clock.clone())
            .processes(self.processes.clone())
            .mode(Mode::Bypass)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.workspace.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    /// A lead that sends `reply` and then ends. Any other agent does what `child` says.
    pub fn leading(
        reply: Response,
        child: impl Fn(&Seen) -> Response + Send + Sync + 'static,
    ) -> Self {
        Self::new(move |seen| match (seen.task(), seen.turn()) {
            (LEAD, 0) => reply.clone(),
            (LEAD, _) => Response::text("done"),
            _ => child(seen),
        })
    }

    /// Works [`LEAD`] to its end on a paused clock.
    pub fn lead(&self) -> (Arc<Outcome>, Vec<Event>) {
        self.lead_with(self.builder())
    }

    pub fn lead_with(&self, builder: Builder) -> (Arc<Outcome>, Vec<Event>) {
        let ran = paused(builder, async |posse| posse.prompt(LEAD).await.unwrap());
        assert_eq!(self.model.refusals(), [""; 0]);
        ran
    }

    /// The requests of the agent whose first message was `task`.
    pub fn requests_of(&self, task: &str) -> Vec<Seen> {
        self.model.requests().into_iter().filter(|seen| seen.task() == task).collect()
    }

    /// Everything that the main agent had been told by its last request.
    pub fn told_to_lead(&self) -> String {
        self.requests_of(LEAD).last().unwrap().text()
    }
}

/// Drives a session on a paused clock, and gives all of its events too.
pub fn paused<T>(builder: Builder, drive: impl AsyncFnOnce(Posse) -> T) -> (T, Vec<Event>) {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().start_paused(true).build().unwrap();
    let run = builder.run_on(runtime, async |posse| {
        let mut events = posse.subscribe(usize::MAX);
        let year = Duration::from_secs(365 * 86_400);
        let value = tokio::time::timeout(year, drive(posse)).await.expect("the session hangs");
        (value, std::iter::from_fn(|| events.try_next()).inspect(reads_back).collect())
    });
    run.unwrap()
}

/// Any event may have to cross a socket, to an attached terminal.
fn reads_back(event: &Event) {
    let line = serde_json::to_string(event).unwrap();
    assert_eq!(serde_json::from_str::<Event>(&line).unwrap(), *event);
}

/// Maps over so many items, named by their numbers, to the end.
pub async fn run_map(posse: &Posse, count: usize) -> Result<Vec<MapItem>, Error> {
    let items = (0..count).map(|number| number.to_string());
    let map = posse.map(MapSpec::new("{item}", items), SpawnRequest::new("map", "")).await?;
    posse.wait(map.id).await?;
    posse.items(map.id, 0, count).await
}

/// The time on a paused clock since it was first asked.
#[derive(Default)]
pub struct Stopwatch(OnceLock<tokio::time::Instant>);

impl Stopwatch {
    pub fn seconds(&self) -> f64 {
        self.0.get_or_init(tokio::time::Instant::now).elapsed().as_secs_f64()
    }
}

/// The events of this `kind`, as `--json` shows them.
pub fn events_of(events: &[Event], kind: &str) -> Vec<Value> {
    events.iter().map(|event| json!(event)).filter(|event| event["type"] == kind).collect()
}

/// A reply that makes one call to `agents` for each of `calls`.
pub fn agents(calls: impl IntoIterator<Item = Value>) -> Response {
    calls.into_iter().fold(Response::text(""), |reply, call| reply.and_call("agents", call))
}

/// A reply that makes one call to `jobs` for each of `calls`.
pub fn jobs(calls: impl IntoIterator<Item = Value>) -> Response {
    calls.into_iter().fold(Response::text(""), |reply, call| reply.and_call("jobs", call))
}

/// The `jobs:` events, as JSON.
pub fn job_events(events: &[Event]) -> Vec<Value> {
    let all = events.iter().map(|event| serde_json::to_value(event).unwrap());
    all.filter(|event| event["type"].as_str().unwrap().starts_with("jobs:")).collect()
}

/// A spawn whose name is its task too.
pub fn spawn(name: &str) -> Value {
    json!({"action": "spawn", "name": name, "task": name})
}

/// [`spawn`] with the parameters of `more`.
pub fn spawn_with(name: &str, more: Value) -> Value {
    let mut call = spawn(name);
    call.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    call
}

pub fn done(_: &Seen) -> Response {
    Response::text("ok")
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in: {text}");
}

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub fn width(max_concurrent: u32) -> Limits {
    let mut limits = Limits::default();
    limits.max_concurrent = max_concurrent;
    limits
}

/// Each `subagents:` event of an agent, as `a1 started` or `a1 failed stopped`.
pub fn story(events: &[Event]) -> Vec<String> {
    let tell = |event: &Event| {
        let json = serde_json::to_value(event).unwrap();
        let kind = json["type"].as_str()?.strip_prefix("subagents:")?;
        let words = [json["id"].as_str()?, kind].into_iter().chain(json["status"].as_str());
        Some(words.collect::<Vec<_>>().join(" "))
    };
    events.iter().filter_map(tell).collect()
}

/// The one result of the agent `name` in `text`, from its attributes to its end.
#[track_caller]
pub fn result_of<'a>(text: &'a str, name: &str) -> &'a str {
    let results = text.split("<agent_result ").skip(1);
    let own: Vec<_> = results.filter(|rest| rest.contains(&format!(" name=\"{name}\" "))).collect();
    assert_eq!(own.len(), 1, "results of {name} in: {text}");
    own[0].split_once("</agent_result>").unwrap().0
}
