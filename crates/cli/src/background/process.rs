//! A process that can leave its shell later on, in the middle of its work.
//!
//! A shell waits for the process that it started, and a process that has threads cannot fork. So the
//! command forks first of all. The child does all the work. The parent only stands in for it with
//! the shell: it passes signals on, and exits when the child ends or detaches.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, dup2_stderr, dup2_stdin, dup2_stdout, fork, setsid};

const PASSED_ON: [Signal; 4] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGCONT];

/// The child's side.
pub struct Detachable {
    to_parent: UnixStream,
    is_detached: Arc<AtomicBool>,
    /// What the shell has passed on past stderr. A flag may name one, so they stay open until a detach.
    inherited: Vec<OwnedFd>,
}

impl Detachable {
    /// Returns only in the child. Call it first of all, before any thread is started.
    #[expect(unsafe_code, reason = "no safe API forks")]
    pub fn fork() -> io::Result<Self> {
        let inherited = posse_process::take_inherited_descriptors();
        let (to_parent, to_child) = UnixStream::pair()?;
        let signals = SigSet::from_iter(PASSED_ON);
        let usual_mask = signals.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        // SAFETY: this process has one thread, so the child inherits no lock that another holds.
        if let ForkResult::Parent { child } = unsafe { fork() }? {
            drop(to_parent);
            std::process::exit(stand_in(child, to_child, signals));
        }
        drop(to_child);
        usual_mask.thread_set_mask()?;

        let is_detached = Arc::new(AtomicBool::new(false));
        let may_outlive_parent = is_detached.clone();
        let mut from_parent = to_parent.try_clone()?;
        // Whoever kills the process that they started means to kill this one.
        std::thread::spawn(move || {
            let _ended = from_parent.read_to_end(&mut Vec::new());
            if !may_outlive_parent.load(Ordering::SeqCst) {
                let _ = kill(Pid::this(), Signal::SIGKILL);
            }
        });
        Ok(Self { to_parent, is_detached, inherited })
    }

    /// Lets go of the terminal and the standard streams, and has the parent exit with 0.
    pub fn detach(mut self) -> io::Result<()> {
        let nothing = File::options().read(true).write(true).open("/dev/null")?;
        setsid()?;
        dup2_stdin(&nothing)?;
        dup2_stdout(&nothing)?;
        dup2_stderr(&nothing)?;
        self.inherited.clear();
        self.is_detached.store(true, Ordering::SeqCst);
        self.to_parent.write_all(&[0])
    }
}

/// Returns the code to exit with.
fn stand_in(child: Pid, mut from_child: UnixStream, signals: SigSet) -> i32 {
    std::thread::spawn(move || {
        while let Ok(signal) = signals.wait() {
            let _ = kill(child, signal);
        }
    });
    let has_detached = from_child.read_exact(&mut [0]).is_ok();
    if has_detached {
        return 0;
    }
    match waitpid(child, None) {
        Ok(WaitStatus::Exited(_, code)) => code,
        Ok(WaitStatus::Signaled(_, signal, _)) => 128 + signal as i32,
        _ => 1,
    }
}
