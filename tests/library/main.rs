//! Tests that drive a whole session through the package `posse`, with a scripted model.

#![allow(clippy::unwrap_used, reason = "a failure here fails the test")]

mod budgets;
mod clients;
mod compaction;
mod delivery;
mod endings;
mod fallbacks;
mod forks;
mod hooks;
mod hosts;
mod images;
mod journal;
mod monitors;
#[path = "../promises/host-0.1.0.rs"]
mod old_host;
mod order;
mod outages;
mod pacing;
mod pi;
mod policy;
mod questions;
mod queue;
mod recovery;
mod replies;
mod repository;
mod requests;
mod rig;
mod schedules;
mod schemas;
mod types;
