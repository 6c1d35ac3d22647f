//! Shows a call under the tool and parameter names that Claude Code's hook scripts expect.
//!
//! What a call does decides how it is shown, so a command is `Bash` whichever tool starts it.

use std::path::Path;

use posse_config::hooks::Matcher;
use posse_core::{Action, BuiltInTool, ToolCall};
use posse_gate::Call;
use serde_json::{Map, Value, json};

use super::merged_files::MergedFiles;

/// Each pair is a script's name for a parameter, and the tool's own.
type Names = &'static [(&'static str, &'static str)];

const COMMAND: Names = &[("command", "command")];
const READ: Names = &[("file_path", "path"), ("offset", "offset"), ("limit", "limit")];
const EDIT: Names = &[
    ("file_path", "path"),
    ("old_string", "old_string"),
    ("new_string", "new_string"),
    ("replace_all", "replace_all"),
];
const EDIT_AS_WRITE: Names = &[("file_path", "path"), ("content", "new_string")];
const WRITE: Names = &[("file_path", "path"), ("content", "content")];
const SEARCH: Names =
    &[("pattern", "pattern"), ("path", "path"), ("glob", "glob"), ("head_limit", "limit")];
const SPAWN: Names = &[
    ("prompt", "task"),
    ("description", "name"),
    ("subagent_type", "type"),
    ("model", "model"),
    ("run_in_background", "background"),
];

/// One tool call as a script sees it. A call of posse's may be several, as a merge is.
#[derive(Clone)]
pub(super) struct CallView {
    pub tool_name: String,
    pub input: Map<String, Value>,
    /// The tool and the action against which a hook's `if` is matched.
    ruled_as: String,
    action: Action,
    /// The parameters that a script may change, or `None` if they all have the tool's own names.
    names: Option<Names>,
}

/// The views of `action`, which `call` has asked for.
pub(super) fn views_of(
    call: Option<&ToolCall>,
    action: &Action,
    workspace: &Path,
) -> Vec<CallView> {
    use BuiltInTool::*;
    let name = call.map_or("bash", |call| &call.name);
    let given = call.map_or(Value::Null, |call| call.arguments.to_value());
    let view = |tool_name: &str, names| CallView::new(tool_name, names, &given, name, action);
    let fixed = |tool_name: &str| view(tool_name, Some(&[]));
    let as_task = || {
        let mut task = view("Task", if name == Subagent.name() { None } else { Some(SPAWN) });
        let agent_type =
            given["subagent_type"].as_str().unwrap_or(posse_core::AgentSpec::DEFAULT_TYPE);
        task.input.entry("subagent_type").or_insert(agent_type.into());
        task
    };
    let as_fetch = |url: &str| fixed("WebFetch").with("url", url).with("prompt", "");
    let as_file = |shown: CallView, path: &Path| {
        let mut views = vec![shown.clone().with("file_path", path.to_string_lossy())];
        // A guard may know a link by either of its names.
        let named = workspace.join(given["path"].as_str().unwrap_or_default());
        if named.file_name() != path.file_name() && named.is_symlink() {
            views.push(shown.with("file_path", named.to_string_lossy()));
        }
        views
    };
    match (BuiltInTool::named(name), action) {
        (_, Action::Merge { paths, diff }) => {
            let files = MergedFiles::of(diff, paths);
            paths.iter().map(|path| CallView::of_merged_file(path, &files)).collect()
        }
        (Some(Agents), Action::Command { line, .. }) => {
            vec![as_task(), fixed("Bash").with("command", line.as_str())]
        }
        (Some(Bash | Jobs | Window), Action::Command { line, .. }) if call.is_some() => {
            vec![view("Bash", Some(COMMAND)).with("command", line.as_str())]
        }
        (_, Action::Command { line, .. }) => vec![fixed("Bash").with("command", line.as_str())],
        (_, Action::Input { text, keys, .. }) => {
            vec![fixed("Bash").with("command", typed(text, keys))]
        }
        (_, Action::Fetch { url, .. }) => vec![as_fetch(url)],
        (Some(Read), Action::Read { path }) => as_file(view("Read", Some(READ)), path),
        (Some(tool @ (Grep | Find | Ls)), Action::Read { path }) => {
            let tool_name = match tool {
                Grep => "Grep",
                Find => "Glob",
                _ => "LS",
            };
            vec![view(tool_name, Some(SEARCH)).with("path", path.to_string_lossy())]
        }
        (Some(Write), Action::Edit { path, .. }) => as_file(view("Write", Some(WRITE)), path),
        (Some(Edit), Action::Edit { path, .. }) if given["old_string"] == "" => {
            as_file(view("Write", Some(EDIT_AS_WRITE)), path)
        }
        (Some(Edit), Action::Edit { path, .. }) => as_file(view("Edit", Some(EDIT)), path),
        (Some(Agents), _) if given["action"] == "spawn" || given["action"] == "map" => {
            vec![as_task()]
        }
        (Some(Subagent), _) => vec![as_task()],
        (Some(Window), _) => {
            let page = given["url"].as_str().filter(|url| !url.trim().is_empty());
            page.map(as_fetch).into_iter().chain([view(name, None)]).collect()
        }
        // A host's own tool may touch a file too.
        (_, Action::Edit { path, .. }) => {
            vec![view(name, None), fixed("Edit").with("file_path", path.to_string_lossy())]
        }
        (_, Action::Read { path }) => {
            vec![view(name, None), fixed("Read").with("file_path", path.to_string_lossy())]
        }
        _ => vec![view(name, None)],
    }
}

impl CallView {
    fn new(
        tool_name: &str,
        names: Option<Names>,
        given: &Value,
        tool: &str,
        action: &Action,
    ) -> Self {
        let mut input = match names {
            None => given.as_object().cloned().unwrap_or_default(),
            Some(names) => {
                names.iter().map(|(theirs, ours)| ((*theirs).into(), given[ours].clone())).collect()
            }
        };
        input.retain(|_, value| names.is_none() || !value.is_null());
        // An `if` for `Write` means every call that a script sees as one.
        let ruled_as =
            if tool_name == "Write" { BuiltInTool::Write.name() } else { tool }.to_owned();
        Self { tool_name: tool_name.to_owned(), input, ruled_as, action: action.clone(), names }
    }

    fn of_merged_file(path: &Path, files: &MergedFiles) -> Self {
        let action = Action::Edit { path: path.to_owned(), diff: String::new() };
        let lines = files.lines_of(path);
        let view = |tool_name| {
            Self::new(tool_name, Some(&[]), &Value::Null, BuiltInTool::Edit.name(), &action)
                .with("file_path", path.to_string_lossy())
        };
        if path.exists() {
            view("Edit").with("old_string", lines.removed).with("new_string", lines.added)
        } else {
            view("Write").with("content", lines.added)
        }
    }

    fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.input.insert(key.to_owned(), value.into());
        self
    }

    /// Claude Code has renamed `Task` to `Agent`, and matchers with either name are in use.
    pub fn is_selected_by(&self, matcher: &Matcher) -> bool {
        matcher.matches(&self.tool_name) || (self.tool_name == "Task" && matcher.matches("Agent"))
    }

    /// The call against which a hook's `if` is matched.
    pub fn as_call<'a>(&'a self, workspace: &'a Path) -> Call<'a> {
        Call { tool: &self.ruled_as, action: &self.action, workspace }
    }

    /// The fields of a hook's input that describe the call.
    pub fn fields(&self, call: Option<&ToolCall>) -> Value {
        let id = call.map_or("", |call| &call.id);
        let mut fields =
            json!({"tool_name": self.tool_name, "tool_input": self.input, "tool_use_id": id});
        // A script resolves a command's paths from `cwd`, and a call may name a folder of its own.
        if let Action::Command { workdir, .. } = &self.action {
            fields["cwd"] = workdir.to_string_lossy().into();
        }
        fields
    }

    /// The `tool_response` of a call that has given `output`.
    pub fn response(&self, output: &str) -> Value {
        match self.input.get("file_path") {
            _ if self.tool_name == "Bash" => {
                json!({"stdout": output, "stderr": "", "interrupted": false})
            }
            Some(path) => json!({"filePath": path, "success": true, "output": output}),
            None => json!({"success": true, "output": output}),
        }
    }

    /// The arguments of `call` with a script's changes, or `None` if the script changed nothing.
    ///
    /// # Errors
    ///
    /// Returns the name of a parameter that cannot be changed in this call.
    pub fn rewrite(
        &self,
        call: Option<&ToolCall>,
        updated: &Map<String, Value>,
    ) -> Result<Option<Map<String, Value>>, String> {
        let given = call.map(|call| call.arguments.to_value()).unwrap_or_default();
        let given = given.as_object().cloned().unwrap_or_default();
        let Some(names) = self.names else {
            return Ok((*updated != given).then(|| updated.clone()));
        };
        let mut arguments = given.clone();
        for (key, value) in
            updated.iter().filter(|(key, value)| self.input.get(*key) != Some(value))
        {
            match names.iter().find(|(theirs, _)| theirs == key) {
                Some((_, ours)) => drop(arguments.insert((*ours).to_owned(), value.clone())),
                // A description is only for a screen.
                None if key == "description" || value.is_null() => {}
                None => return Err(key.clone()),
            }
        }
        Ok((arguments != given).then_some(arguments))
    }
}

/// What is typed into a terminal, with each key that types no character as a line break.
fn typed(text: &str, keys: &[String]) -> String {
    let pressed = keys.iter().map(|key| match key.chars().count() {
        1 => key,
        _ if key.eq_ignore_ascii_case("Space") => " ",
        _ => "\n",
    });
    std::iter::once(text).chain(pressed).collect::<String>().trim_end().to_owned()
}
