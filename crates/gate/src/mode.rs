use std::fmt;
use std::str::FromStr;

use posse_core::text::one_line;
use serde::{Deserialize, Serialize};

/// What happens to a call that no rule decides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Mode {
    /// The call needs approval.
    #[default]
    Default,
    /// Edits are allowed, and commands run in a sandbox without approval.
    Auto,
    /// Every agent is read-only, whatever the rules allow.
    Plan,
    /// The call is allowed.
    Bypass,
}

/// Text that names no [`Mode`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is no mode; use default, auto, plan or bypass")]
pub struct ModeError(String);

impl Mode {
    /// Every mode.
    pub const ALL: &[Self] = &[Self::Default, Self::Auto, Self::Plan, Self::Bypass];

    /// Whether this mode lets fewer calls run without approval than `other` does.
    #[doc(hidden)]
    pub fn is_stricter_than(self, other: Self) -> bool {
        let rank = |mode| match mode {
            Self::Plan => 0,
            Self::Default => 1,
            Self::Auto => 2,
            Self::Bypass => 3,
        };
        rank(self) < rank(other)
    }

    /// The mode as users write it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Default => "default",
            Self::Auto => "auto",
            Self::Plan => "plan",
            Self::Bypass => "bypass",
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Mode {
    type Err = ModeError;

    fn from_str(text: &str) -> Result<Self, ModeError> {
        let found = Self::ALL.iter().find(|mode| mode.as_str().eq_ignore_ascii_case(text.trim()));
        found.copied().ok_or_else(|| ModeError(one_line(text, 80)))
    }
}
