//! Fans work out to sub-agents, and collects their results.

use posse::{Model, ModelError, ModelInfo, Posse, Progress, Reply, Request, SpawnRequest};

/// Stands in for `.model_named("sonnet")`, so that this runs with no key.
struct Canned(ModelInfo);

#[posse::async_trait]
impl Model for Canned {
    fn info(&self) -> &ModelInfo {
        &self.0
    }
    async fn respond(&self, _: Request<'_>, _: &dyn Progress) -> Result<Reply, ModelError> {
        Ok(Reply::text("Nothing is wrong."))
    }
}

#[tokio::main]
async fn main() -> Result<(), posse::Error> {
    let posse = Posse::builder().model(Canned(ModelInfo::new("my/canned"))).build()?;
    for part in ["src", "tests", "docs"] {
        posse.spawn(SpawnRequest::new(part, format!("Review {part}/."))).await?;
    }
    for agent in posse.wait_all().await? {
        println!("{} {}: {}", agent.name, agent.status, posse.wait(agent.id).await?.result);
    }
    Ok(())
}
