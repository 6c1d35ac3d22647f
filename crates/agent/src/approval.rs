//! Approval for what an agent's task does without a tool: a workflow's gate command, or its merge.

use posse_core::{Action, CallContext, Link, Permit, Prepared, ToolOutput};

use crate::dispatcher::{CallFailure, PlannedCall};
use crate::{Authority, Dispatcher, Kit, TurnLoop};

impl TurnLoop {
    /// The dispatcher of an agent that the user knows as `name`.
    pub(crate) fn dispatcher<'a>(
        &'a self,
        kit: &'a Kit,
        context: &'a CallContext,
        name: &'a str,
        link: Option<&'a dyn Link>,
    ) -> Dispatcher<'a> {
        Dispatcher { shared: self, kit, context, authority: Authority::Agent, name, link }
    }
}

impl Dispatcher<'_> {
    /// The gate's decision on `action`, or `None` if the user would be asked.
    pub(crate) fn decide_unasked(
        &self,
        tool: &str,
        action: &Action,
    ) -> Option<Result<Permit, String>> {
        Some(self.judge(tool, &planned(action))?.map_err(for_a_person))
    }

    /// The gate's decision on `action`, for which it may ask the user.
    pub(crate) async fn decide(&self, tool: &str, action: &Action) -> Result<Permit, String> {
        match self.decide_unasked(tool, action) {
            Some(decided) => decided,
            None => self.ask(tool, &planned(action)).await.map_err(for_a_person),
        }
    }
}

/// A refusal ends the task, so no model reads it.
fn for_a_person(failure: CallFailure) -> String {
    posse_gate::without_advice(&failure.message).to_owned()
}

/// The caller carries the action out, so the call itself does nothing.
fn planned(action: &Action) -> PlannedCall {
    let prepared = Prepared::new(action.clone(), |_| async { Ok(ToolOutput::from(String::new())) });
    PlannedCall { prepared, ruling: Default::default() }
}
