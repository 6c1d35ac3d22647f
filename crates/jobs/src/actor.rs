//! A job's actor, and the tokio task that does its work and owns its lease.

use std::sync::Arc;

use actix::{
    Actor, ActorContext, ActorFutureExt, Addr, AsyncContext, Context, Handler, Message, fut,
};
use posse_core::{CancellationToken, Clock, JobEnd, JobEnding, Permit, Processes};
use posse_scheduler::Timetable;
use tokio::task::AbortHandle;
use tracing::Instrument;

use crate::{Lease, Watch, monitor, schedule};

/// A handle to the actor that runs one monitor or schedule. It is not a job's record or status,
/// which the registry keeps.
///
/// Dropping the handle aborts the job's work at once, including its command.
pub struct Job(Addr<JobActor>);

impl Job {
    /// Starts a command, and reports its lines until it ends.
    pub fn monitor(
        lease: Lease,
        watch: Watch,
        processes: Arc<dyn Processes>,
        permit: Permit,
    ) -> Self {
        Self::start(lease, |lease, stop| async move {
            let ending = monitor::run(watch, &*processes, permit, &lease, &stop).await;
            lease.end(ending);
        })
    }

    /// Reports each of the `times` from `next_ms` on, as `clock` reaches it.
    pub fn schedule(
        lease: Lease,
        next_ms: Option<u64>,
        times: Timetable,
        clock: Arc<dyn Clock>,
    ) -> Self {
        Self::start(lease, |lease, stop| async move {
            let end =
                stop.run_until_cancelled(schedule::run(&times, next_ms, &*clock, &lease)).await;
            lease.end(JobEnding::new(end.unwrap_or(JobEnd::Stopped)));
        })
    }

    /// Asks the job to stop. A monitor still reports its last lines.
    pub fn stop(&self) {
        self.0.do_send(JobCommand::Stop);
    }

    fn start<F>(lease: Lease, work: impl FnOnce(Lease, CancellationToken) -> F) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let stop = CancellationToken::new();
        let span = tracing::info_span!("job", id = %lease.job());
        let task = tokio::spawn(work(lease, stop.clone()).instrument(span));
        Self(JobActor::create(|context| {
            let actor = JobActor { stop, task: task.abort_handle() };
            let ended = fut::wrap_future::<_, JobActor>(task);
            context.spawn(ended.map(|_, _, context: &mut Context<JobActor>| context.stop()));
            actor
        }))
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.0.do_send(JobCommand::Abort);
    }
}

struct JobActor {
    stop: CancellationToken,
    task: AbortHandle,
}

impl Actor for JobActor {
    type Context = Context<Self>;
}

impl Drop for JobActor {
    fn drop(&mut self) {
        self.task.abort();
    }
}

enum JobCommand {
    Stop,
    Abort,
}

impl Message for JobCommand {
    type Result = ();
}

impl Handler<JobCommand> for JobActor {
    type Result = ();

    fn handle(&mut self, command: JobCommand, context: &mut Context<Self>) {
        match command {
            JobCommand::Stop => self.stop.cancel(),
            JobCommand::Abort => context.stop(),
        }
    }
}
