//! One seed, from start to end.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use posse::{Entry, Mode, Posse, Retry};
use posse_testkit::{FakeClock, FakeProcesses, ScriptedModel};

use crate::journal::Audited;
use crate::world::World;
use crate::{host, model};

const DAY: Duration = Duration::from_secs(86_400);

pub struct Ran {
    pub entries: Vec<Entry>,
    pub seen: BTreeSet<&'static str>,
}

pub fn run(seed: u64) -> Ran {
    let (tell_answer, answers) = tokio::sync::mpsc::unbounded_channel();
    let world = Arc::new(World::new(seed, tell_answer));
    let (clock, processes) = (FakeClock::default(), FakeProcesses::default());
    let (journal, models_world) = (Audited::new(world.clone()), world.clone());
    let model = ScriptedModel::new(move |seen| model::respond(&models_world, seen));
    let mut retry = Retry::default();
    (retry.attempts, retry.stall) = (3, Duration::from_secs(60));
    let builder =
        Posse::builder().environment([("HOME", "/nowhere")]).seed(seed).mode(Mode::Bypass);
    let builder = builder.model(model.clone()).clock(clock.clone()).processes(processes.clone());
    let builder = builder.journal(journal.clone()).limits(world.limits()).retry(retry);
    let builder = if world.chance(25) { builder.single_task() } else { builder };

    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let _shown = Shown(&journal);
    let settled = builder.run_on(runtime, async |posse| {
        let work = async {
            let calls = host::meddle(&posse, &world, &clock).await;
            let settled = host::settle(&posse, &world).await;
            calls.join_all().await;
            settled
        };
        tokio::select! {
            biased;
            never = journal.compare(&posse) => never,
            () = host::race(&posse, &world, answers) => unreachable!("the world holds the sender"),
            settled = tokio::time::timeout(DAY, work) => settled.expect("the session hangs"),
        }
    });

    let (settled, mut audit) = (settled.unwrap(), journal.audit());
    assert_eq!(audit.faults, [""; 0]);
    assert_eq!(settled.is_err(), audit.seen.contains("a failed write"), "{settled:?}");
    assert_eq!((model.refusals(), processes.alive()), (vec![], 0));
    audit.commands(processes.started());
    if settled.is_ok() {
        audit.at_rest();
    }
    assert_eq!(audit.faults, [""; 0]);
    Ran { entries: journal.entries(), seen: audit.seen.clone() }
}

/// Prints the journal of a seed that is run alone, however the run ends.
struct Shown<'a>(&'a Audited);

impl Drop for Shown<'_> {
    fn drop(&mut self) {
        if crate::variable("POSSE_SEED").is_some() {
            self.0.entries().iter().for_each(|entry| println!("{}", serde_json::json!(entry)));
        }
    }
}
