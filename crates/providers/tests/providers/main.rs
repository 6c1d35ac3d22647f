//! The catalog, and its models over real HTTP against the strict mock server.

#![allow(clippy::unwrap_used, reason = "the tests' helpers fail by panicking")]

mod addresses;
mod answers;
mod caching;
mod captures;
mod choice;
mod dialects;
mod failures;
mod keys;
mod limits;
mod messages;
mod protocols;
mod reasoning;
mod refresh;
mod requests;
mod responses;
mod streams;
mod support;
mod tools;
