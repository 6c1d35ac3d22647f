//! `ctx.runtime` on posse's side: the permissions, the caps, and what needs no session.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::{Mutex, MutexGuard};
use posse_core::{AgentId, Contribution, Event, EventKind, NoticeKind, Placement, text};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::engine::{Answer, Scope, Services};
use crate::storage::Storage;
use crate::{Manifest, Operation, Origin, Surroundings};

/// How many tasks, steers and jobs an extension may start between two messages from the user.
const MAX_TURNS: u32 = 20;
/// How many requests to a model an extension may make between two messages from the user.
const MAX_COMPLETIONS: u32 = 100;
/// How many notices and events an extension may publish in one `NOTICE_PERIOD`.
const MAX_NOTICES: u32 = 200;
const NOTICE_PERIOD: Duration = Duration::from_secs(10);
const MAX_EVENT_BYTES: usize = 64 << 10;
const MAX_INSTRUCTIONS: usize = 32;
const MAX_LISTENED_NAMES: usize = 256;
const MAX_COMPLAINTS: usize = 50;
const MAX_IMAGES: usize = 5;
pub(crate) const MAX_PROMPT_BYTES: usize = 64 << 10;

/// Answers the requests of one extension.
pub(crate) struct Api {
    pub key: String,
    pub manifest: OnceLock<Manifest>,
    pub around: Arc<Surroundings>,
    storage: Storage,
    counts: Mutex<Counts>,
}

/// What an extension has used of its caps.
#[derive(Default)]
pub(crate) struct Counts {
    pub turns: u32,
    pub completions: u32,
    /// The instructions that wait for each agent's next request.
    pub instructions: HashMap<AgentId, Vec<Contribution>>,
    /// The names of the events that the extension listens to.
    pub listened: HashSet<String>,
    /// When the current period began, and how many notices and events it has had.
    notices: Option<(Instant, u32)>,
    /// The warnings that the user has been shown.
    pub complaints: HashSet<String>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
    #[serde(default)]
    data: Value,
}

#[derive(Deserialize)]
struct Instruction {
    text: String,
    #[serde(default)]
    priority: f64,
}

pub(crate) fn parse<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| text::one_line(&error.to_string(), 300))
}

impl Scope {
    fn agent(&self) -> AgentId {
        self.context.as_ref().map_or(AgentId::MAIN, |context| context.agent)
    }

    fn persona(&self) -> &str {
        self.context.as_ref().map_or("main", |context| &context.persona)
    }
}

impl Services for Api {
    fn ask(&self, scope: &Scope, name: &str, argument: Value) -> Answer {
        let notice = |kind, text: &str| self.notice(scope, kind, text);
        let done = match name {
            "context" => return Answer::Now(Ok(json!(self.context(scope, ())))),
            "log" => notice(NoticeKind::Log, argument.as_str().unwrap_or_default()),
            "toast" => notice(NoticeKind::Toast, argument.as_str().unwrap_or_default()),
            "instruct" => parse(argument).and_then(|instruction| self.instruct(scope, instruction)),
            "attach" => attach(scope, &argument),
            "listen" => parse(argument).and_then(|named| self.listen(named)),
            "emit" => parse(argument).and_then(|named| self.emit(scope, named)),
            "showArtifact" => parse(argument)
                .and_then(|Named { name, .. }| self.storage.artifact(&name))
                .and_then(|path| notice(NoticeKind::Artifact, &path.to_string_lossy())),
            _ if Storage::serves(name) => {
                let request = parse(json!({name: argument}));
                return Answer::Now(
                    request.and_then(|request| self.storage.serve(scope.persona(), request)),
                );
            }
            _ => {
                let operation = parse(json!({name: argument}));
                match operation.and_then(|operation| self.check_allowed(operation)) {
                    Ok(operation) => return self.operate(scope, operation),
                    Err(cause) => Err(cause),
                }
            }
        };
        Answer::Now(done.map(|()| Value::Null))
    }

    fn complain(&self, cause: &str) {
        let message = format!("the extension `{}`: {}", self.key, text::one_line(cause, 500));
        // Each warning is shown once, because a hook that fails usually fails every time.
        let complaints = &mut self.counts().complaints;
        if complaints.len() < MAX_COMPLAINTS && complaints.insert(message.clone()) {
            self.around.host.publish(Event::new(AgentId::MAIN, EventKind::Warning { message }));
        }
    }
}

impl Api {
    pub fn new(key: &str, storage: Storage, around: Arc<Surroundings>) -> Self {
        Self {
            key: key.to_owned(),
            manifest: OnceLock::new(),
            around,
            storage,
            counts: Mutex::default(),
        }
    }

    pub fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock()
    }

    /// The `ctx` for a call: the agent and the workspace, which every `ctx` has, and `fields`.
    pub fn context<'a>(
        &'a self,
        scope: &'a Scope,
        fields: impl Serialize + 'a,
    ) -> impl Serialize + 'a {
        #[derive(Serialize)]
        struct Agent<'a> {
            id: AgentId,
            persona: &'a str,
        }
        #[derive(Serialize)]
        struct Context<'a, F> {
            agent: Agent<'a>,
            workspace: Cow<'a, str>,
            #[serde(flatten)]
            fields: F,
        }
        let workspace =
            scope.context.as_ref().map_or(&*self.around.workspace, |context| &context.workspace);
        let agent = Agent { id: scope.agent(), persona: scope.persona() };
        Context { agent, workspace: workspace.to_string_lossy(), fields }
    }

    fn publish(&self, scope: &Scope, kind: EventKind) -> Result<(), String> {
        let mut counts = self.counts();
        counts.notices.take_if(|(since, _)| since.elapsed() > NOTICE_PERIOD);
        let (_, count) = counts.notices.get_or_insert((Instant::now(), 0));
        spend(count, MAX_NOTICES, "notices and events in 10 s")?;
        self.around.host.publish(Event::new(scope.agent(), kind));
        Ok(())
    }

    fn notice(&self, scope: &Scope, kind: NoticeKind, text: &str) -> Result<(), String> {
        self.publish(
            scope,
            EventKind::ExtensionNotice {
                extension: self.key.clone(),
                kind,
                text: text::head(text, 4000).to_owned(),
            },
        )
    }

    fn emit(&self, scope: &Scope, Named { name, data }: Named) -> Result<(), String> {
        if name.len() + data.to_string().len() > MAX_EVENT_BYTES {
            return Err("an event can carry 64 KiB".to_owned());
        }
        self.publish(scope, EventKind::ExtensionEvent { extension: self.key.clone(), name, data })
    }

    fn listen(&self, Named { name, .. }: Named) -> Result<(), String> {
        let mut counts = self.counts();
        if name.len() > 200
            || (counts.listened.len() == MAX_LISTENED_NAMES && !counts.listened.contains(&name))
        {
            return Err(format!(
                "an extension can listen to {MAX_LISTENED_NAMES} names of 200 bytes"
            ));
        }
        counts.listened.insert(name);
        self.around.host.listen();
        Ok(())
    }

    fn instruct(
        &self,
        scope: &Scope,
        Instruction { text, priority }: Instruction,
    ) -> Result<(), String> {
        let mut counts = self.counts();
        let waiting = counts.instructions.entry(scope.agent()).or_default();
        let waiting_bytes: usize = waiting.iter().map(|instruction| instruction.text.len()).sum();
        if waiting.len() == MAX_INSTRUCTIONS || waiting_bytes + text.len() > MAX_PROMPT_BYTES {
            return Err(format!(
                "one request takes {MAX_INSTRUCTIONS} instructions, of 64 KiB in all"
            ));
        }
        let mut instruction = Contribution::new(Placement::RequestEnd, text);
        instruction.priority = priority;
        waiting.push(instruction);
        Ok(())
    }

    /// Checks `operation` against the manifest's permissions, and counts it against its cap.
    fn check_allowed(&self, operation: Operation) -> Result<Operation, String> {
        let permissions = self.manifest.get().map_or(&[][..], |manifest| &manifest.permissions);
        match &operation {
            Operation::CallTool { name, .. }
                if !permissions.iter().any(|permitted| text::names_tool(permitted, name)) =>
            {
                return Err(format!(
                    "`{}` is not among the `permissions` of the extension's manifest",
                    text::one_line(name, 80)
                ));
            }
            Operation::CallTool { name, arguments } if starts_work(name, arguments) => {
                self.spend_turn()?
            }
            Operation::Spawn { .. } | Operation::Steer { .. } | Operation::Say { .. } => {
                self.spend_turn()?
            }
            Operation::Complete { .. } => spend(
                &mut self.counts().completions,
                MAX_COMPLETIONS,
                "requests to a model between two messages of the user's",
            )?,
            _ => {}
        }
        Ok(operation)
    }

    fn spend_turn(&self) -> Result<(), String> {
        spend(
            &mut self.counts().turns,
            MAX_TURNS,
            "tasks, steers and jobs between two messages of the user's",
        )
    }

    fn operate(&self, scope: &Scope, operation: Operation) -> Answer {
        let origin = Origin { extension: self.key.clone(), context: scope.context.clone() };
        let work = self.around.host.operate(origin, operation);
        let runtime = self.around.runtime.clone();
        Answer::Later(Box::new(move |respond| {
            runtime.spawn(async { respond(work.await) });
        }))
    }
}

fn starts_work(tool: &str, arguments: &Value) -> bool {
    match tool {
        "subagent" | "steer_subagent" => true,
        "agents" | "jobs" => matches!(
            arguments["action"].as_str(),
            Some("spawn" | "send" | "map" | "monitor" | "schedule")
        ),
        _ => false,
    }
}

fn spend(count: &mut u32, limit: u32, what: &str) -> Result<(), String> {
    if *count >= limit {
        return Err(format!("an extension gets {limit} {what}"));
    }
    *count += 1;
    Ok(())
}

fn attach(scope: &Scope, image: &Value) -> Result<(), String> {
    let images = scope.images.as_ref().ok_or(
        "an image goes with a tool's result, so attach it in `executeTool` or `onAfterToolResult`",
    )?;
    let mut images = images.lock();
    if images.len() == MAX_IMAGES {
        return Err(format!("a result takes {MAX_IMAGES} images"));
    }
    let bytes = BASE64_STANDARD
        .decode(image["base64"].as_str().unwrap_or_default())
        .map_err(|error| error.to_string())?;
    let image =
        posse_tools::fit_image(&bytes).map_err(|error| format!("it is no image: {error}"))?;
    images.push(image);
    Ok(())
}
