//! A request that is no turn: one question to a model, within the session's budget.

use std::sync::Arc;
use std::time::Duration;

use posse_core::{Claim, Control, Memo, Message, Model, ModelErrorKind, Request};
use tokio::time::{sleep, timeout};

use crate::head_start::Lead;
use crate::streaming::Listeners;
use crate::traffic::{Next, Seat};
use crate::{Traffic, charge, size, streaming};

/// Its caller is waiting, and can go on without an answer.
const MOST_ATTEMPTS: u32 = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const MOST_OUTPUT: u64 = 4096;

/// What `model` replies to `prompt`, or why it does not. The caller of `control` is charged.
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
    let (tell, lead) = (|_| {}, Lead::default());
    let mut seat = Seat::aside(traffic, model, &tell);
    let mut pause = Duration::ZERO;
    for _ in 0..MOST_ATTEMPTS {
        sleep(pause.min(LONGEST_WAIT)).await;
        let admission = timeout(LONGEST_WAIT, seat.admit(input / size::BYTES_A_TOKEN)).await;
        let Ok(admission) = admission else { break };
        let pass = admission.map_err(|give_up| give_up.cause)?;
        let info = pass.model.info();
        let output = info.max_output.map_or(MOST_OUTPUT, |most| most.min(MOST_OUTPUT));
        let claim = Claim::new(input, output, info.dearest_price(input));
        let reservation = control.reserve(claim).await.map_err(|error| error.to_string())?;
        let grant = reservation.grant;
        let mut memo = Memo::default();
        let mut request = Request::new(system, &[], &message, &mut memo);
        request.max_output = Some(grant.reserved.map_or(output, |reserved| reserved.output_tokens));
        let listeners = Listeners { tell: &tell, pass: &pass, lead: &lead };
        let error = match streaming::attempt(request, listeners, traffic.stall()).await {
            Ok(reply) => {
                if let Some(used) = charge::for_reply(&reply, grant, info) {
                    reservation.settle(used);
                }
                seat.succeeded(pass);
                return Ok(reply.text);
            }
            Err(error) => error,
        };
        reservation.settle(charge::for_failure(&error, grant, info).unwrap_or_default());
        pause = match seat.failed(pass, &error) {
            _ if error.kind == ModelErrorKind::Quota => return Err(error.message),
            Next::Yield(pause) | Next::Retry { pause, .. } => pause,
            Next::GiveUp(_) | Next::Fail => return Err(error.message),
        };
        failure = error.message;
    }
    Err(failure)
}
