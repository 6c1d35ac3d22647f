//! Decides for the first request in a line: which model it goes to, how long it waits, or that
//! the line gives up. Nothing here waits or reads a clock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use humantime::format_duration;
use posse_core::{Model, ModelSwitch, Retry};
use posse_scheduler::{Outage, Service, Surrender, Ticket};

use super::endpoint::Endpoint;

/// A hold this long is announced even if nothing has failed, or it would look like a hang.
const LONG_HOLD: Duration = Duration::from_secs(5);
const NOTICEABLE_HOLD: Duration = Duration::from_secs(1);

pub(super) struct Switchboard {
    retry: Retry,
    endpoints: Vec<Endpoint>,
    lines: Vec<Line>,
    /// By provider, since its models share an address and a key.
    service: BTreeMap<String, Service>,
    usual_service: Service,
    seats_taken: u64,
}

/// The requests that want one model.
#[derive(Default)]
pub(super) struct Line {
    /// The endpoints of that model and its fallbacks.
    route: Vec<usize>,
    is_aside: bool,
    /// The place in the route of the model that is announced as in use.
    current: usize,
    /// Whoever holds this is first in line.
    pub turnstile: Arc<tokio::sync::Mutex<()>>,
    /// How many requests wait that go before the first in line.
    pub urgent: usize,
    pub seats: usize,
    wanted_since: Duration,
    given_up: Option<(Seats, GiveUp)>,
    /// The place in the route of the wait that was last announced, and its end.
    announced: Option<(usize, Duration)>,
}

enum Seats {
    UpTo(u64),
    Only(Vec<u64>),
}

/// Why a request is tried no more.
#[derive(Clone)]
pub(crate) struct GiveUp {
    pub cause: String,
    /// Whether every other request would fail too.
    pub is_general: bool,
    pub has_waited: bool,
}

pub(super) enum Verdict {
    Go(Admission),
    /// Ask again at this time, or when anything changes.
    Wait(Option<Duration>, Option<Hold>),
    GiveUp(GiveUp),
}

pub(super) struct Admission {
    /// The model's place in the route.
    pub place: usize,
    pub ticket: Ticket,
    pub setbacks: u64,
    pub news: News,
}

/// What hosts should hear of a line.
#[derive(Default)]
pub(super) struct News {
    pub switch: Option<ModelSwitch>,
    /// The model whose announced wait is over.
    pub serving: Option<String>,
}

/// A wait to announce.
pub(super) struct Hold {
    pub model: String,
    pub cause: String,
    pub until: Duration,
    pub deadline: Option<Duration>,
}

impl Switchboard {
    pub fn new(retry: Retry, was_served: bool) -> Self {
        Self {
            retry,
            endpoints: Vec::new(),
            lines: Vec::new(),
            service: BTreeMap::new(),
            usual_service: if was_served { Service::Earlier } else { Service::Never },
            seats_taken: 0,
        }
    }

    /// Seats a request that may use these `models`. Gives its line and its number.
    pub fn take_seat(
        &mut self,
        now: Duration,
        models: &[Arc<dyn Model>],
        is_aside: bool,
    ) -> (usize, u64) {
        let route: Vec<_> = models.iter().map(|model| self.index_of(&**model)).collect();
        let is_it = |line: &Line| line.route == route && line.is_aside == is_aside;
        let index = self.lines.iter().position(is_it).unwrap_or_else(|| {
            self.lines.push(Line { route, is_aside, ..Line::default() });
            self.lines.len() - 1
        });
        let line = &mut self.lines[index];
        if line.seats == 0 {
            line.wanted_since = now;
        }
        line.seats += 1;
        self.seats_taken += 1;
        (index, self.seats_taken)
    }

    fn index_of(&mut self, model: &dyn Model) -> usize {
        let info = model.info();
        self.endpoints.iter().position(|endpoint| endpoint.id == info.id).unwrap_or_else(|| {
            self.endpoints.push(Endpoint::new(&info.id, info.provider()));
            self.endpoints.len() - 1
        })
    }

    pub fn line(&mut self, line: usize) -> &mut Line {
        &mut self.lines[line]
    }

    pub fn endpoint(&mut self, line: usize, place: usize) -> &mut Endpoint {
        &mut self.endpoints[self.lines[line].route[place]]
    }

    fn at(&self, line: usize, place: usize) -> &Endpoint {
        &self.endpoints[self.lines[line].route[place]]
    }

    pub fn given_up(&self, line: usize, seat: u64) -> Option<GiveUp> {
        let (seats, give_up) = self.lines[line].given_up.as_ref()?;
        let is_among = match seats {
            Seats::UpTo(last) => seat <= *last,
            Seats::Only(seats) => seats.contains(&seat),
        };
        is_among.then(|| give_up.clone())
    }

    /// Decides for the request of `seat`, which is first in `line` and has so many `tokens`.
    pub fn decide(&mut self, now: Duration, line: usize, seat: u64, tokens: u64) -> Verdict {
        if let Some(give_up) = self.give_up_on(now, line, seat) {
            return Verdict::GiveUp(give_up);
        }
        let places = 0..self.lines[line].route.len();
        let working = places.clone().find(|&place| !self.is_out(now, line, place));
        let mut soonest: Option<(Duration, usize)> = None;
        for place in places.take_while(|&place| working.is_none_or(|working| place <= working)) {
            let endpoint = self.endpoint(line, place);
            let opens_at = match &endpoint.outage {
                // With a fallback at hand, nobody need follow a probe that may yet fail.
                Some(outage) if working != Some(place) => {
                    outage.probe_at().or(outage.lifts_at().filter(|_| working.is_none()))
                }
                _ => Some(now),
            };
            let Some(opens_at) = opens_at else { continue };
            let Some(ready_at) = endpoint.pacer.ready_at(now, tokens) else { continue };
            let at = opens_at.max(ready_at);
            if at <= now {
                return Verdict::Go(self.admit(now, line, place, tokens));
            }
            soonest = Some(soonest.map_or((at, place), |known| known.min((at, place))));
        }
        let deadlines =
            (0..self.lines[line].route.len()).filter_map(|place| self.deadline(line, place));
        let deadline = deadlines.max();
        let awaited = soonest.filter(|(_, place)| working.is_none_or(|working| working == *place));
        let hold =
            awaited.and_then(|(until, place)| self.announce(now, line, place, until, deadline));
        let wake = soonest.map(|(at, _)| at).into_iter().chain(deadline.filter(|at| *at > now));
        Verdict::Wait(wake.min(), hold)
    }

    fn admit(&mut self, now: Duration, line: usize, place: usize, tokens: u64) -> Admission {
        let is_out = self.is_out(now, line, place);
        let news = if is_out { News::default() } else { self.settle_on(line, place) };
        let endpoint = self.endpoint(line, place);
        Admission { place, ticket: endpoint.send(now, tokens), setbacks: endpoint.setbacks, news }
    }

    /// The request of `ticket` got its reply.
    pub fn succeeded(&mut self, line: usize, place: usize, ticket: Ticket) -> News {
        let endpoint = self.endpoint(line, place);
        let (ends_outage, provider) = (endpoint.succeeded(ticket), endpoint.provider.clone());
        self.service.insert(provider, Service::Recent);
        let is_first_choice = (0..place).all(|before| self.at(line, before).outage.is_some());
        if ends_outage && is_first_choice { self.settle_on(line, place) } else { News::default() }
    }

    /// Makes the model at `place` the one that the line is known to use.
    fn settle_on(&mut self, line: usize, place: usize) -> News {
        let id = |board: &Self, place| board.at(line, place).id.clone();
        let before = std::mem::replace(&mut self.lines[line].current, place);
        let switch = (before != place).then(|| {
            let outage = self.at(line, before).outage.as_ref().filter(|_| before < place);
            let mut switch = ModelSwitch::default();
            (switch.from, switch.to) = (id(self, before), id(self, place));
            switch.error = outage.map(|outage| outage.error().message.clone());
            switch
        });
        let announced = self.lines[line].announced.take();
        News { switch, serving: announced.map(|(awaited, _)| id(self, awaited)) }
    }

    fn announce(
        &mut self,
        now: Duration,
        line: usize,
        place: usize,
        until: Duration,
        deadline: Option<Duration>,
    ) -> Option<Hold> {
        let endpoint = self.at(line, place);
        let is_worth_telling = match &endpoint.outage {
            Some(outage) if outage.is_down() => outage.probe_at().is_some(),
            Some(_) => until >= now + NOTICEABLE_HOLD,
            None => until >= now + LONG_HOLD,
        };
        if !is_worth_telling || self.lines[line].announced == Some((place, until)) {
            return None;
        }
        let cause = match &endpoint.outage {
            Some(outage) => outage.error().message.clone(),
            None => format!("{} has reached its rate limit", endpoint.id),
        };
        let hold = Hold { model: endpoint.id.clone(), cause, until, deadline };
        self.lines[line].announced = Some((place, until));
        Some(hold)
    }

    /// Whether the model at `place` gets no requests but probes.
    fn is_out(&self, now: Duration, line: usize, place: usize) -> bool {
        self.at(line, place).is_down() || self.surrender(now, line, place).is_some()
    }

    fn service_of(&self, endpoint: &Endpoint) -> Service {
        self.service.get(&endpoint.provider).copied().unwrap_or(self.usual_service)
    }

    fn deadline(&self, line: usize, place: usize) -> Option<Duration> {
        let endpoint = self.at(line, place);
        let wanted_since = self.lines[line].wanted_since;
        endpoint.outage.as_ref()?.deadline(wanted_since, self.service_of(endpoint), &self.retry)
    }

    fn surrender(&self, now: Duration, line: usize, place: usize) -> Option<Surrender> {
        self.at(line, place).outage.as_ref()?.surrender(
            now,
            self.deadline(line, place),
            &self.retry,
        )
    }

    /// Why `seat` is tried no more, if it is not.
    pub fn give_up_on(&mut self, now: Duration, line: usize, seat: u64) -> Option<GiveUp> {
        self.given_up(line, seat).or_else(|| {
            self.give_up(now, line)?;
            self.given_up(line, seat)
        })
    }

    /// Fails the seats of `line`, if no model of its route is worth waiting for.
    fn give_up(&mut self, now: Duration, line: usize) -> Option<()> {
        // An aside ends by its own attempts, and must not end an outage that agents wait out.
        if self.lines[line].is_aside {
            return None;
        }
        let mut causes = Vec::new();
        let mut has_waited = false;
        for place in 0..self.lines[line].route.len() {
            let outage = self.at(line, place).outage.as_ref()?;
            // A probe that is under way may yet succeed.
            outage.probe_at()?;
            let surrender = self.surrender(now, line, place)?;
            has_waited |= surrender == Surrender::Waited;
            causes.push(explain(outage, surrender, &self.retry));
        }
        let first = self.at(line, 0);
        let has_other_sign = first.victims.len() > 1 || self.service_of(first) == Service::Recent;
        let is_general = first.fails_all() || (has_waited && has_other_sign);
        let seats = match is_general {
            true => Seats::UpTo(self.seats_taken),
            false => Seats::Only(first.victims.clone()),
        };
        let give_up = GiveUp { cause: causes.join("; "), is_general, has_waited };
        // Whoever goes on later starts afresh, and does not take one odd request for an outage.
        for &index in &self.lines[line].route {
            self.endpoints[index].outage = None;
            if let Some(service) = self.service.get_mut(&self.endpoints[index].provider) {
                *service = Service::Earlier;
            }
        }
        self.lines[line].announced = None;
        self.lines[line].given_up = Some((seats, give_up));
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
