//! Tells the entries that a rewind has taken from a conversation. The journal keeps them all.

use posse_core::{Entry, Record};

/// Is shown an agent's entries from the newest backwards.
#[derive(Default)]
pub(crate) struct Rewinds {
    /// The earliest entry that the rewinds so far have gone back to.
    reach: Option<u64>,
}

impl Rewinds {
    /// Whether `entry` is still part of the conversation.
    pub fn spare(&mut self, entry: &Entry) -> bool {
        if self.reach.is_some_and(|reach| entry.seq >= reach) {
            return false;
        }
        if let Record::Rewound(rewind) = &entry.record {
            self.reach = Some(rewind.to);
        }
        true
    }
}

pub(crate) fn without_rewound(mut entries: Vec<Entry>) -> Vec<Entry> {
    let mut rewinds = Rewinds::default();
    entries.reverse();
    entries.retain(|entry| rewinds.spare(entry));
    entries.reverse();
    entries
}
