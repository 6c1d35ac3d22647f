//! Runs one hook's command.

use std::pin::pin;

use posse_config::hooks::{Hook, HookEvent};
use posse_core::text::shell_word;
use posse_core::{CallContext, Command, Permit, ProcessEvent, time_limit};
use tokio::time::Instant;

use super::Surroundings;

/// This is how much of each stream is kept. A reply may hold a whole file in `updatedInput`.
const MAX_OUTPUT_BYTES: usize = 4 << 20;
const NOT_FOUND: i32 = 127;

/// What a command that ended by itself has left.
pub(super) struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Runs `hook` where the agent works, with `input` on its standard input.
///
/// # Errors
///
/// Says why the command came to no decision, in words that follow its name.
pub(super) async fn run(
    session: &Surroundings,
    hook: &Hook,
    context: &CallContext,
    input: &str,
) -> Result<Output, String> {
    let project = hook.project.as_deref().unwrap_or(&session.workspace);
    // The shell's own `printf` feeds the input, so it is in no process's arguments. A command that
    // does not read it only breaks the pipe.
    let line = format!(
        "export CLAUDE_PROJECT_DIR={}; printf '%s\\n' {} 2>/dev/null | eval {}",
        shell_word(&project.to_string_lossy()),
        shell_word(input),
        shell_word(&format!(" {}", hook.command)),
    );
    let command = Command::new(context.agent, line, &*context.workspace);
    let started = session.processes.start(command, &Permit::unchecked()).await;
    let mut process = started.map_err(|error| format!("did not start: {error}"))?;

    let mut deadline = pin!(time_limit::missed(Instant::now() + hook.timeout));
    let mut stdout = Vec::new();
    let mut stderr = Vec::new();
    let code = loop {
        let event = tokio::select! {
            // In this order, a flood of output cannot put off the end.
            biased;
            () = &mut deadline => {
                return Err(format!("took over its timeout of {} s", hook.timeout.as_secs_f64()));
            }
            event = process.next() => event,
        };
        match event {
            ProcessEvent::Stdout(bytes) => keep(&mut stdout, &bytes),
            ProcessEvent::Stderr(bytes) => keep(&mut stderr, &bytes),
            ProcessEvent::Exited(exit) => break exit.code.ok_or("was ended by a signal")?,
            _ => {}
        }
        tokio::task::coop::consume_budget().await;
    };
    // A guard's refusal may be in the part that was not kept.
    if hook.event == HookEvent::PreToolUse && stdout.len() == MAX_OUTPUT_BYTES {
        return Err(format!(
            "printed {} MiB or more, so its decision is lost",
            MAX_OUTPUT_BYTES >> 20
        ));
    }
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    // A relative path may lead nowhere from a worktree, and isolation must not switch a guard off.
    if code == NOT_FOUND && context.workspace != session.workspace {
        return Err(format!(
            "was not found in a worktree. Start its path with \"$CLAUDE_PROJECT_DIR\": {}",
            posse_core::text::one_line(&text(&stderr), 200)
        ));
    }
    Ok(Output { code, stdout: text(&stdout), stderr: text(&stderr) })
}

fn keep(kept: &mut Vec<u8>, bytes: &[u8]) {
    let room = MAX_OUTPUT_BYTES - kept.len();
    kept.extend_from_slice(&bytes[..bytes.len().min(room)]);
}
