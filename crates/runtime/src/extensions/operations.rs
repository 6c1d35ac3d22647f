//! What a session does for an extension.

use std::sync::Arc;

use posse_agent::{Authority, Dispatcher, Kit};
use posse_core::{
    AgentId, CallStatus, Event, EventKind, Hooks, Lane, Message, Model, NoticeKind, SpawnRequest,
    ToolCall, tags,
};
use posse_extensions::{Operation, Origin};
use serde_json::{Value, json};

use crate::Posse;
use crate::agent_factory::is_extra;
use crate::session::Session;

const DEFAULT_MESSAGE_LIMIT: usize = 100;
const WAITS_FOR_ITSELF: &str = "that would wait for the agent that is waiting for this very call";

type OperationResult<T = Value> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub(super) async fn carry_out(
    posse: &Posse,
    origin: Origin,
    operation: Operation,
) -> OperationResult {
    let caller = origin.context.as_ref().map_or(AgentId::MAIN, |context| context.agent);
    Ok(match operation {
        Operation::CallTool { name, arguments } => {
            call_tool(posse, origin, ToolCall::new("", name, &arguments.to_string())).await?
        }
        Operation::Messages { limit } => {
            let last = |all: &[Message]| {
                all[all.len().saturating_sub(limit.unwrap_or(DEFAULT_MESSAGE_LIMIT))..]
                    .iter()
                    .map(message)
                    .collect()
            };
            match posse.session.runner.task_view(caller) {
                Some(view) => last(&view.messages()),
                None => last(&posse.transcript(caller).await?),
            }
        }
        Operation::Complete { prompt, system, model } => {
            let control = origin
                .context
                .and_then(|context| context.control)
                .unwrap_or_else(|| posse.registry.control());
            let system = system.as_deref().unwrap_or("Reply with only what is asked for.");
            posse_agent::ask_aside(
                find_model(posse, model.as_deref())?,
                &*control,
                &posse.session.traffic,
                system,
                &prompt,
            )
            .await?
            .into()
        }
        Operation::Spawn { task, name, r#type, model, max_turns, isolation, schema } => {
            let mut request = SpawnRequest::new(name.unwrap_or(origin.extension), task);
            if let Some(name) = model {
                request.model = Some(find_model(posse, Some(&name))?.info().id.clone());
            }
            request.agent_type = r#type;
            request.max_turns = max_turns;
            request.isolation = isolation;
            request.schema = schema;
            // The agent runs in the background, where the cap applies. The foreground has no cap,
            // because a caller that waits there starts nothing more.
            request.background = Some(true);
            json!(posse.spawn(request).await?)
        }
        Operation::Steer { agent, message } => {
            let message = with_attribution(&origin, &message);
            posse.registry.control().send(&agent, message, Lane::Background).await?;
            Value::Null
        }
        Operation::Stop { agent } => posse.stop(agent).await?.into(),
        Operation::Get { agent } => {
            let report = posse.get(agent).await?;
            let mut agent = json!(report.agent);
            agent["outcome"] = json!(report.outcome);
            agent
        }
        Operation::List {} => json!(posse.list().await?),
        Operation::Wait { agent }
            if origin.context.is_some() && posse.get(&agent).await?.agent.id == caller =>
        {
            return Err(WAITS_FOR_ITSELF.into());
        }
        Operation::WaitAll {} if caller != AgentId::MAIN => return Err(WAITS_FOR_ITSELF.into()),
        Operation::Wait { agent } => json!(posse.wait(agent).await?),
        Operation::WaitAll {} => json!(posse.wait_all().await?),
        Operation::Jobs {} => json!(posse.jobs().await?),
        Operation::StopJob { job } => posse.stop_job(job).await?.into(),
        Operation::Say { text, silent, steers } => {
            let visibility = if silent { Visibility::Silent } else { Visibility::Shown };
            let delivery = if steers { Delivery::Steer } else { Delivery::Queue };
            say(posse, &origin, text, visibility, delivery).await?.into()
        }
        Operation::EmergencyStop {} => posse
            .stop_everything(&format!("the extension `{}` stopped everything", origin.extension))
            .await?
            .into(),
    })
}

fn hooks_of(posse: &Posse, key: &str) -> Option<Arc<dyn Hooks>> {
    let loaded = posse.session.agent_factory.extensions.loaded();
    loaded
        .iter()
        .find(|extension| extension.manifest().key == key)
        .map(|extension| extension.clone() as _)
}

/// Finds a model of the session's provider. An extension must not send the user's data to a
/// provider that the user did not choose.
fn find_model(posse: &Posse, name: Option<&str>) -> OperationResult<Arc<dyn Model>> {
    let models = &posse.session.roster.models;
    let provider = posse.model().provider().to_owned();
    let model = name.map_or_else(|| Ok(models.main()), |name| models.find(name))?;
    if model.info().provider() != provider {
        return Err(format!("an extension can use only the models of {provider}").into());
    }
    Ok(model)
}

fn with_attribution(origin: &Origin, text: &str) -> String {
    format!(
        "{}\n\n{}",
        tags::escape_body(text),
        tags::notice(&format!("This comes from the user's extension `{}`.", origin.extension))
    )
}

/// Whether the user and the hooks see an extension's message to the main agent.
#[derive(PartialEq)]
enum Visibility {
    Shown,
    Silent,
}

/// Whether an extension's message steers the main agent's task, or becomes its next task.
#[derive(PartialEq)]
enum Delivery {
    Steer,
    Queue,
}

async fn say(
    posse: &Posse,
    origin: &Origin,
    text: String,
    visibility: Visibility,
    delivery: Delivery,
) -> OperationResult<()> {
    if text.trim().is_empty() {
        return Err("the text is empty".into());
    }
    let text = if visibility == Visibility::Silent {
        with_attribution(origin, &text)
    } else {
        let text =
            posse.run_message_hooks(text, hooks_of(posse, &origin.extension).as_ref()).await?;
        let notice = EventKind::ExtensionNotice {
            extension: origin.extension.clone(),
            kind: NoticeKind::Message,
            text: text.clone(),
        };
        posse.registry.publish(Event::new(AgentId::MAIN, notice));
        tags::escape_body(&text)
    };
    // A session for a single task is always steered, as it would end before a second task began.
    let outcome = if delivery == Delivery::Steer || posse.session.is_single_task {
        posse.registry.go_on(Some(text))
    } else {
        posse.registry.prompt(text)
    };
    // The message is sent already, and the extension does not wait for the task's end.
    drop(outcome);
    Ok(())
}

async fn call_tool(posse: &Posse, origin: Origin, call: ToolCall) -> OperationResult {
    let Session { runner, agent_factory, .. } = &*posse.session;
    let (kit, mut context) = match origin.context {
        Some(context) => (
            runner.task_view(context.agent).ok_or("the agent's task has ended")?.kit.clone(),
            context,
        ),
        None => {
            let kit = agent_factory.main_kit()?;
            let context = runner.context(AgentId::MAIN, &kit, Authority::Agent);
            (kit, context)
        }
    };
    // The context's control may belong to one call, and would answer a second call from its receipt.
    let view = runner.task_view(context.agent).filter(|_| context.control.is_some());
    context.control = Some(view.map_or_else(|| posse.registry.control(), |view| view.control()));
    context.takes_images = true;
    // The main agent lacks the extra tools only to keep its requests short, so an extension may
    // call them.
    let mut tools = agent_factory.tools.filter(is_extra);
    tools.add_all(&kit.tools);
    // Two extensions that answer each call with a call would set each other off without end.
    context.within.push(origin.extension.clone());
    let skipped: Vec<_> = context.within.iter().filter_map(|key| hooks_of(posse, key)).collect();
    let hooks = kit
        .hooks
        .iter()
        .filter(|hooks| !skipped.iter().any(|own| Arc::ptr_eq(own, hooks)))
        .cloned()
        .collect();
    let kit = Kit { tools: Arc::new(tools), hooks, ..kit };
    let task = runner.task_view(context.agent);
    let dispatcher = Dispatcher {
        shared: runner,
        kit: &kit,
        context: &context,
        authority: Authority::Agent,
        name: &format!("extension {}", origin.extension),
        link: task.as_ref().map(|task| task.link()),
    };
    let result = dispatcher.call(&call).await;
    let images: Vec<_> = result
        .images
        .iter()
        .map(|image| json!({"mediaType": image.media_type, "base64": image.base64}))
        .collect();
    Ok(json!({
        "output": result.output,
        "failed": result.status != CallStatus::Ok,
        "refused": result.status == CallStatus::Refused,
        "images": images,
    }))
}

fn message(message: &Message) -> Value {
    match message {
        Message::Assistant(reply) => {
            let describe = |call: &ToolCall| json!({"id": call.id, "name": call.name, "arguments": call.arguments.to_value()});
            let calls: Vec<_> = reply.calls.iter().map(describe).collect();
            json!({"role": "assistant", "text": reply.text, "calls": calls})
        }
        Message::Tool(result) => json!({"role": "tool", "text": result.output}),
        Message::User(text) => json!({"role": "user", "text": text}),
        Message::Images(images) => {
            let text = format!("[{}]", posse_core::text::counted(images.len(), "image"));
            json!({"role": "user", "text": text})
        }
        _ => Value::Null,
    }
}
