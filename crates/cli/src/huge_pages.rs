//! Maps the command's own code in huge pages. A run touches a little of nearly every part of the
//! binary, so with small pages about a fifth of a short run goes on mapping and unmapping them.

use std::ops::Range;

use nix::libc;

// The linker puts these at the start of the binary and at the end of its code.
#[expect(unsafe_code, reason = "only the linker knows where the binary lies")]
unsafe extern "C" {
    static __executable_start: u8;
    static etext: u8;
}

/// The first call has the kernel move the binary's cached pages, which takes about 30 ms. Later
/// processes, the watchdogs too, find them moved. Where the kernel cannot do it, nothing changes.
#[expect(unsafe_code, reason = "no safe API gives this advice")]
pub fn use_for_own_code() {
    let Range { start, end } = constants_and_code();
    // SAFETY: this advice changes neither what an address holds nor who may use it.
    unsafe {
        libc::madvise(start.cast_mut().cast(), end.addr() - start.addr(), libc::MADV_COLLAPSE);
    }
}

fn constants_and_code() -> Range<*const u8> {
    &raw const __executable_start..&raw const etext
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU8;

    use super::*;

    #[test]
    fn the_range_has_the_code_and_the_constants_but_no_variable() {
        static VARIABLE: AtomicU8 = AtomicU8::new(1);
        let range = constants_and_code();
        assert!(range.contains(&(use_for_own_code as *const u8)));
        assert!(range.contains(&"a constant".as_ptr()));
        assert!(!range.contains(&VARIABLE.as_ptr().cast_const()));
    }
}
