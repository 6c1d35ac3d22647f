//! Wire protocols, the catalog and model matching. Internal to posse.
//!
//! A [`Catalog`] lays [`ModelsFile`]s over the presets and turns a name into a
//! [`Model`](posse_core::Model). Each protocol is a module that only writes requests and reads
//! events: keys, HTTP, event framing, failures, thinking levels and prices are shared.

mod body;
mod catalog;
mod chat;
mod endpoint;
mod error;
mod failure;
mod file;
mod host;
mod key_command;
mod layout;
mod matching;
mod messages;
mod presets;
mod pricing;
mod recorded;
mod redact;
mod refresh;
mod remote;
mod responses;
mod secret;
mod sse;
mod thinking;
mod wire;

pub use catalog::{Catalog, Listing};
pub use error::CatalogError;
pub use file::ModelsFile;
pub use host::http_client;
pub use recorded::read_recorded;
pub use refresh::{MODELS_DEV, refresh};
