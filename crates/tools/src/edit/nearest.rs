//! Showing the text that an `old_string` with no match was probably meant to be.

use std::fmt::Write;
use std::ops::Range;

use memchr::{memchr, memchr_iter, memrchr};

/// How much of the file is quoted.
const MAX_QUOTED_BYTES: usize = 1500;
/// How far a quote reaches, on either side, for the rest of a line.
const MAX_MARGIN_BYTES: usize = 200;

/// Advice for a model whose `wanted` is not in `text`.
pub(super) fn describe(text: &[u8], wanted: &str) -> String {
    let Some(found) = find(text, wanted.as_bytes()) else {
        return "Nor is anything like it: read the file again.".to_owned();
    };
    let mut quote = whole_lines(text, found);
    if quote.len() > MAX_QUOTED_BYTES {
        quote.start += equal_lines_length(&text[quote.clone()], wanted.as_bytes());
    }
    let quoted = &text[quote.start..quote.end.min(quote.start + MAX_QUOTED_BYTES)];
    let quoted = &quoted[..character_start(text, quote.start + quoted.len()) - quote.start];

    let mut advice = "The nearest text, with · for a space and → for a tab:\n".to_owned();
    let first_line = memchr_iter(b'\n', &text[..quote.start]).count() + 1;
    for (number, line) in (first_line..).zip(String::from_utf8_lossy(quoted).split('\n')) {
        let _ = writeln!(advice, "{number}\t{}", visible(line));
    }
    if quoted.len() < quote.len() {
        let _ = writeln!(advice, "[{} more bytes]", quote.len() - quoted.len());
    }
    advice.push_str(match str::from_utf8(quoted) {
        Ok(_) => "Copy it exactly, with real spaces and tabs.",
        Err(_) => "Nothing matches \u{fffd}, a byte that is not UTF-8: edit on either side of it.",
    });
    advice
}

/// Finds the part of `text` that shares the most pairs of adjacent bytes with `wanted`, ignoring
/// white space. Returns `None` if it shares fewer than half of the pairs. A window slides over
/// `text` once, so no input makes this slow.
fn find(text: &[u8], wanted: &[u8]) -> Option<Range<usize>> {
    let mut in_wanted = vec![0_u32; 1 << 16];
    let mut width = 0;
    for (_, pair) in pairs(wanted) {
        in_wanted[pair] += 1;
        width += 1;
    }
    let mut in_window = vec![0_u32; 1 << 16];
    let mut leaving = pairs(text);
    let mut shared = 0;
    let mut most_shared = 0;
    let mut start = 0;
    let mut best = 0..0;
    for (index, (span, pair)) in pairs(text).enumerate() {
        in_window[pair] += 1;
        shared += usize::from(in_window[pair] <= in_wanted[pair]);
        if index >= width
            && let Some((span, pair)) = leaving.next()
        {
            shared -= usize::from(in_window[pair] <= in_wanted[pair]);
            in_window[pair] -= 1;
            start = span.end - 1;
        }
        if shared > most_shared {
            most_shared = shared;
            best = start..span.end;
        }
    }
    if most_shared * 2 < width {
        return None;
    }
    let (first, _) = pairs(&text[best.clone()]).find(|(_, pair)| in_wanted[*pair] > 0)?;
    Some(best.start + first.start..best.end)
}

/// The pairs of bytes that are adjacent if white space is ignored. Each item is the pair's place in
/// `text`, and its two bytes as one number.
fn pairs(text: &[u8]) -> impl Iterator<Item = (Range<usize>, usize)> {
    let non_spaces = || text.iter().enumerate().filter(|(_, byte)| !byte.is_ascii_whitespace());
    non_spaces().zip(non_spaces().skip(1)).map(|((start, first), (last, second))| {
        (start..last + 1, usize::from(u16::from_be_bytes([*first, *second])))
    })
}

fn whole_lines(text: &[u8], found: Range<usize>) -> Range<usize> {
    let start = memrchr(b'\n', &text[..found.start]).map_or(0, |at| at + 1);
    let end = memchr(b'\n', &text[found.end..]).map_or(text.len(), |at| found.end + at);
    let start = start.max(found.start.saturating_sub(MAX_MARGIN_BYTES));
    character_start(text, start)..character_start(text, end.min(found.end + MAX_MARGIN_BYTES))
}

/// The length in bytes of the lines before the first difference. A long quote leaves them out.
fn equal_lines_length(quote: &[u8], wanted: &[u8]) -> usize {
    let equal_bytes =
        quote.iter().zip(wanted).take_while(|(found, wanted)| found == wanted).count();
    memrchr(b'\n', &quote[..equal_bytes]).map_or(0, |at| at + 1)
}

/// The start of the UTF-8 character at `at`, or `at` itself if there is none.
fn character_start(text: &[u8], at: usize) -> usize {
    let continues =
        |at: usize| text.get(at).is_some_and(|byte| !posse_core::text::starts_character(*byte));
    let start = (at.saturating_sub(3)..=at).rfind(|at| !continues(*at));
    start.filter(|start| text.get(*start).is_some_and(|byte| *byte >= 0xc0)).unwrap_or(at)
}

fn visible(line: &str) -> String {
    let mut shown = String::new();
    for character in line.chars() {
        match character {
            ' ' => shown.push('·'),
            '\t' => shown.push('→'),
            '\u{200b}'..='\u{200f}' | '\u{feff}' => shown.extend(character.escape_unicode()),
            _ if character.is_whitespace() || character.is_control() => {
                shown.extend(character.escape_unicode());
            }
            _ => shown.push(character),
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn quoted(text: &str, wanted: &str) -> Vec<String> {
        let advice = describe(text.as_bytes(), wanted);
        advice.lines().filter(|line| line.contains('\t')).map(str::to_owned).collect()
    }

    #[test]
    fn the_most_similar_text_is_quoted() {
        let text = "let width = 1;\nlet height\u{a0}= 20; \nlet depth = 3;\n";
        assert_eq!(quoted(text, "let height = 25;"), ["2\tlet·height\\u{a0}=·20;·"]);
        assert!(describe(text.as_bytes(), "quux").contains("read the file again"));
    }

    #[test]
    fn a_long_quote_starts_at_the_difference() {
        let text: String = (1..=900).map(|number| format!("line {number};\n")).collect();
        assert_eq!(quoted(&text, &text.replace("line 700", "line  700"))[0], "700\tline·700;");
    }

    #[test]
    fn a_long_line_is_quoted_around_the_place() {
        let text = format!("{0}call( one, two ){0}", "é".repeat(50_000));
        let advice = describe(text.as_bytes(), "call(one, two)");
        assert!(advice.contains("écall(·one,·two·)é") && advice.len() < 1000, "{advice}");
        assert!(!advice.contains('\u{fffd}'));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_bytes_get_short_advice(
            text in prop::collection::vec(prop::sample::select(&b"ab \n\xc3\xa9\x80"[..]), 0..4000),
            wanted in "[ab \né]{1,3000}",
        ) {
            prop_assert!(describe(&text, &wanted).len() < 8000);
        }
    }
}
