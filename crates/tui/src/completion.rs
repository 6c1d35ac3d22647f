//! Suggestions for the word at the caret: commands after `/`, and files after `@`.

use std::path::Path;

use crate::cells::{ACCENT, BOLD, DIM, PLAIN, Row, span};
use crate::commands::COMMANDS;
use crate::editor::Editor;
use crate::mentions::mention;

const MAX_FILES: usize = 100_000;
const MAX_SUGGESTIONS: usize = 50;

#[derive(Default)]
pub(crate) struct Completion {
    pub files: Vec<String>,
    /// The suggested words, each with its purpose.
    options: Vec<(String, &'static str)>,
    selected: usize,
}

/// The files that git would not ignore.
pub(crate) fn files_in(workspace: &Path) -> Vec<String> {
    let mut walk = ignore::WalkBuilder::new(workspace);
    walk.require_git(false).hidden(false).filter_entry(|entry| entry.file_name() != ".git");
    let entries = walk.build().flatten().skip(1).take(MAX_FILES);
    let mut files: Vec<_> = entries
        .filter_map(|entry| Some(entry.path().strip_prefix(workspace).ok()?.to_str()?.to_owned()))
        .collect();
    files.sort_by_key(|file| (file.len(), file.clone()));
    files
}

impl Completion {
    pub fn update(&mut self, editor: &Editor) {
        let word = editor.word();
        self.selected = 0;
        self.options = match word.split_at_checked(1) {
            _ if editor.is_recalling() => Vec::new(),
            Some(("/", _)) if editor.draft() == word => {
                let fitting = COMMANDS.iter().filter(|(name, _)| name.starts_with(&word));
                fitting.map(|&(name, purpose)| (name.to_owned(), purpose)).collect()
            }
            Some(("@", part)) => {
                let part = part.trim_start_matches('"');
                let has_part = |file: &&String| {
                    part.is_empty()
                        || file
                            .as_bytes()
                            .windows(part.len())
                            .any(|bytes| bytes.eq_ignore_ascii_case(part.as_bytes()))
                };
                self.files
                    .iter()
                    .filter(has_part)
                    .take(MAX_SUGGESTIONS)
                    .map(|file| (mention(file), ""))
                    .collect()
            }
            _ => Vec::new(),
        };
        self.options.sort_by_key(|(suggestion, _)| *suggestion != word);
    }

    pub fn chosen(&self) -> Option<&str> {
        self.options.get(self.selected).map(|(word, _)| word.as_str())
    }

    pub fn step(&mut self, by: isize) {
        self.selected =
            (self.selected as isize + by).rem_euclid(self.options.len() as isize) as usize;
    }

    pub fn close(&mut self) {
        self.options.clear();
    }

    pub fn rows(&self, most: usize) -> Vec<Row> {
        let shown = self
            .options
            .iter()
            .enumerate()
            .skip((self.selected + 1).saturating_sub(most))
            .take(most);
        let row = |(index, (word, purpose)): (usize, &(String, &str))| {
            let (mark, style) = if index == self.selected { ("❯ ", BOLD) } else { ("  ", PLAIN) };
            Row::from(vec![
                span(mark, ACCENT),
                span(format!("{word:20}"), style),
                span(purpose, DIM),
            ])
        };
        shown.map(row).collect()
    }
}
