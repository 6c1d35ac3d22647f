//! Gives the agents a tool of the host's, and decides on each of its calls.

mod support;

use posse::{
    Action, Answer, Approver, CallContext, Message, Prepared, Question, Reply, Tool, ToolError,
    ToolSpec, async_trait,
};
use serde_json::{Value, json};

struct Deploy;

#[derive(serde::Deserialize)]
struct Arguments {
    target: String,
}

#[async_trait]
impl Tool for Deploy {
    fn spec(&self) -> ToolSpec {
        let target = json!({"type": "string", "enum": ["staging", "production"]});
        let parameters =
            json!({"type": "object", "properties": {"target": target}, "required": ["target"]});
        ToolSpec::new("deploy", "Deploy the project.", parameters)
    }

    async fn prepare(&self, arguments: Value, _: &CallContext) -> Result<Prepared, ToolError> {
        let Arguments { target } = posse::parse_arguments(arguments)?;
        let action = Action::Other { summary: format!("deploy to {target}") };
        // Only this part runs after the approval, so every effect belongs in it.
        Ok(Prepared::new(action, |_| async move { Ok(format!("Deployed to {target}.").into()) }))
    }
}

struct OnlyStaging;

#[async_trait]
impl Approver for OnlyStaging {
    async fn ask(&self, question: Question) -> Answer {
        match question.action {
            Action::Other { summary } if summary == "deploy to staging" => Answer::Yes,
            _ => Answer::No("only staging is open today".into()),
        }
    }
}

fn stand_in(messages: &[Message]) -> Reply {
    let deploy = |reply: Reply, target| reply.call("deploy", json!({"target": target}));
    match messages {
        [.., Message::Tool(one), Message::Tool(two)] => {
            Reply::text(format!("{}\n{}", one.output, two.output))
        }
        _ => ["staging", "production"].into_iter().fold(Reply::default(), deploy),
    }
}

#[tokio::main]
async fn main() -> Result<(), posse::Error> {
    let posse = support::builder(stand_in).tool(Deploy).approver(OnlyStaging).build()?;
    println!("{}", posse.prompt("Deploy to staging, and then to production.").await?.result);
    Ok(())
}
