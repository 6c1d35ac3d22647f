//! The shell text that runs before each of a worktree's commands.

use std::fmt::Write;

/// Shell text that sets environment variables.
pub(super) struct Prelude {
    pub text: String,
}

impl Prelude {
    /// Sets `name` to `word`, which is shell text.
    pub fn set(&mut self, name: &str, word: &str) {
        let _ = write!(self.text, "export {name}={word}; ");
    }
}
