//! The `ask` tool, with which the main agent lets the user choose.

use std::sync::Arc;

use posse_core::stored::{Choice, RecordedAnswer, RecordedQuestion};
use posse_core::{
    Action, BuiltInTool, CallContext, Prepared, Tool, ToolError, ToolSpec, async_trait,
    parameters_of, parse_declared_arguments,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::questions::Questions;

const MOST_QUESTIONS: usize = 3;
const MOST_OPTIONS: usize = 8;
const DESCRIPTION: &str = "Ask the user up to three questions, when the choice is theirs and you \
cannot look it up. Give a few short options, the one you advise first. They can always type another.";

pub(crate) struct AskTool(pub Arc<Questions>);

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    // Each is parsed by itself, so that an unknown parameter in it is refused too.
    #[schemars(with = "Vec<Asked>")]
    questions: Vec<Value>,
}

#[derive(Deserialize, JsonSchema)]
struct Asked {
    question: String,
    #[schemars(with = "Vec<String>")]
    options: Option<Vec<Offered>>,
    multiple: Option<bool>,
}

// Models that know other agents' tools give objects.
#[derive(Deserialize)]
#[serde(untagged)]
enum Offered {
    Text(String),
    Labelled { label: String },
}

#[async_trait]
impl Tool for AskTool {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(BuiltInTool::Ask.name(), DESCRIPTION, parameters_of::<Arguments>())
    }

    fn asks_the_user(&self) -> bool {
        true
    }

    async fn prepare(
        &self,
        arguments: Value,
        context: &CallContext,
    ) -> Result<Prepared, ToolError> {
        let choices = parse(arguments)?;
        let questions = self.0.clone();
        let agent = context.agent;
        let cancel = context.cancel.clone();
        Ok(Prepared::new(Action::Internal, move |_| async move {
            let asked = questions.put(agent, RecordedQuestion::Choices(choices.clone()), &cancel);
            match asked.await {
                Ok(Some(RecordedAnswer::Chosen(answers))) => Ok(pair_up(&choices, &answers).into()),
                _ => Err(ToolError::new("Interrupted: the user did not answer.")),
            }
        }))
    }
}

fn parse(arguments: Value) -> Result<Vec<Choice>, ToolError> {
    let Arguments { questions } = parse_declared_arguments(arguments)?;
    let mut choices = Vec::new();
    for question in questions {
        let Asked { question, options, multiple } = parse_declared_arguments(question)?;
        let label = |(Offered::Text(label) | Offered::Labelled { label })| label;
        let options = options.into_iter().flatten().map(label).collect();
        choices.push(Choice { text: question, options, is_multiple: multiple.unwrap_or(false) });
    }
    let is_long = |choice: &Choice| choice.options.len() > MOST_OPTIONS;
    if !(1..=MOST_QUESTIONS).contains(&choices.len()) || choices.iter().any(is_long) {
        return Err(ToolError::new(format!(
            "Ask 1 to {MOST_QUESTIONS} questions, each with at most {MOST_OPTIONS} options."
        )));
    }
    Ok(choices)
}

fn pair_up(choices: &[Choice], answers: &[String]) -> String {
    let pairs = choices.iter().zip(answers).map(|(choice, answer)| {
        let answer = if answer.is_empty() { Choice::UNANSWERED } else { answer };
        format!("{}\n{answer}", choice.text)
    });
    pairs.collect::<Vec<_>>().join("\n\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_model_is_asked_for_options_as_plain_text() {
        let question = &parameters_of::<Arguments>()["properties"]["questions"]["items"];
        assert_eq!(question["required"], serde_json::json!(["question", "options"]));
        assert_eq!(question["properties"]["options"]["items"]["type"], "string");
    }
}
