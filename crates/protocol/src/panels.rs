//! What extensions put on a client's screen.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// An extension that the session has loaded.
#[derive(Clone, Serialize, Deserialize)]
pub struct ExtensionInfo {
    /// Requests name the extension by this.
    pub key: String,
    /// What it says of itself.
    pub description: String,
    /// Whether it draws a footer.
    pub has_footer: bool,
    /// Whether it draws an overlay.
    pub has_overlay: bool,
    /// The labels of its tools, by the names that the model calls them by.
    pub labels: BTreeMap<String, Labels>,
}

/// What a screen shows for a call.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Labels {
    /// This is shown while the call runs.
    pub pending: Option<String>,
    /// This is shown when it has worked.
    pub success: Option<String>,
    /// This is shown when it has failed.
    pub error: Option<String>,
}

/// What a footer or an overlay shows.
#[derive(Default, Serialize, Deserialize)]
pub struct View {
    /// Its lines.
    pub lines: Vec<Vec<Span>>,
    /// Whether an overlay asks to be closed.
    pub closes: bool,
}

/// Text in one style. It may hold anything, control characters too.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Span {
    pub text: String,
    pub color: Option<String>,
    pub bold: bool,
    pub dim: bool,
    pub italic: bool,
    pub underline: bool,
    pub inverse: bool,
}
