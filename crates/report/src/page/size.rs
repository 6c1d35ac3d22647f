//! Keeps a page small enough for a browser to open at once.

use std::sync::Arc;

use posse_core::text;

use crate::reader::{MAX_MESSAGE_BYTES, Transcripts};
use crate::review::Review;
use crate::row::{Group, Row};
use crate::transcript::{Line, cut_middle, shorten};

const MAX_TRANSCRIPT_BYTES: usize = 16 << 20;
/// The limit on diffs, and also that on answers and the output of checks together.
const MAX_OTHER_BYTES: usize = 8 << 20;
/// A failure is what gets read, so it has this many shares of the room.
const SHARES_OF_FAILURE: usize = 4;

/// Shortens what is too long, and returns a sentence for each kind of thing that is not whole.
pub(super) fn fit(review: &mut Review) -> Vec<String> {
    let session = &review.session.id;
    let rows = &mut review.rows;
    let mut notices = Vec::new();
    let whole_one = format!("`posse sessions show {session} NAME` has a whole one.");

    let transcript_bytes = |row: &Row| row.transcript.iter().map(Line::bytes).sum();
    let cut_transcript = |row: &mut Row, room| shorten(&mut row.transcript, room);
    if review.transcripts == Transcripts::LeftOut {
        notices.push("Transcripts are left out.".to_owned());
    } else if share_room(rows, MAX_TRANSCRIPT_BYTES, transcript_bytes, cut_transcript) {
        let limit = MAX_TRANSCRIPT_BYTES >> 20;
        notices
            .push(format!("Transcripts are shortened, as they have over {limit} MB. {whole_one}"));
    } else if review.has_cut_message {
        let limit = MAX_MESSAGE_BYTES >> 10;
        notices.push(format!(
            "In transcripts, messages of over {limit} KB are shortened. {whole_one}"
        ));
    }

    let limit = MAX_OTHER_BYTES >> 20;
    let patch_bytes = |row: &Row| row.patches.iter().map(|patch| patch.text.len()).sum();
    if share_room(rows, MAX_OTHER_BYTES, patch_bytes, cut_patches) {
        notices.push(format!(
            "Long diffs are shortened, as diffs have over {limit} MB. \
             `posse sessions show {session} NAME --diff` has a whole one."
        ));
    }
    if share_room(rows, MAX_OTHER_BYTES, output_bytes, cut_outputs) {
        notices.push(format!(
            "Long answers and outputs of checks are shortened, as they have over {limit} MB."
        ));
    }
    notices
}

/// Divides `room` among the rows, and cuts those that exceed their share. What a small row leaves
/// goes to the larger ones. Returns whether any row was cut.
fn share_room(
    rows: &mut [Row],
    mut room: usize,
    bytes_of: impl Fn(&Row) -> usize,
    cut: impl Fn(&mut Row, usize),
) -> bool {
    let shares_of = |row: &Row| if row.group == Group::Failed { SHARES_OF_FAILURE } else { 1 };
    let mut sized: Vec<_> = rows.iter_mut().map(|row| (bytes_of(row), row)).collect();
    sized.sort_by_key(|(bytes, row)| bytes / shares_of(row));
    let mut shares_left: usize = sized.iter().map(|(_, row)| shares_of(row)).sum();
    let mut has_cut = false;
    for (bytes, row) in sized {
        let share = room / shares_left * shares_of(row);
        shares_left -= shares_of(row);
        room -= bytes.min(share);
        if bytes > share {
            cut(row, share);
            has_cut = true;
        }
    }
    has_cut
}

fn cut_patches(row: &mut Row, mut room: usize) {
    for patch in &mut row.patches {
        if patch.text.len() > room {
            let patch = Arc::make_mut(patch);
            patch.text = text::head(&patch.text, room).to_owned();
            patch.is_whole = false;
        }
        room -= patch.text.len();
    }
}

fn output_bytes(row: &Row) -> usize {
    let of_checks: usize = row.checks.iter().map(|check| check.output.len()).sum();
    of_checks + row.answer.len() + row.error.as_ref().map_or(0, String::len)
}

fn cut_outputs(row: &mut Row, room: usize) {
    let each = room / (row.checks.len() + 2);
    cut_middle(&mut row.answer, each);
    if let Some(error) = &mut row.error {
        cut_middle(error, each);
    }
    for check in &mut row.checks {
        cut_middle(&mut Arc::make_mut(check).output, each);
    }
}
