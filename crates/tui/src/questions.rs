//! What agents ask the user: the gate's questions, and the `ask` tool.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use posse::{
    Action, AgentId, Answer, Approver, CallContext, Prepared, Question, Tool, ToolError, ToolSpec,
    async_trait,
};
use posse_config::Home;
use posse_core::parse_declared_arguments;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::blocks::{self, WHOLE};
use crate::cells::{BOLD, WARN, span};
use crate::dialog::{Dialog, Typing};
use crate::ui::{Request, Ui};

const MOST_QUESTIONS: usize = 3;
const MOST_OPTIONS: usize = 8;

pub(crate) struct Asker {
    pub ui: Ui,
    pub home: Home,
    /// Known once the session has been built.
    pub workspace: Arc<OnceLock<PathBuf>>,
}

#[async_trait]
impl Approver for Asker {
    async fn ask(&self, question: Question) -> Answer {
        let Question { agent, agent_name, tool, action, proposed_rules: rules, .. } = question;
        let workspace = self.workspace.get().cloned().unwrap_or_default();
        let short =
            |path: &PathBuf| path.strip_prefix(&workspace).unwrap_or(path).display().to_string();
        let (what, details) = match &action {
            Action::Command { line, workdir, escalate } => {
                let place = (*workdir != workspace).then(|| format!(" in {}", short(workdir)));
                let bounds = if *escalate { " outside the sandbox" } else { "" };
                (
                    format!("Run this command{}{bounds}", place.unwrap_or_default()),
                    blocks::lines(line, WHOLE),
                )
            }
            Action::Input { program, text, keys, .. } => {
                let keys = keys.iter().map(|key| format!("[{key}]")).collect::<String>();
                (
                    format!("Type this into `{}`", posse::text::one_line(program, 60)),
                    blocks::lines(&format!("{text}{keys}"), WHOLE),
                )
            }
            Action::Merge { paths, diff } => (
                format!("Merge changes to {}", posse::text::counted(paths.len(), "file")),
                blocks::diff(diff, WHOLE),
            ),
            Action::Edit { path, diff } => {
                (format!("Change {}", short(path)), blocks::diff(diff, WHOLE))
            }
            Action::Read { path } => (format!("Read {}", short(path)), Vec::new()),
            Action::Other { summary } => (format!("Use {tool}"), blocks::lines(summary, WHOLE)),
            _ => (format!("Use {tool}"), Vec::new()),
        };
        let what = if agent == AgentId::MAIN && agent_name == "main" {
            what
        } else {
            format!("[{agent_name}] {what}")
        };
        let listed = rules.join(", ");
        let mut options = vec!["Yes".to_owned()];
        if !rules.is_empty() {
            options.push(format!("Yes, and for this session allow {listed}"));
            options.push(format!("Yes, and in this project always allow {listed}"));
        }
        options.push("No".to_owned());
        let no = options.len() - 1;
        let dialog = Dialog {
            details: blocks::boxed(WARN, vec![span(&what, BOLD)], details),
            typing: Typing::Row("No, and say why"),
            is_unasked: true,
            ..Dialog::new(format!("{what}?"), options)
        };
        let choice = self.ui.ask(dialog).await.unwrap_or_default();
        let chosen = choice.options.first().copied().filter(|&chosen| chosen != no);
        if let (Some(_), Action::Edit { diff, .. } | Action::Merge { diff, .. }) = (chosen, action)
        {
            self.ui.send(Request::Shown(diff));
        }
        match chosen {
            None => Answer::No(choice.typed),
            Some(0) => Answer::Yes,
            Some(1) => Answer::YesForSession,
            Some(_) => {
                if let Err(error) = posse_config::add_project_rules(&self.home, &workspace, &rules)
                {
                    self.ui.error(error);
                }
                Answer::YesForSession
            }
        }
    }
}

pub(crate) struct Ask(pub Ui);

#[derive(Deserialize)]
struct Arguments {
    questions: Vec<Value>,
}

#[derive(Deserialize)]
struct Asked {
    question: String,
    options: Option<Vec<Offered>>,
    multiple: Option<bool>,
}

/// Models that know other agents' tools give objects.
#[derive(Deserialize)]
#[serde(untagged)]
enum Offered {
    Text(String),
    Labelled { label: String },
}

#[async_trait]
impl Tool for Ask {
    fn spec(&self) -> ToolSpec {
        let question = json!({
            "type": "object",
            "properties": {
                "question": {"type": "string"},
                "options": {"type": "array", "items": {"type": "string"}},
                "multiple": {"type": "boolean"},
            },
            "required": ["question", "options"],
        });
        let properties = json!({"questions": {"type": "array", "items": question}});
        ToolSpec::new(
            "ask",
            "Ask the user up to three questions, when the choice is theirs and you cannot look it \
             up. Give a few short options, the one you advise first. They can always type another.",
            json!({"type": "object", "properties": properties, "required": ["questions"]}),
        )
    }

    fn asks_the_user(&self) -> bool {
        true
    }

    async fn prepare(
        &self,
        arguments: Value,
        context: &CallContext,
    ) -> Result<Prepared, ToolError> {
        let Arguments { questions } = parse_declared_arguments(arguments)?;
        let questions = questions.into_iter().map(parse_declared_arguments);
        let questions = questions.collect::<Result<Vec<Asked>, _>>()?;
        let is_long =
            |asked: &Asked| asked.options.as_ref().is_some_and(|all| all.len() > MOST_OPTIONS);
        if !(1..=MOST_QUESTIONS).contains(&questions.len()) || questions.iter().any(is_long) {
            return Err(ToolError::new(format!(
                "Ask 1 to {MOST_QUESTIONS} questions, each with at most {MOST_OPTIONS} options."
            )));
        }
        let (ui, cancel) = (self.0.clone(), context.cancel.clone());
        Ok(Prepared::new(Action::Internal, |_| async move {
            let answers = cancel.run_until_cancelled(ask_all(&ui, questions)).await;
            Ok(answers
                .ok_or_else(|| ToolError::new("Interrupted: the user did not answer."))?
                .into())
        }))
    }
}

async fn ask_all(ui: &Ui, questions: Vec<Asked>) -> String {
    let mut answers = Vec::new();
    for (index, Asked { question, options, multiple }) in questions.into_iter().enumerate() {
        let label = |(Offered::Text(label) | Offered::Labelled { label })| label;
        let options: Vec<_> = options.into_iter().flatten().map(label).collect();
        let is_multiple = multiple.unwrap_or(false);
        let title = if is_multiple { "Choose any" } else { "Choose one" };
        let dialog = Dialog {
            details: blocks::gap(blocks::lines(&question, WHOLE)),
            typing: Typing::Row("Something else"),
            is_multiple,
            is_unasked: index == 0,
            is_sequel: index > 0,
            ..Dialog::new(title, &options)
        };
        let choice = ui.ask(dialog).await.unwrap_or_default();
        let chosen = choice.options.iter().map(|&index| &*options[index]).chain([&*choice.typed]);
        let answer = chosen.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("; ");
        let answer = if answer.is_empty() { "[Left unanswered.]" } else { &answer };
        ui.note(answer);
        answers.push(format!("{question}\n{answer}"));
    }
    answers.join("\n\n")
}
