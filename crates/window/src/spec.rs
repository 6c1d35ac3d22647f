//! What a model is told about the tool.

use posse_core::ToolSpec;
use serde_json::{Value, json};

const TABS: &str =
    "A call acts on your current tab, and with no other parameter looks at it. Tabs stay open.";
const TERMINALS: &str = "Terminal tabs run interactive programs (a REPL, a debugger, a TUI); use bash for all \
else. command starts one; input and keys type into it.";
const BROWSER: &str = "Browser tabs show web pages: url opens one. Results outline the page, and number its \
controls. In one call, fill comes first, then click, input, keys and script.";

pub(crate) fn spec(has_terminals: bool, has_browser: bool) -> ToolSpec {
    let of = |kind: &str, description: &str| json!({"type": kind, "description": description});
    let texts = |description: &str| json!({"type": "array", "items": {"type": "string"}, "description": description});
    let mut properties = vec![
        ("tab", of("string", "\"new\", or a number to switch to")),
        ("close_tab", json!({"type": "integer"})),
        ("close", of("boolean", "All tabs")),
        ("input", of("string", "Text to type")),
        ("keys", texts("Such as Enter, Ctrl-C, Up")),
        ("wait_for", of("string", "Return when this text appears")),
        ("timeout_ms", of("integer", "Default 15000")),
        ("read", of("boolean", "All of its text")),
        ("size", of("string", "WIDTHxHEIGHT")),
    ];
    if has_terminals {
        properties.extend([
            ("command", json!({"type": "string"})),
            ("escalate", of("boolean", "As in bash")),
        ]);
    }
    if has_browser {
        properties.extend([
            ("url", json!({"type": "string"})),
            ("click", of("integer", "A control's number")),
            ("fill", of("object", "Controls' numbers to values")),
            ("script", of("string", "JavaScript; gives its last value")),
            ("go", json!({"type": "string", "enum": ["back", "forward", "history"]})),
            ("goal", of("string", "A small errand for a cheap model to do on the page")),
            ("values", texts("All that it may type")),
            ("screenshot", json!({"type": "boolean"})),
            ("selector", of("string", "CSS: capture only this")),
        ]);
    }
    let parts = [has_terminals.then_some(TERMINALS), has_browser.then_some(BROWSER), Some(TABS)];
    let description = parts.into_iter().flatten().collect::<Vec<_>>().join(" ");
    ToolSpec::new(
        "window",
        description,
        json!({"type": "object", "properties": Value::from_iter(properties)}),
    )
}
