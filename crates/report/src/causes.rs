//! Finds the line of a failure that says the most, and groups failures that say the same.

use std::collections::HashMap;
use std::sync::LazyLock;

use posse_core::text;
use regex::Regex;
use serde::Serialize;

use crate::row::{Group, Row};

const MAX_CAUSE_CHARS: usize = 200;
/// Past this many causes, the rare ones of each status are shown as one.
const MAX_CAUSES: usize = 8;

/// Matches `TypeError: `, `error[E0308]: ` and `error TS2322: `, and the rest of their line.
static ERROR_LINE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[\w.]*(?:[Ee]rror|ERROR|Exception)(?:\[\w+\]| [A-Z]+[0-9]+)?: .*"));
/// Matches what differs between two failures of one kind: quoted text, paths and numbers.
static PARTICULARS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#""[^"]*"|\B'[^']*'|`[^`]*`|[^ ]+/[^ :]+|\b[0-9]+(?:\.[0-9]+)?"#));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Failures that have one cause.
#[derive(Serialize)]
pub struct Cause {
    /// The cause, with `…` for what differs between them.
    pub label: String,
    /// The indexes of their rows.
    pub rows: Vec<usize>,
}

/// One line that says why a task failed. A check's `error` is its verdict and then all its output.
pub(crate) fn brief(error: &str) -> String {
    let Some((verdict, output)) = error.split_once(": ").filter(|_| error.trim().contains('\n'))
    else {
        return text::one_line(error, MAX_CAUSE_CHARS);
    };
    // Tools sum up at the end, and posse's own advice follows in brackets.
    let lines = || output.lines().rev().map(str::trim).filter(|line| !line.starts_with('['));
    let named_error = lines().find_map(|line| ERROR_LINE.find(line)).map(|found| found.as_str());
    let telling = named_error.or_else(|| lines().find(|line| !line.is_empty())).unwrap_or_default();
    text::one_line(&format!("{verdict}: {telling}"), MAX_CAUSE_CHARS)
}

/// The largest group comes first.
pub(crate) fn group(rows: &[Row]) -> Vec<Cause> {
    let mut causes = Vec::<Cause>::new();
    let mut by_shape = HashMap::new();
    for (index, row) in rows.iter().enumerate().filter(|(_, row)| row.group == Group::Failed) {
        let shape = shape_of(row);
        let at = *by_shape.entry(shape.clone()).or_insert(causes.len());
        match causes.get_mut(at) {
            None => causes.push(Cause { label: row.summary.clone(), rows: vec![index] }),
            Some(cause) => {
                cause.rows.push(index);
                if cause.label != row.summary {
                    cause.label = shape;
                }
            }
        }
    }
    causes.sort_by_key(|cause| std::cmp::Reverse(cause.rows.len()));
    if causes.len() > MAX_CAUSES {
        let rare = causes.split_off(MAX_CAUSES - 1);
        let label = text::counted(rare.len(), "other cause");
        causes.push(Cause { label, rows: rare.into_iter().flat_map(|cause| cause.rows).collect() });
    }
    causes
}

/// The row's cause, without what is particular to the row. An exit code stays.
fn shape_of(row: &Row) -> String {
    let (verdict, detail) = row.summary.split_once(": ").unwrap_or(("", &row.summary));
    let mut words: Vec<_> = detail.split(' ').collect();
    for word in &mut words {
        if word.trim_matches([':', ',', '.']) == row.name {
            *word = "…";
        }
    }
    let detail = words.join(" ");
    let detail = PARTICULARS.replace_all(&detail, "…");
    if verdict.is_empty() { detail.into_owned() } else { format!("{verdict}: {detail}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_that_names_an_error_beats_a_tools_last_words() {
        for (output, telling) in [
            ("F.\nFAILED t.py::a - KeyError: 'x'\n1 failed in 0.1s", "KeyError: 'x'"),
            ("a.py:3: error: Bad type\nFound 1 error in 1 file", "error: Bad type"),
            ("a.ts(1,7): error TS2322: Not a string.\n\n1 problem", "error TS2322: Not a string."),
            ("one\nlast words\n[The worktree lacks ignored files.]", "last words"),
        ] {
            let cause = brief(&format!("its check exited with 1: {output}"));
            assert_eq!(cause, format!("its check exited with 1: {telling}"));
        }
    }
}
