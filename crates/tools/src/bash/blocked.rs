//! Telling from a command's output what its sandbox may have blocked.
//!
//! The system does not say what it refused, so this module looks for the error messages of common
//! programs.

use std::path::Path;
use std::sync::LazyLock;

use posse_core::{Sandbox, text};
use regex::Regex;

// The messages in these lists are in lower case.
const ACCESS_ERRORS: [&str; 4] =
    ["permission denied", "operation not permitted", "eacces", "eperm"];
const NETWORK_ERRORS: [&str; 8] = [
    "eai_again",
    "could not resolve",
    "couldn't resolve",
    "failure in name resolution",
    "network is unreachable",
    "enetunreach",
    "dns error",
    "dial tcp: lookup",
];
const NO_LISTENER_ERRORS: [&str; 3] = ["connection refused", "econnrefused", "n't connect"];

const ESCALATE_ADVICE: &str =
    "If the task needs more, call again with `escalate: true`, which asks the user.";
const CHECKOUT_NOTE: &str = "It ran in a sandbox, where the main checkout's files cannot be read or \
    changed: use your worktree's. If one is missing there, say so; the user can provide it with the \
    settings `worktree.copy` and `worktree.setup`.";

static PATH: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:^|[\s'"‘`(\[=])(/[^\s'"’`:,)\]]+)"#));
static HOST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)(?:://|host(?:name)?[=: ]+'?|lookup |eai_again )([a-z0-9-]+(?:\.[a-z0-9-]+)+)")
});

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// What a command printed, and whether it said that it failed.
pub(super) struct Evidence<'a> {
    pub streams: [&'a str; 2],
    pub has_failed: bool,
}

/// What a sandbox seems to have blocked.
struct Blocked {
    /// The end of the sentence "It ran in a sandbox, which ...".
    description: String,
    /// The setting that would allow the command, if there is one.
    setting: Option<&'static str>,
}

/// A note on what `sandbox` seems to have blocked, and on the setting that would allow it.
pub(super) fn note(sandbox: &Sandbox, evidence: &Evidence) -> Option<String> {
    let checkout = sandbox.other_checkout.as_ref().map(|path| path.to_string_lossy());
    let names_checkout = |path: &str| evidence.streams.iter().any(|text| text.contains(path));
    let is_refused = evidence.lines_with(&ACCESS_ERRORS).next().is_some();
    if is_refused && checkout.is_some_and(|path| names_checkout(&path)) {
        return Some(CHECKOUT_NOTE.to_owned());
    }
    let blocked = blocked_path(sandbox, evidence).or_else(|| blocked_network(sandbox, evidence));
    let Blocked { description, setting } = match blocked {
        Some(blocked) => blocked,
        None if is_refused && evidence.has_failed => unknown_cause(),
        None => return None,
    };
    if sandbox.writable.is_empty() {
        return Some(format!("It ran in a read-only sandbox, which {description}."));
    }
    let mut note = format!("It ran in a sandbox, which {description}.");
    if let Some(setting) = setting {
        note += &format!(" The user can set {setting}. {ESCALATE_ADVICE}");
    }
    Some(note)
}

/// The note for a failed command that printed `stderr`, so that a fuzzer needs no command.
pub fn recorded_sandbox_note(sandbox: &Sandbox, stderr: &str) -> Option<String> {
    note(sandbox, &Evidence { streams: [stderr, ""], has_failed: true })
}

fn blocked_path(sandbox: &Sandbox, evidence: &Evidence) -> Option<Blocked> {
    let is_in = |path: &str, folders: &[std::path::PathBuf]| {
        folders.iter().any(|folder| Path::new(path).starts_with(folder))
    };
    // An access error that names a path counts whatever the exit code, which a pipe may have
    // hidden. The last path on the line is the one that was refused: the first may be the
    // program's.
    let lines = evidence.lines_with(&ACCESS_ERRORS);
    let mut paths =
        lines.filter_map(|line| Some(PATH.captures_iter(line).last()?.get(1)?.as_str()));
    let path = paths.find(|path| !is_in(path, &sandbox.writable))?;
    let shown = text::one_line(path, 200);
    if is_in(path, &sandbox.hidden) {
        return Some(Blocked { description: format!("hides {shown}"), setting: None });
    }
    Some(Blocked {
        description: format!("may have blocked {shown}; temporary files go in $TMPDIR"),
        setting: Some("`sandbox.writable`"),
    })
}

fn blocked_network(sandbox: &Sandbox, evidence: &Evidence) -> Option<Blocked> {
    if sandbox.network {
        return None;
    }
    if let Some(error_line) = evidence.lines_with(&NETWORK_ERRORS).next() {
        let mut texts = [error_line].into_iter().chain(evidence.streams);
        let host = texts.find_map(|text| Some(HOST.captures(text)?.get(1)?.as_str()));
        return Some(Blocked {
            description: format!("blocks {}", text::head(host.unwrap_or("the network"), 260)),
            setting: Some("`sandbox.allowHosts` or `sandbox.network`"),
        });
    }
    if evidence.has_failed && evidence.lines_with(&NO_LISTENER_ERRORS).next().is_some() {
        return Some(Blocked {
            description: "reaches no server but those that your own commands started".to_owned(),
            setting: Some("`sandbox.network`"),
        });
    }
    None
}

/// Describes a refusal whose message names no path or host that the sandbox blocks.
fn unknown_cause() -> Blocked {
    let description = "may be what stopped it; `posse doctor` tells the user what it lacks here";
    Blocked {
        description: description.to_owned(),
        setting: Some("`sandbox.writable` or `sandbox.network`"),
    }
}

impl Evidence<'_> {
    fn lines_with(&self, messages: &[&str]) -> impl Iterator<Item = &str> {
        self.streams.iter().flat_map(|text| text.lines()).filter(move |line| {
            let line = line.to_ascii_lowercase();
            messages.iter().any(|message| line.contains(message))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn note_on(stdout: &str, has_failed: bool) -> String {
        let mut sandbox = Sandbox::default();
        sandbox.writable = vec!["/work".into()];
        sandbox.hidden = vec!["/home/keys".into()];
        note(&sandbox, &Evidence { streams: ["", stdout], has_failed }).unwrap_or_default()
    }

    #[test]
    fn the_note_names_what_was_blocked_and_the_setting_whatever_the_exit_code() {
        let (writable, hosts) = ("`sandbox.writable`", "`sandbox.allowHosts`");
        for (output, blocked, setting) in [
            ("touch: cannot touch '/home/a': Permission denied", "/home/a;", writable),
            ("/bin/sh: 1: cannot create /tmp/x.log: Permission denied", "/tmp/x.log;", writable),
            ("PermissionError: [Errno 13] Permission denied: '/opt/d'", "/opt/d;", writable),
            ("Error: EACCES: permission denied, mkdir '/usr/lib/x'", "/usr/lib/x;", writable),
            ("cat: /home/keys/a: Permission denied", "hides /home/keys/a.", ""),
            ("curl: (6) Could not resolve host: a.test", "blocks a.test.", hosts),
            ("getaddrinfo EAI_AGAIN npm.test", "blocks npm.test.", hosts),
            (
                "Get https://go.test/x: dial tcp: lookup go.test on [::1]:53",
                "blocks go.test.",
                hosts,
            ),
            ("[Errno -3] Temporary failure in name resolution", "blocks the network.", hosts),
        ] {
            let note = note_on(output, false);
            assert!(note.contains(blocked) && note.contains(setting), "{output}: {note}");
        }
    }

    #[test]
    fn a_command_that_only_prints_such_words_gets_no_note() {
        for output in ["src/a.rs:7: \"permission denied\"", "/work/a.log: connection refused"] {
            assert_eq!(note_on(output, false), "");
            assert!(note_on(output, true).contains("`sandbox.network`"));
        }
    }
}
