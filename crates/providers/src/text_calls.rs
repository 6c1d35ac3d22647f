//! Distinguishes a call that a model wrote as text from an answer that quotes such a call.
//!
//! A server turns a model's own call syntax into calls. Where that fails, the syntax arrives as
//! text.

use posse_core::ToolSpec;
use serde_json::Value;

/// How each family of models opens a call, and how it closes one if it does.
const SYNTAXES: &[(&str, Option<&str>)] = &[
    ("<tool_call>", Some("</tool_call>")),
    ("<tool_calls>", Some("</tool_calls>")),
    ("<function=", Some("</function>")),
    ("<function_calls>", Some("</function_calls>")),
    ("<invoke name=", Some("</invoke>")),
    ("<minimax:tool_call>", Some("</minimax:tool_call>")),
    ("<|tool_call>", Some("<tool_call|>")),
    ("<|tool_calls_section_begin|>", Some("<|tool_calls_section_end|>")),
    ("<|tool_call_begin|>", Some("<|tool_call_end|>")),
    ("<｜tool▁calls▁begin｜>", Some("<｜tool▁calls▁end｜>")),
    ("<｜DSML｜", None),
    ("<|channel|>commentary to=", None),
    ("<|python_tag|>", None),
    ("[TOOL_CALLS]", None),
];

/// Whether `text` is an attempt to call one of `tools`, perhaps after a few words.
pub(crate) fn is_call(text: &str, tools: &[ToolSpec]) -> bool {
    if tools.is_empty() {
        return false;
    }
    let text = text.trim_end();
    let is_written_in = |&(opening, closing): &(&str, Option<&str>)| {
        let Some(at) = find_unquoted(text, opening) else { return false };
        let (before, call) = (&text[..at], &text[at + opening.len()..]);
        if before.trim().is_empty() {
            return true;
        }
        let names_a_tool = || tools.iter().any(|tool| call.contains(&tool.name));
        runs_to_the_end(call, closing) && (before.ends_with('\n') || names_a_tool())
    };
    SYNTAXES.iter().any(is_written_in) || is_bare_json_call(text, tools)
}

/// Where `opening` first starts a call outside code and quotations.
fn find_unquoted(text: &str, opening: &str) -> Option<usize> {
    if !text.contains(opening) {
        return None;
    }
    let mut is_in_fence = false;
    let mut line_start = 0;
    for line in text.split_inclusive('\n') {
        if ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence)) {
            is_in_fence = !is_in_fence;
        }
        let is_set_off = ["    ", "\t", ">"].iter().any(|start| line.starts_with(start));
        if let Some(column) = line.find(opening).filter(|_| !is_in_fence && !is_set_off) {
            let is_inline_code = line[..column].matches('`').count() % 2 == 1;
            let at = line_start + column;
            if !is_inline_code && starts_like_a_call(&text[at + opening.len()..]) {
                return Some(at);
            }
        }
        line_start += line.len();
    }
    None
}

/// A sentence about a tag goes on with a space and a word. A call goes on with a name or markup.
fn starts_like_a_call(rest: &str) -> bool {
    rest.trim_start().starts_with(['{', '[', '<', '"'])
        || rest.trim_start_matches('\n').starts_with(char::is_alphabetic)
}

/// Whether no prose follows the call.
fn runs_to_the_end(call: &str, closing: Option<&str>) -> bool {
    match closing.and_then(|closing| call.rsplit_once(closing)) {
        Some((_, rest)) => {
            rest.is_empty() || (rest.trim_start().starts_with('<') && rest.ends_with('>'))
        }
        None => call.ends_with(['>', '}', ']']),
    }
}

/// Small models write `{"name": ..., "arguments": ...}` with no tag round it.
fn is_bare_json_call(text: &str, tools: &[ToolSpec]) -> bool {
    if !text.ends_with(['}', ']']) || posse_core::text::has_too_many_values(text.as_bytes()) {
        return false;
    }
    let Ok(json) = serde_json::from_str::<Value>(text) else { return false };
    let call = json.get(0).unwrap_or(&json);
    let has_arguments = call["arguments"].is_object() || call["parameters"].is_object();
    // A tool's definition has a name and parameters too, and may be what the user asked for.
    let is_definition = call.get("description").is_some();
    has_arguments && !is_definition && tools.iter().any(|tool| call["name"] == tool.name)
}
