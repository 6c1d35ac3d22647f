//! What is known of one model: its pace, and whether it is down.

use std::time::Duration;

use posse_core::{ModelError, ModelErrorKind, Retry};
use posse_scheduler::{Outage, Pacer, Ticket};

/// If so many different requests fail in a row, the fault is not theirs.
const CONCLUSIVE_FAILURES: usize = 3;

/// The state of one model, which all queues that use the model share.
pub(super) struct Endpoint {
    pub id: String,
    pub provider: String,
    pub pacer: Pacer,
    pub outage: Option<Outage>,
    /// The ids of the first few requests that have failed in the outage.
    pub failed_requests: Vec<u64>,
    /// The ticket number of the latest attempt that the model served, or 0.
    pub last_served: u64,
    /// How many attempts the model has refused or failed.
    pub failure_count: u64,
}

/// What a failed request says of its model.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Diagnosis {
    /// The model refused this request, but serves others.
    BackPressure,
    /// The model refused this request while no other was under way.
    Refusal,
    /// The model failed this request, but may serve the next.
    TransientFailure,
    /// The model is down, and is tried again after this wait.
    Down(Duration),
}

impl Endpoint {
    pub fn new(id: &str, provider: &str) -> Self {
        Self {
            id: id.to_owned(),
            provider: provider.to_owned(),
            pacer: Pacer::default(),
            outage: None,
            failed_requests: Vec::new(),
            last_served: 0,
            failure_count: 0,
        }
    }

    pub fn send(&mut self, now: Duration, tokens: u64) -> Ticket {
        let ticket = self.pacer.send(now, tokens);
        if let Some(outage) = &mut self.outage {
            outage.send(ticket);
        }
        ticket
    }

    /// Records an attempt that ended in a way that says nothing about the model.
    pub fn ended(&mut self, ticket: Ticket) {
        self.pacer.ended();
        if let Some(outage) = &mut self.outage {
            outage.ended(ticket);
        }
    }

    /// Records a reply, and returns whether it ends an outage.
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

    /// Records a failed attempt, and returns what the failure shows about the model.
    pub fn failed(
        &mut self,
        now: Duration,
        request_id: u64,
        ticket: Ticket,
        error: &ModelError,
        retry: &Retry,
    ) -> Diagnosis {
        self.failure_count += 1;
        if let Some(outage) = &mut self.outage {
            outage.ended(ticket);
        }
        let is_refusal = error.kind == ModelErrorKind::RateLimited && !Outage::is_quota(error);
        if !is_refusal {
            self.pacer.ended();
        } else if self.pacer.refused(now, ticket, error.retry_after) && !self.is_down() {
            return Diagnosis::BackPressure;
        }
        if self.outage.is_none() {
            self.failed_requests.clear();
        }
        if self.failed_requests.len() < CONCLUSIVE_FAILURES
            && !self.failed_requests.contains(&request_id)
        {
            self.failed_requests.push(request_id);
        }
        let outage = self.outage.get_or_insert_with(|| Outage::new(now, error.clone()));
        outage.failed(now, ticket, self.pacer.sent(), error, retry);
        if outage.is_down() {
            Diagnosis::Down(outage.probe_at().unwrap_or(now).saturating_sub(now))
        } else if is_refusal {
            Diagnosis::Refusal
        } else {
            Diagnosis::TransientFailure
        }
    }

    /// Whether the model fails only one request, and has served an attempt after the first `sent`.
    pub fn has_served_others_since(&self, sent: u64) -> bool {
        self.last_served > sent && self.failed_requests.len() == 1
    }

    /// Whether enough requests have failed to show that any other would.
    pub fn fails_all(&self) -> bool {
        self.outage.as_ref().is_some_and(|outage| {
            let error = outage.error();
            let blames_no_request =
                error.is_unavailable || error.kind == ModelErrorKind::Unreachable;
            let is_conclusive =
                blames_no_request || self.failed_requests.len() == CONCLUSIVE_FAILURES;
            Outage::is_quota(error) || (outage.is_down() && is_conclusive)
        })
    }

    pub fn is_down(&self) -> bool {
        self.outage.as_ref().is_some_and(Outage::is_down)
    }
}
