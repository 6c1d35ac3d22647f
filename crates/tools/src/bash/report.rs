//! What the model is told about a command that has ended.

use posse_core::{Exit, Sandbox, ToolError, ToolOutput};

use super::MAX_SECONDS;
use super::blocked::{self, Evidence};

/// The messages with which common programs say that they have no terminal, in lower case.
const NO_TERMINAL_ERRORS: [&str; 8] = [
    "/dev/tty",
    "not a tty",
    "no tty",
    "not a terminal",
    "terminal is required",
    "terminal prompts disabled",
    "error opening terminal",
    "inappropriate ioctl for device",
];

/// Why the tool ended a command.
#[derive(Clone, Copy)]
pub(super) enum StopReason {
    Interrupted,
    TimedOut { seconds: f64 },
}

pub(super) struct CommandReport<'a> {
    pub stdout: String,
    pub stderr: String,
    /// Whether a carriage return has hidden a part of stdout that may be data.
    pub has_hidden_text: bool,
    pub exit: Exit,
    pub stop: Option<StopReason>,
    pub timeout_lowered: bool,
    pub sandbox: Option<&'a Sandbox>,
}

impl CommandReport<'_> {
    /// A command that ran to its own end is a success, whatever its exit code.
    pub fn into_result(self) -> Result<ToolOutput, ToolError> {
        let notes = self.notes();
        let mut text = self.stdout;
        if !self.stderr.is_empty() {
            push_note(&mut text, "stderr");
            text.push_str(&self.stderr);
        }
        if text.is_empty() {
            push_note(&mut text, "No output.");
        }
        for note in &notes {
            push_note(&mut text, note);
        }
        if self.stop.is_some() { Err(ToolError::new(text)) } else { Ok(text.into()) }
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::from_iter(self.ending());
        if self.stop.is_none()
            && self.exit.code != Some(0)
            && self.output_contains_any(&NO_TERMINAL_ERRORS)
        {
            notes
                .push("Commands have no terminal. Use the program's non-interactive flags, or `window` if you have it.".into());
        }
        let has_failed = self.exit.code != Some(0) || !self.stderr.is_empty();
        let evidence = Evidence { streams: [&self.stderr, &self.stdout], has_failed };
        if let Some(sandbox) = self.sandbox
            && let Some(note) = blocked::note(sandbox, &evidence)
        {
            notes.push(note);
        }
        if self.has_hidden_text {
            notes.push("A carriage return hid some text. `| cat -v` shows it.".into());
        }
        if self.exit.left_running {
            notes.push("Something that it started still runs. Later output is not shown.".into());
        }
        if self.timeout_lowered {
            notes.push(format!("`timeout` was lowered to the maximum, {MAX_SECONDS} s."));
        }
        notes
    }

    /// How the command ended, unless it exited with code 0.
    fn ending(&self) -> Option<String> {
        Some(match (self.stop, self.exit.code, self.exit.signal) {
            (Some(StopReason::Interrupted), ..) => "Interrupted: the command was ended.".into(),
            (Some(StopReason::TimedOut { seconds }), ..) => {
                let raise = if seconds < MAX_SECONDS { "raise `timeout`, or " } else { "" };
                format!(
                    "Timed out after {seconds} s: the command was ended. If it needs longer, \
                     {raise}run it in the background with its output in a file."
                )
            }
            (None, Some(0), _) => return None,
            (None, Some(code), _) => format!("Exit code {code}."),
            (None, None, Some(signal)) => format!("Ended by signal {signal}."),
            (None, None, None) => "Ended, with an unknown exit code.".into(),
        })
    }

    /// Looks at stdout too, because models often add `2>&1`.
    fn output_contains_any(&self, messages: &[&str]) -> bool {
        [&self.stderr, &self.stdout].into_iter().any(|text| {
            let text = text.to_ascii_lowercase();
            messages.iter().any(|message| text.contains(message))
        })
    }
}

/// Adds `note` in brackets, on a line of its own.
fn push_note(text: &mut String, note: &str) {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text.extend(["[", note, "]\n"]);
}
