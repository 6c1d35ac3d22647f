//! Lets `cargo run` and the tests share one build.
//!
//! Cargo builds a dependency again, with all that uses it, when its features change. The tests and
//! Temporal's client turn on a few more features than the command needs. This crate has no code: it
//! is a default member that turns on the same ones. `cargo install` and `--package posse-cli` leave
//! it out, and `.ci/check-shared-build` fails when its list is out of date.
