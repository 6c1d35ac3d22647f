//! A tool that an extension offers.

use std::sync::Arc;

use parking_lot::Mutex;
use posse_core::{
    Action, CallContext, Prepared, Tool, ToolError, ToolOutput, ToolSpec, async_trait, text,
};
use posse_protocol::Labels;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::engine::Scope;
use crate::manifest::is_plain_name;
use crate::{Extension, Manifest};

const MAX_TOOLS: usize = 64;
/// The longest that every provider takes.
const MAX_NAME_BYTES: usize = 64;
const MAX_DECLARATION_BYTES: usize = 16 << 10;
const MAX_RESULT_BYTES: usize = 50_000;

/// One entry of `getTools()`.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Declared {
    pub name: String,
    #[serde(default)]
    description: String,
    #[serde(default)]
    parameters: Map<String, Value>,
    #[serde(default)]
    pub display_labels: Labels,
}

/// Those of `all` that no provider would refuse a whole request for.
pub(crate) fn usable(
    all: Vec<Declared>,
    manifest: &Manifest,
    complain: impl Fn(&str),
) -> Vec<Declared> {
    let mut kept = Vec::new();
    for declared in all {
        let fault = if !manifest.has("executeTool") {
            "there is no `executeTool`"
        } else if !is_plain_name(&declared.name)
            || manifest.key.len() + "__".len() + declared.name.len() > MAX_NAME_BYTES
        {
            "its name must be letters, digits, `-` and `_`, and with the key at most 64 of them"
        } else if declared.parameters.get("type").is_some_and(|kind| kind != "object") {
            "its `parameters` must be the schema of an object"
        } else if kept.len() == MAX_TOOLS
            || declared.description.len() + json!(declared.parameters).to_string().len()
                > MAX_DECLARATION_BYTES
        {
            "an extension can have 64 tools, each described in 16 KiB"
        } else {
            kept.push(declared);
            continue;
        };
        complain(&format!(
            "the tool `{}` is left out: {fault}",
            text::one_line(&declared.name, 80)
        ));
    }
    kept
}

pub(crate) struct ExtensionTool {
    pub extension: Arc<Extension>,
    pub declared: Declared,
}

#[async_trait]
impl Tool for ExtensionTool {
    fn spec(&self) -> ToolSpec {
        let Declared { name, description, mut parameters, .. } = self.declared.clone();
        parameters.insert("type".to_owned(), "object".into());
        parameters.entry("properties").or_insert(json!({}));
        ToolSpec::new(format!("{}__{name}", self.extension.api.key), description, parameters.into())
    }

    fn takes_blanks(&self) -> bool {
        true
    }

    async fn prepare(
        &self,
        arguments: Value,
        context: &CallContext,
    ) -> Result<Prepared, ToolError> {
        let (extension, name, context) =
            (self.extension.clone(), self.declared.name.clone(), context.clone());
        Ok(Prepared::new(
            Action::Other { summary: format!("{arguments:#}") },
            move |_| async move {
                let (images, cancel) = (Arc::new(Mutex::default()), context.cancel.clone());
                let scope = Scope { context: Some(context), images: Some(images.clone()) };
                let called = extension.call(
                    "executeTool",
                    scope,
                    json!({"tool": {"name": name, "arguments": arguments}}),
                );
                let called = cancel
                    .run_until_cancelled(called)
                    .await
                    .ok_or_else(|| ToolError::new("Interrupted: its effect is unknown."))?;
                let whole = match called
                    .map_err(|cause| ToolError::new(text::head(&cause, MAX_RESULT_BYTES)))?
                {
                    Value::String(text) => text,
                    Value::Null => "Done.".to_owned(),
                    other => other.to_string(),
                };
                let mut output = ToolOutput::from(text::cut_result(&whole, MAX_RESULT_BYTES));
                output.images.append(&mut images.lock());
                Ok(output)
            },
        ))
    }
}
