//! Keeping the budget: reserving before a request, settling after it, and counting time.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use posse_core::{AgentId, AgentKind, Claim, Grant, Halt, Record, Status, Step, Usage};
use posse_scheduler::{Decision, Holder, Reservations, Spent, share_of_budget};

use super::Machine;
use crate::command::{Effect, Respond};

/// The most working time that a crash can leave uncounted.
const LONGEST_TICK_MS: u64 = 1000;

/// A request that waits for its share of the budget.
pub(super) struct PendingClaim {
    /// The agent that is charged.
    pub agent: AgentId,
    pub holder: Holder,
    pub claim: Claim,
    pub respond: Respond<Grant, Halt>,
}

/// Meters money and working time against the budget.
#[derive(Default)]
pub(super) struct Meter {
    pub reservations: Reservations,
    pub waiting: VecDeque<PendingClaim>,
    /// The agents that wait for the user, each with the number of its open questions.
    pub asking: BTreeMap<AgentId, u32>,
    uptime: Duration,
    is_counting: bool,
    /// The working time that the journal does not have yet.
    unrecorded: Duration,
    awaits_tick: bool,
}

impl Meter {
    pub fn begin_question(&mut self, agent: AgentId) {
        *self.asking.entry(agent).or_default() += 1;
    }

    pub fn end_question(&mut self, agent: AgentId) {
        if let Some(open @ 2..) = self.asking.remove(&agent) {
            self.asking.insert(agent, open - 1);
        }
    }

    pub fn advance(&mut self, uptime: Duration) {
        let passed = uptime.saturating_sub(std::mem::replace(&mut self.uptime, uptime));
        if self.is_counting {
            self.unrecorded += passed;
        }
    }
}

impl Machine {
    fn spent(&self) -> Spent {
        let mut spent = self.state.spent;
        spent.time_ms += self.meter.unrecorded.as_millis() as u64;
        spent
    }

    /// How many agents may have a request under way at once.
    fn agents_at_work(&self) -> usize {
        let main = self.state.agent(AgentId::MAIN);
        self.state.slots.running() + usize::from(main.is_running())
    }

    /// Charges all that the agent has reserved, if no step has said what its request really used.
    pub(super) fn charge_in_full(&mut self, id: AgentId) {
        self.meter.reservations.release(id);
        if let Some(reserved) = self.state.agent(id).reserved {
            self.record(id, Record::Stepped(Step::Spent(reserved.unconfirmed())));
        }
    }

    /// Closes the reservation of a side request. All of it is charged if what was `used` is unknown.
    pub(super) fn settle(&mut self, agent: AgentId, ticket: u64, used: Option<Usage>) {
        self.meter.reservations.release(Holder::Ticket(ticket));
        self.meter.waiting.retain(|pending| pending.holder != Holder::Ticket(ticket));
        let set_aside = self.state.set_aside.get(&ticket).map(|(_, usage)| usage.unconfirmed());
        if let Some(usage) = used.or(set_aside) {
            self.record(agent, Record::Settled { ticket, usage });
        }
    }

    /// Decides on the waiting claims in order, until one must wait for a request to be settled.
    pub(super) fn grant_reservations(&mut self) {
        while let Some(pending) = self.meter.waiting.pop_front() {
            let PendingClaim { agent: id, holder, claim, respond } = pending;
            // An agent that has been stopped meanwhile would be charged for nothing.
            if respond.is_closed() {
                continue;
            }
            let spent = self.spent();
            let share = share_of_budget(claim, &self.state.budget, &spent, self.agents_at_work());
            match self.meter.reservations.reserve(holder, share, &self.state.budget, &spent) {
                Decision::Granted(grant) => {
                    match (grant.reserved, holder) {
                        (Some(usage), Holder::Ticket(ticket)) => {
                            self.record(id, Record::SetAside { ticket, usage })
                        }
                        (Some(usage), _) => self.record(id, Record::Reserved(usage)),
                        (None, _) => {}
                    }
                    self.respond(respond, Ok(grant));
                }
                Decision::Refused(cause) => {
                    // Nobody is left to read what the others would find.
                    if holder == Holder::Agent(AgentId::MAIN) {
                        self.stop_sub_agents(Status::Aborted, &cause);
                    }
                    if holder == Holder::Agent(id) {
                        self.wind_down_map_of(id, Status::Aborted, &cause);
                    }
                    self.respond(respond, Err(Halt::Budget(cause)));
                }
                _ => {
                    self.meter.waiting.push_front(PendingClaim {
                        agent: id,
                        holder,
                        claim,
                        respond,
                    });
                    return;
                }
            }
        }
    }

    /// Decides whether time counts from now on, and if so asks for a tick.
    pub(super) fn update_time_budget(&mut self) {
        let Some(limit) = self.state.budget.time_ms else { return };
        self.meter.is_counting = self.suspension.cause.is_none()
            && !self.only_waits_for_the_user()
            && self.state.unfinished().next().is_some();
        if self.meter.is_counting && !std::mem::replace(&mut self.meter.awaits_tick, true) {
            let left = limit.saturating_sub(self.spent().time_ms);
            let after = if left == 0 { LONGEST_TICK_MS } else { left.min(LONGEST_TICK_MS) };
            self.batch.effects.push(Effect::TickIn(Duration::from_millis(after)));
        }
    }

    /// Whether a question is open, and every other agent is only waiting for agents.
    fn only_waits_for_the_user(&self) -> bool {
        let works = |id: AgentId| {
            let is_waiting = self.meter.asking.contains_key(&id)
                || self.lingering.contains_key(&id)
                || self.waits.has_caller(id);
            let agent = self.state.agent(id);
            match agent.kind {
                AgentKind::Map => self.final_checks.running.contains(&id),
                AgentKind::Workflow => false,
                AgentKind::Main | AgentKind::SubAgent | AgentKind::Item { .. } => {
                    agent.is_running() && !is_waiting
                }
            }
        };
        !self.meter.asking.is_empty() && !self.state.unfinished().any(works)
    }

    pub(super) fn tick(&mut self) {
        self.meter.awaits_tick = false;
        self.record_time();
        if let Some(cause) = self.state.spent.overtime(&self.state.budget) {
            self.stop(AgentId::MAIN, Status::Aborted, &cause);
            self.stop_sub_agents(Status::Aborted, &cause);
            self.stop_monitors(None);
        }
    }

    pub(super) fn record_time(&mut self) {
        if let passed @ 1.. = self.meter.unrecorded.as_millis() as u64 {
            self.meter.unrecorded -= Duration::from_millis(passed);
            self.record(AgentId::MAIN, Record::Elapsed(self.state.spent.time_ms + passed));
        }
    }
}
