//! The files that a prompt names with `@`, and their attachment to it.

use posse_core::text::one_line;

use crate::{Client, ClientMessage, Error};

/// A pasted log may have thousands of words with `@`, and each would be looked up.
const MOST_MENTIONS: usize = 50;
/// These may end the sentence and not the name.
const PUNCTUATION: [char; 9] = ['.', ',', ':', ';', '!', '?', ')', '\'', '"'];

/// The paths of `@path` and `@"path"` in `text`, each once. It stops one path past the limit, so
/// that [`Client::attach_mentioned`] can say where the limit was reached.
pub fn mentions_in(text: &str) -> Vec<String> {
    let mut paths = Vec::new();
    for (at, _) in text.match_indices('@') {
        let is_in_word =
            text[..at].ends_with(|before: char| !before.is_whitespace() && before != '(');
        if is_in_word {
            continue;
        }
        let rest = &text[at + 1..];
        let path = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"').map(|(path, _)| path),
            None => rest.split(char::is_whitespace).next(),
        };
        if let Some(path) = path.filter(|path| !path.is_empty())
            && !paths.iter().any(|known| known == path)
        {
            paths.push(path.to_owned());
        }
        if paths.len() > MOST_MENTIONS {
            break;
        }
    }
    paths
}

impl Client {
    /// Adds the files of `paths` to `message`, and returns the name of each or why it was left out.
    /// A word that names no file, such as `@property`, stays a word.
    pub async fn attach_mentioned(
        &self,
        paths: &[String],
        message: &mut ClientMessage,
    ) -> Vec<Result<String, Error>> {
        let mut outcomes = Vec::new();
        let mut attached = Vec::new();
        for path in paths.iter().take(MOST_MENTIONS) {
            for name in readings_of(path) {
                if attached.contains(&name) {
                    break;
                }
                let Some(found) = self.attach(name.to_owned()).await.transpose() else { continue };
                attached.push(name);
                outcomes.push(found.map(|attachment| {
                    message.attach(attachment);
                    name.to_owned()
                }));
                break;
            }
        }
        if let Some(next) = paths.get(MOST_MENTIONS) {
            outcomes.push(Err(Error::Failed(format!(
                "only the first {MOST_MENTIONS} words with `@` are looked up, so no file is attached from @{} on",
                one_line(next, 200)
            ))));
        }
        outcomes
    }
}

/// The files that `path` may mean: with all of its characters, without the sentence's last ones,
/// and without the line of `a.rs:12` or `a.rs#L12`.
pub fn readings_of(path: &str) -> Vec<&str> {
    let bare = path.trim_end_matches(PUNCTUATION);
    let mut readings = vec![path, bare, bare.split([':', '#']).next().unwrap_or_default()];
    readings.dedup();
    readings.retain(|reading| !reading.is_empty());
    readings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_begins_a_word_and_may_be_quoted() {
        let text =
            "@a.rs, see (@b/c.rs) and @\"d é.png\" @a.rs, not me@example.org or @ or @\"open";
        assert_eq!(mentions_in(text), ["a.rs,", "b/c.rs)", "d é.png"]);
        assert_eq!(readings_of("a.rs#L3,"), ["a.rs#L3,", "a.rs#L3", "a.rs"]);
    }

    /// A search for the word's end from each `@` would take hours.
    #[test]
    fn one_huge_word_is_read_once() {
        let text = "a@".repeat(2 << 20) + " @last";
        assert_eq!(mentions_in(&text), ["last"]);
    }
}
