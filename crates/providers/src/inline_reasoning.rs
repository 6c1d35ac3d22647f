//! Reasoning that a model writes into its text, between tags such as `<think>` and `</think>`.
//!
//! A tag counts at the start of a line and outside a code fence. Anywhere else it is only quoted.

use parking_lot::Mutex;
use posse_core::{Progress, RateLimits};

const TAGS: [(&str, &str); 3] =
    [("<think>", "</think>"), ("<thinking>", "</thinking>"), ("<thought>", "</thought>")];
const FENCES: [&str; 2] = ["```", "~~~"];

/// A reply's text, split into the answer and the reasoning.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Separated {
    pub answer: String,
    pub reasoning: String,
}

/// Takes the reasoning out of a whole `text`.
pub(crate) fn separate(text: &str) -> Separated {
    let mut splitter = Splitter::default();
    splitter.push(text);
    splitter.finish();
    let mut parts = splitter.parts;
    if let Some((reasoning_end, answer_start)) = splitter.lone_closing_tag {
        parts.reasoning.push_str(&parts.answer[..reasoning_end]);
        parts.answer = parts.answer[answer_start..].trim_start().to_owned();
    }
    parts
}

/// A [`Progress`] that takes inline reasoning out of the text, and reports it as
/// [`Progress::reasoning`]. All else is passed on as it is.
pub(crate) struct WithoutReasoning<'a> {
    inner: &'a dyn Progress,
    splitter: Mutex<Splitter>,
}

impl<'a> WithoutReasoning<'a> {
    pub fn new(inner: &'a dyn Progress) -> Self {
        Self { inner, splitter: Mutex::default() }
    }

    /// Passes on the text that was held back because it might have begun a tag.
    pub fn finish(&self) {
        let mut splitter = self.splitter.lock();
        let shown = splitter.parts.answer.len();
        splitter.finish();
        if splitter.parts.answer.len() > shown {
            self.inner.text(&splitter.parts.answer[shown..]);
        }
    }
}

impl Progress for WithoutReasoning<'_> {
    fn text(&self, piece: &str) {
        let mut splitter = self.splitter.lock();
        let shown = splitter.parts.answer.len();
        splitter.push(piece);
        if !splitter.new_reasoning.is_empty() {
            self.inner.reasoning(&splitter.new_reasoning);
            splitter.new_reasoning.clear();
        }
        match &splitter.parts.answer[shown..] {
            "" => self.inner.alive(),
            visible => self.inner.text(visible),
        }
    }

    fn reasoning(&self, piece: &str) {
        self.inner.reasoning(piece);
    }

    fn alive(&self) {
        self.inner.alive();
    }

    fn warn(&self, message: &str) {
        self.inner.warn(message);
    }

    fn rate_limits(&self, limits: RateLimits) {
        self.inner.rate_limits(limits);
    }
}

/// Where in the text the splitter is.
#[derive(Clone, Copy, Default)]
enum State {
    /// Nothing but white space has come, at the start of the text or since some reasoning.
    #[default]
    BeforeText,
    LineStart,
    InLine,
    /// The text is reasoning until this closing tag.
    Reasoning(&'static str),
}

/// Sorts text into answer and reasoning, with the same result wherever its pieces end.
#[derive(Default)]
struct Splitter {
    parts: Separated,
    state: State,
    /// The text that cannot be sorted until more has come.
    held: String,
    /// The reasoning that is still to be shown. It does not wait for the closing tag.
    new_reasoning: String,
    /// Where in `held` the reasoning starts that is not yet in `new_reasoning`.
    copied_until: usize,
    is_in_fence: bool,
    has_reasoned: bool,
    /// The start and end, in the answer, of the first line that is only a closing tag. Some chat
    /// templates write the opening tag themselves, so everything before that line was reasoning.
    lone_closing_tag: Option<(usize, usize)>,
}

impl Splitter {
    fn push(&mut self, piece: &str) {
        for line in piece.split_inclusive('\n') {
            match self.state {
                State::InLine => self.add_answer(line),
                _ => {
                    for character in line.chars() {
                        self.push_char(character);
                    }
                }
            }
        }
    }

    fn finish(&mut self) {
        let held = std::mem::take(&mut self.held);
        match self.state {
            State::Reasoning(_) if self.parts.answer.is_empty() => self.parts.reasoning += &held,
            // A tag that opens in the middle of an answer and is never closed was only mentioned.
            _ => self.parts.answer += &held,
        }
    }

    fn push_char(&mut self, character: char) {
        match self.state {
            State::InLine => self.add_answer(character.encode_utf8(&mut [0; 4])),
            State::Reasoning(closing) => {
                self.held.push(character);
                self.copy_new_reasoning(closing);
                if let Some(reasoning) = self.held.strip_suffix(closing) {
                    let (_, reasoning) = reasoning.split_once('>').unwrap_or_default();
                    self.parts.reasoning.push_str(reasoning);
                    self.held.clear();
                    self.has_reasoned = true;
                    self.state = State::BeforeText;
                }
            }
            State::BeforeText if character.is_whitespace() && !self.holds_text() => {
                if !self.has_reasoned {
                    self.held.push(character);
                }
            }
            State::BeforeText | State::LineStart => {
                self.held.push(character);
                self.sort_line_start();
            }
        }
    }

    /// Copies the held reasoning, except for an end that may become the `closing` tag.
    fn copy_new_reasoning(&mut self, closing: &str) {
        let rest = &self.held[self.copied_until..];
        let possible_tag = rest.rfind('<').filter(|at| closing.starts_with(&rest[*at..]));
        let certain = &rest[..possible_tag.unwrap_or(rest.len())];
        self.new_reasoning.push_str(certain);
        self.copied_until += certain.len();
    }

    fn holds_text(&self) -> bool {
        self.held.ends_with(|last: char| !last.is_whitespace())
    }

    /// Decides what the held start of a line is, unless it may still become a tag or a fence.
    fn sort_line_start(&mut self) {
        let start = match self.state {
            State::BeforeText => self.held.trim_start(),
            _ => &self.held,
        };
        if FENCES.contains(&start) {
            self.is_in_fence = !self.is_in_fence;
        } else if FENCES.iter().any(|fence| fence.starts_with(start)) {
            return;
        } else if !self.is_in_fence {
            for (opening, closing) in TAGS {
                if start == opening {
                    self.state = State::Reasoning(closing);
                    self.copied_until = self.held.len();
                    return;
                }
                if opening.starts_with(start) || closing.starts_with(start) {
                    return;
                }
                if !self.has_reasoned && start.strip_suffix('\n') == Some(closing) {
                    let at = self.parts.answer.len();
                    self.lone_closing_tag.get_or_insert((at, at + self.held.len()));
                }
            }
        }
        let held = std::mem::take(&mut self.held);
        self.add_answer(&held);
    }

    fn add_answer(&mut self, text: &str) {
        self.parts.answer.push_str(text);
        self.state = if text.ends_with('\n') { State::LineStart } else { State::InLine };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_split_gives_the_same_parts(
            text in "(<think>|</think>|<thi|```|\n| |é|a){0,12}",
            size in 1..9_usize,
        ) {
            let parts = |size| {
                let mut splitter = Splitter::default();
                for piece in text.chars().collect::<Vec<_>>().chunks(size) {
                    splitter.push(&String::from_iter(piece));
                }
                splitter.finish();
                splitter.parts
            };
            prop_assert_eq!(parts(size), parts(1000));
            if !text.contains("think>") {
                prop_assert_eq!(separate(&text).answer, text);
            }
        }
    }
}
