//! What the model is told about a command that has ended.

use posse_core::{Exit, Sandbox, ToolError, ToolOutput};

use super::MAX_SECONDS;
use super::blocked::{self, Evidence};

/// How common programs complain that they have no terminal, in lower case.
const TERMINAL_COMPLAINTS: [&str; 8] = [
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
pub(super) enum Stop {
    Interrupted,
    TimedOut { seconds: f64 },
}

pub(super) struct CommandReport<'a> {
    pub stdout: String,
    pub stderr: String,
    /// Whether a carriage return has hidden a part of stdout that may be data.
    pub has_hidden_text: bool,
    pub exit: Exit,
    pub stop: Option<Stop>,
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
        notes.iter().for_each(|note| push_note(&mut text, note));
        if self.stop.is_some() { Err(ToolError::new(text)) } else { Ok(text.into()) }
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::from_iter(self.ending());
        if self.stop.is_none() && self.exit.code != Some(0) && self.says(&TERMINAL_COMPLAINTS) {
            notes
                .push("Commands have no terminal. Use the program's non-interactive flags, or `window` if you have it.".into());
        }
        let has_failed = self.exit.code != Some(0) || !self.stderr.is_empty();
        let evidence = Evidence { streams: [&self.stderr, &self.stdout], has_failed };
        notes.extend(self.sandbox.and_then(|sandbox| blocked::note(sandbox, &evidence)));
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

    fn ending(&self) -> Option<String> {
        Some(match (self.stop, self.exit.code, self.exit.signal) {
            (Some(Stop::Interrupted), ..) => "Interrupted: the command was ended.".into(),
            (Some(Stop::TimedOut { seconds }), ..) => {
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
    fn says(&self, complaints: &[&str]) -> bool {
        [&self.stderr, &self.stdout].into_iter().any(|text| {
            let text = text.to_ascii_lowercase();
            complaints.iter().any(|complaint| text.contains(complaint))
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
