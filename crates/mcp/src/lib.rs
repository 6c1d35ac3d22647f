//! Internal to posse: the Model Context Protocol, as a client and as a server.
//!
//! As a client, a session has one [`Servers`], which starts the configured servers in its
//! [`Surroundings`] and offers their tools as posse's own. Inside, each server is a `RemoteServer`
//! that holds a `Connection`, and each of its tools is a `RemoteTool`.
//!
//! As a server, [`serve`] offers the tools of a [`Lender`] on stdin and stdout.

mod client;
mod connect;
mod remote_server;
mod remote_tool;
mod server;

pub use client::Servers;
pub use connect::Surroundings;
pub use server::{Lender, serve};
