//! The arguments of a command, and the placeholders that stand for them.

/// A higher number with no such argument, as in `$5` or `$100`, is a price and stays.
const MOST_OPTIONAL_ARGUMENTS: usize = 4;

/// What the user typed after a command's name.
pub(super) struct Arguments<'a> {
    whole: &'a str,
    words: Vec<&'a str>,
}

/// What one placeholder stands for.
pub(super) struct Value<'a> {
    /// The value as it is put into prose, or between quotes.
    pub text: String,
    pub words: Vec<&'a str>,
    /// How many bytes of the template the placeholder takes.
    pub placeholder_length: usize,
}

impl<'a> Arguments<'a> {
    /// Arguments are often prose, so a quote groups words only if it is around whole words.
    pub fn of(whole: &'a str) -> Self {
        let mut words = Vec::new();
        let mut rest = whole.trim_start();
        while !rest.is_empty() {
            let unquoted = || rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
            let (word, after) = quoted(rest).unwrap_or_else(unquoted);
            words.push(word);
            rest = after.trim_start();
        }
        Self { whole, words }
    }

    /// The value of the placeholder that `template` begins with, if it begins with one.
    pub fn value_at<'b>(&'b self, template: &'b str) -> Option<Value<'b>> {
        let name = template.strip_prefix('$')?;
        if let Some((index, length)) = between(name, "ARGUMENTS[", "]") {
            return Some(self.words_from(index.parse().ok()?, 1, length));
        }
        if let Some(all) = ["ARGUMENTS", "@"].iter().find(|all| name.starts_with(**all)) {
            return Some(self.all(all.len()));
        }
        if let Some((inside, length)) = between(name, "{", "}") {
            return self.braced(inside, length);
        }
        let digits = name.bytes().take_while(u8::is_ascii_digit).count();
        let position: usize = name[..digits].parse().ok()?;
        let decimals = name[digits..].strip_prefix('.').unwrap_or_default();
        let is_price = position > self.words.len().max(MOST_OPTIONAL_ARGUMENTS)
            || decimals.starts_with(|next: char| next.is_ascii_digit());
        Some(self.words_from(position.checked_sub(1).filter(|_| !is_price)?, 1, digits))
    }

    /// The value of `${2}`, `${2:-default}`, `${@:2}` or `${@:2:3}`.
    fn braced<'b>(&'b self, inside: &'b str, length: usize) -> Option<Value<'b>> {
        let index_of = |position: &str| Some(position.parse::<usize>().ok()?.saturating_sub(1));
        let (name, default) = inside.split_once(":-").unwrap_or((inside, ""));
        let value = match name.split(':').collect::<Vec<_>>()[..] {
            ["@" | "ARGUMENTS"] => self.all(length),
            ["@", first] => self.words_from(index_of(first)?, usize::MAX, length),
            ["@", first, count] => self.words_from(index_of(first)?, count.parse().ok()?, length),
            [position] if position != "0" => self.words_from(index_of(position)?, 1, length),
            _ => return None,
        };
        if value.words.is_empty() {
            let words = default.split_whitespace().collect();
            return Some(Value { text: default.to_owned(), words, ..value });
        }
        Some(value)
    }

    /// `length` is that of the placeholder, without its `$`.
    fn all(&self, length: usize) -> Value<'_> {
        Value { text: self.whole.to_owned(), ..self.words_from(0, usize::MAX, length) }
    }

    fn words_from(&self, index: usize, count: usize, length: usize) -> Value<'_> {
        let words: Vec<_> = self.words.iter().skip(index).take(count).copied().collect();
        Value { text: words.join(" "), words, placeholder_length: 1 + length }
    }
}

/// Splits off the quoted words that `text` begins with.
fn quoted(text: &str) -> Option<(&str, &str)> {
    let quote = text.chars().next().filter(|first| matches!(first, '"' | '\''))?;
    let (inside, after) = text[1..].split_once(quote)?;
    after.chars().next().is_none_or(char::is_whitespace).then_some((inside, after))
}

/// The text between the `start` that `text` begins with and `end`, and the length of all three.
fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<(&'a str, usize)> {
    let (inside, _) = text.strip_prefix(start)?.split_once(end)?;
    Some((inside, start.len() + inside.len() + end.len()))
}
