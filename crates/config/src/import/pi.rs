//! Reads pi's `mcp.json`. pi has no rules, and its hooks are extensions in TypeScript.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::findings::{Findings, Object};
use super::sources::entries_of;
use crate::{ConfigError, read_json};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServersFile {
    mcp_servers: BTreeMap<String, Object>,
}

pub(super) fn read_servers(path: &Path, findings: &mut Findings) -> Result<(), ConfigError> {
    let file: ServersFile = read_json(path, &mut Vec::new())?.unwrap_or_default();
    for (name, mut config) in file.mcp_servers {
        if has_computed_value(&config) {
            let cause = "posse runs no `!command` for a value; use `${VARIABLE}`";
            findings.ignore(format!("server {name}"), cause);
            continue;
        }
        let is_off = config.shift_remove("enabled").is_some_and(|enabled| enabled == false);
        if is_off || config.get("exposure").is_some_and(|exposure| exposure == "hidden") {
            config.insert("disabled".to_owned(), true.into());
        }
        if let Some(seconds) = config.shift_remove("timeout") {
            config.insert("timeoutSeconds".to_owned(), seconds);
        }
        if let Some(Value::Object(tools)) = config.shift_remove("toolExposure") {
            for (tool, _) in tools.iter().filter(|(_, exposure)| *exposure == "hidden") {
                findings.deny_tool(&name, tool);
            }
        }
        config.values_mut().for_each(expand_home);
        findings.add_server(&name, config);
    }
    Ok(())
}

fn has_computed_value(config: &Object) -> bool {
    let tables = ["env", "headers"].into_iter().filter_map(|key| config.get(key)?.as_object());
    tables.flat_map(Object::values).filter_map(Value::as_str).any(|text| text.starts_with('!'))
}

/// pi expands a leading `~/` in a command, its arguments and its folder.
fn expand_home(value: &mut Value) {
    match value {
        Value::String(text) if text.starts_with("~/") => text.replace_range(..1, "${HOME}"),
        Value::Array(arguments) => arguments.iter_mut().for_each(expand_home),
        _ => {}
    }
}

pub(super) fn list_extensions(folder: &Path, findings: &mut Findings) {
    for name in entries_of(folder).iter().filter_map(|path| path.file_name()) {
        findings.ignore(name.to_string_lossy(), "posse cannot run pi's extensions");
    }
}
