//! Recognises the command lines that only read files. If there is no sandbox, a read-only agent is
//! limited to these.

use std::sync::LazyLock;

use crate::pattern::{CommandPattern, allows_invocation};
use crate::shell::Analysis;

/// Programs that only read. The analysis of a line finds the options that make one of them write or
/// run something.
const PROGRAMS: &str = "basename cat cd cmp cut diff dirname du echo find grep head ls nl pwd \
    realpath rg sort stat tail tr wc";
const GIT_COMMANDS: &str = "blame diff grep log ls-files rev-parse show status";
const MAX_LINE_BYTES: usize = 1 << 16;

static PATTERNS: LazyLock<Vec<CommandPattern>> = LazyLock::new(|| {
    let programs = PROGRAMS.split(' ').map(|program| format!("{program} *"));
    let of_git = GIT_COMMANDS.split(' ').map(|command| format!("git {command} *"));
    programs.chain(of_git).map(|text| text.parse().expect("each is a pattern")).collect()
});

/// Whether `line` is known to change no file.
pub fn only_reads(line: &str) -> bool {
    if line.len() > MAX_LINE_BYTES {
        return false;
    }
    let analysis = Analysis::of(line);
    let patterns: Vec<_> = PATTERNS.iter().collect();
    analysis.hazard.is_none()
        && analysis.invocations.iter().all(|invocation| allows_invocation(&patterns, invocation))
}
