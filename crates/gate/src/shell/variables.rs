//! The variables that change which code runs.

use posse_core::text::one_line;

use super::{Analyzer, is_listed};

/// The integer variables are here because bash evaluates what is assigned to them.
const NAMES: &str = "AR AS BROWSER CC CPP CXX ENV EXECIGNORE GLOBIGNORE HISTCMD HISTFILE IFS LD \
    LESS MAILCHECK MAKE MAKEFILES OPTIND POSIXLY_CORRECT PS0 PS1 PS2 PS3 PS4 PWD RANDOM RUSTC RUSTDOC \
    RUSTFMT SECONDS SRANDOM VISUAL ZDOTDIR";
const PREFIXES: &str = "BASH BUNDLE_ CARGO_ALIAS_ CARGO_BUILD_R DYLD_ GIT_ GOENV GOROOT GOTOOL LD_ \
    LESS NPM_CONFIG_ PERL PIP_ PYTEST_PLUGINS PYTHONBREAK PYTHONSTARTUP PYTHONUSER PYTHONWARN RUBY \
    RUSTUP_ XDG_ YARN_";
const SUFFIXES: &str = "ASKPASS CMD COMMAND CONFIG EDITOR FLAGS HOME LINKER OPT OPTIONS OPTS PAGER \
    PATH PROGRAM PROXY RSH RUNNER SHELL WRAPPER";

impl Analyzer {
    /// Notes that the line sets the variable `name`.
    pub(super) fn check_assignment(&mut self, name: &str) {
        if !is_name(name) || changes_what_runs(name) {
            self.note_hazard(format!("sets `{}`, which can change what runs", one_line(name, 60)));
        }
    }
}

fn changes_what_runs(name: &str) -> bool {
    // A script's own `path` or `cmd` means nothing to a program, but npm reads either case.
    let upper = name.to_ascii_uppercase();
    if upper != name {
        return upper.starts_with("NPM_CONFIG_") || upper.ends_with("_PROXY");
    }
    is_listed(NAMES, name)
        || PREFIXES.split_ascii_whitespace().any(|prefix| name.starts_with(prefix))
        || SUFFIXES.split_ascii_whitespace().any(|suffix| name.ends_with(suffix))
}

/// The length of the variable's name that `text` starts with.
pub(super) fn name_length(text: &str) -> usize {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return 0;
    }
    text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count()
}

pub(super) fn is_name(text: &str) -> bool {
    !text.is_empty() && name_length(text) == text.len()
}
