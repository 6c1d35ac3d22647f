//! The environment that commands get.

use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

const ALWAYS_HIDDEN: [&str; 2] = [
    "OPENROUTER_API_KEY",
    // It would lead gpg's passphrase prompt to the user's terminal.
    "GPG_TTY",
];

/// Settings under which nothing waits for a person.
const UNATTENDED: [(&str, &str); 10] = [
    ("GIT_TERMINAL_PROMPT", "0"),
    // An empty value also overrules `core.askPass` and `SSH_ASKPASS`.
    ("GIT_ASKPASS", ""),
    ("GCM_INTERACTIVE", "never"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    // `true` accepts a prepared message, so a merge goes through and an empty commit aborts.
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_PAGER", "cat"),
    ("PAGER", "cat"),
];

/// On a terminal, prompts and editors can be answered. A pager would still only be in the way.
const ON_A_TERMINAL: [(&str, &str); 3] =
    [("TERM", "xterm-256color"), ("GIT_PAGER", "cat"), ("PAGER", "cat")];

/// Returns a command's environment: that of this process as it is now, without the `hidden`
/// variables and with the settings above.
pub(crate) fn for_command(hidden: &[String], has_terminal: bool) -> Vec<CString> {
    let settings = if has_terminal { &ON_A_TERMINAL[..] } else { &UNATTENDED };
    let mut withheld = Vec::from(ALWAYS_HIDDEN);
    withheld.extend(settings.iter().map(|(name, _)| name));
    withheld.extend(hidden.iter().map(String::as_str));
    if has_terminal {
        withheld.extend(["COLUMNS", "LINES"]);
    }
    std::env::vars_os()
        .filter(|(name, _)| !withheld.iter().any(|withheld| name == withheld))
        .chain(settings.iter().map(|(name, value)| (name.into(), value.into())))
        .filter_map(|(name, value)| pair(&name, &value))
        .collect()
}

/// Gives each of `variables` its value in `environment`.
pub(crate) fn set(environment: &mut Vec<CString>, variables: &[(&str, OsString)]) {
    for (name, value) in variables {
        let has_name = |pair: &CString| {
            pair.as_bytes().strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b"="))
        };
        environment.retain(|pair| !has_name(pair));
        if let Some(pair) = pair(name.as_ref(), value) {
            environment.push(pair);
        }
    }
}

fn pair(name: &OsStr, value: &OsStr) -> Option<CString> {
    CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()).ok()
}
