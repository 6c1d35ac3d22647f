//! Checks for the tools whose parameters depend on an `action`: `agents` and `jobs`.

use posse_core::ToolError;

/// The `value` of the parameter `name`, which the chosen action cannot do without.
pub(crate) fn required(value: Option<String>, name: &str) -> Result<String, ToolError> {
    value.ok_or_else(|| ToolError::new(format!("This action needs `{name}`. Call again with it.")))
}

/// Refuses a call that gives a parameter which only `other_action` uses. Each of `parameters` is a
/// name, and whether the call gave it.
pub(crate) fn refuse_if_given(
    other_action: &str,
    parameters: &[(&str, bool)],
) -> Result<(), ToolError> {
    match parameters.iter().find(|(_, is_given)| *is_given) {
        Some((name, _)) => Err(ToolError::new(format!(
            "Not run: only the action `{other_action}` takes `{name}`. Use that, or leave `{name}` out."
        ))),
        None => Ok(()),
    }
}
