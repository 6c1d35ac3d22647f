//! What an extension can reach of the task whose hook it is in, and the calls that it makes there.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use posse_core::{
    AgentId, Arguments, CallContext, CallStatus, Control, Link, Message, ToolCall, ToolResult,
};

use crate::caller::{Caller, Failure, catch_panic};
use crate::{Kit, TurnLoop, spell_out};

/// A task that has hooks, as it was when it last called one.
pub struct Desk {
    /// What its agent works with.
    pub kit: Kit,
    pub(crate) link: Arc<dyn Link>,
    pub(crate) messages: Mutex<Vec<Message>>,
}

impl Desk {
    /// The operations on its agent's children and jobs.
    pub fn control(&self) -> Arc<dyn Control> {
        self.link.control()
    }

    /// Its conversation, with what the journal does not have yet.
    pub fn messages(&self) -> MutexGuard<'_, Vec<Message>> {
        self.messages.lock()
    }
}

impl TurnLoop {
    /// The desk of `agent`, if that is at work.
    pub fn desk(&self, agent: AgentId) -> Option<Arc<Desk>> {
        self.desks().get(&agent).cloned()
    }

    /// Takes a call that is part of no conversation through the hooks and the gate, and runs it.
    /// A question calls its maker `name`.
    pub async fn call_aside(
        &self,
        name: &str,
        kit: &Kit,
        context: &CallContext,
        call: &ToolCall,
    ) -> ToolResult {
        let desk = self.desk(context.agent);
        let caller = Caller {
            shared: self,
            kit,
            context,
            name,
            link: desk.as_ref().map(|desk| &*desk.link),
        };
        let cleared = context.cancel.run_until_cancelled(async {
            let Arguments::Parsed(arguments) = &call.arguments else {
                return Err(Failure::failed("The arguments are not an object."));
            };
            let prepared = caller.prepare(call, arguments).await?;
            let permit = match caller.judge(&call.name, prepared.action()) {
                Some(decided) => decided?,
                None => caller.ask(&call.name, prepared.action()).await?,
            };
            Ok((prepared, permit))
        });
        let mut result = match cleared.await.unwrap_or_else(|| Err(Failure::not_run())) {
            Err(failure) => ToolResult::new(call, failure.status, failure.message),
            Ok((prepared, permit)) => {
                match catch_panic(async { prepared.run(permit).await }).await.map(spell_out) {
                    Ok(output) => {
                        let mut result = ToolResult::new(call, CallStatus::Ok, output.text);
                        result.images = output.images;
                        result
                    }
                    Err(error) => ToolResult::new(call, CallStatus::Failed, error.to_string()),
                }
            }
        };
        context.cancel.run_until_cancelled(caller.show_result(call, &mut result)).await;
        result
    }
}
