use std::sync::Arc;
use std::time::Duration;

use posse_core::{
    Image, Message, Model, ModelError, ModelErrorKind, ModelInfo, Progress, Reply, Request,
    ToolCall, Usage, async_trait,
};

use crate::log::Log;
use crate::response::{Ending, words};
use crate::{Response, Script, Seen, SeenCall, SeenMessage};

/// A model that answers from a script. It waits on tokio's clock, so a test may pause that.
/// Clones share the script and the record of requests.
#[derive(Clone)]
pub struct ScriptedModel {
    info: ModelInfo,
    script: Arc<Script>,
    log: Arc<Log>,
}

impl ScriptedModel {
    /// The model `test/scripted`, whose price is unknown.
    pub fn new(script: impl Fn(&Seen) -> Response + Send + Sync + 'static) -> Self {
        let info = ModelInfo::new("test/scripted");
        Self { info, script: Arc::new(Box::new(script)), log: Arc::default() }
    }

    /// Gives the model another id, context or price.
    #[must_use]
    pub fn with_info(self, info: ModelInfo) -> Self {
        Self { info, ..self }
    }

    /// The requests that reached the script, oldest first.
    pub fn requests(&self) -> Vec<Seen> {
        self.log.requests()
    }

    /// Why the other requests were refused.
    pub fn refusals(&self) -> Vec<String> {
        self.log.refusals()
    }

    /// Returns once the requests so far satisfy `ready`.
    pub async fn until(&self, ready: impl Fn(&[Seen]) -> bool) {
        self.log.until(ready).await;
    }

    fn see(&self, request: &Request<'_>) -> Seen {
        let id = self.info.id.as_str();
        Seen {
            model: id.split_once('/').map_or(id, |(_, model)| model).to_owned(),
            system: request.system.to_owned(),
            tools: request.tools.iter().map(|tool| tool.name.clone()).collect(),
            messages: request.messages.iter().filter_map(see_message).collect(),
            images: request.messages.iter().flat_map(images_of).map(data_url).collect(),
            thinking: request.thinking,
            max_output: request.max_output,
            ..Seen::default()
        }
    }

    fn usage(&self, (input, output): (u64, u64)) -> Usage {
        let mut usage = Usage::new(input, output);
        let price = self.info.price;
        usage.cost_usd = price.map(|p| (input as f64 * p.input + output as f64 * p.output) / 1e6);
        usage
    }
}

#[async_trait]
impl Model for ScriptedModel {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    async fn respond(
        &self,
        request: Request<'_>,
        progress: &dyn Progress,
    ) -> Result<Reply, ModelError> {
        let seen = self.see(&request);
        if let Err(reason) = seen.check_pairing() {
            self.log.refuse(&reason);
            return Err(ModelError::new(ModelErrorKind::Rejected, reason));
        }
        let turn = seen.turn();
        let response = (self.script)(&seen);
        self.log.accept(seen);
        // A real model never answers at once, and other tasks run meanwhile.
        tokio::task::yield_now().await;

        response.before_start().await;
        if let Some(body) = &response.raw {
            assert_ne!(response.status, 200, "raw bytes need the mock server");
            return Err(failure(&response, &String::from_utf8_lossy(&body.concat())));
        }
        for word in words(&response.reasoning) {
            response.before_piece().await;
            progress.reasoning(word);
        }
        for word in words(&response.text) {
            response.before_piece().await;
            progress.text(word);
        }
        let mut reply = Reply::text(&response.text);
        for (position, call) in response.calls.iter().enumerate() {
            response.before_piece().await;
            progress.alive();
            reply.calls.push(ToolCall::new(call.id(turn, position), &call.name, &call.arguments));
        }
        response.before_end().await;
        if response.ending == Ending::Cut {
            return Err(ModelError::new(ModelErrorKind::Transient, "the stream was cut"));
        }
        reply.stop = response.stop;
        reply.usage = response.usage.map_or(Usage::new(0, 0), |counts| self.usage(counts));
        Ok(reply)
    }
}

fn images_of(message: &Message) -> &[Image] {
    match message {
        Message::Images(images) => images,
        Message::Tool(result) => &result.images,
        _ => &[],
    }
}

fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.base64)
}

/// A user's pictures are no message of their own, as on the wire.
fn see_message(message: &Message) -> Option<SeenMessage> {
    let see_call = |call: &ToolCall| SeenCall {
        id: call.id.clone(),
        name: call.name.clone(),
        arguments: call.arguments.to_value(),
    };
    Some(match message {
        Message::Images(_) => return None,
        Message::User(text) => SeenMessage::User(text.to_string()),
        Message::Assistant(reply) => SeenMessage::Assistant {
            text: reply.text.clone(),
            calls: reply.calls.iter().map(see_call).collect(),
        },
        Message::Tool(result) => {
            SeenMessage::Tool { call_id: result.call_id.clone(), output: result.output.clone() }
        }
        other => panic!("the scripted model cannot read {other:?}"),
    })
}

fn failure(response: &Response, body: &str) -> ModelError {
    let overflows = ["context_length_exceeded", "maximum context length", "prompt is too long"];
    let kind = match response.status {
        401 | 403 => ModelErrorKind::Access,
        402 => ModelErrorKind::Quota,
        429 if body.contains("insufficient_quota") => ModelErrorKind::Quota,
        429 => ModelErrorKind::RateLimited,
        408 | 409 | 500.. => ModelErrorKind::Transient,
        413 => ModelErrorKind::Overflow,
        _ if overflows.iter().any(|sign| body.contains(sign)) => ModelErrorKind::Overflow,
        _ => ModelErrorKind::Rejected,
    };
    let number = |name| response.header_value(name)?.parse().ok();
    let mut error =
        ModelError::new(kind, format!("the model answered {}: {body}", response.status)).free();
    error.is_unavailable = matches!(response.status, 503 | 529);
    error.retry_after = number("retry-after-ms")
        .map(Duration::from_millis)
        .or_else(|| number("retry-after").map(Duration::from_secs));
    error
}
