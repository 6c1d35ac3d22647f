//! A host that acts at random moments, and then sees that all comes to rest.

use std::time::Duration;

use posse::{AgentId, Error, JobKind, Monitor, Posse, Schedule, SpawnRequest, Status, When};
use posse_core::workflow::ScriptSource;
use posse_protocol::{WorkflowRerun, WorkflowStart};
use posse_testkit::FakeClock;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::{JoinSet, yield_now};
use tokio::time::{sleep, timeout};

use crate::model::HOLD;
use crate::script;
use crate::world::World;

/// Longer than any chain of retries, commands and grace times.
const REST: Duration = Duration::from_secs(3600);

/// Its calls race with each other. Any may be refused, but each must return.
pub async fn meddle(posse: &Posse, world: &World, clock: &FakeClock) -> JoinSet<()> {
    let mut calls = JoinSet::new();
    for step in 0..world.number(if world.is_short { 1..4 } else { 2..16 }) {
        let (posse, mark, agent) = (posse.clone(), world.mark(), world.agent());
        macro_rules! call {
            ($call:expr) => {
                drop(calls.spawn(async move {
                    drop(timeout(24 * REST, $call).await.expect(stringify!($call)));
                }))
            };
        }
        if step == 0 && world.begins_with_workflow {
            let posse = posse.clone();
            let plan = WorkflowPlan::new(world);
            call!(plan.carry_out(&posse));
        }
        match if step == 0 { 0 } else { world.number(0..100) } {
            0..17 => call!(posse.prompt(mark)),
            17..20 => call!(posse.go_on(Some(mark))),
            20..23 => {
                let mut map = posse::MapSpec::new("{item}", world.items());
                map.check = world.check().map(posse::Check::new);
                let retries = world.chance(30);
                call!(async {
                    let map = posse.map(map, SpawnRequest::new("map", "")).await?.id;
                    if retries {
                        posse.wait(map).await?;
                        posse.resume_map(map, true).await?;
                    }
                    Ok::<_, Error>(())
                });
            }
            94..96 => {
                let retries = world.chance(50);
                call!(posse.resume_map(agent, retries));
            }
            23..30 => call!(posse.spawn(SpawnRequest::new("own", mark))),
            30..42 => call!(posse.steer(agent, mark)),
            42..47 => call!(posse.steer("main", mark)),
            47..59 => call!(posse.stop(agent)),
            59..63 => call!(posse.interrupt()),
            63..65 => call!(posse.stop_all("enough")),
            65..70 => call!(posse.wait(agent)),
            70..77 => {
                let limits = world.limits();
                call!(posse.set_limits(limits));
            }
            77..83 => {
                let monitor = Monitor::new("", world.command());
                call!(posse.monitor(monitor));
            }
            83..88 => {
                let mut schedule = Schedule::new("", world.when(), world.prompt());
                schedule.agent_type = world.chance(40).then(|| "Plan".into());
                call!(posse.schedule(schedule));
            }
            88..93 => {
                let job = world.job();
                call!(posse.stop_job(job));
            }
            93 if world.chance(30) => {
                for _ in 0..51 {
                    let _ = posse
                        .schedule(Schedule::new("", When::In("6d".into()), world.prompt()))
                        .await;
                }
            }
            _ => clock.jump(world.pick(&[-2, -90, 61, 3 * 3600])),
        }
        sleep(world.delay()).await;
    }
    calls
}

/// A workflow to start, and what the host does to it afterwards.
struct WorkflowPlan {
    start: WorkflowStart,
    /// Each rerun comes after the workflow's end, or after a stop once this time has passed.
    reruns: Vec<(Duration, WorkflowRerun)>,
}

impl WorkflowPlan {
    fn new(world: &World) -> Self {
        let start = WorkflowStart {
            source: ScriptSource::Text(script::text(world)),
            args: Some(script::args(world).to_string()),
            agent_type: None,
            branch: None,
        };
        let count = if world.is_short { 0 } else { world.number(0..3) };
        Self { start, reruns: (0..count).map(|_| (2 * world.delay(), rerun(world))).collect() }
    }

    async fn carry_out(self, posse: &Posse) -> Result<(), posse_protocol::Error> {
        let client = posse.connect().await?.client;
        let id = client.start_workflow(Box::new(self.start)).await?;
        for (patience, rerun) in self.reruns {
            if timeout(patience, client.wait(id)).await.is_err() {
                client.stop(id).await?;
            }
            client.rerun_workflow(id, Box::new(rerun)).await?;
        }
        Ok(())
    }
}

fn rerun(world: &World) -> WorkflowRerun {
    let source = world.chance(60).then(|| ScriptSource::Text(script::text(world)));
    WorkflowRerun { source, args: None, retries: world.chance(40) }
}

/// The id and the status of each workflow.
async fn workflows(posse: &Posse) -> Result<Vec<(AgentId, Status)>, Error> {
    let all = posse.list().await?.into_iter();
    let workflows = all.filter(|agent| agent.name.starts_with(script::NAME));
    Ok(workflows.map(|agent| (agent.id, agent.status)).collect())
}

/// Steers or stops an agent within a few polls of its answer.
pub async fn race(
    posse: &Posse,
    world: &World,
    answers: &mut UnboundedReceiver<(String, Duration)>,
) {
    let mut racers = JoinSet::new();
    while let Some((agent, delay)) = answers.recv().await {
        let (posse, polls) = (posse.clone(), world.number(0..4));
        let message = world.chance(60).then(|| world.mark());
        racers.spawn(async move {
            sleep(delay).await;
            for _ in 0..polls {
                yield_now().await;
            }
            match message {
                Some(message) => drop(posse.steer(agent, message).await),
                None => drop(posse.stop(agent).await),
            }
        });
    }
}

/// Takes up a resumed session, and lets it meet faults for a while.
pub async fn go_on(posse: &Posse, world: &World) {
    for (id, _) in workflows(posse).await.unwrap_or_default() {
        if world.chance(50)
            && let Ok(connection) = posse.connect().await
        {
            let _ = connection.client.rerun_workflow(id, Box::new(rerun(world))).await;
        }
    }
    let _ = timeout(world.delay(), posse.go_on(world.chance(30).then(|| world.mark()))).await;
}

/// With the faults over, every task ends by itself.
pub async fn rest(posse: &Posse, world: &World) -> Result<(), Error> {
    posse.usage().await?;
    let down_until = world.providers.iter().map(|provider| provider.down_until()).max().unwrap();
    if let Some(left) = down_until.checked_sub(world.now()) {
        // Schedules would only repeat the same case hundreds of times.
        stop_schedules(posse).await?;
        sleep(left).await;
    }
    world.calm();
    // A request that was under way may still make a schedule, or meet an outage.
    for _ in 0..2 {
        stop_schedules(posse).await?;
        let _ = timeout(REST / 6, posse.go_on(Some("Go on.".into()))).await;
        sleep(REST / 6).await;
    }
    // The last of those may have run a call that a suspension had left open.
    stop_schedules(posse).await?;
    sleep(REST).await;
    assert_eq!(posse.jobs().await?, []);
    assert!(
        posse.list().await?.iter().all(|agent| !agent.status.is_open()),
        "an agent never ended"
    );
    Ok(())
}

async fn stop_schedules(posse: &Posse) -> Result<(), Error> {
    for job in posse.jobs().await?.iter().filter(|job| job.label.kind == JobKind::Schedule) {
        let _ = posse.stop_job(job.label.id).await;
    }
    Ok(())
}

/// Finishes each workflow that was stopped, hands the main agent what a stop or an error left
/// unread, and sees that every slot is free.
pub async fn probe(posse: &Posse) -> Result<(), Error> {
    for (id, status) in workflows(posse).await? {
        if status != Status::Completed {
            posse.resume_map(id, false).await?;
            assert_eq!(posse.wait(id).await?.status, Status::Completed);
        }
    }
    assert_eq!(posse.prompt("Sum up.").await?.status, Status::Completed);
    let mut limits = posse::Limits::default();
    limits.max_concurrent = 1;
    posse.set_limits(limits).await?;
    for background in [true, false] {
        let mut request = SpawnRequest::new("probe", HOLD);
        request.background = Some(background);
        assert_eq!(posse.spawn(request).await?.status, Status::Running, "a slot was not freed");
    }
    posse.wait_all().await.map(drop)
}
