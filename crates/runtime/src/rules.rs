//! The gate that a builder's rules and the user's settings add up to.

use posse_config::{Home, TOOL_NAMES};
use posse_gate::{Gate, Rule};

use crate::user_files::UserFiles;
use crate::{Builder, Error};

pub(crate) fn gate(
    builder: &Builder,
    UserFiles { settings, allowed, .. }: &UserFiles,
    home: Option<&Home>,
) -> Result<Gate, Error> {
    let in_settings = |key: &str, cause: String| {
        let path = home.map(Home::settings_file).unwrap_or_default();
        Error::Config(format!("{}: {key}: {cause}", path.display()))
    };
    let rules = |key: &str, saved: &[String], given: &[String]| {
        let parse = |text: &String| text.parse::<Rule>().map_err(|error| error.to_string());
        let saved = saved.iter().map(|text| parse(text).map_err(|cause| in_settings(key, cause)));
        let given = given.iter().map(|text| parse(text).map_err(Error::Config));
        saved.chain(given).collect::<Result<Vec<_>, _>>()
    };
    let saved_mode = settings.mode.as_deref().map(str::parse::<posse_gate::Mode>).transpose();
    let saved_mode = saved_mode.map_err(|error| in_settings("mode", error.to_string()))?;
    let usual = saved_mode.unwrap_or_default();
    let earlier = builder
        .earlier
        .as_ref()
        .map(|earlier| earlier.mode)
        .filter(|mode| mode.is_stricter_than(usual));
    Ok(Gate::new(
        builder.mode.or(earlier).unwrap_or(usual),
        rules(
            "permissions.allow",
            &settings.permissions.allow,
            &[&builder.allow[..], allowed].concat(),
        )?,
        rules("permissions.deny", &settings.permissions.deny, &builder.deny)?,
    ))
}

/// A misspelt deny rule would look like a guard and be none.
pub(crate) fn warn_of_idle_rules(gate: &Gate, added: &[String], warnings: &mut Vec<String>) {
    let names = || TOOL_NAMES.iter().copied().chain(added.iter().map(String::as_str));
    for rule in
        gate.deny_rules().iter().filter(|rule| !rule.tool().contains("__") && rule.tool() != "mcp")
    {
        if !names().any(|name| name.eq_ignore_ascii_case(rule.tool())) {
            warnings.push(format!(
                "the deny rule `{rule}` has no effect, as there is no such tool. Commands are `bash`, \
                 changes to files `edit`, and reading `read`"
            ));
        }
    }
}
