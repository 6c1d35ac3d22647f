//! The built-in tools of an agent that works on a worker.
//!
//! A call is always planned here, so the gate and the hooks judge it as they do at home. `bash` then
//! runs on the worker. The file tools use the worktree here, which has the same files and needs no
//! round trip. Only `read` goes to the worker for a file that is not here, such as an ignored one.

use std::path::Path;
use std::sync::Arc;

use posse_core::{
    Action, BuiltInTool, CallContext, Overlap, Prepared, Relocation, Tool, ToolError, ToolOutput,
    ToolSpec, async_trait,
};
use serde_json::{Map, Value};

use super::Workers;
use super::remote_agent::{Finished, RemoteAgent};
use crate::messages::{Bounds, Failure, Outcome, Work};

const LOST: &str = "The call was interrupted, as its worker was lost. Your files are as they were \
    before it, but any other effect is unknown. Check before you repeat it.";
const MOVED: &str = "[You have moved to another worker. Your files came along, but ignored files \
    and background processes did not.]";

struct RemoteTool {
    workers: Arc<Workers>,
    local: Arc<dyn Tool>,
    kind: BuiltInTool,
}

pub(super) fn adapt(workers: Arc<Workers>, local: Arc<dyn Tool>) -> Arc<dyn Tool> {
    use BuiltInTool::*;
    match BuiltInTool::named(&local.spec().name) {
        Some(kind @ (Bash | Read | Edit | Write | Grep | Find | Ls)) => {
            Arc::new(RemoteTool { workers, local, kind })
        }
        _ => local,
    }
}

#[async_trait]
impl Tool for RemoteTool {
    fn spec(&self) -> ToolSpec {
        self.local.spec()
    }

    fn overlap(&self, arguments: &Map<String, Value>) -> Overlap {
        self.local.overlap(arguments)
    }

    fn is_repeatable(&self, arguments: &Map<String, Value>) -> bool {
        self.local.is_repeatable(arguments)
    }

    async fn collect(&self, context: &CallContext) -> Option<Result<ToolOutput, ToolError>> {
        let remote =
            self.workers.agent(context.agent).filter(|_| self.kind == BuiltInTool::Bash)?;
        let finished = remote.collect(&remote.id_of(context.place)).await?;
        Some(output_of(Ok(finished), &remote, context))
    }

    async fn prepare(
        &self,
        arguments: Value,
        context: &CallContext,
    ) -> Result<Prepared, ToolError> {
        let Some(remote) = self.workers.agent(context.agent) else {
            return self.local.prepare(arguments, context).await;
        };
        if self.kind == BuiltInTool::Bash {
            return self.prepare_command(remote, arguments, context).await;
        }
        remote.catch_up().await;
        let path = arguments["path"].as_str().map(|path| context.workspace.join(path));
        let may_change = matches!(self.kind, BuiltInTool::Edit | BuiltInTool::Write);
        if let Some(path) =
            path.filter(|path| self.kind != BuiltInTool::Read && (may_change || !path.exists()))
            && remote.ignores(&path).await
        {
            return Err(ToolError::new(
                "git ignores that path, so it exists only on the worker. Use a command.",
            ));
        }
        let prepared = self.local.prepare(arguments.clone(), context).await?;
        let is_elsewhere = matches!(prepared.action(), Action::Read { path } if !path.exists());
        if self.kind != BuiltInTool::Read || !is_elsewhere {
            return Ok(prepared);
        }
        let context = context.clone();
        Ok(Prepared::new(prepared.action().clone(), move |_| async move {
            let takes_images = context.takes_images;
            let work = |paths: &Relocation| Work::Read {
                arguments: relocated(&arguments, paths),
                takes_images,
            };
            let finished = remote.call(&remote.id_of(None), work, &context.cancel).await;
            output_of(finished, &remote, &context)
        }))
    }
}

impl RemoteTool {
    async fn prepare_command(
        &self,
        remote: Arc<RemoteAgent>,
        arguments: Value,
        context: &CallContext,
    ) -> Result<Prepared, ToolError> {
        // The folder may exist only on the worker, which then checks it.
        let mut checkable = arguments.clone();
        let is_missing = |folder: &str| !context.workspace.join(folder).exists();
        if let Some(fields) = checkable.as_object_mut()
            && fields.get("workdir").and_then(Value::as_str).is_some_and(is_missing)
        {
            fields.remove("workdir");
        }
        let action = self.local.prepare(checkable, context).await?.action().clone();
        let context = context.clone();
        Ok(Prepared::new(action, move |permit| async move {
            let bounds = Bounds::of(&permit);
            let work = |paths: &Relocation| Work::Bash {
                arguments: relocated(&arguments, paths),
                bounds: bounds.clone(),
            };
            let finished = remote.call(&remote.id_of(context.place), work, &context.cancel).await;
            output_of(finished, &remote, &context)
        }))
    }
}

fn relocated(arguments: &Value, paths: &Relocation) -> Value {
    let mut arguments = arguments.clone();
    for value in arguments.as_object_mut().into_iter().flat_map(Map::values_mut) {
        if let Value::String(text) = value {
            *text = paths.text(text);
        }
    }
    arguments
}

fn output_of(
    finished: Result<Finished, Failure>,
    remote: &RemoteAgent,
    context: &CallContext,
) -> Result<ToolOutput, ToolError> {
    let Finished { outcome, to_session, .. } = finished.map_err(|failure| match failure {
        Failure::Gone => ToolError::new("Interrupted before the call started."),
        Failure::Lost => ToolError::new(LOST),
        Failure::Failed(cause) => ToolError::new(format!("The call failed on its worker: {cause}")),
    })?;
    let Outcome::Tool { result, images, read } = outcome else {
        return Err(ToolError::new("The worker's reply is not valid."));
    };
    // A link on the worker may have led to another file than the one that the gate has judged.
    let is_denied = |path: &Path| {
        let here = to_session.path(path);
        here.starts_with(&context.workspace) && !(context.may_read)("read", &here)
    };
    if read.as_deref().is_some_and(is_denied) {
        return Err(ToolError::new(
            "Refused: that path leads to a file that the rules keep from you.",
        ));
    }
    let moved = if remote.take_move() { format!("\n{MOVED}") } else { String::new() };
    let shown = |text: String| to_session.text(&text) + &moved;
    match result {
        Ok(text) => {
            let mut output = ToolOutput::from(shown(text));
            output.images = images;
            Ok(output)
        }
        Err(message) => Err(ToolError::new(shown(message))),
    }
}
