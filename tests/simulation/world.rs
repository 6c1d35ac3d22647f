//! The one source of chance in a run, and the work that the model and the host both draw from it.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use posse::{Limits, Price, When};
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;

use crate::provider::Provider;

pub const CHECK: &str = "echo checking";

pub struct World {
    random: Mutex<fastrand::Rng>,
    /// In a hundred requests.
    pub fault_rate: u32,
    is_calm: AtomicBool,
    /// How many more replies may make calls.
    fuel: AtomicU32,
    marks: AtomicU32,
    pub is_short: bool,
    /// Whether the host starts a workflow beside its first prompt.
    pub begins_with_workflow: bool,
    /// Every reply stalls until this time, so that some agents run out of attempts.
    pub silent_until: Duration,
    /// That of the model, and then that of its fallback if it has one.
    pub providers: Vec<Provider>,
    /// The time when a run's clock was last read, and what that clock said.
    time: Mutex<(Duration, Option<Instant>)>,
    /// Tells the host which agent will answer after which delay.
    pub answers: UnboundedSender<(String, Duration)>,
}

impl World {
    pub fn new(seed: u64, is_short: bool, answers: UnboundedSender<(String, Duration)>) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let models =
            [("test/simulated", Price::new(1.0, 4.0)), ("other/fallback", Price::new(3.0, 5.0))];
        let models = &models[..if random.u32(..3) == 0 { 2 } else { 1 }];
        let provider = |&(id, price)| Provider::new(id, price, &mut random, is_short);
        Self {
            providers: models.iter().map(provider).collect(),
            time: Mutex::default(),
            fault_rate: [0, 10, 40][random.usize(..3)],
            fuel: random.u32(if is_short { 2..4 } else { 3..20 }).into(),
            is_short,
            begins_with_workflow: seed % if is_short { 3 } else { 8 } == 1,
            silent_until: Duration::from_secs(if !is_short && seed % 20 == 1 { 180 } else { 0 }),
            random: Mutex::new(random),
            is_calm: false.into(),
            marks: 0.into(),
            answers,
        }
    }

    /// The time over all runs, each of which has a clock of its own.
    pub fn now(&self) -> Duration {
        let (passed, read_at) = &mut *self.time.lock().unwrap_or_else(PoisonError::into_inner);
        *passed +=
            read_at.replace(Instant::now()).map_or(Duration::ZERO, |read_at| read_at.elapsed());
        *passed
    }

    pub fn begin_run(&self) {
        self.time.lock().unwrap_or_else(PoisonError::into_inner).1 = None;
    }

    pub fn number(&self, range: Range<u32>) -> u32 {
        self.random.lock().unwrap_or_else(PoisonError::into_inner).u32(range)
    }

    pub fn chance(&self, percent: u32) -> bool {
        self.number(0..100) < percent
    }

    pub fn pick<T: Copy>(&self, options: &[T]) -> T {
        options[self.number(0..options.len() as u32) as usize]
    }

    /// From a few values, so that things often happen at the same instant.
    pub fn delay(&self) -> Duration {
        Duration::from_millis(self.pick(&[0, 0, 0, 1, 200, 1000, 1000, 5000, 40_000]))
    }

    pub fn is_calm(&self) -> bool {
        self.is_calm.load(Ordering::Relaxed)
    }

    pub fn is_fault(&self) -> bool {
        !self.is_calm() && self.chance(self.fault_rate)
    }

    pub fn take_fuel(&self) -> bool {
        self.fuel
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1))
            .is_ok()
    }

    /// From here on nothing fails, and the model starts nothing new.
    pub fn calm(&self) {
        self.is_calm.store(true, Ordering::Relaxed);
        self.fuel.store(0, Ordering::Relaxed);
    }

    /// A word that occurs once in a run, so that the audit can follow it.
    pub fn mark(&self) -> String {
        format!("@{}@", self.marks.fetch_add(1, Ordering::Relaxed))
    }

    /// A schedule's. It is unique too, but no mark, as it may come many times.
    pub fn prompt(&self) -> String {
        self.mark().replace('@', "#")
    }

    pub fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        limits.max_concurrent = self.number(1..5);
        limits.max_open = self.pick(&[2, 6, 64]);
        limits.default_max_turns = self.pick(&[0, 0, 2]);
        limits.grace_turns = self.number(1..3);
        limits
    }

    pub fn agent(&self) -> String {
        format!("a{}", self.number(1..5))
    }

    pub fn job(&self) -> String {
        format!("job-{}", self.number(1..4))
    }

    pub fn command(&self) -> String {
        let step = || format!("echo {}; sleep {}", self.mark(), self.delay().as_secs_f64());
        let steps: Vec<_> = (0..self.number(1..5)).map(|_| step()).collect();
        let (start, end) = match self.is_fault() {
            true => self.pick(&[("missing; ", "exit 1"), ("", "panic"), ("trap; ", "sleep 999")]),
            false => ("", "exit 0"),
        };
        format!("{start}{}; {end}", steps.join("; "))
    }

    /// Its output is no mark, as it may come many times.
    pub fn check(&self) -> Option<String> {
        self.chance(60).then(|| {
            format!("{CHECK}; sleep {}; exit {}", self.delay().as_secs_f64(), self.pick(&[0, 0, 1]))
        })
    }

    /// They are no marks either, as an item that is cut short gets a new agent.
    pub fn items(&self) -> Vec<String> {
        (0..self.number(1..if self.is_short { 3 } else { 8 })).map(|_| self.prompt()).collect()
    }

    pub fn when(&self) -> When {
        match self.number(0..3) {
            0 => When::In(self.pick(&["1s", "20s"]).into()),
            1 => When::Next("* * * * *".into()),
            _ => When::Every("* * * * *".into()),
        }
    }
}
