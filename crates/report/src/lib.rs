//! Internal to posse: a session's results, for a person to review.
//!
//! A [`Reader`] takes a journal's entries one by one, and gives a [`Review`]. That has a [`Row`] for
//! each agent, map, workflow and item, and an [`Overview`] of them all. [`write_page`] and [`markdown`] show
//! it. Nothing here reads a store or runs git, so a review has only what the session recorded.
//!
//! The page's own code is in `page/`, beside `src/`.

mod causes;
mod commands;
mod markdown;
mod overview;
mod page;
mod reader;
mod review;
mod row;
mod timeline;
mod transcript;

pub use markdown::markdown;
pub use overview::{Attention, Counts, Overview, Verdict};
pub use page::write_page;
pub use reader::{Reader, Transcripts};
pub use review::{Review, Session};
pub use row::{Call, Group, Row, RowKind};
pub use transcript::{Line, Role, lines_of};
