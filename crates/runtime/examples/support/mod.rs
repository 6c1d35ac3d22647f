//! The examples' model: a real one if the first argument names one, and else a stand-in.

use posse::{Builder, Message, Model, ModelError, ModelInfo, Posse, Progress, Reply, Request};

struct StandIn(ModelInfo, fn(&[Message]) -> Reply);

#[posse::async_trait]
impl Model for StandIn {
    fn info(&self) -> &ModelInfo {
        &self.0
    }

    async fn respond(&self, request: Request<'_>, _: &dyn Progress) -> Result<Reply, ModelError> {
        Ok(self.1(request.messages))
    }
}

pub fn builder(stand_in: fn(&[Message]) -> Reply) -> Builder {
    match std::env::args().nth(1) {
        Some(name) => Posse::builder().model_named(name),
        None => Posse::builder().model(StandIn(ModelInfo::new("example/stand-in"), stand_in)),
    }
}
