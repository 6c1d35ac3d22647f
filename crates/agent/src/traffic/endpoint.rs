//! What is known of one model: its pace, and whether it is down.

use std::time::Duration;

use posse_core::{ModelError, ModelErrorKind, Retry};
use posse_scheduler::{Outage, Pacer, Ticket};

/// If so many different requests fail in a row, the fault is not theirs.
const TELLING_VICTIMS: usize = 3;

pub(super) struct Endpoint {
    pub id: String,
    pub provider: String,
    pub pacer: Pacer,
    pub outage: Option<Outage>,
    /// The first few seats that have failed in that outage.
    pub victims: Vec<u64>,
    /// The number of the latest request that it served, or 0.
    pub last_served: u64,
    /// How many requests it has refused or failed.
    pub setbacks: u64,
}

/// What a failed request says of its model.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Finding {
    /// It refused this request, and serves others.
    BackPressure,
    /// It refused this request, with no other under way.
    Refusal,
    /// It failed this request, and may serve the next.
    Hiccup,
    /// It is down, and is next tried after this wait.
    Down(Duration),
}

impl Endpoint {
    pub fn new(id: &str, provider: &str) -> Self {
        Self {
            id: id.to_owned(),
            provider: provider.to_owned(),
            pacer: Pacer::default(),
            outage: None,
            victims: Vec::new(),
            last_served: 0,
            setbacks: 0,
        }
    }

    pub fn send(&mut self, now: Duration, tokens: u64) -> Ticket {
        let ticket = self.pacer.send(now, tokens);
        if let Some(outage) = &mut self.outage {
            outage.send(ticket);
        }
        ticket
    }

    /// The request has ended in a way that says nothing of the model.
    pub fn ended(&mut self, ticket: Ticket) {
        self.pacer.ended();
        if let Some(outage) = &mut self.outage {
            outage.ended(ticket);
        }
    }

    /// Gives whether this ends an outage.
    pub fn succeeded(&mut self, ticket: Ticket) -> bool {
        self.pacer.accepted(ticket);
        self.ended(ticket);
        self.last_served = self.last_served.max(ticket.number());
        let Some(outage) = self.outage.take_if(|outage| outage.is_ended_by(ticket)) else {
            return false;
        };
        if outage.is_down() {
            self.pacer.forget_spacing();
        }
        true
    }

    pub fn failed(
        &mut self,
        now: Duration,
        seat: u64,
        ticket: Ticket,
        error: &ModelError,
        retry: &Retry,
    ) -> Finding {
        self.setbacks += 1;
        if let Some(outage) = &mut self.outage {
            outage.ended(ticket);
        }
        let is_refusal = error.kind == ModelErrorKind::RateLimited && !Outage::is_quota(error);
        if !is_refusal {
            self.pacer.ended();
        } else if self.pacer.refused(now, ticket, error.retry_after) && !self.is_down() {
            return Finding::BackPressure;
        }
        if self.outage.is_none() {
            self.victims.clear();
        }
        if self.victims.len() < TELLING_VICTIMS && !self.victims.contains(&seat) {
            self.victims.push(seat);
        }
        let outage = self.outage.get_or_insert_with(|| Outage::new(now, error.clone()));
        outage.failed(now, ticket, self.pacer.sent(), error, retry);
        if outage.is_down() {
            Finding::Down(outage.probe_at().unwrap_or(now).saturating_sub(now))
        } else if is_refusal {
            Finding::Refusal
        } else {
            Finding::Hiccup
        }
    }

    /// Whether it has served a request that was sent after so many, and fails only one seat.
    pub fn has_served_others_since(&self, sent: u64) -> bool {
        self.last_served > sent && self.victims.len() == 1
    }

    /// Whether enough requests have failed to show that any other would.
    pub fn fails_all(&self) -> bool {
        self.outage.as_ref().is_some_and(|outage| {
            let error = outage.error();
            let blames_no_request =
                error.is_unavailable || error.kind == ModelErrorKind::Unreachable;
            let is_telling = blames_no_request || self.victims.len() == TELLING_VICTIMS;
            Outage::is_quota(error) || (outage.is_down() && is_telling)
        })
    }

    pub fn is_down(&self) -> bool {
        self.outage.as_ref().is_some_and(Outage::is_down)
    }
}
