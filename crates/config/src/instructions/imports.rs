//! The `@path` imports in a file of instructions, and which of them a project is trusted with.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Parser, Tag};

use crate::{ConfigError, Home, read_json, set_keys};

/// These may end the sentence, or its emphasis, and not the name.
const PUNCTUATION: [char; 9] = ['.', ',', ':', ';', '!', '?', ')', '*', '"'];

/// The paths after each `@` that begins a word. Code and comments import nothing.
pub(super) fn imports_in(text: &str) -> Vec<&str> {
    if !text.contains('@') {
        return Vec::new();
    }
    let verbatim = Parser::new(text).into_offset_iter().filter_map(|(event, range)| match event {
        Event::Code(_) | Event::Start(Tag::CodeBlock(_)) => Some(range),
        Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) => {
            text[range.clone()].trim_start().starts_with("<!--").then_some(range)
        }
        _ => None,
    });
    let verbatim: Vec<_> = verbatim.collect();
    let is_prose = |at: usize| {
        let next = verbatim.partition_point(|range| range.end <= at);
        verbatim.get(next).is_none_or(|range| at < range.start)
    };
    let import_at = |(at, _): (usize, &str)| {
        let before = text[..at].chars().next_back();
        let begins_word = before.is_none_or(|one| one.is_whitespace() || matches!(one, '(' | '*'));
        let word = text[at + 1..].split(|one: char| one.is_whitespace() || one == '#').next()?;
        Some(word.trim_end_matches(PUNCTUATION))
            .filter(|path| begins_word && is_prose(at) && !path.is_empty())
    };
    text.match_indices('@').filter_map(import_at).collect()
}

/// Decides which files a project may import. The text goes to a provider, so a cloned project must
/// not name any file of the user's.
pub(super) struct Trust {
    root: PathBuf,
    trusts_all: bool,
    /// This is apart from `trust.json`, so that a new import does not end the trust in settings.
    file: PathBuf,
}

impl Trust {
    pub fn of(home: &Home, workspace: &Path, trusts_all: bool) -> Self {
        let root = crate::project_folders(workspace).next().unwrap_or(workspace).to_owned();
        Self { root, trusts_all, file: home.dir().join("trusted-imports.json") }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// `target` has its links resolved.
    pub fn is_outside(&self, target: &Path) -> bool {
        !self.root.canonicalize().is_ok_and(|root| target.starts_with(root))
    }

    pub fn covers(&self, target: &Path) -> bool {
        self.trusts_all || self.saved().iter().any(|trusted| trusted == target)
    }

    fn saved(&self) -> Vec<PathBuf> {
        let all = read_json::<BTreeMap<PathBuf, Vec<PathBuf>>>(&self.file, &mut Vec::new());
        all.ok().flatten().and_then(|mut all| all.remove(&self.root)).unwrap_or_default()
    }

    pub fn save(&self, targets: &[PathBuf]) -> Result<(), ConfigError> {
        if self.saved() == targets {
            return Ok(());
        }
        let texts = targets.iter().map(|target| target.to_string_lossy().into_owned());
        let list = (!targets.is_empty()).then(|| texts.collect());
        set_keys(&self.file, [(&*self.root.to_string_lossy(), list)])
    }
}
