//! What is known of one model: its pace, and whether it is down.

use std::time::Duration;

use posse_core::{ModelError, ModelErrorKind, Retry};
use posse_scheduler::{Outage, Pacer, Ticket};

pub(super) struct Endpoint {
    pub id: String,
    pub provider: String,
    pub pacer: Pacer,
    pub outage: Option<Outage>,
    /// The seat whose failure began the outage, while no other has failed.
    pub only_victim: Option<u64>,
    pub has_served: bool,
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
            only_victim: None,
            has_served: false,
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
        self.has_served = true;
        self.outage.take_if(|outage| outage.is_ended_by(ticket)).is_some()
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
        let is_only_victim = self.outage.is_none() || self.only_victim == Some(seat);
        self.only_victim = is_only_victim.then_some(seat);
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

    pub fn is_down(&self) -> bool {
        self.outage.as_ref().is_some_and(Outage::is_down)
    }
}
