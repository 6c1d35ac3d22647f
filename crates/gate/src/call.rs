//! The call that the gate decides on.

use std::path::Path;

use posse_core::{Action, BuiltInTool};

use crate::Rule;
use crate::rule::{BASH, EDIT, READ};

/// A tool call that has been prepared, so that what it would do is known.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    /// The tool's name.
    pub tool: &'a str,
    /// What the call would do.
    pub action: &'a Action,
    /// The caller's workspace, which path patterns start in: absolute, with links resolved.
    pub workspace: &'a Path,
}

impl Call<'_> {
    /// The tool name whose rules apply to every call with this kind of action.
    pub(crate) fn kind(&self) -> &str {
        match self.action {
            Action::Command { .. } | Action::Input { .. } => BASH,
            Action::Edit { .. } => EDIT,
            Action::Read { .. } => READ,
            _ => kind_of(self.tool),
        }
    }

    /// The rules that name this call's tool or its kind.
    pub(crate) fn applicable<'r>(&self, rules: &'r [Rule]) -> Vec<&'r Rule> {
        rules.iter().filter(|rule| rule.applies_to(self.tool, self.kind())).collect()
    }
}

/// The second name under which rules apply to a built-in tool. For example, rules for `read` apply
/// to `grep` too.
pub fn kind_of(tool: &str) -> &str {
    BuiltInTool::named(tool).map_or(tool, |tool| tool.ruled_as().name())
}
