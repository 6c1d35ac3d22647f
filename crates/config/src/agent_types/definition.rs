//! Reads the fields of one agent file.

use std::path::PathBuf;
use std::sync::Arc;

use posse_core::{Isolation, Role, Thinking, Tools, text};

use super::grants;
use crate::frontmatter::{Document, Keys, Node, key};
use crate::hooks::HookSet;

pub(super) const KEYS: Keys = Keys {
    known: &[
        "name",
        "description",
        "displayname",
        "tools",
        "tool",
        "allowedtools",
        "disallowedtools",
        "model",
        "thinking",
        "maxturns",
        "promptmode",
        "inheritcontext",
        "runinbackground",
        "background",
        "effort",
        "hooks",
        "skills",
        "isolation",
        "enabled",
        "permission",
        "permissions",
        "permissionmode",
    ],
    restricting: &[
        "tools",
        "tool",
        "allowedtools",
        "disallowedtools",
        "permission",
        "permissions",
        "permissionmode",
        "enabled",
        "isolation",
    ],
};

/// A kind of agent.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct AgentType {
    /// The name of the type's file, without `.md`.
    pub name: String,
    /// A second name for the type, from the file's `name` field.
    pub alias: Option<String>,
    /// The name to show on a screen.
    pub display_name: Option<String>,
    /// What the type is for.
    pub description: String,
    /// The type's file, or `None` if the type is built in.
    pub source: Option<PathBuf>,
    /// Whether an agent of this type can be spawned.
    pub enabled: bool,
    /// The agent's prompt, tools and policy.
    pub role: Arc<Role>,
    /// A model's name, or a part of one.
    pub model: Option<String>,
    /// How hard the agent thinks.
    pub thinking: Option<Thinking>,
    /// The agent's turn limit; 0 is unlimited.
    pub max_turns: Option<u32>,
    /// The default of a spawn's `inherit_context`.
    pub inherit_context: Option<bool>,
    /// The default of a spawn's `background`.
    pub background: Option<bool>,
    /// The default of a spawn's `isolation`.
    pub isolation: Option<Isolation>,
    /// The names of the skills whose text is in the agent's prompt.
    pub skills: Vec<String>,
    /// The hooks that the type's file has now.
    pub hooks: HookSet,
    /// Whether the file lies in the project, where an agent or a stranger may have written it.
    pub is_in_project: bool,
    /// What was ignored in the type's file.
    pub warnings: Vec<String>,
}

impl AgentType {
    /// Fails if something that restricts the agent cannot be read.
    pub(super) fn from_document(name: &str, document: Document) -> Result<Self, String> {
        let mut parsed = Self { name: name.to_owned(), enabled: true, ..Self::default() };
        let mut role = Role::default();
        role.prompt = document.body;
        role.tools = Tools::Extended;
        if document.has_invalid_utf8 {
            parsed.warnings.push("it is not UTF-8, so some of its characters are lost".to_owned());
        }
        for (written, node) in &document.fields.unwrap_or_default() {
            let shown = text::one_line(written, 60);
            let key = key(written);
            let is_restriction = parsed
                .restrict(&mut role, &key, node)
                .map_err(|cause| format!("`{shown}` {cause}"))?;
            if !is_restriction && let Err(cause) = parsed.set(&mut role, &key, node) {
                parsed.warnings.push(format!("`{shown}` is ignored: {cause}"));
            }
        }
        if parsed.description.is_empty() {
            parsed.description = name.to_owned();
        }
        Ok(Self { role: Arc::new(role), ..parsed })
    }

    /// Applies `key` if it restricts the agent, and returns whether it does. A repeated key can
    /// only restrict further.
    fn restrict(&mut self, role: &mut Role, key: &str, node: &Node) -> Result<bool, String> {
        match key {
            "tools" | "tool" | "allowedtools" => grants::offer(role, node, &mut self.warnings)?,
            "disallowedtools" => grants::withhold(role, node, &mut self.warnings)?,
            "permission" | "permissions" => grants::permit(role, node, &mut self.warnings)?,
            "permissionmode" if node.prose().eq_ignore_ascii_case("plan") => role.read_only = true,
            "hooks" => {
                let read = HookSet::parse(&node.to_json());
                let read = read.map_err(|cause| format!("cannot be used: {cause}"))?;
                self.hooks.hooks.extend(read.hooks);
                self.warnings.extend(read.ignored);
            }
            "enabled" => self.enabled &= flag(&node.prose())?,
            "isolation" => {
                self.isolation = match node.prose().to_lowercase().as_str() {
                    "" | "none" | "false" => self.isolation.or(Some(Isolation::None)),
                    "worktree" | "true" => Some(Isolation::Worktree),
                    _ => return Err("must be worktree or none".to_owned()),
                };
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Applies a key that does not restrict. An error becomes a warning.
    fn set(&mut self, role: &mut Role, key: &str, node: &Node) -> Result<(), String> {
        let value = node.prose();
        let is_unset = value.is_empty() || value.eq_ignore_ascii_case("inherit");
        match key {
            "description" => self.description = value,
            _ if is_unset && KEYS.known.contains(&key) => {}
            "name" => self.alias = Some(value).filter(|alias| *alias != self.name),
            "displayname" => self.display_name = Some(value),
            "model" => self.model = Some(value),
            "thinking" if flag(&value) == Ok(false) => self.thinking = Some(Thinking::Off),
            "effort" if value.eq_ignore_ascii_case("max") => {
                self.thinking = Thinking::ALL.last().copied();
            }
            "skills" => {
                let names = value.split([',', '\n']).map(str::trim).filter(|name| !name.is_empty());
                self.skills.extend(names.map(str::to_owned));
            }
            "thinking" | "effort" => self.thinking = Some(text::one_line(&value, 60).parse()?),
            "maxturns" => {
                self.max_turns = Some(value.parse().or(Err("it must be a whole number"))?)
            }
            "inheritcontext" => {
                self.inherit_context = Some(flag(&value).map_err(|c| format!("it {c}"))?)
            }
            "runinbackground" | "background" => {
                self.background = Some(flag(&value).map_err(|c| format!("it {c}"))?)
            }
            "promptmode" => {
                role.replaces_prompt = match value.to_lowercase().as_str() {
                    "replace" => true,
                    "append" => false,
                    _ => return Err("it must be append or replace".to_owned()),
                };
            }
            "permissionmode" => return Err("only `plan` is read".to_owned()),
            _ => return Err("posse has no such key".to_owned()),
        }
        Ok(())
    }
}

pub(super) fn flag(text: &str) -> Result<bool, String> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("must be true or false".to_owned()),
    }
}
