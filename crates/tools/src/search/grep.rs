//! The `grep` tool.

use std::io;

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use posse_core::{
    CallContext, Overlap, Prepared, Tool, ToolError, ToolSpec, async_trait, parameters_of,
    parse_declared_arguments, text,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Glob, RowKind, Rows, Search};
use crate::files::{Files, Found, Target};

const DESCRIPTION: &str =
    "Search files for a regular expression. Gives path:line:text. Obeys .gitignore.";
const MAX_CONTEXT_LINES: usize = 50;
const MAX_SHOWN_LINE_BYTES: usize = 500;
/// The search of a file fails at a line that is longer than this.
const MAX_LINE_BYTES: usize = 16 << 20;

/// The `grep` tool: the lines that match a regular expression.
#[derive(Clone, Debug)]
pub struct Grep(Files);

impl Grep {
    /// A tool that reaches any path but those that `files` hides.
    pub fn new(files: Files) -> Self {
        Self(files)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    pattern: String,
    #[schemars(description = "Default: the workspace")]
    path: Option<String>,
    #[schemars(description = "Only such files, as in *.rs")]
    glob: Option<String>,
    #[serde(default, alias = "ignore_case")]
    ignore_case: bool,
    #[serde(default)]
    #[schemars(description = "The pattern is plain text")]
    literal: bool,
    #[serde(default)]
    #[schemars(description = "Lines around each match")]
    context: usize,
    #[schemars(description = "Default 100")]
    limit: Option<usize>,
}

#[async_trait]
impl Tool for Grep {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("grep", DESCRIPTION, parameters_of::<Arguments>())
    }

    fn overlap(&self, _: &Map<String, Value>) -> Overlap {
        Overlap::Reads
    }

    async fn prepare(
        &self,
        arguments: Value,
        context: &CallContext,
    ) -> Result<Prepared, ToolError> {
        let given: Arguments = parse_declared_arguments(arguments)?;
        Search::prepare("grep", &self.0, given.path.clone(), context, move |search| {
            grep(search, &given)
        })
    }
}

fn matcher(given: &Arguments) -> Result<RegexMatcher, ToolError> {
    let mut builder = RegexMatcherBuilder::new();
    builder.case_insensitive(given.ignore_case).fixed_strings(given.literal).multi_line(true);
    builder.crlf(true).line_terminator(Some(b'\n')).build(&given.pattern).map_err(|error| {
        let cause = text::one_line(&error.to_string(), 400);
        ToolError::new(format!("The pattern cannot be used: {cause}. Correct it, or set literal."))
    })
}

fn grep(search: &Search, given: &Arguments) -> Result<String, ToolError> {
    let matcher = matcher(given)?;
    let glob = given.glob.as_deref().map(Glob::new).transpose()?;
    let around = given.context.min(MAX_CONTEXT_LINES);
    let mut searcher = SearcherBuilder::new()
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(MAX_LINE_BYTES))
        .before_context(around)
        .after_context(around)
        .build();
    let mut rows = Rows::new(given.limit, 100);
    let mut unsearched = Vec::new();
    let files =
        search.walk(None).filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    for entry in
        files.filter(|entry| glob.as_ref().is_none_or(|glob| glob.matches(entry.path(), search)))
    {
        let target = search.root.descendant(entry.into_path());
        let lines = Lines { target: &target, rows: &mut rows };
        let was_searched = match search.files.open(&target) {
            Ok(Found::File(file, _)) => searcher.search_file(&matcher, &file, lines).is_ok(),
            _ => false,
        };
        if !was_searched {
            unsearched.push(target.to_string());
        }
        if rows.overflowed {
            break;
        }
    }
    let found = rows.finish("No line matches.");
    let count = unsearched.len();
    let names = text::one_line(&unsearched.join(", "), 200);
    Ok(match count {
        0 => found,
        _ => format!(
            "{found}\n[Files that could not be searched: {count}. Each is shut, or has a line over 16 MiB: {names}]"
        ),
    })
}

/// Turns the lines that the searcher finds in one file into rows.
struct Lines<'a> {
    target: &'a Target,
    rows: &'a mut Rows,
}

impl Lines<'_> {
    fn push(&mut self, number: Option<u64>, kind: RowKind, line: &[u8]) -> bool {
        let line = String::from_utf8_lossy(line.trim_ascii_end());
        let target = self.target;
        let number = number.unwrap_or(0);
        let separator = if kind == RowKind::Match { ':' } else { '-' };
        let shown = text::head(&line, MAX_SHOWN_LINE_BYTES);
        let rest = match line.len() - shown.len() {
            0 => String::new(),
            missing => format!(" [{missing} more bytes]"),
        };
        self.rows.push(&format!("{target}{separator}{number}{separator}{shown}{rest}"), kind)
    }
}

impl Sink for Lines<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        Ok(self.push(found.line_number(), RowKind::Match, found.bytes()))
    }

    fn context(&mut self, _: &Searcher, near: &SinkContext<'_>) -> io::Result<bool> {
        Ok(self.push(near.line_number(), RowKind::Context, near.bytes()))
    }
}
