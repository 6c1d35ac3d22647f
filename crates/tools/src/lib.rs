//! posse's built-in tools.
