//! What a model is told about the tool.

use std::sync::LazyLock;

use posse_core::{ToolSpec, parameters_of};
use serde_json::Value;

use crate::request::Request;

const TABS: &str =
    "A call acts on your current tab, and with no other parameter looks at it. Tabs stay open.";
const TERMINALS: &str = "Terminal tabs run interactive programs (a REPL, a debugger, a TUI); use bash for all \
else. command starts one; input and keys type into it.";
const BROWSER: &str = "Browser tabs show web pages: url opens one. Results outline the page, and number its \
controls. In one call, fill comes first, then click, input, keys and script.";
const FETCH: &str = "fetch reads a URL as Markdown, by page, with no tab.";

/// The schema is derived once, because the spec is built again for each agent.
static PARAMETERS: LazyLock<Value> = LazyLock::new(parameters_of::<Request>);

const FETCH_PARAMETERS: &[&str] = &["fetch", "page", "timeout_ms"];
const TERMINAL_PARAMETERS: &[&str] = &["command", "escalate"];
const BROWSER_PARAMETERS: &[&str] =
    &["url", "click", "fill", "script", "go", "goal", "values", "screenshot", "selector"];

/// The kinds of tab that an agent can open.
pub(crate) struct TabKinds {
    pub terminal: bool,
    pub browser: bool,
}

/// Describes `fetch`, and only the kinds of tab that are `offered`. The parameters that are always
/// there come first, and then those of each kind.
pub(crate) fn spec(offered: TabKinds) -> ToolSpec {
    let mut description = Vec::new();
    let mut parameters = PARAMETERS.clone();
    let properties = parameters["properties"].as_object_mut().expect("a struct has properties");
    for (is_offered, sentences, names) in [
        (offered.terminal, TERMINALS, TERMINAL_PARAMETERS),
        (offered.browser, BROWSER, BROWSER_PARAMETERS),
    ] {
        let removed: Vec<_> =
            names.iter().filter_map(|name| properties.shift_remove_entry(*name)).collect();
        if is_offered {
            description.push(sentences);
            properties.extend(removed);
        }
    }
    if offered.terminal || offered.browser {
        description.push(TABS);
    } else {
        properties.retain(|name, _| FETCH_PARAMETERS.contains(&name.as_str()));
    }
    description.push(FETCH);
    ToolSpec::new("window", description.join(" "), parameters)
}
