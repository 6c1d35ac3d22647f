//! Listing a folder.

use std::collections::BinaryHeap;
use std::fs;

use posse_core::{CancellationToken, ToolError};

use super::page::{Page, Total, Unit};
use crate::files::{Target, interrupted, shown};

/// The entries in the order of their names, with `/` after a folder and `@` after a link.
pub(super) fn list(
    target: &Target,
    mut page: Page,
    cancel: &CancellationToken,
) -> Result<String, ToolError> {
    let failed = |error| target.failed("list", error);
    // Only the names that sort before the page's end are kept.
    let mut smallest = BinaryHeap::new();
    let mut total = 0;
    for entry in fs::read_dir(&target.path).map_err(failed)? {
        if cancel.is_cancelled() {
            return Err(interrupted());
        }
        let entry = entry.map_err(failed)?;
        let type_suffix = match entry.file_type() {
            Ok(kind) if kind.is_dir() => "/",
            Ok(kind) if kind.is_symlink() => "@",
            _ => "",
        };
        total += 1;
        smallest.push((entry.file_name(), type_suffix));
        if smallest.len() > page.last_row() {
            smallest.pop();
        }
    }
    for (name, type_suffix) in smallest.into_sorted_vec().into_iter().skip(page.rows_before()) {
        if page.is_full() {
            break;
        }
        page.push(|text| text.extend([&shown(name), type_suffix]));
    }
    page.finish(target, &Unit { singular: "entry", plural: "entries" }, Total::Exactly(total))
}
