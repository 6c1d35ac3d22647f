use std::io;
use std::path::PathBuf;

/// Why the configuration cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The environment names no folder for posse's files.
    #[error("cannot find posse's home, because HOME is not set. Set POSSE_HOME to a folder")]
    NoHome,
    /// Something exists at the path, but it cannot be read as text.
    #[error("cannot read {}: {cause}. Fix it or remove it", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// Why reading failed.
        cause: io::Error,
    },
    /// A file cannot be saved.
    #[error("cannot write {}: {cause}", path.display())]
    Unwritable {
        /// The file.
        path: PathBuf,
        /// Why writing failed.
        cause: io::Error,
    },
    /// The text is not JSON, or is ambiguous.
    #[error("{}, line {line}, column {column}: {cause}", path.display())]
    Syntax {
        /// The file.
        path: PathBuf,
        /// The line, counted from 1.
        line: usize,
        /// The column in characters, counted from 1.
        column: usize,
        /// What is wrong there.
        cause: String,
    },
    /// A value has the wrong type or is out of range.
    #[error("{}: {cause}", path.display())]
    Value {
        /// The file.
        path: PathBuf,
        /// The value's key, and what is wrong with it.
        cause: String,
    },
}
