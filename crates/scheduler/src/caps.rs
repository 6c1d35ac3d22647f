use posse_core::JobKind;

const MAX_MONITORS: usize = 8;
const MAX_JOBS: usize = 50;

/// The cap that leaves no room for another job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Full {
    /// The cap on monitors.
    #[error("{MAX_MONITORS} monitors are running, which is the limit")]
    Monitors,
    /// The cap on monitors and schedules together.
    #[error("{MAX_JOBS} jobs are running, which is the limit")]
    Jobs,
}

/// Checks whether a job of the kind `new` may join the jobs that are `running`.
///
/// # Errors
///
/// [`Full`] names the cap that has been reached.
pub fn room_for(new: JobKind, running: &[JobKind]) -> Result<(), Full> {
    let monitors = running.iter().filter(|&&kind| kind == JobKind::Monitor).count();
    if new == JobKind::Monitor && monitors >= MAX_MONITORS {
        return Err(Full::Monitors);
    }
    if running.len() >= MAX_JOBS { Err(Full::Jobs) } else { Ok(()) }
}
