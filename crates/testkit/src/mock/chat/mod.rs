//! The server's side of Chat Completions.

mod request;
mod stream;

use std::collections::BTreeMap;

pub(super) use request::read;
pub(super) use stream::stream;

pub(super) const PATH: &str = "/v1/chat/completions";

/// The signature that the mock puts on its reasoning.
const SIGNATURE: &str = "bW9jay1zaWduYXR1cmU=";

pub(super) fn key(headers: &BTreeMap<String, String>) -> Option<&str> {
    headers.get("authorization")?.strip_prefix("Bearer ")
}
