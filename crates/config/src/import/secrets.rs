//! Recognises keys and passwords, which must be neither shown nor committed.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

pub(super) const HIDDEN: &str = "…";

/// A secret is known by the name before it, or by its length. It never takes in a space or the
/// shell's syntax, so a command keeps its shape.
static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    let name = "(?i:key|token|secret|pass|password|passwd|pwd|credentials?|cookie|authorization)";
    let scheme = "(?i:bearer|basic|token) +";
    let assigned = format!(r#"{name}["']? *[=:] *["']?(?:{scheme})?"#);
    let before = format!(r#"{assigned}|--[a-z-]*{name} +["']?|(?i:bearer) +| -u +[^ :]+:"#);
    let plain = r#"[^\s"'$`;|&<>(){}*\\]+"#;
    let named = format!("(?<before>{before})(?<value>{plain})");
    let in_address = format!(r"(?<user>://[^/\s:@$`]*:){plain}@");
    let pattern = format!("{named}|{in_address}|[A-Za-z0-9_-]{{24,}}");
    Regex::new(&pattern).expect("the pattern is valid")
});

pub(super) fn hide(text: &str) -> String {
    let replacement = |found: &Captures| {
        if let Some(before) = found.name("before") {
            // These stand beside a variable, as in `Bearer ${TOKEN}` and `${TOKEN:-}`.
            let is_syntax = matches!(&found["value"], "Bearer" | "Basic" | "-");
            format!("{}{}", before.as_str(), if is_syntax { &found["value"] } else { HIDDEN })
        } else if let Some(user) = found.name("user") {
            format!("{}{HIDDEN}@", user.as_str())
        } else if found[0].bytes().filter(u8::is_ascii_digit).count() >= 3 {
            HIDDEN.to_owned()
        } else {
            found[0].to_owned()
        }
    };
    SECRET.replace_all(text, replacement).into_owned()
}

/// Whether a server's `config` may hold a secret. Any fixed value of a variable or a header counts.
pub(super) fn may_be_in(config: &Value) -> bool {
    let tables = ["env", "headers"].into_iter().filter_map(|key| config[key].as_object());
    let mut values = tables.flat_map(|table| table.values()).filter_map(Value::as_str);
    let line = super::report::invocation(config);
    values.any(|value| !value.contains("${")) || hide(&line) != line
}
