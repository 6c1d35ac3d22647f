//! What an attempt at a request is charged. Under a budget, what the provider leaves unknown is
//! charged at the most that it can be, and marked as unconfirmed.

use posse_core::{Claim, Grant, ModelError, ModelInfo, Reply, Usage};

/// Returns the charge for `reply`, or `None` if the whole reservation must be charged.
pub(crate) fn for_reply(reply: &Reply, grant: Grant, info: &ModelInfo) -> Option<Usage> {
    let mut usage = reply.usage;
    let Usage { input_tokens, output_tokens, .. } = usage;
    let has_output = !reply.text.is_empty() || !reply.calls.is_empty();
    if grant.reserved.is_some() {
        if reply.usage_is_estimate || input_tokens == 0 || (output_tokens == 0 && has_output) {
            return None;
        }
        usage = priced(usage, info);
    }
    Some(if reply.usage_is_estimate { usage.unconfirmed() } else { usage })
}

/// Returns the charge for a failed attempt, or `None` if there is neither a charge nor a
/// reservation to close.
pub(crate) fn for_failure(error: &ModelError, grant: Grant, info: &ModelInfo) -> Option<Usage> {
    if let Some(reported) = error.usage.as_deref().filter(|usage| usage.input_tokens > 0) {
        return Some(priced(*reported, info));
    }
    let Some(reserved) = grant.reserved else { return grant.holds_turn.then(Usage::default) };
    Some(if error.free {
        Usage::default()
    } else if error.before_output {
        priced(Usage::new(reserved.input_tokens, 0), info).unconfirmed()
    } else {
        reserved.unconfirmed()
    })
}

/// Fills in an unknown cost at the model's highest price.
fn priced(mut usage: Usage, info: &ModelInfo) -> Usage {
    let price = info.dearest_price(usage.input_tokens);
    let dearest = Claim::new(usage.input_tokens, usage.output_tokens, price).usage();
    usage.cost_usd = usage.cost_usd.or(dearest.cost_usd);
    usage
}
