//! One seed, from start to end, through as many runs of its session as that takes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use posse::{Budget, Builder, Entry, Mode, Posse, Retry};
use posse_testkit::{FakeClock, FakeProcesses, ScriptedModel};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::journal::{Audited, Crash};
use crate::provider::Provider;
use crate::world::World;
use crate::{host, model};

const DAY: Duration = Duration::from_secs(86_400);

pub struct Ran {
    pub entries: Vec<Entry>,
    pub seen: BTreeSet<&'static str>,
}

struct Simulation {
    world: Arc<World>,
    answers: UnboundedReceiver<(String, Duration)>,
    journal: Audited,
    /// The model, and then its fallback if it has one.
    models: Vec<ScriptedModel>,
    retry: Retry,
    processes: FakeProcesses,
    is_single_task: bool,
}

/// A run of usual length, which its seed may crash.
pub fn run(seed: u64) -> Ran {
    let simulation = Simulation::new(seed, false);
    let world = &simulation.world;
    let crash = |last| Crash { commit: world.number(0..last), is_stored: world.chance(50) };
    let crashes = if world.chance(25) { vec![crash(50), crash(20)] } else { Vec::new() };
    simulation.finish(crashes)
}

/// A short run with this crash, and another early in its recovery.
pub fn run_short(seed: u64, crash: Crash) -> Ran {
    let again = Crash { commit: crash.commit % 4, is_stored: crash.commit % 8 < 4 };
    Simulation::new(seed, true).finish(vec![crash, again])
}

impl Simulation {
    fn new(seed: u64, is_short: bool) -> Self {
        let (tell_answer, answers) = unbounded_channel();
        let world = Arc::new(World::new(seed, is_short, tell_answer));
        let journal = Audited::new(world.clone());
        let model = |(place, provider): (usize, &Provider)| {
            let world = world.clone();
            ScriptedModel::new(move |seen| model::respond(&world, &world.providers[place], seen))
                .with_info(provider.info.clone())
        };
        let models = world.providers.iter().enumerate().map(model).collect();
        let mut retry = Retry::default();
        retry.stall = Duration::from_secs(60);
        match world.number(0..4) {
            0 | 1 => retry.attempts = 2,
            2 => retry.wait = DAY,
            _ => {}
        }
        journal.audit().outlasts_outages = retry.wait == DAY;
        let (processes, is_single_task) = (FakeProcesses::default(), world.chance(25));
        Self { world, answers, journal, models, retry, processes, is_single_task }
    }

    fn finish(mut self, mut crashes: Vec<Crash>) -> Ran {
        let mut budget = Budget::default();
        match self.world.number(0..8) {
            0 => budget.tokens = Some(self.world.number(9000..50_000).into()),
            1 => budget.usd = Some(f64::from(self.world.number(12..70)) / 1000.0),
            _ => {}
        }
        let is_reliable = self.world.providers.iter().all(Provider::is_reliable);
        self.journal.audit().may_be_suspended = self.world.fault_rate > 0 || !is_reliable;
        let mut is_first = true;
        loop {
            self.journal.begin((!crashes.is_empty()).then(|| crashes.remove(0)));
            let is_limited = budget != Budget::default() && budget != ample();
            self.live(budget, std::mem::take(&mut is_first), is_limited);
            self.check_bill(budget);
            let mut audit = self.journal.audit();
            audit.may_be_suspended = true;
            if self.journal.has_crashed() {
                audit.seen.insert("a crash");
            } else if is_limited {
                crashes.clear();
                budget = ample();
            } else {
                audit.commands(self.processes.started());
                audit.at_rest();
                let first = &self.world.providers[0];
                let has_outlasted = audit.outlasts_outages && !first.down_until().is_zero();
                audit.seen.extend(has_outlasted.then_some("a six-hour outage"));
                audit.seen.extend(first.has_limited().then_some("a rate limit"));
                assert_eq!(audit.faults, [""; 0]);
                return Ran { entries: self.journal.entries(), seen: audit.seen.clone() };
            }
        }
    }

    fn builder(&self) -> Builder {
        let builder = Posse::builder().environment([("HOME", "/nowhere")]).mode(Mode::Bypass);
        let builder = builder.model(self.models[0].clone()).processes(self.processes.clone());
        let builder = self.models[1..].iter().cloned().fold(builder, Builder::fallback);
        let builder = builder.journal(self.journal.clone()).resume_from(self.journal.entries());
        let builder = builder
            .seed(self.world.number(0..1000).into())
            .limits(self.world.limits())
            .retry(self.retry);
        if self.is_single_task { builder.single_task() } else { builder }
    }

    fn live(&mut self, budget: Budget, is_first: bool, is_limited: bool) {
        let clock = FakeClock::default();
        if let Some(last) = self.journal.entries().last() {
            clock.jump(
                (last.at_ms as i64 - FakeClock::START_MS) / 1000 + self.world.pick(&[1, 600]),
            );
        }
        let builder = self.builder().budget(budget).clock(clock.clone());
        let Self { world, answers, journal, .. } = self;
        world.begin_run();
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        let ended = builder.run_on(runtime, async |posse| {
            let work = async {
                let mut calls = None;
                match is_first {
                    true => calls = Some(host::meddle(&posse, world, &clock).await),
                    false => host::go_on(&posse, world).await,
                }
                let rested = host::rest(&posse, world).await;
                calls.unwrap_or_default().join_all().await;
                if rested.is_err() || is_limited { rested } else { host::probe(&posse).await }
            };
            tokio::select! {
                biased;
                never = journal.compare(&posse) => never,
                () = host::race(&posse, world, answers) => unreachable!("the world holds the sender"),
                ended = tokio::time::timeout(DAY, work) => ended.expect("the session hangs"),
            }
        });
        assert_eq!(self.journal.audit().faults, [""; 0]);
        assert!(ended.as_ref().unwrap().is_ok() || self.journal.has_crashed(), "{ended:?}");
        let refusals: Vec<_> = self.models.iter().flat_map(ScriptedModel::refusals).collect();
        assert_eq!((refusals, self.processes.alive()), (vec![], 0));
    }

    fn check_bill(&self, budget: Budget) {
        let bills = self.world.providers.iter().map(Provider::billed);
        let (tokens, dollars) = bills.fold((0, 0.0), |sum, bill| (sum.0 + bill.0, sum.1 + bill.1));
        assert!(budget.tokens.is_none_or(|limit| tokens <= limit), "{tokens}: {budget:?}");
        assert!(budget.usd.is_none_or(|limit| dollars <= limit), "${dollars}: {budget:?}");
    }
}

fn ample() -> Budget {
    let mut budget = Budget::default();
    (budget.tokens, budget.usd) = (Some(u64::MAX), Some(1e9));
    budget
}

/// Prints the journal of a seed that is run alone, however that ends.
impl Drop for Simulation {
    fn drop(&mut self) {
        if crate::variable("POSSE_SEED").is_some() {
            self.journal
                .entries()
                .iter()
                .for_each(|entry| println!("{}", serde_json::json!(entry)));
        }
    }
}
