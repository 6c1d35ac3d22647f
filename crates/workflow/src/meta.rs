//! What a script says of itself.

use std::sync::{Arc, mpsc};

use posse_core::text::one_line;
use serde::Deserialize;

use crate::engine::{on_own_thread, receive};
use crate::realm::Realm;
use crate::{ScriptError, Source};

/// A script's `meta`. Other keys are for other programs, and are ignored.
#[derive(Debug, Deserialize)]
pub struct Meta {
    /// The workflow's name.
    pub name: String,
    /// What it is for.
    pub description: String,
    #[serde(default)]
    phases: Vec<Phase>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "a title, or an object with a title")]
enum Phase {
    Title(String),
    Described { title: String },
}

impl Meta {
    /// The titles of the phases that the script announces.
    pub fn phases(&self) -> Vec<Arc<str>> {
        let title = |(Phase::Title(title) | Phase::Described { title }): &Phase| phase_title(title);
        self.phases.iter().map(title).collect()
    }
}

pub(crate) fn phase_title(title: &str) -> Arc<str> {
    one_line(title, 100).into()
}

/// Checks a script's syntax, and reads its `meta`. Nothing else in it is run. This blocks.
///
/// # Errors
///
/// Fails if the script is too long, does not compile, or has no valid `meta`.
pub fn inspect(source: &Source) -> Result<Meta, ScriptError> {
    let owned = source.clone();
    let (sender, receiver) = mpsc::channel();
    on_own_thread(move || {
        let realm = Realm::new(None, Arc::default());
        let _ = sender.send(realm.and_then(|realm| realm.read_meta(&owned)));
    })?;
    let json = receive(&receiver)??;
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&json)).map_err(
        |error| {
            let cause = crate::options::without_position(&error);
            ScriptError(format!("the meta of {} is not valid: {cause}", source.file))
        },
    )
}
