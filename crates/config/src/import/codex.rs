//! Reads Codex's `config.toml`, `hooks.json` and `rules/*.rules`.

use std::collections::BTreeMap;
use std::path::Path;

use posse_core::text::shell_word;
use serde::Deserialize;
use serde_json::{Value, json};

use super::findings::{Decision, Findings, Item, NOT_IMPORTED, Object, elements};
use super::starlark::{self, Call};
use crate::{ConfigError, json, read_json};

/// The alternatives of one rule multiply, so their number needs a limit.
const MAX_COMMANDS_OF_RULE: usize = 1024;

#[derive(Default, Deserialize)]
#[serde(default)]
struct ConfigFile {
    mcp_servers: BTreeMap<String, Object>,
    hooks: Object,
    #[serde(flatten)]
    others: Object,
}

pub(super) fn read_config(path: &Path, findings: &mut Findings) -> Result<(), ConfigError> {
    let Some(text) = json::read_whole(path)? else { return Ok(()) };
    // The error's own display quotes the line, which may hold a token.
    let content = toml::from_str(&text.content).map_err(|error: toml::de::Error| {
        let offset = error.span().map_or(0, |span| span.start);
        json::syntax_error(path, &text.content, offset, error.message().to_owned())
    })?;
    let mut file: ConfigFile = json::convert(content, path, &mut Vec::new())?;
    for (name, config) in file.mcp_servers {
        add_server(&name, config, findings);
    }
    // Codex keeps its own trust in hooks under this key.
    file.hooks.shift_remove("state");
    let are_disabled = file.others.get("features").is_some_and(|all| all["hooks"] == false);
    findings.add_hooks(file.hooks, are_disabled);
    for key in file.others.keys() {
        findings.ignore(key, NOT_IMPORTED);
    }
    Ok(())
}

fn add_server(name: &str, config: Object, findings: &mut Findings) {
    let mut server = Object::new();
    let mut env = Object::new();
    let mut headers = Object::new();
    let fields = |value: &Value| value.as_object().cloned().unwrap_or_default();
    for (key, value) in config {
        match (key.as_str(), &value) {
            ("env", Value::Object(_)) => env.extend(fields(&value)),
            ("env_vars", Value::Array(variables)) => {
                for name in variables.iter().filter_map(|v| v.as_str().or(v["name"].as_str())) {
                    env.entry(name).or_insert(format!("${{{name}:-}}").into());
                }
            }
            ("http_headers", Value::Object(_)) => headers.extend(fields(&value)),
            ("env_http_headers", Value::Object(variables)) => {
                for (header, variable) in variables {
                    let variable = variable.as_str().unwrap_or_default();
                    headers.insert(header.clone(), format!("${{{variable}:-}}").into());
                }
            }
            ("bearer_token_env_var", Value::String(variable)) => {
                headers
                    .insert("Authorization".to_owned(), format!("Bearer ${{{variable}}}").into());
            }
            ("tool_timeout_sec", Value::Number(seconds)) => {
                let seconds = seconds.as_f64().unwrap_or_default().ceil() as u32;
                server.insert("timeoutSeconds".to_owned(), seconds.into());
            }
            ("enabled", Value::Bool(true)) => {}
            ("enabled", Value::Bool(false)) => {
                server.insert("disabled".to_owned(), true.into());
            }
            ("disabled_tools", Value::Array(tools)) => {
                for tool in tools.iter().filter_map(Value::as_str) {
                    findings.deny_tool(name, tool);
                }
            }
            _ => {
                server.insert(key, value);
            }
        }
    }
    for (key, values) in [("env", env), ("headers", headers)] {
        if !values.is_empty() {
            server.insert(key.to_owned(), values.into());
        }
    }
    findings.add_server(name, server);
}

pub(super) fn read_hooks(path: &Path, findings: &mut Findings) -> Result<(), ConfigError> {
    let file: ConfigFile = read_json(path, &mut Vec::new())?.unwrap_or_default();
    findings.add_hooks(file.hooks, false);
    Ok(())
}

pub(super) fn read_rules(path: &Path, findings: &mut Findings) -> Result<(), ConfigError> {
    let Some(text) = json::read_whole(path)? else { return Ok(()) };
    let error = |offset, cause: &str| json::syntax_error(path, &text.content, offset, cause.into());
    let calls = starlark::parse(&text.content).map_err(|offset| {
        error(offset, "only calls whose arguments are strings and lists can be read")
    })?;
    for call in calls {
        if call.function == "prefix_rule" {
            add_prefix_rule(&call, findings).map_err(|cause| error(call.offset, cause))?;
        } else {
            findings.ignore(call.function, "of Codex's rules, only `prefix_rule` is imported");
        }
    }
    Ok(())
}

fn add_prefix_rule(call: &Call, findings: &mut Findings) -> Result<(), &'static str> {
    let decision = match call.argument(1, "decision").map(Value::as_str) {
        None | Some(Some("allow")) => Decision::Allow,
        Some(Some("prompt")) => Decision::Ask,
        Some(Some("forbidden")) => Decision::Deny,
        Some(_) => return Err("the decision must be allow, prompt or forbidden"),
    };
    let pattern = call.argument(0, "pattern").map(elements).filter(|words| !words.is_empty());
    let mut commands = vec![String::new()];
    for word in pattern.ok_or("the pattern must be a list of words")? {
        let alternatives = if word.is_array() { word } else { &json!([word]) };
        let words: Option<Vec<_>> = elements(alternatives).iter().map(Value::as_str).collect();
        let words = words.ok_or("the pattern's lists are nested too deeply")?;
        if commands.len() * words.len() > MAX_COMMANDS_OF_RULE {
            return Err("the pattern has too many alternatives");
        }
        let longer = |start| words.iter().map(move |word| format!("{start}{} ", quoted(word)));
        commands = commands.iter().flat_map(longer).collect();
    }
    for command in commands {
        let label = format!("{} {}", decision.key(), command.trim_end());
        findings.add(label, Item::Rule(decision, format!("bash({command}*)")), None);
    }
    Ok(())
}

fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./=:@+,".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) { word.to_owned() } else { shell_word(word) }
}
