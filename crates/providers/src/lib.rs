//! Wire protocols, the catalog and model matching. Internal to posse.
//!
//! A [`Catalog`] overlays the built-in presets with the user's [`ModelsFile`]s, and turns a name
//! into a [`Model`](posse_core::Model) or a [`CatalogError`]. A [`Listing`] describes one model for
//! display. [`refresh()`] downloads newer models and prices for the presets.
//!
//! # The path of a request
//!
//! Every model is a `ProtocolModel`, in `protocol.rs`. Its `respond` asks a `Protocol` to write the
//! request, sends that through the model's `Remote` and `Endpoint`, and gives each event of the
//! reply to the protocol's `Decoder`. Each attempt is made once: the turn loop owns retries. The
//! one exception is a request that the server refused only for an optional field.
//!
//! The protocols are the modules `chat`, `messages` and `responses`. They only write requests and
//! read events. Keys, HTTP, event framing, failures, thinking levels and prices are shared.
//!
//! # Adding a provider or a protocol
//!
//! - A provider is an entry in `presets.json`. If it needs a key, it also has a row in
//!   `presets.rs`.
//! - A protocol is a module that implements `Protocol`, a variant of `Api` in `file.rs`, and the
//!   arm for that variant in `Catalog::model`.

mod batches;
mod body;
mod cache;
mod catalog;
mod chat;
mod decoder;
mod endpoint;
mod environment;
mod error;
mod failure;
mod file;
mod inline_reasoning;
mod key_command;
mod layout;
mod matching;
mod messages;
mod open_objects;
mod overlay;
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
pub use environment::{http_client, http_client_through};
pub use error::CatalogError;
pub use file::ModelsFile;
pub use recorded::{
    RecordedError, adapt_recorded_schema, read_recorded, read_recorded_error,
    read_recorded_gemini_call, read_recorded_text,
};
pub use refresh::{MODELS_DEV, refresh};
