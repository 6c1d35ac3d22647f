//! What the session does for each request of a client.

use posse_core::{AgentId, Limits};
use posse_gate::Mode;
use posse_protocol::{AgentTypeInfo, Excerpt, Request, Response};
use posse_registry::State;

use super::snapshot;
use crate::error::Error;
use crate::extensions;
use crate::handle::Posse;

pub(super) async fn carry_out(posse: Posse, request: Request) -> Result<Response, Error> {
    let extensions = &posse.session.agent_factory.extensions;
    Ok(match request {
        Request::Tell { message } => Response::Tell(posse.tell(message).await?),
        Request::Attach { path } => Response::Attach(posse.attach(&path).await?),
        Request::Commands {} => Response::Commands(posse.commands()),
        Request::Expand { line, reader } => Response::Expand(posse.expand(&line, reader).await?),
        Request::GoOn {} => Response::GoOn(posse.go_on(None).await?),
        Request::Steer { agent, text } => {
            posse.steer(agent, text).await?;
            Response::Steer(())
        }
        Request::Compact {} => {
            posse.compact().await?;
            Response::Compact(())
        }
        Request::Wait { agent } => Response::Wait(posse.wait(agent).await?),
        Request::Answer { question, answer } => {
            Response::Answer(posse.registry.answer(question, answer).await?)
        }

        Request::StartMap { map, each } => Response::StartMap(posse.map(*map, *each).await?.id),
        Request::ResumeMap { map, retries } => {
            posse.resume_map(map, retries).await?;
            Response::ResumeMap(())
        }
        Request::StartWorkflow { start } => {
            Response::StartWorkflow(posse.start_workflow(*start).await?)
        }
        Request::RerunWorkflow { workflow, rerun } => {
            Response::RerunWorkflow(posse.rerun_workflow(workflow, *rerun).await?)
        }
        Request::RetryItem { map, index, advice } => {
            Response::RetryItem(posse.registry.retry_item(map, index, advice).await?)
        }
        Request::LimitItems { count } => {
            posse.registry.limit_items(count);
            Response::LimitItems(())
        }
        Request::ChangeChecks { map, check, final_check } => {
            Response::ChangeChecks(posse.change_checks(map, check, final_check).await?)
        }

        Request::Stop { agent } => Response::Stop(posse.stop(agent).await?),
        Request::StopJob { job } => Response::StopJob(posse.stop_job(job).await?),
        Request::StopAll { cause } => Response::StopAll(posse.stop_all(&cause).await?),
        Request::StopEverything { cause } => {
            Response::StopEverything(posse.stop_everything(&cause).await?)
        }
        Request::ShutDown {} => {
            posse.shut_down().await;
            Response::ShutDown(())
        }

        Request::Snapshot {} => {
            Response::Snapshot(Box::new(posse.registry.look(snapshot::describer(&posse)).await?))
        }
        Request::Transcript { agent, after, limit } => {
            let read = posse.registry.excerpt(agent, after, u64::MAX, limit).await?;
            Response::Transcript(Excerpt { messages: read.messages, last_seq: read.last_seq })
        }
        Request::History { until, limit } => {
            let read = posse.registry.excerpt(AgentId::MAIN, 0, until, limit).await?;
            Response::History(read.messages)
        }
        Request::Items { map, offset, limit } => {
            Response::Items(posse.items(map, offset, limit).await?)
        }
        Request::ItemStatuses { map } => Response::ItemStatuses(
            posse.registry.look(move |state| state.items(map).collect()).await?,
        ),
        Request::ItemCosts {} => {
            Response::ItemCosts(posse.registry.look(snapshot::item_costs).await?)
        }
        Request::Diff { agent } => Response::Diff(posse.registry.diff(agent).await?),
        Request::IsSuspended {} => Response::IsSuspended(posse.registry.is_suspended().await?),
        Request::Jobs {} => Response::Jobs(posse.jobs().await?),
        Request::AgentTypes {} => Response::AgentTypes(agent_types(&posse)),

        Request::Changes { extent } => Response::Changes(posse.changes(extent).await?),
        Request::Restore { direction, on_collision } => {
            Response::Restore(posse.restore(direction, on_collision).await?)
        }
        Request::EarlierPrompts {} => Response::EarlierPrompts(posse.earlier_prompts().await?),
        Request::Collisions { task } => Response::Collisions(posse.collisions(task).await?),
        Request::Rewind { task, what, on_collision } => {
            Response::Rewind(posse.rewind(task, what, on_collision).await?)
        }
        Request::Fork {} => Response::Fork(posse.fork().await?),

        Request::Context {} => Response::Context(posse.context().await?),
        Request::Rules {} => Response::Rules(posse.rules()?),
        Request::RemoveRule { text } => Response::RemoveRule(posse.remove_rule(&text)?),
        Request::Servers {} => Response::Servers(posse.servers().await?),
        Request::Thinking {} => Response::Thinking(posse.session.agent_factory.default_thinking()),
        Request::SetThinking { level } => Response::SetThinking(posse.set_thinking(level).await?),
        Request::SetModel { name } => {
            posse.set_model(&name).await?;
            Response::SetModel(posse.model().id)
        }
        Request::SetMode { mode } => {
            posse.set_mode(mode).await?;
            Response::SetMode(posse.sandbox_obstacle().filter(|_| mode == Mode::Auto))
        }
        Request::SetLimits { limits } => Response::SetLimits(posse.set_limits(limits).await?),
        Request::SaveLimits { limits } => Response::SaveLimits(save_limits(&posse, limits).await?),

        Request::RunCommand { line } => Response::RunCommand(posse.run_command(&line).await?),
        Request::Tools {} => Response::Tools(posse.tools()),
        Request::CallTool { name, arguments } => {
            Response::CallTool(posse.call(&name, arguments).await)
        }

        Request::Extensions {} => Response::Extensions(extensions::describe(extensions).await),
        Request::Footer { key, width } => {
            Response::Footer(extensions::find(extensions, &key)?.footer(width).await)
        }
        Request::Overlay { key, size, pressed } => {
            let extension = extensions::find(extensions, &key)?;
            Response::Overlay(extension.overlay(size, pressed.as_deref()).await)
        }
        Request::ExtensionChanged { key } => {
            extensions::find(extensions, &key)?.changed().await;
            Response::ExtensionChanged(())
        }
    })
}

fn agent_types(posse: &Posse) -> Vec<AgentTypeInfo> {
    let types = posse.agent_types();
    let enabled = types.types.iter().filter(|agent_type| agent_type.enabled);
    let describe = |agent_type: &posse_config::AgentType| AgentTypeInfo {
        name: agent_type.name.clone(),
        description: agent_type.description.clone(),
    };
    enabled.map(describe).collect()
}

/// If the limits cannot be saved, they hold for this session all the same.
async fn save_limits(posse: &Posse, limits: Limits) -> Result<(), Error> {
    limits.check().map_err(Error::Config)?;
    let before = posse.registry.look(State::limits).await?;
    let saved = posse_config::save_limits(posse.workspace(), before, limits);
    posse.registry.set_limits(limits, saved.is_ok()).await?;
    saved.map_err(Error::config)
}
