use std::path::{Path, PathBuf};

use posse_core::text::head;

use crate::{Home, file};

const MAX_KIB: usize = 64;
/// A line end takes four bytes in a UTF-16 file and one after decoding. A BOM adds a few more.
const MAX_FILE_BYTES: usize = (MAX_KIB << 10) * 4 + 4;

/// One file of instructions for the model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instructions {
    /// The file's path.
    pub path: PathBuf,
    /// The file's text, with LF line ends.
    pub text: String,
}

/// Reads `AGENTS.md` in the home, then in each folder from the git root down to `workspace`.
///
/// A project's folder that has none may have `CLAUDE.md` instead. A file that cannot be used, and
/// text beyond 64 KiB in all, is left out with a warning.
pub fn load_instructions(
    home: &Home,
    workspace: &Path,
    warnings: &mut Vec<String>,
) -> Vec<Instructions> {
    let mut found = Vec::new();
    let mut seen = Vec::new();
    let mut room = MAX_KIB << 10;
    for path in candidates(home, workspace) {
        let mut warn = |what: &str| warnings.push(format!("{} {what}", path.display()));
        if let Ok(target) = path.canonicalize() {
            if seen.contains(&target) {
                continue;
            }
            if home.is_secret(&target) {
                warn("is skipped: it is a link to keys or sessions");
                continue;
            }
            seen.push(target);
        }
        let file = match file::read(&path, MAX_FILE_BYTES) {
            Ok(Some(file)) if !file.content.trim().is_empty() => file,
            Ok(_) => continue,
            Err(error) => {
                warn(&format!("is skipped: {error}"));
                continue;
            }
        };
        let text = head(&file.content, room);
        room -= text.len();
        if text.len() < file.content.len() {
            let fate = if text.is_empty() { "skipped" } else { "cut short" };
            warn(&format!("is {fate}: instructions may take {MAX_KIB} KiB in all. Shorten them"));
            room = 0;
        }
        if file.has_invalid_utf8 && text.contains('\u{fffd}') {
            warn("is not UTF-8, so some of its characters are lost. Save it as UTF-8");
        }
        if !text.is_empty() {
            found.push(Instructions { text: text.to_owned(), path });
        }
    }
    found
}

/// The files that exist, the most general first.
fn candidates(home: &Home, workspace: &Path) -> Vec<PathBuf> {
    let exists = |path: &PathBuf| path.symlink_metadata().is_ok();
    let in_folder = |folder: &Path| {
        ["AGENTS.md", "CLAUDE.md"].map(|name| folder.join(name)).into_iter().find(exists)
    };
    let own = Some(home.dir().join("AGENTS.md")).filter(exists);
    own.into_iter().chain(crate::project_folders(workspace).filter_map(in_folder)).collect()
}
