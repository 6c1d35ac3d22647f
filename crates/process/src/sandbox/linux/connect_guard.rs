//! Unix sockets for a sandbox whose Landlock cannot guard them, as before Linux 7.1.
//!
//! seccomp stops every `connect` and hands it to a *guard* outside the sandbox's rules. The guard
//! makes the call itself, on its own copy of the socket and the address. If it only approved the
//! call, another thread could change both in between.

#![expect(unsafe_code, reason = "nix binds neither seccomp's notifications nor `pidfd_getfd`")]

use std::ffi::OsStr;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{UnixAddr, connect};
use nix::unistd::{ForkResult, fork, getpid};

use super::calls;
use super::files::by_descriptor;
use crate::descriptor;
use crate::sandbox::Rules;

/// Starts a guard that judges each `connect` of this process and of its descendants. This process
/// must have one thread. The guard needs `CAP_SYS_PTRACE` over them, which a sandbox's namespaces
/// give.
///
/// # Errors
///
/// Fails if a container forbids what the guard needs. Nothing has changed then.
pub(super) fn start(rules: &Rules, host: RawFd) -> io::Result<()> {
    let (to_guard, from_keeper) = UnixStream::pair()?;
    // This only tests that `pidfd_getfd` is allowed, before anything changes.
    copy_descriptor(getpid().as_raw(), to_guard.as_raw_fd())?;
    // SAFETY: this process has one thread, so the child finds no lock held.
    if let ForkResult::Child = unsafe { fork() }? {
        drop(to_guard);
        // SAFETY: the code that owns it never runs again in this process.
        unsafe { libc::close(host) };
        std::process::exit(run(rules, &from_keeper).is_err().into());
    }
    let listener = stop_each_connect()?;
    descriptor::send(to_guard.as_fd(), &[0], Some(listener.as_fd())).map(drop)
}

/// The guard's `main`.
fn run(rules: &Rules, from_keeper: &UnixStream) -> io::Result<()> {
    calls::keep_only(calls::FILE_CAPABILITIES | calls::TRACE_CAPABILITY)?;
    let mut listener = None;
    descriptor::receive(from_keeper.as_fd(), &mut [0], &mut listener)?;
    match listener {
        Some(listener) => serve(&listener, rules),
        None => Ok(()),
    }
}

/// Returns the descriptor on which the stopped calls arrive.
fn stop_each_connect() -> io::Result<OwnedFd> {
    let statement = |code: u32, k| libc::sock_filter { code: code as u16, jt: 0, jf: 0, k };
    let is_connect = statement(libc::BPF_JMP | libc::BPF_JEQ, libc::SYS_connect as u32);
    // The sandbox's other filter refuses the calls of every other architecture.
    let mut program = [
        statement(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0),
        libc::sock_filter { jf: 1, ..is_connect },
        statement(libc::BPF_RET, libc::SECCOMP_RET_USER_NOTIF),
        statement(libc::BPF_RET, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    // A signal must not make the caller repeat a call that the guard has made.
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    nix::sys::prctl::set_no_new_privs()?;
    // SAFETY: `program` is valid during the call, which returns a new descriptor.
    unsafe {
        owned(libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program))
    }
}

/// Answers the stopped calls, until no process is left that could make one.
fn serve(listener: &OwnedFd, rules: &Rules) -> io::Result<()> {
    std::thread::scope(|scope| {
        loop {
            let mut polled = [PollFd::new(listener.as_fd(), PollFlags::POLLIN)];
            match poll(&mut polled, PollTimeout::NONE) {
                Err(Errno::EINTR) => continue,
                outcome => outcome?,
            };
            if polled[0].revents().is_some_and(|events| events.contains(PollFlags::POLLHUP)) {
                return Ok(());
            }
            // This fails if the caller was killed meanwhile.
            let Ok(call) = Call::receive(listener) else { continue };
            // A connection can take long, and must not hold up the others.
            let answering = move || call.answer(call.carry_out(rules));
            if let Err(error) = std::thread::Builder::new().spawn_scoped(scope, answering) {
                call.answer(Err(error));
            }
        }
    })
}

/// One stopped `connect`.
#[derive(Clone, Copy)]
struct Call<'a> {
    listener: &'a OwnedFd,
    notice: libc::seccomp_notif,
}

impl<'a> Call<'a> {
    fn receive(listener: &'a OwnedFd) -> nix::Result<Self> {
        // SAFETY: the struct holds only integers, and the system wants it filled with zeros.
        let mut notice: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        let request = libc::SECCOMP_IOCTL_NOTIF_RECV;
        // SAFETY: `notice` is what this request writes.
        Errno::result(unsafe { libc::ioctl(listener.as_raw_fd(), request, &mut notice) })?;
        Ok(Self { listener, notice })
    }

    /// Makes the `connect` for the caller, if the rules allow it.
    fn carry_out(&self, rules: &Rules) -> io::Result<()> {
        let [socket, address_at, length, ..] = self.notice.data.args;
        let caller = PathBuf::from(format!("/proc/{}", self.notice.pid));
        let socket = copy_descriptor(process_of(&caller)?, socket as RawFd)?;
        let mut address = [0; size_of::<libc::sockaddr_storage>()];
        let address = address.get_mut(..length as u32 as usize).ok_or(Errno::EINVAL)?;
        File::open(caller.join("mem"))?.read_exact_at(address, address_at)?;
        self.check_caller_waits()?;
        match address.strip_prefix(&(libc::AF_UNIX as libc::sa_family_t).to_ne_bytes()) {
            Some(name @ [1..=u8::MAX, ..]) => {
                let name = name.split(|byte| *byte == 0).next().unwrap_or_default();
                connect_by_path(&socket, &find(&caller, OsStr::from_bytes(name))?, rules)
            }
            // An abstract socket belongs to the network namespace. With `rules.network` that is the
            // machine's own, so the socket could be any program's.
            Some(_) if rules.network => Err(Errno::EPERM.into()),
            _ => {
                let length = address.len() as libc::socklen_t;
                // SAFETY: `address` is readable for `length` bytes.
                let outcome =
                    unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), length) };
                Ok(Errno::result(outcome).map(drop)?)
            }
        }
    }

    /// Fails unless the caller still waits. While it waits, its process id cannot have gone to
    /// another process.
    fn check_caller_waits(&self) -> nix::Result<()> {
        let request = libc::SECCOMP_IOCTL_NOTIF_ID_VALID;
        // SAFETY: the id is what this request reads.
        let outcome = unsafe { libc::ioctl(self.listener.as_raw_fd(), request, &self.notice.id) };
        Errno::result(outcome).map(drop)
    }

    fn answer(&self, outcome: io::Result<()>) {
        let errno = outcome.err().map_or(0, |error| error.raw_os_error().unwrap_or(libc::EFAULT));
        let answer =
            libc::seccomp_notif_resp { id: self.notice.id, val: 0, error: -errno, flags: 0 };
        // SAFETY: `answer` is what this request reads. It fails only if the caller has been killed.
        unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) };
    }
}

/// Opens `path` as the caller would resolve it. `caller` is its folder in /proc.
fn find(caller: &Path, path: &OsStr) -> io::Result<File> {
    let start =
        OpenOptions::new().read(true).custom_flags(libc::O_PATH).open(caller.join("cwd"))?;
    // A link in /proc could lead to the machine's own /tmp, whose name looks like the sandbox's.
    let how = OpenHow::new().flags(OFlag::O_PATH).resolve(ResolveFlag::RESOLVE_NO_MAGICLINKS);
    Ok(openat2(start, path, how)?.into())
}

/// Connects to the socket that was `found`, if it lies where the sandbox may write or may use
/// sockets.
fn connect_by_path(socket: &OwnedFd, found: &File, rules: &Rules) -> io::Result<()> {
    let held = by_descriptor(found);
    let real_path = fs::read_link(&held)?;
    if !rules.writable.iter().chain(&rules.sockets).any(|folder| real_path.starts_with(folder)) {
        return Err(Errno::EACCES.into());
    }
    Ok(connect(socket.as_raw_fd(), &UnixAddr::new(held.as_str())?)?)
}

/// The id of the process that a thread belongs to. `thread` is the thread's folder in /proc.
fn process_of(thread: &Path) -> io::Result<libc::pid_t> {
    let status = fs::read(thread.join("status"))?;
    let status = String::from_utf8_lossy(&status);
    let id = status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
    Ok(id.ok_or(Errno::ESRCH)?)
}

fn copy_descriptor(process: libc::pid_t, descriptor: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: neither call takes memory, and each returns a new descriptor.
    unsafe {
        let process = owned(libc::syscall(libc::SYS_pidfd_open, process, 0))?;
        owned(libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), descriptor, 0))
    }
}

/// # Safety
///
/// `outcome` must come from a call that returns a new descriptor, or -1.
unsafe fn owned(outcome: libc::c_long) -> io::Result<OwnedFd> {
    let descriptor = Errno::result(outcome)? as RawFd;
    // SAFETY: the caller says that nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;
    use std::net::{TcpListener, TcpStream};
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixListener};

    use super::*;

    #[test]
    fn a_guarded_thread_reaches_the_sockets_in_its_own_folder_and_no_others() {
        let (own, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let [inside, outside] = [&own, &other].map(|folder| folder.path().join("socket"));
        let nameless = SocketAddr::from_abstract_name(outside.as_os_str().as_bytes()).unwrap();
        let servers = [
            UnixListener::bind(&inside),
            UnixListener::bind(&outside),
            UnixListener::bind_addr(&nameless),
        ]
        .map(Result::unwrap);
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        std::os::unix::fs::symlink(&outside, own.path().join("link")).unwrap();
        let writable = vec![own.path().canonicalize().unwrap()];
        let rules = Rules { writable, network: true, ..Rules::default() };

        let (hand_over, handed) = std::sync::mpsc::channel();
        std::thread::scope(|scope| {
            scope.spawn(move || handed.recv().map(|listener| serve(&listener, &rules).unwrap()));
            scope.spawn(|| {
                let hand_over = hand_over;
                hand_over.send(stop_each_connect().unwrap()).unwrap();
                let refusal = |path: &Path| UnixStream::connect(path).unwrap_err().kind();
                UnixStream::connect(&inside).unwrap();
                TcpStream::connect(tcp.local_addr().unwrap()).unwrap();
                assert_eq!(refusal(&outside), ErrorKind::PermissionDenied);
                assert_eq!(refusal(&own.path().join("link")), ErrorKind::PermissionDenied);
                assert_eq!(refusal(&own.path().join("missing")), ErrorKind::NotFound);
                let by_way_of_proc = format!("/proc/self/root{}", inside.display());
                assert!(UnixStream::connect(by_way_of_proc).is_err());
                assert!(UnixStream::connect_addr(&nameless).is_err());
            });
        });
        let was_reached = servers.map(|server| {
            server.set_nonblocking(true).unwrap();
            server.accept().is_ok()
        });
        assert_eq!(was_reached, [true, false, false]);
    }
}
