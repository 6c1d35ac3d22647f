//! The `ask` tool, with which the main agent lets the user choose, or approve its plan.

use std::sync::Arc;

use posse_core::stored::{Choice, RecordedAnswer, RecordedQuestion};
use posse_core::{
    Action, AgentId, BuiltInTool, CallContext, CancellationToken, Prepared, Tool, ToolError,
    ToolOutput, ToolSpec, async_trait, parameters_of, parse_declared_arguments,
};
use posse_gate::Mode;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::questions::Questions;

const MOST_QUESTIONS: usize = 3;
const MOST_OPTIONS: usize = 8;
const APPROVED: &str = "The user has approved the plan. Carry it out.";
const INTERRUPTED: &str = "Interrupted: the user did not answer.";
const DESCRIPTION: &str = "Ask the user up to three questions, when the choice is theirs and you \
cannot look it up. Give a few short options, the one you advise first. They can always type another. \
In the mode plan, give your finished plan and an empty list of questions, for them to approve it.";

pub(crate) struct AskTool(pub Arc<Questions>);

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    // Each is parsed by itself, so that an unknown parameter in it is refused too.
    #[schemars(with = "Vec<Asked>")]
    questions: Option<Vec<Value>>,
    #[schemars(description = "Markdown")]
    plan: Option<String>,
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
        let Arguments { questions: asked, plan } = parse_declared_arguments(arguments)?;
        let asked = asked.unwrap_or_default();
        let questions = self.0.clone();
        let agent = context.agent;
        let cancel = context.cancel.clone();
        if let Some(plan) = plan {
            if !asked.is_empty() {
                return Err(ToolError::new("Ask your questions first, and then give the plan."));
            }
            let presenting =
                move |_| async move { present(&questions, agent, plan, &cancel).await };
            return Ok(Prepared::new(Action::Internal, presenting));
        }
        let choices = parse(asked)?;
        Ok(Prepared::new(Action::Internal, move |_| async move {
            let asked = questions.put(agent, RecordedQuestion::Choices(choices.clone()), &cancel);
            match asked.await {
                Ok(Some(RecordedAnswer::Chosen(answers))) => Ok(pair_up(&choices, &answers).into()),
                _ => Err(ToolError::new(INTERRUPTED)),
            }
        }))
    }
}

/// Shows the user a plan. In the mode `plan`, an approval changes the mode before the agent hears
/// of it.
async fn present(
    questions: &Questions,
    agent: AgentId,
    plan: String,
    cancel: &CancellationToken,
) -> Result<ToolOutput, ToolError> {
    let interrupted = || ToolError::new(INTERRUPTED);
    // The handle is not kept while the user reads, as it would keep the session alive.
    let offers_modes = questions.posse().ok_or_else(interrupted)?.mode() == Mode::Plan;
    let question = RecordedQuestion::Plan { text: plan, offers_modes };
    let answer = questions.put(agent, question, cancel).await;
    let mode = match answer.ok().flatten().ok_or_else(interrupted)? {
        RecordedAnswer::Approve => return Ok(APPROVED.into()),
        RecordedAnswer::ApproveIntoDefault => Mode::Default,
        RecordedAnswer::ApproveIntoAuto => Mode::Auto,
        RecordedAnswer::Refuse(changes) if !changes.is_empty() => {
            return Ok(format!("The user wants changes, and then a new plan: {changes}").into());
        }
        _ => return Ok("The user has not approved it. End your reply, and wait for them.".into()),
    };
    let posse = questions.posse().ok_or_else(interrupted)?;
    if mode == Mode::Default {
        // The user has just chosen to be asked before edits, which overrules an earlier answer.
        posse.session.gate.set_allows_edits(false);
    }
    posse.set_mode(mode).await.map_err(ToolError::new)?;
    Ok(APPROVED.into())
}

fn parse(questions: Vec<Value>) -> Result<Vec<Choice>, ToolError> {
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
