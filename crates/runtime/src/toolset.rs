use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The tools that the main agent is offered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Toolset {
    /// posse's own, in which `agents` does all delegation.
    #[default]
    Posse,
    /// pi's: `read`, `bash`, `edit`, `write`, `grep`, `find`, `ls`, and three that delegate.
    Pi,
}

impl FromStr for Toolset {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = [Self::Posse, Self::Pi]
            .into_iter()
            .find(|set| set.to_string().eq_ignore_ascii_case(text));
        found.ok_or_else(|| "use posse or pi".to_owned())
    }
}

impl fmt::Display for Toolset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Posse => "posse",
            Self::Pi => "pi",
        })
    }
}
