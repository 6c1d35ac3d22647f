//! A host of release 0.1.0. This file builds and passes against commit d70267d, and is never edited.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use posse::{
    Action, AgentId, Answer, Approver, Budget, Builder, CallContext, Check, Clock, Contribution,
    Entry, Error, EventKind, Hooks, ItemStatus, JobEnd, Journal, JournalError, Limits, MapSpec,
    Message, Mode, Model, ModelError, ModelErrorKind, ModelInfo, Monitor, Pending, Placement,
    Posse, Prepared, Progress, Question, Reply, Request, Schedule, SpawnRequest, State, Status,
    Subscription, Tool, ToolCall, ToolError, ToolResult, ToolSpec, Toolset, Usage, When,
    async_trait,
};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Obeys the last message's first line: a tool's name and its JSON, or one of a few words.
struct Obedient(ModelInfo);

#[async_trait]
impl Model for Obedient {
    fn info(&self) -> &ModelInfo {
        &self.0
    }

    async fn respond(
        &self,
        request: Request<'_>,
        progress: &dyn Progress,
    ) -> Result<Reply, ModelError> {
        let told = match request.messages.last() {
            Some(Message::User(text)) => text.lines().next().unwrap_or_default().to_owned(),
            Some(Message::Tool(result)) => format!("say {}", result.output),
            _ => String::new(),
        };
        let mut reply = match told.split_once(' ').unwrap_or((&told, "")) {
            ("say", text) => Reply::text(text),
            ("system", _) => Reply::text(request.system),
            ("count", _) => Reply::text(request.messages.len().to_string()),
            ("fail", _) => return Err(ModelError::new(ModelErrorKind::Rejected, "not today")),
            ("hang", _) => std::future::pending().await,
            (tool, arguments) => match serde_json::from_str(arguments) {
                Ok(arguments) => Reply::default().call(tool, arguments),
                Err(_) => Reply::text("Noted."),
            },
        };
        progress.text(&reply.text);
        reply.usage = Usage::new(100, 10);
        Ok(reply)
    }
}

fn builder(folder: &TempDir) -> Builder {
    Posse::builder()
        .model(Obedient(ModelInfo::new("host/obedient")))
        .workspace(folder.path())
        .environment([("PATH", "/usr/bin:/bin")])
}

/// Runs `story` with a scratch folder, and fails if it takes over two minutes.
fn run(story: impl AsyncFnOnce(&TempDir) -> Result<(), Error>) {
    let folder = tempfile::tempdir().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let in_time = async { tokio::time::timeout(Duration::from_secs(120), story(&folder)).await };
    runtime.block_on(in_time).expect("the story ends").unwrap();
}

async fn next<T>(events: &mut Subscription, pick: impl Fn(EventKind) -> Option<T>) -> T {
    loop {
        if let Some(found) = pick(events.next().await.unwrap().kind) {
            return found;
        }
    }
}

#[test]
fn it_spawns_steers_stops_and_collects_agents() {
    run(async |folder| {
        let posse = builder(folder).build()?;
        let mut events = posse.subscribe(1000);
        let good = posse.spawn(SpawnRequest::new("good", "say fine").of_type("Explore")).await?;
        posse.spawn(SpawnRequest::new("bad", "fail")).await?;
        posse.spawn(SpawnRequest::new("slow", "hang")).await?;
        let (label, outcome) = next(&mut events, |kind| match kind {
            EventKind::Completed { label, outcome } => Some((label, outcome)),
            _ => None,
        })
        .await;
        assert_eq!((label.id, &*good.agent_type), (good.id, "Explore"));
        assert_eq!((&*outcome.result, outcome.turns, outcome.usage.tokens()), ("fine", 1, 110));

        posse.stop("slow").await?;
        let all = posse.wait_all().await?;
        let statuses = Vec::from_iter(all.iter().map(|agent| agent.status.to_string()));
        assert_eq!(statuses, ["completed", "error", "stopped"]);
        assert!(posse.wait("bad").await?.error.as_ref().unwrap().contains("not today"));

        posse.steer(good.id, "say again").await?;
        assert_eq!(posse.wait("good").await?.result, "again");
        assert_eq!(posse.get("good").await?.outcome.unwrap().status, Status::Completed);
        assert_eq!(posse.transcript("good").await?.len(), 4);
        assert!(matches!(posse.wait("nobody").await, Err(Error::Control(_))));
        posse.shut_down().await;
        Ok(())
    });
}

struct Deploy;

#[async_trait]
impl Tool for Deploy {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({"type": "object", "properties": {"target": {"type": "string"}}});
        ToolSpec::new("deploy", "Deploy the project.", parameters)
    }

    async fn prepare(&self, arguments: Value, _: &CallContext) -> Result<Prepared, ToolError> {
        let target: String = posse::parse_arguments(arguments["target"].clone())?;
        let action = Action::Other { summary: target.clone() };
        Ok(Prepared::new(action, |_| async move { Ok(format!("Deployed to {target}.").into()) }))
    }
}

struct OnlyStaging;

#[async_trait]
impl Approver for OnlyStaging {
    async fn ask(&self, question: Question) -> Answer {
        match question.action {
            Action::Other { summary } if summary == "staging" => Answer::Yes,
            _ => Answer::No("only staging is open".into()),
        }
    }
}

#[test]
fn its_tool_runs_under_its_approver_its_rules_and_its_mode() {
    run(async |folder| {
        let rules = builder(folder).allow("bash(touch made)").deny("bash(rm *)");
        let posse = rules.tool(Deploy).approver(OnlyStaging).build()?;
        let result = async |task: &str| posse.prompt(task).await.unwrap().result.clone();
        assert_eq!(result(r#"deploy {"target": "staging"}"#).await, "Deployed to staging.");
        assert!(result(r#"deploy {"target": "live"}"#).await.contains("only staging is open"));
        result(r#"bash {"command": "touch made"}"#).await;

        posse.set_mode(Mode::Bypass).await?;
        assert_eq!(result(r#"deploy {"target": "live"}"#).await, "Deployed to live.");
        result(r#"bash {"command": "rm made"}"#).await;
        assert!(folder.path().join("made").exists());
        Ok(())
    });
}

#[test]
fn it_calls_tools_itself() {
    run(async |folder| {
        let posse = builder(folder).toolset("pi".parse::<Toolset>().unwrap()).build()?;
        assert!(posse.tools().iter().any(|tool| tool.name == "subagent"));
        posse.call("write", json!({"path": "a", "content": "written\n"})).await.unwrap();
        assert!(posse.call("read", json!({"path": "a"})).await.unwrap().text.contains("written"));
        assert!(posse.call("read", json!({"path": "missing"})).await.is_err());
        assert!(posse.run_command("cat a").await?.contains("written"));
        Ok(())
    });
}

struct Careful;

#[async_trait]
impl Hooks for Careful {
    async fn before_user_message(&self, text: String) -> Result<String, String> {
        if text.contains("secret") { Err("It holds a secret.".into()) } else { Ok(text) }
    }

    async fn prompt_contributions(&self, _: &CallContext) -> Vec<Contribution> {
        vec![Contribution::new(Placement::SystemPre, "Be careful.")]
    }

    async fn after_tool_call(
        &self,
        _: &CallContext,
        _: &ToolCall,
        action: Option<&Action>,
    ) -> Option<String> {
        matches!(action, Some(Action::Command { .. })).then(|| "no commands".to_owned())
    }

    async fn after_tool_result(&self, _: &CallContext, _: &ToolCall, result: &mut ToolResult) {
        result.output += " (seen)";
    }
}

#[test]
fn its_hooks_shape_each_task() {
    run(async |folder| {
        let posse = builder(folder).mode(Mode::Bypass).hooks(Careful).build()?;
        assert!(posse.prompt("system").await?.result.starts_with("Be careful."));
        let blocked = posse.prompt(r#"bash {"command": "true"}"#).await?;
        assert_eq!(blocked.result, "Blocked: no commands (seen)");
        let refused = posse.prompt("say a secret").await;
        assert_eq!(refused, Err(Error::Blocked("It holds a secret.".into())));
        Ok(())
    });
}

/// Keeps each entry as JSON, as a host's own database would.
#[derive(Clone, Default)]
struct Rows(Arc<Mutex<Vec<String>>>);

impl Rows {
    fn entries(&self) -> Vec<Entry> {
        self.0.lock().unwrap().iter().map(|row| serde_json::from_str(row).unwrap()).collect()
    }
}

impl Journal for Rows {
    fn append(&self, entries: Vec<Entry>) -> Pending<Result<(), JournalError>> {
        let rows = entries.iter().map(|entry| serde_json::to_string(entry).unwrap());
        self.0.lock().unwrap().extend(rows);
        Box::pin(async { Ok(()) })
    }

    fn read(&self, agent: Option<AgentId>) -> Pending<Result<Vec<Entry>, JournalError>> {
        let mut entries = self.entries();
        entries.retain(|entry| agent.is_none_or(|agent| entry.agent == agent));
        Box::pin(async { Ok(entries) })
    }
}

#[test]
fn it_resumes_from_a_journal_of_its_own() {
    run(async |folder| {
        let rows = Rows::default();
        let first = builder(folder).journal(rows.clone()).build()?;
        first.prompt("say hello").await?;
        first.shut_down().await;
        assert_eq!(State::replay(&rows.entries()).unwrap().usage().tokens(), 110);

        let second = builder(folder).resume_from(rows.entries()).journal(rows).build()?;
        assert!(second.resumed_from().is_some());
        assert_eq!(second.prompt("count").await?.result, "3");
        assert_eq!(second.usage().await?.tokens(), 220);
        Ok(())
    });
}

#[test]
fn it_maps_with_a_check_and_retries_what_failed() {
    run(async |folder| {
        let mut limits = Limits::default();
        limits.max_concurrent = 2;
        let posse = builder(folder).mode(Mode::Bypass).limits(limits).build()?;
        std::fs::write(folder.path().join("one"), "").unwrap();
        let mut spec = MapSpec::new("say did {item}", ["one", "two"]);
        spec.check = Some(Check::new("test -e {item}"));
        let map = posse.map(spec, SpawnRequest::new("files", "")).await?;
        posse.wait(map.id).await?;
        let items = posse.items(map.id, 0, 10).await?;
        assert_eq!((&*items[0].answer, items[0].status.passed()), ("did one", true));
        assert_eq!((&*items[1].item, items[1].status), ("two", ItemStatus::CheckFailed));

        std::fs::write(folder.path().join("two"), "").unwrap();
        posse.resume_map(map.id, true).await?;
        posse.wait(map.id).await?;
        assert!(posse.items(map.id, 1, 1).await?[0].status.passed());
        Ok(())
    });
}

struct Stopped;

impl Clock for Stopped {
    fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000)
    }
}

#[test]
fn it_watches_a_command_and_schedules_by_its_own_clock() {
    run(async |folder| {
        let posse = builder(folder).clock(Stopped).build()?;
        let mut events = posse.subscribe(1000);
        let later = posse.schedule(Schedule::new("later", When::In("1h".into()), "say")).await?;
        assert_eq!(later.due_ms, Some(1_800_003_600_000));
        let watch = Monitor::new("disk", "echo noise; echo 90%; sleep 999").matching(r"\d%");
        posse.monitor(watch).await?;
        let heard = next(&mut events, |kind| match kind {
            EventKind::JobOutput { label, text } => Some((label.name, text)),
            _ => None,
        })
        .await;
        assert_eq!((&*heard.0, heard.1.lines().next()), ("disk", Some("90%")));

        posse.stop_job("disk").await?;
        let ending = next(&mut events, |kind| match kind {
            EventKind::JobEnded { ending, .. } => Some(ending),
            _ => None,
        })
        .await;
        assert_eq!(ending.event, JobEnd::Stopped);
        assert_eq!(posse.jobs().await?.len(), 1);
        Ok(())
    });
}

#[test]
fn its_budget_and_its_schema_hold() {
    run(async |folder| {
        let mut budget = Budget::default();
        budget.turns = Some(1);
        let posse = builder(folder).budget(budget).build()?;
        posse.prompt("say first").await?;
        let second = posse.prompt("say second").await;
        assert!(!second.is_ok_and(|outcome| outcome.status == Status::Completed));
        assert_eq!(posse.usage().await?.tokens(), 110);

        let schema = json!({"type": "object", "required": ["n"]});
        let posse = builder(folder).schema(schema).build()?;
        assert_eq!(posse.prompt(r#"say {"n":1}"#).await?.result, r#"{"n":1}"#);
        assert_ne!(posse.prompt("say no JSON").await?.status, Status::Completed);
        Ok(())
    });
}
