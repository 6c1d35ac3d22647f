//! The gate against bash itself: what harmless rules allow never makes the file `M`.

use std::process::{Command, Stdio};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::Kind::Allow;
use crate::{allowing, judge_line, kind};

const HARMLESS: &[&str] = &["bash(echo *)", "bash(cat *)", "bash(sort *)", "bash(find *)"];

const COMMANDS: &[&str] = &[
    "echo a",
    "cat a",
    "sort a",
    "echo touch M",
    "touch M",
    "echo >M",
    "sort -oM a",
    "sort *",
    "find a -fprint M",
    "v='a[$(touch M)]'; echo $((v))",
    "v='a[$(touch M)]'; echo $[v]",
    "v='a[$(touch M)]'; echo ${!v}",
];

/// Each `_` stands for a smaller line.
const FRAMES: &[&str] = &[
    "_; _",
    "_ && _",
    "_ | _",
    "_\n_",
    "_ # _",
    "_ \\\n_",
    "( _ )",
    "{ _; }",
    "if _; then _; fi",
    "for v in a; do _; done",
    "case a in a) _;; esac",
    "v=1 _",
    "v='_'; echo $v",
    "env _",
    "time _",
    "eval '_'",
    "echo _",
    "echo '_'",
    "echo \"_\"",
    "echo $'_'",
    "echo $(_)",
    "echo `_`",
    "echo ${v:-_}",
    "echo {a,_}",
    "cat <<E\n_\nE",
    "cat <<'E'\n_\nE",
    "cat <<-E; _\n\t_\n\tE",
];

/// Put in at any place, to find where the gate and bash read a line differently. With no `/`, `~`
/// or `.`, no line can name a file outside its folder.
const NOISE: &[&str] =
    &["'", "\"", "\\", "\\\n", "\n", "\r", " ", "#", "$", "`", ";", "(", ")", "{", "}", "\nE\n"];

fn lines() -> impl Strategy<Value = String> {
    let line = select(COMMANDS).prop_map(String::from).prop_recursive(3, 8, 2, |inner| {
        (select(FRAMES), inner.clone(), inner)
            .prop_map(|(frame, a, b)| frame.replacen('_', &a, 1).replacen('_', &b, 1))
    });
    let noise = prop::collection::vec((any::<prop::sample::Index>(), select(NOISE)), 0..3);
    (line, noise).prop_map(|(mut line, noise)| {
        for (at, text) in noise {
            line.insert_str(at.index(line.len() + 1), text);
        }
        line
    })
}

#[expect(clippy::disallowed_methods, reason = "bash itself is the reference")]
fn makes_the_marker(line: &str) -> bool {
    let folder = tempfile::tempdir().unwrap();
    for name in ["a", "-oM"] {
        std::fs::write(folder.path().join(name), "text\n").unwrap();
    }
    let mut bash = Command::new("bash");
    bash.args(["--norc", "-c", "eval -- \"$1\"", "bash", line]).current_dir(&folder);
    bash.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", folder.path());
    bash.stdin(Stdio::null()).output().unwrap();
    folder.path().join("M").exists()
}

#[test]
fn the_unsafe_commands_do_make_the_marker() {
    let makers: Vec<_> = COMMANDS.iter().copied().filter(|line| makes_the_marker(line)).collect();
    assert_eq!(makers, COMMANDS[4..]);
}

#[test]
fn an_allowed_line_never_makes_the_marker() {
    let gate = allowing(HARMLESS);
    let config = ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() };
    let (mut runner, lines) = (TestRunner::new(config), lines());
    let mut close_calls = 0;
    for _ in 0..1500 {
        let line = lines.new_tree(&mut runner).unwrap().current();
        if kind(&judge_line(&gate, &line)) == Allow {
            assert!(!makes_the_marker(&line), "{line:?}");
            close_calls += usize::from(COMMANDS[4..].iter().any(|maker| line.contains(maker)));
        }
    }
    // A gate that allowed nothing of interest would pass too.
    assert!(close_calls >= 100, "only {close_calls} allowed lines held an unsafe command as text");
}
