//! A thread that does what may have to wait for the disk, one job after another.

use std::io;
use std::sync::mpsc;
use std::thread::JoinHandle;

type Work = Box<dyn FnOnce() + Send>;

/// Runs jobs in order on its own thread. Dropping the worker waits until its jobs are finished.
pub(crate) struct Worker(Option<(mpsc::Sender<Work>, JoinHandle<()>)>);

impl Worker {
    pub fn start(name: &str) -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel::<Work>();
        let thread = std::thread::Builder::new().name(name.to_owned());
        let thread = thread.spawn(move || {
            for job in queue {
                job();
            }
        })?;
        Ok(Self(Some((jobs, thread))))
    }

    /// If the thread has ended, `job` is dropped.
    pub fn run(&self, job: impl FnOnce() + Send + 'static) {
        if let Some((jobs, _)) = &self.0 {
            let _ = jobs.send(Box::new(job));
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.0.take() {
            drop(jobs);
            let _ = thread.join();
        }
    }
}
