//! The name by which Temporal knows a worker.

use posse_core::text::one_line;

// The fuzzer compiles this file too, in a module of its own, so that it needs no Temporal client.
use super::{VERSION, random_name};

const PREFIX: &str = "posse-worker/";

/// A new identity for a worker, which is also the name of its own queue. Every version reads this form.
pub(crate) fn new_identity(name: &str) -> String {
    format!("{PREFIX}{VERSION}/{}/{}", random_name(), one_line(name, 64))
}

/// The version and the name in a worker's identity.
pub(crate) fn parse_identity(identity: &str) -> Option<(String, String)> {
    let (version, rest) = identity.strip_prefix(PREFIX)?.split_once('/')?;
    Some((one_line(version, 40), one_line(rest.split_once('/')?.1, 64)))
}
