//! The `ls` tool.

use posse_core::{
    CallContext, Overlap, Prepared, Tool, ToolError, ToolSpec, async_trait, parameters_of,
    parse_declared_arguments,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{RowKind, Rows, Search, type_suffix};
use crate::files::{Files, shown};

const DESCRIPTION: &str =
    "List a folder, with / after folders and @ after links. Obeys .gitignore.";

/// The `ls` tool: a folder's entries.
#[derive(Clone, Debug)]
pub struct Ls(Files);

impl Ls {
    /// A tool that reaches any path but those that `files` hides.
    pub fn new(files: Files) -> Self {
        Self(files)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    #[schemars(description = "Default: the workspace")]
    path: Option<String>,
    #[schemars(description = "Default 500")]
    limit: Option<usize>,
}

#[async_trait]
impl Tool for Ls {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("ls", DESCRIPTION, parameters_of::<Arguments>())
    }

    fn overlap(&self, _: &Map<String, Value>) -> Overlap {
        Overlap::Reads
    }

    async fn prepare(
        &self,
        arguments: Value,
        context: &CallContext,
    ) -> Result<Prepared, ToolError> {
        let Arguments { path, limit } = parse_declared_arguments(arguments)?;
        Search::prepare("ls", &self.0, path, context, move |search| {
            let mut rows = Rows::new(limit, 500);
            for entry in search.walk(Some(1)) {
                let suffix = type_suffix(&entry);
                // The root is listed only if it is not a folder.
                if entry.depth() == 0 && suffix == "/" {
                    continue;
                }
                if !rows.push(&(shown(entry.file_name()) + suffix), RowKind::Match) {
                    break;
                }
            }
            Ok(rows.finish("The folder is empty, or all of it is ignored."))
        })
    }
}
