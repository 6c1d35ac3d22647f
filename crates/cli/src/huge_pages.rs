//! Maps the command's own code in huge pages. A run touches a little of nearly every part of the
//! binary, so with small pages about a fifth of a short run goes on mapping and unmapping them.

#![expect(unsafe_code, reason = "no safe API lists a program's segments, or gives this advice")]

use std::ffi::{c_int, c_void};
use std::ops::Range;

use nix::libc;

/// `build.rs` aligns the segments of a release binary to this size.
const HUGE_PAGE_BYTES: usize = 2 << 20;

/// A part of the binary in memory that holds code or constants.
struct Segment {
    addresses: Range<usize>,
    alignment: usize,
}

/// The first call has the kernel move the binary's cached pages, which takes about 30 ms of CPU.
/// Later processes find them moved, and so do watchdogs. A kernel that cannot do it just refuses.
pub fn use_for_own_code() {
    for Segment { addresses, alignment } in read_only_segments() {
        let start = addresses.start.next_multiple_of(HUGE_PAGE_BYTES);
        if alignment >= HUGE_PAGE_BYTES && start < addresses.end {
            // SAFETY: this advice changes neither what an address holds nor who may use it.
            unsafe {
                libc::madvise(start as *mut c_void, addresses.end - start, libc::MADV_COLLAPSE);
            }
        }
    }
}

fn read_only_segments() -> Vec<Segment> {
    let mut segments = Vec::new();
    // SAFETY: the callback takes the pointer as what it is, and keeps nothing after the call.
    unsafe { libc::dl_iterate_phdr(Some(list_segments), (&raw mut segments).cast()) };
    segments
}

/// The C library names the program before its libraries, so this ends the walk at once.
unsafe extern "C" fn list_segments(
    program: *mut libc::dl_phdr_info,
    _: usize,
    segments: *mut c_void,
) -> c_int {
    const END_THE_WALK: c_int = 1;
    // SAFETY: the C library passes a valid description, and the pointer from `read_only_segments`.
    let (program, segments) = unsafe { (&*program, &mut *segments.cast::<Vec<Segment>>()) };
    // SAFETY: the description says where the program's headers are, and how many.
    let headers =
        unsafe { std::slice::from_raw_parts(program.dlpi_phdr, program.dlpi_phnum.into()) };
    for header in headers {
        if header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_W == 0 {
            let start = (program.dlpi_addr + header.p_vaddr) as usize;
            let addresses = start..start + header.p_memsz as usize;
            segments.push(Segment { addresses, alignment: header.p_align as usize });
        }
    }
    END_THE_WALK
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU8;

    use super::*;

    #[test]
    fn the_segments_have_the_code_and_the_constants_but_no_variable() {
        static VARIABLE: AtomicU8 = AtomicU8::new(1);
        let segments = read_only_segments();
        let is_listed =
            |address: *const u8| segments.iter().any(|one| one.addresses.contains(&address.addr()));
        assert!(is_listed(use_for_own_code as *const u8));
        assert!(is_listed("a constant".as_ptr()));
        assert!(!is_listed(VARIABLE.as_ptr()));
    }
}
