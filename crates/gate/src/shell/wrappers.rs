//! Programs that run the rest of their arguments as a command.

use super::{Word, is_listed};

/// How to find the command among a wrapper's arguments.
pub(super) struct WrapperSyntax {
    names: &'static str,
    /// The options that take a value.
    with_value: &'static str,
    /// How many arguments stand between the options and the command.
    operands: usize,
    /// See [`super::Wrapper::harmless`].
    pub harmless: bool,
}

const fn harmless(names: &'static str, with_value: &'static str, operands: usize) -> WrapperSyntax {
    WrapperSyntax { names, with_value, operands, harmless: true }
}

const fn needs_rule(
    names: &'static str,
    with_value: &'static str,
    operands: usize,
) -> WrapperSyntax {
    WrapperSyntax { names, with_value, operands, harmless: false }
}

const WRAPPERS: &[WrapperSyntax] = &[
    harmless("command builtin", "", 0),
    harmless("env", "-a -u -C -P -S --argv0 --unset --chdir --split-string", 0),
    harmless("nice", "-n --adjustment", 0),
    harmless("stdbuf", "-i -o -e --input --output --error", 0),
    harmless("time", "-f -o --format --output", 0),
    harmless("timeout gtimeout", "-k -s --kill-after --signal", 1),
    // The parser takes the `--` of `time -- a` for the command.
    needs_rule("-- busybox nohup setsid unbuffer", "", 0),
    needs_rule("caffeinate", "-t -w", 0),
    needs_rule("chroot", "--userspec --groups", 1),
    needs_rule("chrt taskset", "", 1),
    needs_rule("doas", "-u -C", 0),
    needs_rule("exec", "-a", 0),
    needs_rule("flock", "-w -E --timeout --wait --conflict-exit-code", 1),
    needs_rule("ionice", "-c -n --class --classdata", 0),
    needs_rule("strace ltrace", "-a -e -o -p -s -u -E -P", 0),
    needs_rule(
        "sudo",
        "-g -h -p -r -t -u -C -D -R -T -U --chdir --group --host --prompt --user",
        0,
    ),
    needs_rule(
        "xargs",
        "-a -d -n -s -E -I -J -L -P --arg-file --delimiter --max-args --max-chars --max-procs \
         --process-slot-var",
        0,
    ),
];

impl WrapperSyntax {
    pub fn of(program: &str) -> Option<&'static Self> {
        WRAPPERS.iter().find(|syntax| is_listed(syntax.names, program))
    }

    /// How many of `arguments` are the wrapper's own options and operands.
    pub fn own_arguments(&self, arguments: &[Word]) -> usize {
        (options_length(self.with_value, arguments) + self.operands).min(arguments.len())
    }
}

/// How many of `arguments` are leading options, of which those in `with_value` take a value.
pub(super) fn options_length(with_value: &str, arguments: &[Word]) -> usize {
    let mut at = 0;
    while let Some(option) = arguments.get(at).filter(|word| word.text.starts_with('-')) {
        at += 1;
        if option.text == "--" {
            break;
        }
        if takes_next(with_value, &option.text) {
            at += 1;
        }
    }
    at.min(arguments.len())
}

/// Whether `option` takes the next argument as its value.
fn takes_next(with_value: &str, option: &str) -> bool {
    if option.starts_with("--") {
        // A long option may be abbreviated.
        return with_value.split_ascii_whitespace().any(|name| name.starts_with(option));
    }
    // In `-vk5` the value is joined on; in `-vk` it is the next argument.
    let first =
        option.char_indices().skip(1).find(|(_, c)| is_listed(with_value, &format!("-{c}")));
    first.is_some_and(|(at, _)| at + 1 == option.len())
}
