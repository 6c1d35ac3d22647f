//! Shows a plan to the user.

use std::fmt;
use std::path::Path;

use posse_core::text::{one_line, printable, shell_word, unquoted};
use serde_json::Value;

use super::Plan;
use super::destination::Destination;
use super::findings::{Item, elements};
use super::plan::{Addition, Omission};
use super::secrets::{HIDDEN, hide};

const MAX_OMISSION_CHARS: usize = 160;

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        for (destination, additions) in &self.additions {
            let scope = match destination {
                Destination::User => "yours, for every project",
                Destination::Project(_) => "the project's",
                Destination::Personal(_) => "yours, for this project",
            };
            lines
                .push(format!("To add to {} ({scope}):", self.name(&destination.path(&self.home))));
            for group in additions.chunk_by(|a, b| a.source == b.source) {
                lines.push(format!("  from {}", self.name(&group[0].source)));
                for addition in group {
                    lines.push(format!("    {}", show(addition)));
                    let warnings = addition.item.warnings();
                    lines.extend(warnings.iter().map(|text| format!("      warning: {text}")));
                }
            }
            lines.push(String::new());
        }
        let mut omissions: Vec<_> = self.omissions.iter().collect();
        omissions.sort_by_key(|Omission { source, cause, .. }| (source, cause));
        for of_file in omissions.chunk_by(|a, b| a.source == b.source) {
            lines.push(format!("Left out of {}:", self.name(&of_file[0].source)));
            for group in of_file.chunk_by(|a, b| a.cause == b.cause) {
                lines.push(format!("  because {}", hide(&group[0].cause)));
                lines.extend(group.iter().map(|omission| format!("    {}", omission.what)));
            }
            lines.push(String::new());
        }
        lines.extend(self.broken_files.iter().map(|error| format!("Skipped a file: {error}")));
        // One rule can become two, which are then left out for the same cause.
        lines.dedup();
        f.write_str(printable(&lines.join("\n")).trim_end())
    }
}

impl Plan {
    fn name(&self, path: &Path) -> String {
        super::sources::short_name(&self.home, path)
    }
}

/// One line with all of the addition. Nothing of a project's is hidden, as the user is asked to trust
/// it, and code can be made to look like a secret.
pub(super) fn show(addition: &Addition) -> String {
    let text = describe(addition);
    let text = if addition.is_from_project { text } else { hide(&text) };
    // A line break must not pass for a space.
    one_line(&text.replace('\n', " ⏎ "), usize::MAX)
}

/// One short line, without secrets, for something that will not apply.
pub(super) fn abridge(label: &str) -> String {
    one_line(&hide(label), MAX_OMISSION_CHARS)
}

fn describe(addition: &Addition) -> String {
    match &addition.item {
        Item::Rule(decision, rule) => format!("{} {rule}", decision.key()),
        Item::Hook { event, matcher, handler } => {
            let matcher = matcher.as_str().filter(|text| !text.is_empty());
            let matcher = matcher.map_or(String::new(), |text| format!(" on {text}"));
            let condition =
                handler["if"].as_str().map_or(String::new(), |rule| format!(", if {rule}"));
            format!("hook {event}{matcher}{condition}: {}", invocation(handler))
        }
        Item::Server { name, config } => {
            let mut config = config.clone();
            // A project's variables can change what runs, so the user must see them. The user's own
            // need no review, and any of them may be a secret.
            for key in ["env", "headers"].iter().filter(|_| !addition.is_from_project) {
                let table = config.get_mut(key).and_then(Value::as_object_mut);
                table.into_iter().flatten().for_each(|(_, value)| *value = HIDDEN.into());
            }
            format!("server {name}: {}", invocation(&config))
        }
    }
}

/// The `command` of a hook or a server, with its `args`.
fn command_line(config: &Value) -> String {
    let arguments = elements(&config["args"]).iter().map(unquoted);
    let arguments = arguments.map(|word| if word.contains(' ') { shell_word(&word) } else { word });
    let command = config["command"].as_str().map(str::to_owned);
    command.into_iter().chain(arguments).collect::<Vec<_>>().join(" ")
}

/// All that decides what a hook or a server runs or reaches.
pub(super) fn invocation(config: &Value) -> String {
    let mut parts = vec![command_line(config)];
    parts.extend(config["url"].as_str().map(str::to_owned));
    parts.extend(config["cwd"].as_str().map(|folder| format!("(in {folder})")));
    for (key, separator) in [("env", "="), ("headers", ": ")] {
        for (name, value) in config[key].as_object().into_iter().flatten() {
            parts.push(format!("({name}{separator}{})", unquoted(value)));
        }
    }
    if config["disabled"] == true {
        parts.push("(disabled)".to_owned());
    }
    parts.join(" ").trim().to_owned()
}
