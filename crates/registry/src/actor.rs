//! The thin actor around the machine: it writes each batch, and then carries out its effects.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, ActorContext, ActorFutureExt, Addr, AsyncContext, Context, Handler, fut};
use posse_core::{AgentId, Clock, JobId, Processes, Runner};
use posse_jobs::{Job as JobHandle, Report as JobReport};
use tokio::time::{Instant, sleep_until};

use crate::agent_actor::{Abort, AgentActor, Lease, Stop};
use crate::command::{Command, Effect};
use crate::link::AgentLink;
use crate::machine::{Batch, Machine};
use crate::mailbox::Mailbox;
use crate::pacing::{self, RequestCounter};

/// How long a stop waits to be recorded before it takes effect even so.
const STOP_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct RegistryActor {
    pub machine: Machine,
    pub mailbox: Mailbox,
    pub runner: Arc<dyn Runner>,
    pub clock: Arc<dyn Clock>,
    pub processes: Option<Arc<dyn Processes>>,
    pub agents: BTreeMap<AgentId, Addr<AgentActor>>,
    pub jobs: BTreeMap<JobId, JobHandle>,
    /// Whether a write is under way. After a write has failed, this stays set.
    pub is_writing: bool,
    /// The effects that wait for that write.
    pub awaiting_write: Vec<Effect>,
    pub last_write: Instant,
    pub requests: RequestCounter,
    pub began: Instant,
    /// Every agent's and job's task holds a clone, so the channel closes when all of them and this are gone.
    pub alive: tokio::sync::mpsc::Sender<()>,
}

impl Actor for RegistryActor {
    type Context = Context<Self>;
}

impl Drop for RegistryActor {
    fn drop(&mut self) {
        for agent in self.agents.values() {
            agent.do_send(Abort);
        }
    }
}

impl Handler<Command> for RegistryActor {
    type Result = ();

    fn handle(&mut self, command: Command, context: &mut Context<Self>) {
        if command.is_stop() {
            context.run_later(STOP_PATIENCE, |actor, _| actor.carry_out_waiting_stops());
        }
        self.machine.handle(command, self.clock.now_ms(), self.began.elapsed());
        self.flush(context);
    }
}

impl Handler<JobReport> for RegistryActor {
    type Result = ();

    fn handle(&mut self, report: JobReport, context: &mut Context<Self>) {
        self.handle(Command::Job(report), context);
    }
}

impl RegistryActor {
    /// One write is under way at a time, and all that is decided meanwhile shares the next.
    fn flush(&mut self, context: &mut Context<Self>) {
        if self.is_writing || self.machine.batch.can_wait() {
            return;
        }
        if self.machine.batch.entries.is_empty() {
            let effects = std::mem::take(&mut self.machine.batch.effects);
            return self.perform(effects, context);
        }
        self.is_writing = true;
        // The batch is taken no sooner than this is first polled, which is after the mailbox has drained.
        context.spawn(fut::wrap_future(self.write_gap()).then(|(), actor: &mut Self, _| {
            actor.last_write = Instant::now();
            let Batch { entries, effects } = std::mem::take(&mut actor.machine.batch);
            actor.awaiting_write = effects;
            let write = fut::wrap_future(actor.mailbox.journal().append(entries));
            write.map(|written, actor: &mut Self, context: &mut Context<Self>| match written {
                Ok(()) => {
                    actor.is_writing = false;
                    let effects = std::mem::take(&mut actor.awaiting_write);
                    actor.perform(effects, context);
                    actor.flush(context);
                }
                // `is_writing` stays set: nothing that follows an unrecorded change may take effect.
                Err(error) => {
                    tracing::error!(%error, "the session stops, as its journal cannot be written");
                    actor.mailbox.fail(error);
                    actor.awaiting_write.clear();
                    context.stop();
                }
            })
        }));
    }

    /// Waits until the next write is due.
    fn write_gap(&self) -> impl Future<Output = ()> + use<> {
        let due = pacing::write_gap(self.agents.len()).map(|gap| self.last_write + gap);
        async move {
            if let Some(due) = due.filter(|&due| due > Instant::now()) {
                sleep_until(due).await;
            }
        }
    }

    /// A locked store can hold a write up for hours, and a command that the user wants stopped must
    /// not run on meanwhile. If the stop is never recorded, it is no worse than a crash.
    fn carry_out_waiting_stops(&self) {
        for effect in self.awaiting_write.iter().chain(&self.machine.batch.effects) {
            match effect {
                Effect::Cancel(id) => self.cancel(*id),
                Effect::StopMonitor(id) => self.stop_monitor(*id),
                _ => {}
            }
        }
    }

    fn cancel(&self, id: AgentId) {
        if let Some(agent) = self.agents.get(&id) {
            agent.do_send(Stop);
        }
    }

    fn stop_monitor(&self, id: JobId) {
        if let Some(monitor) = self.jobs.get(&id) {
            monitor.stop();
        }
    }

    fn lease(&self, job: JobId, context: &Context<Self>) -> posse_jobs::Lease {
        posse_jobs::Lease::new(job, context.address().recipient(), self.alive.clone())
    }

    fn perform(&mut self, effects: Vec<Effect>, context: &mut Context<Self>) {
        for effect in effects {
            match effect {
                Effect::Launch { attempt, assignment, bounds } => {
                    let mailbox = self.mailbox.clone();
                    let lease = Lease::new(attempt, mailbox.clone(), self.alive.clone());
                    let link =
                        Arc::new(AgentLink::new(attempt, mailbox, bounds, self.requests.clone()));
                    let agent = AgentActor::launch(self.runner.clone(), assignment, link, lease);
                    self.agents.insert(attempt.agent, agent);
                }
                Effect::Cancel(id) => self.cancel(id),
                Effect::Forget(id) => {
                    self.agents.remove(&id);
                }
                Effect::Release(id, respond) => {
                    let runner = self.runner.clone();
                    tokio::spawn(async move {
                        runner.release(id).await;
                        respond();
                    });
                }
                Effect::EndMap { map, spec, is_complete } => {
                    let runner = self.runner.clone();
                    let delays_shutdown = self.alive.clone();
                    tokio::spawn(async move {
                        runner.end_map(map, &spec, is_complete).await;
                        drop(delays_shutdown);
                    });
                }
                Effect::StartMonitor(id, watch, permit) => {
                    // With nothing to run commands, the machine has refused the monitor.
                    if let Some(processes) = self.processes.clone() {
                        let job =
                            JobHandle::monitor(self.lease(id, context), watch, processes, permit);
                        self.jobs.insert(id, job);
                    }
                }
                Effect::StartSchedule(id, times, next_ms) => {
                    let lease = self.lease(id, context);
                    let clock = self.clock.clone();
                    self.jobs.insert(id, JobHandle::schedule(lease, next_ms, *times, clock));
                }
                Effect::StopMonitor(id) => self.stop_monitor(id),
                Effect::ForgetJob(id) => {
                    self.jobs.remove(&id);
                }
                Effect::TickIn(after) => {
                    context.notify_later(Command::Tick, after);
                }
                Effect::RestartLater(id, pause) => {
                    context.notify_later(Command::RestartSchedule(id), pause);
                }
                Effect::Announce { seq, updates } => self.mailbox.events().announce(seq, updates),
                Effect::Publish(event) => self.mailbox.events().publish(event),
                Effect::Respond(respond) => respond(),
                Effect::Expire { wait, after, settled } => {
                    let mailbox = self.mailbox.clone();
                    tokio::spawn(async move {
                        if tokio::time::timeout(after, settled).await.is_err() {
                            mailbox.send(Command::WaitExpired(wait));
                        }
                    });
                }
                Effect::Close => context.stop(),
            }
        }
    }
}
