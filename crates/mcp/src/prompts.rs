//! A server's prompts, which the user runs as commands.

use posse_core::text;
use rmcp::model::{GetPromptRequestParams, Prompt, PromptArgument};
use serde_json::{Map, Value};

use crate::content::Content;
use crate::remote_server::RemoteServer;

const MAX_DESCRIPTION_CHARS: usize = 200;
const MAX_PROMPT_BYTES: usize = 200_000;

/// What a list of commands shows of a prompt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PromptInfo {
    /// The name, as `mcp__SERVER__PROMPT`.
    pub name: String,
    /// One line on what the prompt does. It may be empty.
    pub description: String,
    /// The arguments, as `<required> [optional]`. It is empty if there are none.
    pub argument_hint: String,
}

pub(crate) fn describe(name: String, prompt: &Prompt) -> PromptInfo {
    let description = prompt.description.as_ref().or(prompt.title.as_ref());
    PromptInfo {
        name,
        description: text::one_line(description.map_or("", String::as_str), MAX_DESCRIPTION_CHARS),
        argument_hint: hint(prompt.arguments.as_deref().unwrap_or_default()),
    }
}

fn hint(declared: &[PromptArgument]) -> String {
    let show = |argument: &PromptArgument| match argument.required {
        Some(true) => format!("<{}>", argument.name),
        _ => format!("[{}]", argument.name),
    };
    text::one_line(&declared.iter().map(show).collect::<Vec<_>>().join(" "), MAX_DESCRIPTION_CHARS)
}

/// The text of `prompt`, with the arguments that the user has `typed`.
pub(crate) async fn get(
    server: &RemoteServer,
    prompt: &Prompt,
    typed: &str,
) -> Result<String, String> {
    let declared = prompt.arguments.as_deref().unwrap_or_default();
    let request =
        GetPromptRequestParams::new(&prompt.name).with_arguments(assign(declared, typed)?);
    let asked =
        server.ask(|connection| async move { connection.service.get_prompt(request).await });
    let result =
        asked.await.map_err(|cause| format!("the MCP server `{}` failed: {cause}", server.name))?;
    let mut content = Content::default();
    for message in result.messages {
        content.add(message.content);
    }
    let mut text = content.text();
    // The end of a prompt may hold its conditions, so a part of it is not run.
    if text.len() > MAX_PROMPT_BYTES {
        return Err(format!(
            "the prompt of the MCP server `{}` is over {} KB, so it is not sent",
            server.name,
            MAX_PROMPT_BYTES / 1000
        ));
    }
    // No argument takes the user's words, and they must not get lost.
    if declared.is_empty() && !typed.trim().is_empty() {
        text += &format!("\n\n{}", typed.trim());
    }
    Ok(text)
}

/// Gives each declared argument one word of `typed`, and the last one the rest.
fn assign(declared: &[PromptArgument], typed: &str) -> Result<Map<String, Value>, String> {
    let mut values = Map::new();
    let mut rest = typed.trim();
    for (position, argument) in (1..).zip(declared) {
        let (word, after) = first_word(rest);
        let takes_the_rest = position == declared.len() && !after.is_empty();
        let value = if takes_the_rest { rest } else { word };
        if !value.is_empty() {
            values.insert(argument.name.clone(), value.into());
        } else if argument.required == Some(true) {
            let name = text::one_line(&argument.name, MAX_DESCRIPTION_CHARS);
            return Err(format!("the argument `{name}` is missing; give {}", hint(declared)));
        }
        rest = after;
    }
    Ok(values)
}

/// What a prompt whose optional arguments have these `names` gets of `typed`. It is for a fuzzer.
pub fn assign_recorded_arguments(names: &[&str], typed: &str) -> Map<String, Value> {
    let declared: Vec<_> = names.iter().copied().map(PromptArgument::new).collect();
    assign(&declared, typed).unwrap_or_default()
}

/// Splits off the first word, or the first words in quotes. This is prose and not a shell's line,
/// so a backslash or a lone apostrophe is plain text.
fn first_word(text: &str) -> (&str, &str) {
    let quoted =
        ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.split_once(quote));
    let (word, rest) = quoted.or(text.split_once(char::is_whitespace)).unwrap_or((text, ""));
    (word, rest.trim_start())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn quotes_group_words_and_the_last_argument_takes_the_rest() {
        let declared =
            [PromptArgument::new("city").with_required(true), PromptArgument::new("note")];
        for (typed, values) in [
            ("Oslo", json!({"city": "Oslo"})),
            (" 'New York'  it's \"cold\" ", json!({"city": "New York", "note": "it's \"cold\""})),
            ("O'Fallon \"a b\"", json!({"city": "O'Fallon", "note": "a b"})),
        ] {
            assert_eq!(Value::from(assign(&declared, typed).unwrap()), values);
        }
        let missing = assign(&declared, " ").unwrap_err();
        assert_eq!(missing, "the argument `city` is missing; give <city> [note]");
    }
}
