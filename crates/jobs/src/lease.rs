use actix::Recipient;
use posse_core::{Batch, JobEnding, JobId};

/// A message from a job to its supervisor. It is not an agent's result, and a job sends many.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report {
    /// The job that sends the message.
    pub job: JobId,
    /// What happened.
    pub news: News,
}

impl actix::Message for Report {
    type Result = ();
}

/// What a [`Report`] says. A job's last report is `Ended` or `Crashed`.
#[derive(Debug)]
#[non_exhaustive]
pub enum News {
    /// A monitor's command printed these lines.
    Output(Batch),
    /// A schedule came due.
    Due {
        /// How many times the schedule has come due since its last report.
        count: u64,
        /// When the schedule is next due, in milliseconds since 1970.
        next_ms: Option<u64>,
    },
    /// The job is over.
    Ended(JobEnding),
    /// The job's work panicked, or was dropped.
    Crashed,
}

/// A job's right to run. Dropping it reports the job's end, and nothing else does.
pub struct Lease {
    job: JobId,
    supervisor: Recipient<Report>,
    ending: Option<JobEnding>,
    _held: Box<dyn Send + Sync>,
}

impl Lease {
    /// Makes the lease of `job`. `held` is kept alive until the lease is dropped.
    pub fn new(
        job: JobId,
        supervisor: Recipient<Report>,
        held: impl Send + Sync + 'static,
    ) -> Self {
        Self { job, supervisor, ending: None, _held: Box::new(held) }
    }

    pub(crate) fn job(&self) -> JobId {
        self.job
    }

    /// A job makes a few reports a second at most, so the mailbox needs no bound.
    pub(crate) fn report(&self, news: News) {
        self.supervisor.do_send(Report { job: self.job, news });
    }

    /// Drops the lease, which then reports `ending`.
    pub(crate) fn end(mut self, ending: JobEnding) {
        self.ending = Some(ending);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let news = self.ending.take().map_or(News::Crashed, News::Ended);
        self.report(news);
    }
}
