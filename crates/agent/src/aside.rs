//! An *aside* is a single question to a model outside any conversation. It counts against the
//! session's budget.

use std::sync::Arc;
use std::time::Duration;

use posse_core::{Claim, Control, Memo, Message, Model, ModelErrorKind, Request};
use tokio::time::{sleep, timeout};

use crate::head_start::HeadStartGuard;
use crate::streaming::Listeners;
use crate::traffic::{PacedRequest, RetryDecision};
use crate::{Traffic, charge, size, streaming};

/// An aside gives up early, because its caller is waiting and can go on without an answer.
const MAX_ATTEMPTS: u32 = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const MAX_OUTPUT: u64 = 4096;

/// Asks `model` one question and returns its reply. The caller that `control` belongs to is
/// charged.
///
/// # Errors
///
/// Returns a message if the budget refuses the request, if the model stays too busy, or if the
/// request fails and no attempt that is left could help.
pub async fn ask_aside(
    model: Arc<dyn Model>,
    control: &dyn Control,
    traffic: &Traffic,
    system: &str,
    prompt: &str,
) -> Result<String, String> {
    let message = [Message::User(prompt.into())];
    let input = system.len() as u64 + size::of_messages(&message) + size::OVERHEAD;
    let mut failure = format!("{} is too busy to answer", model.info().id);
    let publish = |_| {};
    let head_start = HeadStartGuard::default();
    let mut paced = PacedRequest::aside(traffic, model, &publish);
    let mut pause = Duration::ZERO;
    for _ in 0..MAX_ATTEMPTS {
        sleep(pause.min(LONGEST_WAIT)).await;
        let admission = timeout(LONGEST_WAIT, paced.admit(input / size::BYTES_PER_TOKEN)).await;
        let Ok(admission) = admission else { break };
        let permit = admission.map_err(|give_up| give_up.cause)?;
        let info = permit.model.info();
        let output = info.max_output.map_or(MAX_OUTPUT, |most| most.min(MAX_OUTPUT));
        let claim = Claim::new(input, output, info.dearest_price(input));
        let reservation = control.reserve(claim).await.map_err(|error| error.to_string())?;
        let grant = reservation.grant;
        let mut memo = Memo::default();
        let mut request = Request::new(system, &[], &message, &mut memo);
        request.max_output = Some(grant.reserved.map_or(output, |reserved| reserved.output_tokens));
        let listeners = Listeners { publish: &publish, permit: &permit, head_start: &head_start };
        let error = match streaming::attempt(request, listeners, traffic.stall()).await {
            Ok(reply) => {
                if let Some(used) = charge::for_reply(&reply, grant, info) {
                    reservation.settle(used);
                }
                paced.succeeded(permit);
                return Ok(reply.text);
            }
            Err(error) => error,
        };
        tracing::debug!(model = %info.id, kind = ?error.kind, "an attempt at an aside failed");
        reservation.settle(charge::for_failure(&error, grant, info).unwrap_or_default());
        pause = match paced.failed(permit, &error) {
            _ if error.kind == ModelErrorKind::Quota => return Err(error.message),
            RetryDecision::SlowDown(pause) | RetryDecision::Retry { pause, .. } => pause,
            RetryDecision::GiveUp(_) | RetryDecision::Fail => return Err(error.message),
        };
        failure = error.message;
    }
    Err(failure)
}
