//! Passing an open file along with the bytes on a Unix socket.

use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};

/// Writes to `socket` as `write` does. The `attached` descriptor goes with the first byte.
pub(crate) fn send(
    socket: BorrowedFd,
    bytes: &[u8],
    attached: Option<BorrowedFd>,
) -> io::Result<usize> {
    let descriptors = attached.map(|descriptor| [descriptor.as_raw_fd()]);
    let rights = descriptors.as_ref().map(|descriptors| ControlMessage::ScmRights(descriptors));
    // nix names this flag only on Linux.
    let no_signal = MsgFlags::from_bits_retain(nix::libc::MSG_NOSIGNAL);
    let bytes = [IoSlice::new(bytes)];
    Ok(sendmsg::<()>(socket.as_raw_fd(), &bytes, rights.as_slice(), no_signal, None)?)
}

/// Reads from `socket` as `read` does. A descriptor that came with the bytes is put in `attached`.
#[expect(unsafe_code, reason = "nix returns bare descriptors")]
pub(crate) fn receive(
    socket: BorrowedFd,
    buffer: &mut [u8],
    attached: &mut Option<OwnedFd>,
) -> io::Result<usize> {
    let mut control = nix::cmsg_space!(RawFd);
    let mut buffers = [IoSliceMut::new(buffer)];
    let message =
        recvmsg::<()>(socket.as_raw_fd(), &mut buffers, Some(&mut control), MsgFlags::empty())?;
    for part in message.cmsgs().into_iter().flatten() {
        let ControlMessageOwned::ScmRights(descriptors) = part else { continue };
        for descriptor in descriptors {
            // SAFETY: the system has just made it for this process, so nothing else owns it.
            let descriptor = unsafe { OwnedFd::from_raw_fd(descriptor) };
            fcntl(&descriptor, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
            *attached = Some(descriptor);
        }
    }
    Ok(message.bytes)
}
