//! Tests that cross posse's crates.
