//! The arguments of `posse mcp`.

use clap::{Args, Subcommand};

use super::{Place, SessionFlags};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Mcp {
    #[command(subcommand)]
    pub action: Option<McpAction>,
    /// Serve `agents` too, so that it can delegate. Those agents obey --mode and the rules
    #[arg(long)]
    pub agents: bool,
    #[command(flatten)]
    pub session: SessionFlags,
}

#[derive(Subcommand)]
pub enum McpAction {
    /// Log in to an MCP server that asks for OAuth
    Login(McpTarget),
    /// Forget the login to an MCP server
    Logout(McpTarget),
}

#[derive(Args)]
pub struct McpTarget {
    /// The server's name under `mcpServers`
    pub server: String,
    #[command(flatten)]
    pub place: Place,
}
