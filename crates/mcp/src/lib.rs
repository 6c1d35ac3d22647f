//! Internal to posse: the Model Context Protocol, as a client and as a server.
//!
//! As a client, a session has one [`Servers`], which starts the configured servers in its
//! [`Surroundings`] and makes each agent an [`Offer`] of their tools. Inside, each server is a
//! `RemoteServer` that holds a `Connection`, and each of its tools is a `RemoteTool`. Where there
//! are many, a `Finder` stands in for them. A [`Login`] gets the tokens for a server that wants OAuth.
//!
//! As a server, [`serve`] offers the tools of a [`Lender`] on stdin and stdout.

mod client;
mod connect;
mod content;
mod finder;
mod listener;
mod names;
mod oauth;
mod offer;
mod prompts;
mod remote_server;
mod remote_tool;
mod request;
mod resources;
mod schema;
mod server;

pub use client::Servers;
pub use connect::Surroundings;
pub use oauth::{Login, log_out};
pub use offer::Offer;
pub use prompts::{PromptInfo, assign_recorded_arguments};
pub use schema::plain_schema;
pub use server::{Lender, serve};
