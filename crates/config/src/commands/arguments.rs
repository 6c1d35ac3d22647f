//! The arguments of a command, and the placeholders that stand for them.

/// What the user typed after a command's name.
pub(super) struct Arguments<'a> {
    whole: &'a str,
    words: Vec<&'a str>,
}

/// What one placeholder stands for.
pub(super) struct Value<'a> {
    /// The value as it is put into prose, or between quotes.
    pub text: String,
    pub words: &'a [&'a str],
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
    pub fn value_at(&self, template: &str) -> Option<Value<'_>> {
        let name = template.strip_prefix('$')?;
        let (from, count, length) = if let Some((index, length)) = between(name, "ARGUMENTS[", "]")
        {
            (index.parse().ok()?, 1, length)
        } else if let Some(all) =
            ["ARGUMENTS", "{ARGUMENTS}", "@"].iter().find(|all| name.starts_with(**all))
        {
            let text = self.whole.to_owned();
            return Some(Value { text, words: &self.words, placeholder_length: 1 + all.len() });
        } else if let Some((range, length)) = between(name, "{@:", "}") {
            let (first, count) = match range.split_once(':') {
                Some((first, count)) => (first, count.parse().ok()?),
                None => (range, usize::MAX),
            };
            (first.parse::<usize>().ok()?.saturating_sub(1), count, length)
        } else {
            let digits = name.bytes().take_while(u8::is_ascii_digit).count();
            let position: usize = name[..digits].parse().ok()?;
            // `$100` and `$2.50` are prices.
            let decimals = name[digits..].strip_prefix('.').unwrap_or_default();
            let is_price = (digits > 1 && position > self.words.len())
                || decimals.starts_with(|next: char| next.is_ascii_digit());
            (position.checked_sub(1).filter(|_| !is_price)?, 1, digits)
        };
        let rest = self.words.get(from..).unwrap_or_default();
        let words = &rest[..count.min(rest.len())];
        Some(Value { text: words.join(" "), words, placeholder_length: 1 + length })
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
