//! Internal to posse: the Model Context Protocol, as a client and as a server.

mod client;
mod connect;
mod remote_tool;
mod server;

pub use client::{Servers, Surroundings};
pub use server::{Lender, serve};
