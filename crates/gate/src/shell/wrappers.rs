//! Programs that run the rest of their arguments as a command.

use super::{Word, listed};

/// How to find the command among a wrapper's arguments.
pub(super) struct Shape {
    names: &'static str,
    /// The options that take a value.
    valued: &'static str,
    /// How many arguments stand between the options and the command.
    operands: usize,
    /// See [`super::Wrapper::harmless`].
    pub harmless: bool,
}

const fn harmless(names: &'static str, valued: &'static str, operands: usize) -> Shape {
    Shape { names, valued, operands, harmless: true }
}

const fn potent(names: &'static str, valued: &'static str, operands: usize) -> Shape {
    Shape { names, valued, operands, harmless: false }
}

const SHAPES: &[Shape] = &[
    harmless("command builtin", "", 0),
    harmless("env", "-a -u -C -P -S --argv0 --unset --chdir --split-string", 0),
    harmless("nice", "-n --adjustment", 0),
    harmless("stdbuf", "-i -o -e --input --output --error", 0),
    harmless("time", "-f -o --format --output", 0),
    harmless("timeout gtimeout", "-k -s --kill-after --signal", 1),
    // The parser takes the `--` of `time -- a` for the command.
    potent("-- busybox nohup setsid unbuffer", "", 0),
    potent("caffeinate", "-t -w", 0),
    potent("chroot", "--userspec --groups", 1),
    potent("chrt taskset", "", 1),
    potent("doas", "-u -C", 0),
    potent("exec", "-a", 0),
    potent("flock", "-w -E --timeout --wait --conflict-exit-code", 1),
    potent("ionice", "-c -n --class --classdata", 0),
    potent("strace ltrace", "-a -e -o -p -s -u -E -P", 0),
    potent("sudo", "-g -h -p -r -t -u -C -D -R -T -U --chdir --group --host --prompt --user", 0),
    potent(
        "xargs",
        "-a -d -n -s -E -I -J -L -P --arg-file --delimiter --max-args --max-chars --max-procs \
         --process-slot-var",
        0,
    ),
];

impl Shape {
    pub fn of(program: &str) -> Option<&'static Self> {
        SHAPES.iter().find(|shape| listed(shape.names, program))
    }

    /// How many of `arguments` are the wrapper's own options and operands.
    pub fn own_arguments(&self, arguments: &[Word]) -> usize {
        (options_length(self.valued, arguments) + self.operands).min(arguments.len())
    }
}

/// How many of `arguments` are leading options, of which those in `valued` take a value.
pub(super) fn options_length(valued: &str, arguments: &[Word]) -> usize {
    let mut at = 0;
    while let Some(option) = arguments.get(at).filter(|word| word.text.starts_with('-')) {
        at += 1;
        if option.text == "--" {
            break;
        }
        at += usize::from(takes_next(valued, &option.text));
    }
    at.min(arguments.len())
}

fn takes_next(valued: &str, option: &str) -> bool {
    if option.starts_with("--") {
        // A long option may be cut short.
        return valued.split_ascii_whitespace().any(|name| name.starts_with(option));
    }
    // In `-vk5` the value is joined on; in `-vk` it is the next argument.
    let first = option.char_indices().skip(1).find(|(_, c)| listed(valued, &format!("-{c}")));
    first.is_some_and(|(at, _)| at + 1 == option.len())
}
