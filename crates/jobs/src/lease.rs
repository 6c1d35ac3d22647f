use actix::Recipient;
use posse_core::{Batch, JobEnding, JobId};

/// What a job tells its supervisor.
#[derive(Debug)]
#[non_exhaustive]
pub struct Report {
    /// The job.
    pub job: JobId,
    /// What happened.
    pub news: News,
}

impl actix::Message for Report {
    type Result = ();
}

/// What a [`Report`] says. A job's last is `Ended` or `Crashed`.
#[derive(Debug)]
#[non_exhaustive]
pub enum News {
    /// A monitor's command printed these lines.
    Output(Batch),
    /// A schedule came due.
    Due {
        /// How many of its times have passed since its last report.
        count: u64,
        /// The next one, in milliseconds since 1970.
        next_ms: Option<u64>,
    },
    /// The job is over.
    Ended(JobEnding),
    /// Its work panicked, or was dropped.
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
    /// The lease of `job`. `held` is dropped with it.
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
