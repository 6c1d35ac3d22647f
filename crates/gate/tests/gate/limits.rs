//! Huge and deeply nested lines. Unbounded work would hang these tests, or overflow their stack.

use posse_gate::{Gate, Verdict};

use crate::Kind::{self, Allow, Ask, Deny};
use crate::{allowing, denying, judge_line, kind};

/// Judges on half of the stack that a thread has by default.
fn verdict(gate: &Gate, line: &str) -> Kind {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(1 << 20);
        thread.spawn_scoped(scope, || kind(&judge_line(gate, line))).unwrap().join().unwrap()
    })
}

/// What stands before and after a command, once for each level.
const NESTINGS: &[(&str, &str)] = &[
    ("( ", " )"),
    ("(", ")"),
    ("{ ", "; }"),
    ("if ls; then ", "; fi"),
    ("while ls; do ", "; done"),
    ("case a in a) ", ";; esac"),
    ("f() { ", "; }"),
    ("function f { ", "; }"),
    ("! ", ""),
    ("coproc ", ""),
    ("env ", ""),
    ("eval ", ""),
    ("find -exec ", ""),
    ("cat <(", ")"),
    ("echo $(", ")"),
    ("echo \"$(", ")\""),
    ("echo $((", "))"),
    ("echo $[", "]"),
    ("echo ${a:-", "}"),
    ("a=(", ")"),
    ("a[", "]=1"),
    ("{a,", "}"),
    ("cat <<A\n$(", ")\nA\n"),
];

#[test]
fn no_depth_of_nesting_is_too_much_for_the_gate() {
    let gate = allowing(&["bash(ls *)", "bash(echo *)", "bash(cat *)"]);
    for (open, close) in NESTINGS {
        for depth in [4, 8, 12, 32, 64, 128, 1000, 20_000] {
            for close in [close, ""] {
                let line = format!("{}touch M{}", open.repeat(depth), close.repeat(depth));
                assert_eq!(verdict(&gate, &line), Ask, "{depth} of {open:?} and {close:?}");
            }
        }
    }
}

#[test]
fn nesting_hides_nothing_from_a_deny_rule() {
    let gate = denying(&["bash(touch *)"]);
    for (open, close) in NESTINGS {
        for depth in [2, 12, 63, 2000] {
            let line = format!("{}ls $(touch M){}", open.repeat(depth), close.repeat(depth));
            assert_eq!(verdict(&gate, &line), Deny, "{depth} of {open:?}");
        }
    }
}

#[test]
fn a_long_line_is_checked_up_to_a_limit_and_then_left_to_the_mode() {
    let gate = allowing(&["bash(ls *)"]);
    for (line, expected) in [
        (format!("ls {}", "a".repeat(65_000)), Allow),
        (format!("ls {}", "a".repeat(66_000)), Ask),
        ("ls | ls && ".repeat(1000) + "ls", Allow),
        ("ls;".repeat(2100), Ask),
        (format!("[[ a{} ]] && ls", " && a".repeat(2000)), Allow),
        (format!("ls {}", "{a,b}".repeat(8)), Allow),
        (format!("ls {}", "{a,b}".repeat(64)), Ask),
        (format!("ls {}", "{".repeat(60_000)), Ask),
        ("ls 99999999999999999999>&1".to_owned(), Ask),
        ("ls ".repeat(5 << 20), Ask),
    ] {
        assert_eq!(verdict(&gate, &line), expected, "{line:.40}, {} bytes", line.len());
        assert_eq!(verdict(&denying(&[]), &line), Allow);
    }
}

#[test]
fn a_line_too_long_to_search_is_refused_if_commands_are_denied() {
    let gate = denying(&["bash(touch *)", "bash(* --force)"]);
    let filler = "ls a ".repeat(200_000);
    assert_eq!(verdict(&gate, &filler), Allow);
    assert_eq!(verdict(&gate, &format!("{filler}; touch M")), Deny);
    assert_eq!(verdict(&gate, &format!("{filler} --force")), Deny);

    let too_long = filler.repeat(2);
    let Verdict::Deny(message) = judge_line(&gate, &too_long) else { panic!("not refused") };
    assert!(message.contains("over 1 MiB") && message.ends_with("Send a shorter one."));
    assert_eq!(verdict(&denying(&["edit(a)"]), &too_long), Allow);
}
