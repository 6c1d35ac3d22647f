//! The server's side of Chat Completions.

mod request;
mod stream;

pub(super) use request::read;
pub(super) use stream::stream;
