//! Runs of the real `posse` binary, in a scratch home, against the strict mock server.

#![allow(clippy::unwrap_used, clippy::disallowed_methods, reason = "tests start the binary")]

mod agent_files;
mod background;
mod bad_input;
mod browser;
mod chromium;
mod commands;
mod delegation;
mod demo;
mod editors;
mod exec;
mod extensions;
mod fetch;
#[cfg(target_os = "linux")]
mod guides;
mod held_up;
mod import;
mod instructions;
mod interactive;
mod isolated;
#[cfg(target_os = "linux")]
mod journey;
mod kills;
mod lent;
mod map;
mod mcp_client;
mod mcp_many_tools;
mod mcp_oauth;
mod mcp_server;
mod mcp_spec;
mod monitors;
mod outages;
mod own_commands;
mod promises;
mod protocols;
mod pty;
mod resume;
mod review;
mod rig;
mod sandbox;
mod sessions;
mod setup;
mod shell_hooks;
mod signals;
mod site;
mod terminal_tabs;
mod trust;
mod undo;
#[cfg(not(feature = "workers"))]
mod without_workers;
#[cfg(all(feature = "workers", target_os = "linux"))]
mod workers;
mod workflows;
mod worktrees;
