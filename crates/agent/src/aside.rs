//! A request that is no turn: one question to a model, within the session's budget.

use posse_core::{Claim, Control, Memo, Message, Model, ModelErrorKind, Request, Retry, Usage};

use crate::{request, size, streaming};

/// Its caller is waiting, and can go on without an answer.
const MOST_ATTEMPTS: u32 = 3;
const MOST_OUTPUT: u64 = 4096;

/// What `model` replies to `prompt`, or why it does not. The caller of `control` is charged.
pub async fn ask_aside(
    model: &dyn Model,
    control: &dyn Control,
    retry: Retry,
    system: &str,
    prompt: &str,
) -> Result<String, String> {
    let (info, message) = (model.info(), [Message::User(prompt.into())]);
    let input = system.len() as u64 + size::of_messages(&message) + size::OVERHEAD;
    let output = info.max_output.map_or(MOST_OUTPUT, |most| most.min(MOST_OUTPUT));
    let claim = Claim::new(input, output, info.dearest_price(input));
    let mut attempt = 0;
    loop {
        attempt += 1;
        let reservation = control.reserve(claim).await.map_err(|error| error.to_string())?;
        let mut memo = Memo::default();
        let mut request = Request::new(system, &[], &message, &mut memo);
        request.max_output =
            Some(reservation.grant.reserved.map_or(output, |reserved| reserved.output_tokens));
        let error = match streaming::attempt(model, request, &|_| {}, retry.stall).await {
            Ok(reply) => {
                if let Some(used) = request::charge_for(&reply, reservation.grant, info) {
                    reservation.settle(used);
                }
                return Ok(reply.text);
            }
            Err(error) => error,
        };
        if error.free {
            reservation.settle(Usage::default());
        } else {
            drop(reservation);
        }
        let may_pass =
            matches!(error.kind, ModelErrorKind::Transient | ModelErrorKind::RateLimited);
        if !may_pass || attempt >= retry.attempts.min(MOST_ATTEMPTS) {
            return Err(error.message);
        }
        tokio::time::sleep(
            error.retry_after.unwrap_or(request::FIRST_WAIT * attempt).min(request::LONGEST_WAIT),
        )
        .await;
    }
}
