//! `posse sessions show --diff`: the patch of one agent or item, or of a whole run.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use posse::text;
use posse_core::changes::files_of;
use posse_core::stored::Patch;
use posse_report::{Row, Transcripts};
use serde_json::json;

use super::{Stored, with_repository};
use crate::arguments::Format;
use crate::output::warn;
use crate::setup::Failure;

pub fn print_patch(stored: &Stored, name: Option<&str>, format: Format) -> Result<(), Failure> {
    let review = stored.review(Transcripts::LeftOut)?;
    let row = name.map(|name| review.find(name)).transpose()?;
    let patches = row.map_or(&review.patches, |row| &row.patches);
    let is_untracked = Row::has_untracked_changes;
    if row.map_or_else(|| review.rows.iter().any(is_untracked), is_untracked) {
        warn(
            "some changes may be missing: those of commands outside a worktree, of agents still at work, and of runs by release 0.1.0 are not recorded",
        );
    }
    let patch = whole_text(stored, patches);
    let readable = || String::from_utf8_lossy(&patch);
    let mut stdout = io::stdout();
    let written = if format == Format::Json {
        writeln!(stdout, "{}", json!({"files": files_of(patches), "diff": readable()}))
    } else if stdout.is_terminal() {
        write!(stdout, "{}", text::printable(&readable()))
    } else {
        // `git apply` needs every byte as it is.
        stdout.write_all(&patch)
    };
    match written.and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::of_work(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// The journal has only the start of a large patch, and nothing of a binary file. git has the rest.
fn whole_text(stored: &Stored, patches: &[Arc<Patch>]) -> Vec<u8> {
    let mut from_git = vec![None; patches.len()];
    if patches.iter().any(|patch| !patch.is_whole && patch.commits.is_some()) {
        // Whatever cannot be read stays `None`, and is warned of below.
        let _ = with_repository(&stored.home, &stored.summary.workspace, async |repository| {
            for (patch, whole) in patches.iter().zip(&mut from_git) {
                if let Some(commits) = patch.commits.as_ref().filter(|_| !patch.is_whole) {
                    *whole = repository.whole_patch(commits).await.ok();
                }
            }
        });
    }
    let mut batches = vec![Vec::new()];
    let mut written = HashSet::new();
    let mut partial = 0;
    for (patch, whole) in patches.iter().zip(from_git) {
        partial += usize::from(!patch.is_whole && whole.is_none());
        if !written.is_empty() && removes_one_of(patch, &written) {
            batches.push(Vec::new());
        }
        written.extend(patch.files.iter().map(|file| file.path.as_str()));
        let text = batches.last_mut().expect("there is a first batch");
        text.extend(whole.as_deref().unwrap_or(patch.text.as_bytes()));
        if !text.ends_with(b"\n") {
            text.push(b'\n');
        }
    }
    if partial > 0 {
        warn(&format!(
            "only a part is left of {}, so this will not apply",
            text::counted(partial, "change")
        ));
    }
    if batches.len() == 1 {
        return batches.concat();
    }
    net_patch(stored, patches, &batches).unwrap_or_else(|| {
        warn("a file is changed and later removed here, and `git apply` would leave it in place");
        batches.concat()
    })
}

/// `git apply` removes files before it writes any. So a patch that deletes or renames a file cannot
/// simply follow one that has written it.
fn removes_one_of(patch: &Patch, written: &HashSet<&str>) -> bool {
    let mut lines = patch.text.lines();
    let rewrites = patch.files.iter().any(|file| written.contains(file.path.as_str()));
    lines.any(|line| match line.strip_prefix("rename from ") {
        // git's paths begin at the top of the repository, which may be above the workspace.
        Some(path) => {
            let mut ends = path.match_indices('/').map(|(at, _)| &path[at + 1..]).chain([path]);
            path.starts_with('"') || ends.any(|end| written.contains(end))
        }
        None => rewrites && (line == "+++ /dev/null" || line.starts_with("deleted file mode ")),
    })
}

fn net_patch(stored: &Stored, patches: &[Arc<Patch>], batches: &[Vec<u8>]) -> Option<Vec<u8>> {
    let base = &patches.first()?.commits.as_ref()?.base;
    let joined = with_repository(&stored.home, &stored.summary.workspace, async |repository| {
        repository.net_patch(base, batches).await
    });
    joined.ok()?.ok()
}
