//! Runs the `!command` that prints a key.

use std::pin::pin;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use posse_core::text;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Child;
use tokio::time::timeout;

/// How long a command may run. The limit leaves time to unlock a password manager.
pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(60);
const MAX_OUTPUT: u64 = 64 * 1024;
/// How long to read after the command has exited. A daemon that it started may hold the pipes.
const LINGER: Duration = Duration::from_millis(100);

/// Kills the command and its children unless it has been seen to exit.
struct ChildGuard(Child);

impl Drop for ChildGuard {
    fn drop(&mut self) {
        if let Some(group) = self.0.id().and_then(|id| i32::try_from(id).ok()) {
            let _ = killpg(Pid::from_raw(group), Signal::SIGKILL);
        }
    }
}

/// The first line that `command` prints, or what went wrong. The command's text is never quoted,
/// as it may hold the key.
pub(crate) async fn run(command: &str, limit: Duration) -> Result<String, String> {
    #[expect(clippy::disallowed_methods, reason = "the user's own command; `ChildGuard` ends it")]
    let child = tokio::process::Command::new("/bin/sh")
        .args(["-c", command])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn();
    let mut guard = ChildGuard(child.map_err(|error| format!("could not start: {error}"))?);
    let mut output = Vec::new();
    let mut errors = Vec::new();
    let finished = timeout(limit, async {
        let child = &mut guard.0;
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let mut reading =
            pin!(async { tokio::join!(read(stdout, &mut output), read(stderr, &mut errors)) });
        tokio::select! {
            _ = &mut reading => child.wait().await,
            status = child.wait() => {
                let _ = timeout(LINGER, reading).await;
                status
            }
        }
    });
    let status = finished.await.map_err(|_| format!("did not end within {} s", limit.as_secs()))?;

    let output = String::from_utf8_lossy(&output);
    let errors = String::from_utf8_lossy(&errors);
    let status = status.map_err(|error| format!("was lost: {error}"))?;
    let key = output.trim().lines().next().unwrap_or_default().trim();
    if !status.success() {
        let errors = if key.is_empty() { errors } else { errors.replace(key, "[hidden]").into() };
        let last_line = text::one_line(errors.trim().lines().last().unwrap_or_default(), 200);
        return Err(format!("failed ({status}) {last_line}").trim_end().to_owned());
    }
    if key.is_empty() {
        return Err("printed nothing".to_owned());
    }
    Ok(key.to_owned())
}

async fn read(pipe: Option<impl AsyncRead + Unpin>, bytes: &mut Vec<u8>) {
    let Some(pipe) = pipe else { return };
    if let Err(error) = pipe.take(MAX_OUTPUT).read_to_end(bytes).await {
        tracing::debug!(%error, "the output of a key command could not be read");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_key_is_the_first_line_and_there_is_no_input() {
        assert_eq!(run(r"cat; printf 'k1\r\nlogin: me\n'", TIME_LIMIT).await.unwrap(), "k1");
    }

    #[tokio::test]
    async fn each_failure_says_what_happened_but_not_the_key() {
        let failure = async |command| run(command, TIME_LIMIT).await.unwrap_err();
        assert_eq!(failure("true").await, "printed nothing");
        assert_eq!(
            failure("echo k1; echo k1 is locked >&2; exit 3").await,
            "failed (exit status: 3) [hidden] is locked"
        );
        assert!(failure("yes").await.starts_with("failed"));
    }

    #[tokio::test]
    async fn a_daemon_that_holds_the_pipes_is_not_waited_for() {
        let daemon = run("sleep 600 & echo $!", TIME_LIMIT).await.unwrap();
        nix::sys::signal::kill(Pid::from_raw(daemon.parse().unwrap()), Signal::SIGKILL).unwrap();
    }

    #[tokio::test]
    async fn a_command_that_hangs_is_given_up() {
        let failure = run("sleep 600 | cat", Duration::ZERO).await;
        assert_eq!(failure.unwrap_err(), "did not end within 0 s");
    }
}
