//! The files that a prompt names with `@`, and their attachment to it.

use posse_protocol::{Client, Error, Telling};

use crate::ui::Ui;

/// A pasted log may have thousands of words with `@`, and each would be looked up.
const MOST_MENTIONS: usize = 50;
/// These may end the sentence and not the name.
const PUNCTUATION: [char; 9] = ['.', ',', ':', ';', '!', '?', ')', '\'', '"'];

/// The paths of `@path` and `@"path"` in `text`, each once.
pub(crate) fn mentions_in(text: &str) -> Vec<String> {
    let mut paths = Vec::new();
    for (at, _) in text.match_indices('@') {
        let is_in_word =
            text[..at].ends_with(|before: char| !before.is_whitespace() && before != '(');
        let rest = &text[at + 1..];
        let path = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"').map(|(path, _)| path),
            None => rest.split(char::is_whitespace).next(),
        };
        if let Some(path) = path.filter(|path| !is_in_word && !path.is_empty())
            && !paths.iter().any(|known| known == path)
        {
            paths.push(path.to_owned());
        }
        if paths.len() == MOST_MENTIONS {
            break;
        }
    }
    paths
}

/// Adds the files of `paths` to `message`. A word that names no file, such as `@property`, stays a
/// word, and a file that may not be read is left out with a warning.
pub(crate) async fn attach(client: &Client, ui: &Ui, paths: Vec<String>, message: &mut Telling) {
    for path in paths {
        let bare = path.trim_end_matches(PUNCTUATION);
        let mut name = &*path;
        let mut found = client.attach(path.clone()).await;
        if matches!(found, Ok(None)) && bare != path && !bare.is_empty() {
            name = bare;
            found = client.attach(bare.to_owned()).await;
        }
        match found {
            Ok(Some(attachment)) => {
                message.attach(attachment);
                ui.note(format!("Attached {name}."));
            }
            Ok(None) | Err(Error::Closed) => {}
            Err(error) => ui.print(crate::blocks::warning(&error.to_string())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_begins_a_word_and_may_be_quoted() {
        let text =
            "@a.rs, see (@b/c.rs) and @\"d é.png\" @a.rs, not me@example.org or @ or @\"open";
        assert_eq!(mentions_in(text), ["a.rs,", "b/c.rs)", "d é.png"]);
    }
}
