//! What one file of another agent's holds, in posse's terms.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::destination::Destination;
use crate::hooks::HookSet;
use crate::{McpServer, json};

const HOOK_EVENTS: [&str; 6] =
    ["PreToolUse", "PostToolUse", "UserPromptSubmit", "SessionStart", "Stop", "SubagentStop"];
pub(super) const NOT_IMPORTED: &str = "only rules, hooks and MCP servers are imported";

pub(super) type Object = Map<String, Value>;

/// What a rule says of the calls that it matches.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Decision {
    Allow,
    Ask,
    Deny,
}

impl Decision {
    pub fn key(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        }
    }
}

/// One thing that a settings file can hold.
#[derive(Clone, PartialEq)]
pub(super) enum Item {
    /// A rule in posse's syntax. It has not been parsed yet, as that is too slow for start-up.
    Rule(Decision, String),
    /// `matcher` is null if the hook has none.
    Hook {
        event: String,
        matcher: Value,
        handler: Value,
    },
    Server {
        name: String,
        config: Value,
    },
}

impl Item {
    /// A settings file that holds only this item.
    pub fn as_settings(&self) -> Value {
        match self {
            Self::Rule(decision, rule) => json!({"permissions": {decision.key(): [rule]}}),
            Self::Hook { event, matcher: Value::Null, handler } => {
                json!({"hooks": {event: [{"hooks": [handler]}]}})
            }
            Self::Hook { event, matcher, handler } => {
                json!({"hooks": {event: [{"matcher": matcher, "hooks": [handler]}]}})
            }
            Self::Server { name, config } => json!({"mcpServers": {name: config}}),
        }
    }

    pub fn is_in(&self, settings: &Value) -> bool {
        match self {
            Self::Rule(decision, rule) => {
                let known = elements(&settings["permissions"][decision.key()]).iter();
                known.filter_map(Value::as_str).any(|known| is_same_rule(known, rule))
            }
            // The user may have changed a hook's timeout, and it must not then run twice.
            Self::Hook { event, matcher, handler } => elements(&settings["hooks"][event])
                .iter()
                .filter(|group| {
                    group["matcher"].as_str().unwrap_or("") == matcher.as_str().unwrap_or("")
                })
                .flat_map(|group| elements(&group["hooks"]))
                .any(|known| {
                    ["command", "args", "if"].iter().all(|key| known[key] == handler[key])
                }),
            Self::Server { name, config } => settings["mcpServers"][name] == *config,
        }
    }

    /// What a run will warn of in this item, if it is a hook.
    pub fn warnings(&self) -> Vec<String> {
        HookSet::parse(&self.as_settings()["hooks"]).map(|set| set.ignored).unwrap_or_default()
    }

    pub fn is_deny_rule(&self) -> bool {
        matches!(self, Self::Rule(Decision::Deny, _))
    }

    /// Whether the user relies on the item to stop something, and so is warned of its absence.
    pub fn is_guard(&self) -> bool {
        self.is_deny_rule() || matches!(self, Self::Hook { .. })
    }
}

/// Case matters in the pattern only.
fn is_same_rule(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|rule| rule.split_once('(').unwrap_or((rule, "")));
    a.0.eq_ignore_ascii_case(b.0) && a.1 == b.1
}

pub(super) struct Entry {
    /// How the user knows the entry from its own file.
    pub label: String,
    pub item: Item,
    pub destination: Destination,
    /// Why the entry cannot be carried over, if that is known already.
    pub obstacle: Option<String>,
}

pub(super) struct Findings {
    pub entries: Vec<Entry>,
    /// Other things that are left out, each with its cause.
    pub ignored: Vec<(String, String)>,
    /// Where the next entries go.
    pub destination: Destination,
}

impl Findings {
    pub fn new(destination: Destination) -> Self {
        Self { entries: Vec::new(), ignored: Vec::new(), destination }
    }

    pub fn add(&mut self, label: String, item: Item, obstacle: Option<&str>) -> &mut Entry {
        let destination = self.destination.clone();
        let obstacle = obstacle.map(str::to_owned);
        self.entries.push_mut(Entry { label, item, destination, obstacle })
    }

    pub fn ignore(&mut self, what: impl Into<String>, cause: impl Into<String>) {
        self.ignored.push((what.into(), cause.into()));
    }

    /// Adds a deny rule for a tool that a server's entry hides.
    pub fn deny_tool(&mut self, server: &str, tool: &str) {
        let is_replaced = |c: char| !c.is_ascii_alphanumeric() && !"-*".contains(c);
        let rule = format!("mcp__{server}__{tool}").replace(is_replaced, "_");
        self.add(format!("hidden tool {tool} of {server}"), Item::Rule(Decision::Deny, rule), None);
    }

    /// Adds hooks in Claude Code's shape, which Codex shares.
    pub fn add_hooks(&mut self, events: Object, are_disabled: bool) {
        for (event, groups) in events {
            let Ok(groups) = serde_json::from_value::<Vec<Group>>(groups.clone()) else {
                let label = format!("hooks.{event}");
                let item = Item::Hook { event, matcher: Value::Null, handler: groups };
                self.add(label, item, Some("it is not a list of objects that each have `hooks`"));
                continue;
            };
            for Group { matcher, hooks } in groups {
                for handler in hooks {
                    let obstacle = if are_disabled {
                        Some("this file turns hooks off")
                    } else if !HOOK_EVENTS.contains(&event.as_str()) {
                        Some("posse has no such event")
                    } else if handler["type"] != "command" || !handler["command"].is_string() {
                        Some("posse runs only hooks of the type `command` that name a command")
                    } else if matcher == "apply_patch" || matcher == "^apply_patch$" {
                        Some("posse has no tool `apply_patch`")
                    } else {
                        None
                    };
                    let what = handler["command"].as_str().or(handler["type"].as_str());
                    let label = format!("hook {event}: {}", what.unwrap_or_default());
                    let item =
                        Item::Hook { event: event.clone(), matcher: matcher.clone(), handler };
                    self.add(label, item, obstacle);
                }
            }
        }
    }

    /// Adds a server in the shape of `mcpServers`, without the keys that posse does not know.
    pub fn add_server(&mut self, name: &str, mut config: Object) {
        config.retain(|key, value| {
            let mut unknown = Vec::new();
            // A value of the wrong type stays, and the plan reports it.
            let _ = json::convert::<McpServer>(json!({key: value}), Path::new(""), &mut unknown);
            if !unknown.is_empty() {
                self.ignore(format!("`{key}` of the server {name}"), "posse has no such key");
            }
            unknown.is_empty()
        });
        let config = Value::Object(config);
        let obstacle = match config["type"].as_str() {
            None | Some("stdio" | "http" | "streamable-http" | "streamableHttp") => {
                let is_complete =
                    ["command", "url", "disabled"].iter().any(|key| !config[key].is_null());
                (!is_complete).then_some("it has neither a command nor an address")
            }
            Some(_) => Some("posse reaches servers only over stdio and streamable HTTP"),
        };
        self.add(
            format!("server {name}"),
            Item::Server { name: name.to_owned(), config },
            obstacle,
        );
    }
}

/// The hooks of one event that share a matcher.
#[derive(serde::Deserialize)]
struct Group {
    #[serde(default)]
    matcher: Value,
    hooks: Vec<Value>,
}

/// The elements of a list. Any other value has none.
pub(super) fn elements(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
