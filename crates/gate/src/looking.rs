//! The command lines that only look at files. With no sandbox, a read-only agent is held to these.

use std::sync::LazyLock;

use crate::pattern::{CommandPattern, allow_step};
use crate::shell::Reading;

/// The reading of a line finds the options with which one of these writes or runs something.
const PROGRAMS: &str = "basename cat cd cmp cut diff dirname du echo find grep head ls nl pwd \
    realpath rg sort stat tail tr wc";
const GIT_COMMANDS: &str = "blame diff grep log ls-files rev-parse show status";
const MAX_LINE_BYTES: usize = 1 << 16;

static PATTERNS: LazyLock<Vec<CommandPattern>> = LazyLock::new(|| {
    let programs = PROGRAMS.split(' ').map(|program| format!("{program} *"));
    let of_git = GIT_COMMANDS.split(' ').map(|command| format!("git {command} *"));
    programs.chain(of_git).map(|text| text.parse().expect("each is a pattern")).collect()
});

pub(crate) fn only_looks(line: &str) -> bool {
    if line.len() > MAX_LINE_BYTES {
        return false;
    }
    let reading = Reading::of(line);
    let patterns: Vec<_> = PATTERNS.iter().collect();
    reading.hazard.is_none() && reading.steps.iter().all(|step| allow_step(&patterns, step))
}
