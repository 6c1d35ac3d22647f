//! Real commands, through `LocalProcesses` and the `bash` tool. They read /proc, so need Linux.

#![cfg(target_os = "linux")]
#![expect(clippy::unwrap_used, reason = "a test's helpers fail as the test does")]

/// Runs each named `async fn(Mode)` as two tests: with a watchdog, and without.
macro_rules! in_both_modes {
    ($($name:ident),* $(,)?) => {
        mod with_watchdog {
            $(#[tokio::test]
            async fn $name() {
                super::$name(crate::rig::Mode::Watchdog).await
            })*
        }
        mod without_watchdog {
            $(#[tokio::test]
            async fn $name() {
                super::$name(crate::rig::Mode::Plain).await
            })*
        }
    };
}

mod ending;
mod host;
mod rig;
mod shell;
mod tool;
mod watchdog;

/// This binary is also the watchdog and the host of its own tests. The test harness owns `main`,
/// so the choice is made just before it.
#[expect(unsafe_code, reason = "nothing else runs before the harness's `main`")]
#[unsafe(link_section = ".init_array")]
#[used]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn choose_role() {
        posse_process::serve_if_watchdog();
        host::serve_if_host();
    }
    choose_role
};
