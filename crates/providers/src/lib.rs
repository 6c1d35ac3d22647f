//! Wire protocols, the catalog and model matching. Internal to posse.
//!
//! A [`Catalog`] lays [`ModelsFile`]s over the presets and turns a name into a
//! [`Model`](posse_core::Model). Each protocol is a module that only writes requests and reads
//! events: keys, HTTP, event framing, failures, thinking levels and prices are shared.

mod body;
mod cache;
mod catalog;
mod chat;
mod decoder;
mod endpoint;
mod error;
mod failure;
mod file;
mod host;
mod inline_reasoning;
mod key_command;
mod layout;
mod matching;
mod messages;
mod open_objects;
mod presets;
mod pricing;
mod protocol;
mod rate_limits;
mod recorded;
mod redact;
mod refresh;
mod remote;
mod responses;
mod schema;
mod secret;
mod server_error;
mod sse;
mod text_calls;
mod thinking;
mod tools;
mod wire;

pub use catalog::{Catalog, Listing};
pub use error::CatalogError;
pub use file::ModelsFile;
pub use host::http_client;
pub use recorded::read_recorded;
pub use refresh::{MODELS_DEV, refresh};
