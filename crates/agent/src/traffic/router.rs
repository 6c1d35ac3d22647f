//! Decides for the first request in a queue: which model it goes to, how long it waits, or that the
//! queue gives up. Nothing here waits or reads a clock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use humantime::format_duration;
use posse_core::{Model, ModelSwitch, Retry};
use posse_scheduler::{Outage, Service, Surrender, Ticket};

use super::endpoint::Endpoint;

/// A wait this long is announced even if nothing has failed, or it would look like a hang.
const LONG_WAIT: Duration = Duration::from_secs(5);
const NOTICEABLE_WAIT: Duration = Duration::from_secs(1);

/// The state of all queues and all models.
pub(super) struct Router {
    retry: Retry,
    endpoints: Vec<Endpoint>,
    queues: Vec<RequestQueue>,
    /// How recently each provider has served the session. The models of one provider share this,
    /// because they share an address and a key.
    service: BTreeMap<String, Service>,
    /// The value for a provider that has not served this run.
    usual_service: Service,
    last_request_id: u64,
}

/// The requests that want one model.
#[derive(Default)]
pub(super) struct RequestQueue {
    /// The indexes in `endpoints` of the wanted model and then its fallbacks.
    route: Vec<usize>,
    kind: QueueKind,
    /// The route index of the model that was last announced as in use.
    current: usize,
    /// The request that holds this lock is first in the queue.
    pub front_lock: Arc<tokio::sync::Mutex<()>>,
    /// How many urgent requests are waiting. They go before the first in the queue.
    pub urgent: usize,
    /// How many requests are registered with this queue, whether they wait or are being sent.
    pub request_count: usize,
    wanted_since: Duration,
    given_up: Option<(RequestIds, GiveUp)>,
    /// The last announced wait: the route index of its model, and the time at which it ends.
    announced: Option<(usize, Duration)>,
}

/// Whose requests a queue holds.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum QueueKind {
    /// The requests of agents' tasks, including those for summaries.
    #[default]
    Turns,
    /// Single questions outside any conversation.
    Asides,
}

/// The ids of the requests that a queue has given up on.
enum RequestIds {
    UpTo(u64),
    Only(Vec<u64>),
}

/// Why a request is tried no more.
#[derive(Clone)]
pub(crate) struct GiveUp {
    pub cause: String,
    /// Whether every other request would fail too.
    pub affects_all_requests: bool,
    /// Whether the whole allowed wait for the provider has passed.
    pub has_waited: bool,
}

pub(super) enum RouteDecision {
    Go(Admission),
    /// The request must ask again at this time, or when anything changes.
    Wait(Option<Duration>, Option<WaitNotice>),
    GiveUp(GiveUp),
}

pub(super) struct Admission {
    /// The model's index in the route.
    pub route_index: usize,
    pub ticket: Ticket,
    pub failure_count: u64,
    pub update: QueueUpdate,
}

/// The changes in a queue that hosts must be told of.
#[derive(Default)]
pub(super) struct QueueUpdate {
    pub switch: Option<ModelSwitch>,
    /// The model whose announced wait is over.
    pub serving: Option<String>,
}

/// A wait to announce.
pub(super) struct WaitNotice {
    pub model: String,
    pub cause: String,
    pub until: Duration,
    pub deadline: Option<Duration>,
}

impl Router {
    pub fn new(retry: Retry, was_served: bool) -> Self {
        Self {
            retry,
            endpoints: Vec::new(),
            queues: Vec::new(),
            service: BTreeMap::new(),
            usual_service: if was_served { Service::Earlier } else { Service::Never },
            last_request_id: 0,
        }
    }

    /// Registers a request that may use these `models`. Returns the index of its queue, and its id.
    pub fn register(
        &mut self,
        now: Duration,
        models: &[Arc<dyn Model>],
        kind: QueueKind,
    ) -> (usize, u64) {
        let route: Vec<_> = models.iter().map(|model| self.index_of(&**model)).collect();
        let is_wanted = |queue: &RequestQueue| queue.route == route && queue.kind == kind;
        let index = self.queues.iter().position(is_wanted).unwrap_or_else(|| {
            self.queues.push(RequestQueue { route, kind, ..RequestQueue::default() });
            self.queues.len() - 1
        });
        let queue = &mut self.queues[index];
        if queue.request_count == 0 {
            queue.wanted_since = now;
        }
        queue.request_count += 1;
        self.last_request_id += 1;
        (index, self.last_request_id)
    }

    fn index_of(&mut self, model: &dyn Model) -> usize {
        let info = model.info();
        self.endpoints.iter().position(|endpoint| endpoint.id == info.id).unwrap_or_else(|| {
            self.endpoints.push(Endpoint::new(&info.id, info.provider()));
            self.endpoints.len() - 1
        })
    }

    pub fn queue(&mut self, queue: usize) -> &mut RequestQueue {
        &mut self.queues[queue]
    }

    pub fn endpoint(&mut self, queue: usize, route_index: usize) -> &mut Endpoint {
        &mut self.endpoints[self.queues[queue].route[route_index]]
    }

    fn at(&self, queue: usize, route_index: usize) -> &Endpoint {
        &self.endpoints[self.queues[queue].route[route_index]]
    }

    pub fn given_up(&self, queue: usize, request_id: u64) -> Option<GiveUp> {
        let (request_ids, give_up) = self.queues[queue].given_up.as_ref()?;
        let is_among = match request_ids {
            RequestIds::UpTo(last) => request_id <= *last,
            RequestIds::Only(request_ids) => request_ids.contains(&request_id),
        };
        is_among.then(|| give_up.clone())
    }

    /// Decides for a request that is first in its queue and has `tokens` input tokens.
    pub fn decide(
        &mut self,
        now: Duration,
        queue: usize,
        request_id: u64,
        tokens: u64,
    ) -> RouteDecision {
        if let Some(give_up) = self.give_up_on(now, queue, request_id) {
            return RouteDecision::GiveUp(give_up);
        }
        let route_indexes = 0..self.queues[queue].route.len();
        let working = route_indexes
            .clone()
            .find(|&route_index| !self.is_out_of_service(now, queue, route_index));
        let mut soonest: Option<(Duration, usize)> = None;
        for route_index in route_indexes
            .take_while(|&route_index| working.is_none_or(|working| route_index <= working))
        {
            let endpoint = self.endpoint(queue, route_index);
            let opens_at = match &endpoint.outage {
                // While a fallback works, a request need not follow a probe that may still fail.
                Some(outage) if working != Some(route_index) => {
                    outage.probe_at().or(outage.lifts_at().filter(|_| working.is_none()))
                }
                _ => Some(now),
            };
            let Some(opens_at) = opens_at else { continue };
            let Some(ready_at) = endpoint.pacer.ready_at(now, tokens) else { continue };
            let at = opens_at.max(ready_at);
            if at <= now {
                return RouteDecision::Go(self.admit(now, queue, route_index, tokens));
            }
            soonest = Some(soonest.map_or((at, route_index), |known| known.min((at, route_index))));
        }
        let deadlines = (0..self.queues[queue].route.len())
            .filter_map(|route_index| self.deadline(queue, route_index));
        let deadline = deadlines.max();
        let awaited = soonest
            .filter(|(_, route_index)| working.is_none_or(|working| working == *route_index));
        let wait_notice = awaited.and_then(|(until, route_index)| {
            self.announce(now, queue, route_index, until, deadline)
        });
        let wake = soonest.map(|(at, _)| at).into_iter().chain(deadline.filter(|at| *at > now));
        RouteDecision::Wait(wake.min(), wait_notice)
    }

    fn admit(&mut self, now: Duration, queue: usize, route_index: usize, tokens: u64) -> Admission {
        let is_out_of_service = self.is_out_of_service(now, queue, route_index);
        let update = if is_out_of_service {
            QueueUpdate::default()
        } else {
            self.switch_to(queue, route_index)
        };
        let endpoint = self.endpoint(queue, route_index);
        Admission {
            route_index,
            ticket: endpoint.send(now, tokens),
            failure_count: endpoint.failure_count,
            update,
        }
    }

    /// Records that the attempt with this `ticket` got its reply.
    pub fn succeeded(&mut self, queue: usize, route_index: usize, ticket: Ticket) -> QueueUpdate {
        let endpoint = self.endpoint(queue, route_index);
        let ends_outage = endpoint.succeeded(ticket);
        let provider = endpoint.provider.clone();
        self.service.insert(provider, Service::Recent);
        let is_first_choice =
            (0..route_index).all(|before| self.at(queue, before).outage.is_some());
        if ends_outage && is_first_choice {
            self.switch_to(queue, route_index)
        } else {
            QueueUpdate::default()
        }
    }

    /// Makes the model at `route_index` the one that the queue is known to use.
    fn switch_to(&mut self, queue: usize, route_index: usize) -> QueueUpdate {
        let id = |router: &Self, route_index| router.at(queue, route_index).id.clone();
        let before = std::mem::replace(&mut self.queues[queue].current, route_index);
        let switch = if before == route_index {
            None
        } else {
            let outage = self.at(queue, before).outage.as_ref().filter(|_| before < route_index);
            let mut switch = ModelSwitch::default();
            switch.from = id(self, before);
            switch.to = id(self, route_index);
            switch.error = outage.map(|outage| outage.error().message.clone());
            Some(switch)
        };
        let announced = self.queues[queue].announced.take();
        QueueUpdate { switch, serving: announced.map(|(awaited, _)| id(self, awaited)) }
    }

    fn announce(
        &mut self,
        now: Duration,
        queue: usize,
        route_index: usize,
        until: Duration,
        deadline: Option<Duration>,
    ) -> Option<WaitNotice> {
        let endpoint = self.at(queue, route_index);
        let is_worth_telling = match &endpoint.outage {
            Some(outage) if outage.is_down() => outage.probe_at().is_some(),
            Some(_) => until >= now + NOTICEABLE_WAIT,
            None => until >= now + LONG_WAIT,
        };
        if !is_worth_telling || self.queues[queue].announced == Some((route_index, until)) {
            return None;
        }
        let cause = match &endpoint.outage {
            Some(outage) => outage.error().message.clone(),
            None => format!("{} has reached its rate limit", endpoint.id),
        };
        let wait_notice = WaitNotice { model: endpoint.id.clone(), cause, until, deadline };
        self.queues[queue].announced = Some((route_index, until));
        Some(wait_notice)
    }

    /// Whether the model at `route_index` gets only probes, which test whether it is back.
    fn is_out_of_service(&self, now: Duration, queue: usize, route_index: usize) -> bool {
        self.at(queue, route_index).is_down() || self.surrender(now, queue, route_index).is_some()
    }

    fn service_of(&self, endpoint: &Endpoint) -> Service {
        self.service.get(&endpoint.provider).copied().unwrap_or(self.usual_service)
    }

    fn deadline(&self, queue: usize, route_index: usize) -> Option<Duration> {
        let endpoint = self.at(queue, route_index);
        let wanted_since = self.queues[queue].wanted_since;
        endpoint.outage.as_ref()?.deadline(wanted_since, self.service_of(endpoint), &self.retry)
    }

    fn surrender(&self, now: Duration, queue: usize, route_index: usize) -> Option<Surrender> {
        self.at(queue, route_index).outage.as_ref()?.surrender(
            now,
            self.deadline(queue, route_index),
            &self.retry,
        )
    }

    /// Gives up on the queue if no model is worth waiting for. Returns the reason if the request is
    /// among those that are not tried again.
    pub fn give_up_on(&mut self, now: Duration, queue: usize, request_id: u64) -> Option<GiveUp> {
        if let Some(give_up) = self.given_up(queue, request_id) {
            return Some(give_up);
        }
        self.give_up(now, queue)?;
        self.given_up(queue, request_id)
    }

    /// Fails the queue's requests if no model of its route is worth waiting for. Returns `None` if
    /// the queue goes on.
    fn give_up(&mut self, now: Duration, queue: usize) -> Option<()> {
        // An aside ends by its own attempts, and must not end an outage that agents wait out.
        if self.queues[queue].kind == QueueKind::Asides {
            return None;
        }
        let mut causes = Vec::new();
        let mut has_waited = false;
        for route_index in 0..self.queues[queue].route.len() {
            let outage = self.at(queue, route_index).outage.as_ref()?;
            // A probe that is under way may yet succeed.
            outage.probe_at()?;
            let surrender = self.surrender(now, queue, route_index)?;
            has_waited |= surrender == Surrender::Waited;
            causes.push(explain(outage, surrender, &self.retry));
        }
        let first = self.at(queue, 0);
        let has_other_sign =
            first.failed_requests.len() > 1 || self.service_of(first) == Service::Recent;
        let affects_all_requests = first.fails_all() || (has_waited && has_other_sign);
        let request_ids = if affects_all_requests {
            RequestIds::UpTo(self.last_request_id)
        } else {
            RequestIds::Only(first.failed_requests.clone())
        };
        let give_up = GiveUp { cause: causes.join("; "), affects_all_requests, has_waited };
        // The outages are forgotten, so that later requests do not mistake one bad request for an
        // outage.
        for &index in &self.queues[queue].route {
            self.endpoints[index].outage = None;
            if let Some(service) = self.service.get_mut(&self.endpoints[index].provider) {
                *service = Service::Earlier;
            }
        }
        self.queues[queue].announced = None;
        self.queues[queue].given_up = Some((request_ids, give_up));
        Some(())
    }
}

fn explain(outage: &Outage, surrender: Surrender, retry: &Retry) -> String {
    let error = outage.error();
    match surrender {
        Surrender::Lasting => error.to_string(),
        Surrender::Attempts(attempts) => format!("{error} (gave up after attempt {attempts})"),
        Surrender::AsksTooMuch(asked) => format!(
            "{error} (it asks for a pause of {} s, which is longer than --wait allows)",
            asked.as_secs()
        ),
        Surrender::Waited => format!(
            "{error} (gave up after waiting {}; --wait sets how long)",
            format_duration(retry.wait)
        ),
    }
}
