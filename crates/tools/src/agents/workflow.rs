//! The `agents` tool on a workflow: its guide, a start, and another run.

use posse_core::workflow::{Rerun, ScriptSource, Workflows};
use posse_core::{Action, CallContext, Lane, Prepared, ToolError, ToolOutput, tags};
use serde_json::Value;

use super::Arguments;
use super::caller::{CallerKind, control_of};
use super::operations::report_or_wait;
use super::report::refusal;

/// The script's agents and gate commands are each judged when they act, so the start asks nobody.
pub(super) async fn plan(
    workflows: &dyn Workflows,
    given: Arguments,
    caller: CallerKind,
    context: &CallContext,
) -> Result<Prepared, ToolError> {
    let unless_blank = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
    let earlier = unless_blank(given.agent);
    // A model that runs a workflow again may repeat its name, which need not be a saved one's.
    let name = unless_blank(given.name).filter(|_| earlier.is_none());
    let source = unless_blank(given.path)
        .map(|path| ScriptSource::File(path.into()))
        .or(unless_blank(given.script).map(ScriptSource::Text))
        .or(name.map(ScriptSource::Saved));
    let args = given.args.map(args_as_json);
    let mut workflow = None;
    if let Some(source) = source {
        let prepared = workflows.prepare(source, args.clone()).await;
        workflow = Some(prepared.map_err(|cause| {
            let cause = tags::escape_body(&cause);
            ToolError::new(format!("Not done: {cause}. For the guide, give only the action."))
        })?);
    }
    let control = control_of(context)?;
    let starter = control.clone();
    let start: Box<dyn FnOnce() -> _ + Send + Sync> = match (earlier, workflow) {
        (Some(earlier), workflow) => {
            let script = workflow.map(|workflow| workflow.script);
            Box::new(move || {
                starter.rerun_workflow(&earlier, Rerun { script, args, retries: true })
            })
        }
        (None, Some(workflow)) => Box::new(move || starter.workflow(workflow)),
        (None, None) => {
            let guide = workflows.guide().await;
            return Ok(Prepared::new(Action::Internal, |_| async { Ok(ToolOutput::from(guide)) }));
        }
    };
    let lane = if given.background == Some(false) { Lane::Foreground } else { Lane::Background };
    let cancel = context.cancel.clone();
    Ok(Prepared::new(Action::Internal, move |_| {
        let started = start();
        async move {
            let started = started.await.map_err(refusal)?;
            let reporting = report_or_wait(&*control, caller, &started, lane);
            let reported = cancel.run_until_cancelled(reporting).await;
            reported
                .ok_or_else(|| ToolError::new("Interrupted. The workflow goes on."))?
                .map_err(refusal)
        }
    }))
}

/// Models often send an object or an array as a string of JSON. Any other string stays a string.
fn args_as_json(args: Value) -> String {
    let decoded = args.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    decoded.filter(|value| value.is_object() || value.is_array()).unwrap_or(args).to_string()
}
