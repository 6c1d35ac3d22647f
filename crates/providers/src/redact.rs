//! Removes keys from a server's messages before they are shown.

use posse_core::text;

/// A secret shorter than this is hidden only as a whole word, so that the key `x` does not spoil
/// every message.
const MIN_LENGTH_INSIDE_WORDS: usize = 8;
const MAX_CHARS: usize = 600;

/// Makes a server's text safe to show.
#[derive(Default)]
pub(crate) struct Redactor {
    /// The secrets, longest first, so that a secret that contains another is hidden completely.
    secrets: Vec<String>,
}

impl Redactor {
    pub fn hide(&mut self, secret: &str) {
        if !secret.is_empty() {
            let place = self.secrets.partition_point(|known| known.len() > secret.len());
            self.secrets.insert(place, secret.to_owned());
        }
    }

    /// `words` on one short line, with no secret and nothing that a terminal would obey.
    pub fn clean(&self, words: &str) -> String {
        let hidden = self.secrets.iter().fold(words.to_owned(), |text, key| without(&text, key));
        text::one_line(&hidden, MAX_CHARS)
    }
}

fn without(text: &str, secret: &str) -> String {
    let mut kept = String::new();
    let mut done = 0;
    for (start, _) in text.match_indices(secret) {
        let end = start + secret.len();
        let inside_word = text[..start].ends_with(char::is_alphanumeric)
            || text[end..].starts_with(char::is_alphanumeric);
        if secret.len() >= MIN_LENGTH_INSIDE_WORDS || !inside_word {
            kept.push_str(&text[done..start]);
            kept.push_str("[hidden]");
            done = end;
        }
    }
    kept + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_before_the_text_is_cut() {
        let mut redactor = Redactor::default();
        ["x", "", "sk-0123456789"].into_iter().for_each(|secret| redactor.hide(secret));
        assert_eq!(redactor.clean("max x\n%20sk-0123456789\x1b"), "max [hidden] %20[hidden]␛");
        assert!(!redactor.clean(&format!("{}sk-0123456789", "a".repeat(592))).contains("sk-"));
    }
}
