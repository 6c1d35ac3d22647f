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
    /// The commands that stand for a prompt, each with its purpose.
    pub prompt_commands: Vec<[String; 2]>,
    /// The suggested words, each with its purpose.
    options: Vec<(String, String)>,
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
                let others =
                    self.prompt_commands.iter().map(|[name, purpose]| (&**name, &**purpose));
                // A command in a folder, as `/git:commit` is, is also found by its last part.
                let last_part = word.replacen('/', ":", 1);
                let all = COMMANDS.into_iter().chain(others);
                all.filter(|(name, _)| name.starts_with(&word) || name.contains(&last_part))
                    .map(|(name, purpose)| (name.to_owned(), purpose.to_owned()))
                    .collect()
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
                    .map(|file| (mention(file), String::new()))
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
        let row = |(index, (word, purpose)): (usize, &(String, String))| {
            let (mark, style) = if index == self.selected { ("❯ ", BOLD) } else { ("  ", PLAIN) };
            Row::from(vec![
                span(mark, ACCENT),
                span(format!("{word:19} "), style),
                span(purpose, DIM),
            ])
        };
        shown.map(row).collect()
    }
}
