//! The `find` tool.

use posse_core::{
    CallContext, Overlap, Prepared, Tool, ToolError, ToolSpec, async_trait, parameters_of,
    parse_declared_arguments,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Glob, RowKind, Rows, Search, type_suffix};
use crate::files::Files;

const DESCRIPTION: &str =
    "Find files and folders by a glob, such as *.rs or src/**/test_*. Obeys .gitignore.";

/// The `find` tool: the paths that match a glob.
#[derive(Clone, Debug)]
pub struct Find(Files);

impl Find {
    /// A tool that reaches any path but those that `files` hides.
    pub fn new(files: Files) -> Self {
        Self(files)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    pattern: String,
    #[schemars(description = "Default: the workspace")]
    path: Option<String>,
    #[schemars(description = "Default 1000")]
    limit: Option<usize>,
}

#[async_trait]
impl Tool for Find {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("find", DESCRIPTION, parameters_of::<Arguments>())
    }

    fn overlap(&self, _: &Map<String, Value>) -> Overlap {
        Overlap::Reads
    }

    async fn prepare(
        &self,
        arguments: Value,
        context: &CallContext,
    ) -> Result<Prepared, ToolError> {
        let Arguments { pattern, path, limit } = parse_declared_arguments(arguments)?;
        let glob = Glob::new(&pattern)?;
        Search::prepare("find", &self.0, path, context, move |search| {
            let mut rows = Rows::new(limit, 1000);
            // The first entry is the root itself.
            let entries = search.walk(None).skip(1);
            for entry in entries.filter(|entry| glob.matches(entry.path(), search)) {
                let suffix = type_suffix(&entry);
                let path = search.root.descendant(entry.into_path());
                if !rows.push(&format!("{path}{suffix}"), RowKind::Match) {
                    break;
                }
            }
            Ok(rows.finish("No path matches."))
        })
    }
}
