//! Tells the user that there is something to import, and remembers what they have answered.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use posse_core::text::one_line;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::destination::Destination;
use super::sources::{self, Format, Source};
use super::{Consent, Plan};
use crate::{ConfigError, Home, change_json, read_json, sha256};

const MAX_RECORD_BYTES: usize = 4 << 20;
const MAX_NAMES_CHARS: usize = 300;

/// The content of `import.json` in the home.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    offered: bool,
    /// The fingerprints of the deny rules and hooks that the user knows not to apply.
    reported: BTreeSet<String>,
}

impl Record {
    fn file(home: &Home) -> PathBuf {
        home.dir().join("import.json")
    }

    /// A broken record only costs a repeated warning.
    fn read(home: &Home) -> Self {
        read_json(&Self::file(home), &mut Vec::new()).ok().flatten().unwrap_or_default()
    }
}

/// A hash stands for the entry, as its text may hold a secret.
pub(super) fn fingerprint(source: &Source, label: &str) -> String {
    sha256(&format!("{}\n{label}", source.path.display()))[..16].to_owned()
}

/// The files with deny rules or hooks that neither apply nor have been reported, each with the
/// fingerprints of those.
fn unreported(home: &Home, workspace: &Path) -> Vec<(PathBuf, Vec<String>)> {
    let mut sources = sources::find(home, workspace);
    // Every run comes here, and these hold no guards. `~/.claude.json` is also large.
    sources.retain(|source| !matches!(source.format, Format::ClaudeState | Format::PiExtensions));
    if sources.is_empty() {
        return Vec::new();
    }
    let record = Record::read(home);
    let mut contents = BTreeMap::<Destination, Value>::new();
    let mut files = Vec::new();
    for source in sources {
        let mut labels = Vec::new();
        match source.read(home, workspace) {
            Err(error) => labels.push(error.to_string()),
            Ok(findings) => {
                for entry in findings.entries.into_iter().filter(|entry| entry.item.is_guard()) {
                    let places =
                        [entry.destination.private(), entry.destination, Destination::User];
                    let applies = places.into_iter().any(|place| {
                        let read = |place: &Destination| place.read(home).unwrap_or_default();
                        entry.item.is_in(contents.entry(place).or_insert_with_key(read))
                    });
                    if !applies {
                        labels.push(entry.label);
                    }
                }
            }
        }
        let fingerprints = labels.iter().map(|label| fingerprint(&source, label));
        let new: Vec<_> = fingerprints.filter(|new| !record.reported.contains(new)).collect();
        if !new.is_empty() {
            files.push((source.path, new));
        }
    }
    files
}

/// One line that names the files whose deny rules or hooks do not apply, if there are any.
pub fn warning(home: &Home, workspace: &Path) -> Option<String> {
    let name =
        |path: &Path| sources::short_name(home, path.strip_prefix(workspace).unwrap_or(path));
    let files: Vec<_> = unreported(home, workspace).iter().map(|(path, _)| name(path)).collect();
    (!files.is_empty()).then(|| {
        format!(
            "deny rules or hooks in {} do not apply. Run `posse import`, or `posse import --dismiss`",
            one_line(&files.join(", "), MAX_NAMES_CHARS)
        )
    })
}

/// Ends the [`warning`] for what the files hold now. A new deny rule or hook brings it back.
///
/// # Errors
///
/// Fails if `import.json` in the home cannot be changed.
pub fn dismiss(home: &Home, workspace: &Path) -> Result<(), ConfigError> {
    let all: Vec<_> = unreported(home, workspace).into_iter().flat_map(|(_, new)| new).collect();
    remember_reported(home, &all)
}

/// The plan to offer, if no offer has been made yet and there is something to import.
pub fn first_offer(home: &Home, workspace: &Path) -> Option<Plan> {
    if Record::read(home).offered || sources::find(home, workspace).is_empty() {
        return None;
    }
    let plan = Plan::new(home, workspace, Consent::Trusting);
    if plan.is_empty() {
        // Later sessions must not read these files again. If this fails, they only start slower.
        let _ = remember_offer(home);
        return None;
    }
    Some(plan)
}

/// Records that [`first_offer`] has been answered.
///
/// # Errors
///
/// Fails if `import.json` in the home cannot be changed.
pub fn remember_offer(home: &Home) -> Result<(), ConfigError> {
    remember_reported(home, &[])
}

/// A user who has been told of these knows the command, and so needs no offer either.
pub(super) fn remember_reported(home: &Home, fingerprints: &[String]) -> Result<(), ConfigError> {
    change_json(&Record::file(home), MAX_RECORD_BYTES, |record: &mut Record| {
        record.offered = true;
        record.reported.extend(fingerprints.iter().cloned());
        Ok(())
    })
}
