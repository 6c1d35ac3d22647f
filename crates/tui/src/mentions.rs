//! How a prompt names a file: `@path`, or `@"path with spaces"`.

use std::path::{Path, PathBuf};

const IMAGE_EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];
/// A longer paste is not a list of paths.
const MAX_DROPPED_BYTES: usize = 16_000;

pub(crate) fn mention(path: &str) -> String {
    if path.contains(char::is_whitespace) { format!("@\"{path}\"") } else { format!("@{path}") }
}

/// Returns the mentions of the images that `pasted` names, if it is nothing but their paths.
pub(crate) fn of_dropped_images(
    pasted: &str,
    workspace: &Path,
    user_dir: Option<&Path>,
) -> Option<String> {
    let pasted = pasted.trim();
    if pasted.is_empty() || pasted.len() > MAX_DROPPED_BYTES {
        return None;
    }
    let mention_image = |word: &str| {
        let path = path_in(word, user_dir)?;
        let extension = path.extension()?.to_str()?.to_ascii_lowercase();
        let is_image = IMAGE_EXTENSIONS.contains(&&*extension) && workspace.join(&path).is_file();
        let name = path.strip_prefix(workspace).unwrap_or(&path).to_str()?;
        // A mention has no way to hold these characters.
        (is_image && !name.contains(['"', '\n'])).then(|| mention(name))
    };
    // Some terminals give one path as it is, spaces and all.
    mention_image(pasted).or_else(|| {
        let mentions = shell_words(pasted)?.into_iter().map(|word| mention_image(&word));
        Some(mentions.collect::<Option<Vec<_>>>()?.join(" "))
    })
}

fn path_in(word: &str, user_dir: Option<&Path>) -> Option<PathBuf> {
    if word.starts_with("file://") && !word.contains(['\r', '\n']) {
        url::Url::parse(word).ok()?.to_file_path().ok()
    } else if let Some(rest) = word.strip_prefix("~/") {
        Some(user_dir?.join(rest))
    } else {
        Some(word.into())
    }
}

/// Splits `text` as a shell would. It returns `None` if a quote is left open.
pub fn shell_words(text: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word = String::new();
    let mut quote = None;
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match (character, quote) {
            _ if quote == Some(character) => quote = None,
            ('\\', None | Some('"')) => word.push(characters.next()?),
            ('\'' | '"', None) => quote = Some(character),
            (_, None) if character.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(character),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    quote.is_none().then_some(words)
}
