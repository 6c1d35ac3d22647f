//! The arguments of `posse mcp`.

use clap::Args;

use super::SessionFlags;

#[derive(Args)]
pub struct Mcp {
    /// Serve `agents` too, so that it can delegate. Those agents obey --mode and the rules
    #[arg(long)]
    pub agents: bool,
    #[command(flatten)]
    pub session: SessionFlags,
}
