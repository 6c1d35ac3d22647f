//! Counts requests against a budget before they are sent, so that the budget is never exceeded.

use std::collections::BTreeMap;

use posse_core::{AgentId, Budget, Claim, Grant, Usage};

/// A reply that must be shorter than this is not worth its input.
const LEAST_OUTPUT: u64 = 256;
/// The share of a budget after which agents are told to wrap up.
const NEAR_END: f64 = 0.8;
/// The rest of the budget is divided by this before several agents share it. A network failure cuts
/// off all their replies at once, and each reply is then charged in full.
const SAFETY_FACTOR: u64 = 4;
/// A margin that keeps the rounding errors of many sums from exceeding a budget.
const SLACK_USD: f64 = 1e-9;

/// The requests that are under way, counted against a budget before they are sent.
#[derive(Clone, Debug, Default)]
pub struct Reservations {
    open: BTreeMap<Holder, Usage>,
}

/// Whose request a reservation is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Holder {
    /// An agent's next turn.
    Agent(AgentId),
    /// A request that is not a turn, identified by its number.
    Ticket(u64),
}

impl From<AgentId> for Holder {
    fn from(agent: AgentId) -> Self {
        Self::Agent(agent)
    }
}

/// What a session has already used, not counting open reservations.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Spent {
    /// Model replies.
    pub turns: u64,
    /// Tokens and dollars.
    pub usage: Usage,
    /// Working time.
    pub time_ms: u64,
}

/// Whether a request may be sent.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Decision {
    /// The request may be sent, and is now reserved.
    Granted(Grant),
    /// The request may fit later, if a request that is under way uses less than it reserved.
    Wait,
    /// The request will never fit, for this reason.
    Refused(String),
}

impl Spent {
    /// The message to give if the time limit of `budget` has been reached.
    pub fn overtime(&self, budget: &Budget) -> Option<String> {
        let limit = budget.time_ms.filter(|&limit| self.time_ms >= limit)?;
        let limit = humantime::format_duration(std::time::Duration::from_millis(limit));
        Some(format!("the time limit of {limit} was reached"))
    }
}

impl Reservations {
    /// Reserves `claim` for `holder`, in place of any reservation that `holder` has. If no other
    /// request is under way, the claim's output is lowered to fit the budget.
    pub fn reserve(
        &mut self,
        holder: impl Into<Holder>,
        claim: Claim,
        budget: &Budget,
        spent: &Spent,
    ) -> Decision {
        let holder = holder.into();
        self.release(holder);
        if let Some(cause) = refusal(&claim, budget, spent) {
            return Decision::Refused(cause);
        }
        let mut grant = Grant::default();
        grant.holds_turn = budget.turns.is_some();
        let mut taken = spent.usage;
        taken += Claim::new(claim.input_tokens, 0, claim.price).usage();
        grant.is_near_end = is_near_end(budget, spent, &taken);
        if budget.turns.is_some_and(|limit| spent.turns + self.open.len() as u64 >= limit) {
            return Decision::Wait;
        }
        if budget.tokens.is_some() || budget.usd.is_some() {
            for reserved in self.open.values() {
                taken += *reserved;
            }
            let (room, name) = room_for_output(&claim, budget, &taken);
            if room < claim.output_tokens && !self.open.is_empty() {
                return Decision::Wait;
            }
            if room < claim.output_tokens.min(LEAST_OUTPUT) {
                return Decision::Refused(format!(
                    "the budget of {name} has no room for another request"
                ));
            }
            let output = room.min(claim.output_tokens);
            grant.reserved = Some(Claim::new(claim.input_tokens, output, claim.price).usage());
        }
        self.open.insert(holder, grant.reserved.unwrap_or_default());
        Decision::Granted(grant)
    }

    /// Closes the reservation of `holder`, if it has one.
    pub fn release(&mut self, holder: impl Into<Holder>) {
        self.open.remove(&holder.into());
    }
}

/// Lowers the output limit of `claim` to one agent's share of the budget, among this many `agents`.
pub fn share_of_budget(mut claim: Claim, budget: &Budget, spent: &Spent, agents: usize) -> Claim {
    let Some(least) = claim.least_output else { return claim };
    let agents = agents.max(1) as u64;
    let mut taken = spent.usage;
    taken += Claim::new(claim.input_tokens.saturating_mul(agents), 0, claim.price).usage();
    let (room, _) = room_for_output(&claim, budget, &taken);
    let share = if agents == 1 { room } else { room / SAFETY_FACTOR / agents };
    claim.output_tokens = claim.output_tokens.min(least.max(share));
    claim
}

/// Why the claim can never be granted, whatever its size.
fn refusal(claim: &Claim, budget: &Budget, spent: &Spent) -> Option<String> {
    if let Some(limit) = budget.turns.filter(|&limit| spent.turns >= limit) {
        return Some(format!("the limit of {limit} turns for all agents was reached"));
    }
    if budget.usd.is_some() && (claim.price.is_none() || spent.usage.cost_usd.is_none()) {
        return Some("a budget in dollars cannot be kept with a model of unknown price".to_owned());
    }
    spent.overtime(budget)
}

/// How many output tokens fit beside `taken`, and a description of the budget that limits them.
fn room_for_output(claim: &Claim, budget: &Budget, taken: &Usage) -> (u64, String) {
    let by_tokens = budget
        .tokens
        .map(|limit| (limit.saturating_sub(taken.tokens()), format!("{limit} tokens")));
    let by_dollars = budget.usd.map(|limit| {
        let left = limit - taken.cost_usd.unwrap_or(f64::INFINITY) - SLACK_USD;
        // The cast saturates, so free output gives `u64::MAX` and a debt gives 0.
        ((left * 1e6 / claim.price.map_or(0.0, |price| price.output)) as u64, format!("${limit}"))
    });
    by_tokens.into_iter().chain(by_dollars).min().unwrap_or((u64::MAX, String::new()))
}

fn is_near_end(budget: &Budget, spent: &Spent, taken: &Usage) -> bool {
    let is_near = |used: f64, limit: f64| used > NEAR_END * limit;
    let count_is_near = |used: u64, limit: Option<u64>| {
        limit.is_some_and(|limit| is_near(used as f64, limit as f64))
    };
    count_is_near(spent.turns + 1, budget.turns)
        || count_is_near(taken.tokens(), budget.tokens)
        || count_is_near(spent.time_ms, budget.time_ms)
        || taken.cost_usd.zip(budget.usd).is_some_and(|(used, limit)| is_near(used, limit))
}

#[cfg(test)]
mod tests {
    use posse_core::Price;

    use super::*;

    const FIRST: AgentId = AgentId::new(1);
    const SECOND: AgentId = AgentId::new(2);

    fn output(decision: Decision) -> Option<u64> {
        let Decision::Granted(grant) = decision else { return None };
        grant.reserved.map(|reserved| reserved.output_tokens)
    }

    #[test]
    fn the_last_turn_goes_to_one_agent_at_a_time() {
        let (mut budget, mut reservations) = (Budget::default(), Reservations::default());
        budget.turns = Some(3);
        let mut reserve = |agent, turns| {
            reservations.reserve(
                agent,
                Claim::default(),
                &budget,
                &Spent { turns, ..Spent::default() },
            )
        };
        assert!(matches!(reserve(FIRST, 2), Decision::Granted(grant) if grant.is_near_end));
        assert_eq!(reserve(SECOND, 2), Decision::Wait);
        assert!(matches!(reserve(FIRST, 3), Decision::Refused(_)));
    }

    #[test]
    fn agents_share_what_is_left_down_to_the_least_that_they_need() {
        let (mut budget, mut spent) = (Budget::default(), Spent::default());
        (budget.tokens, spent.usage) = (Some(110_000), Usage::new(10_000, 0));
        let mut claim = Claim::new(1000, 64_000, None);
        assert_eq!(share_of_budget(claim, &budget, &spent, 10), claim);
        claim.least_output = Some(4000);
        let shares = [1, 4, 50].map(|agents| share_of_budget(claim, &budget, &spent, agents));
        assert_eq!(shares.map(|share| share.output_tokens), [64_000, 6000, 4000]);
    }

    #[test]
    fn a_request_waits_for_others_and_then_shrinks_to_fit() {
        let (mut budget, mut reservations) = (Budget::default(), Reservations::default());
        budget.usd = Some(0.015_000_1);
        let mut price = Price::new(1.0, 10.0);
        price.cache_write = 2.0;
        let (claim, mut spent) = (Claim::new(1000, 1000, Some(price)), Spent::default());
        assert_eq!(output(reservations.reserve(FIRST, claim, &budget, &spent)), Some(1000));
        assert_eq!(reservations.reserve(SECOND, claim, &budget, &spent), Decision::Wait);
        reservations.release(FIRST);
        for (cost, expected) in [(0.005, Some(800)), (0.010_44, Some(256)), (0.010_45, None)] {
            spent.usage.cost_usd = Some(cost);
            assert_eq!(output(reservations.reserve(SECOND, claim, &budget, &spent)), expected);
        }
    }
}
