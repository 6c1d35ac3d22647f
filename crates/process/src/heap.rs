//! The C library's heap.

/// Has all threads share one heap. glibc would give each thread its own, and grow those a page at a
/// time, with a system call for each. Nearly all of posse's work is on one thread, so they seldom wait.
#[cfg_attr(target_env = "gnu", expect(unsafe_code, reason = "`mallopt` has no safe binding"))]
pub fn use_one_heap() {
    // SAFETY: the call takes no pointer, and sets a limit that any later allocation may meet.
    #[cfg(target_env = "gnu")]
    unsafe {
        nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1);
    }
}
