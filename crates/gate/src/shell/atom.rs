//! The parts that a word is read into.

/// The smallest part of a word.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Atom<'a> {
    /// A character outside quotes, which may have a special meaning.
    Bare(char),
    Quoted(char),
    /// The start of quotes, which makes a word even if nothing is in them.
    Quote,
    Expansion {
        source: &'a str,
        /// The expansion's value when no variable is set.
        unset: &'a str,
    },
}

/// Removes the first character of `rest`, and returns it.
pub(super) fn take_char(rest: &mut &str) -> Option<char> {
    let character = rest.chars().next()?;
    *rest = &rest[character.len_utf8()..];
    Some(character)
}
