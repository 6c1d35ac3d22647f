//! The arguments of `posse run`.

use clap::Args;

use super::{DetachFlags, SessionFlags};

#[derive(Args)]
pub struct Workflow {
    /// A script's file, or the name of a saved workflow. With none, the saved ones are listed
    #[arg(value_name = "FILE|NAME")]
    pub script: Option<String>,
    /// The script's input
    #[arg(long, value_name = "JSON|@FILE")]
    pub args: Option<String>,
    /// Run so many agents at once. The default is maxConcurrent
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    pub jobs: Option<u32>,
    /// Isolate every agent, commit what passes to this branch, and leave your files alone
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
    /// Go on with this session's workflow, as edited if you give a script. `last` is this folder's latest
    #[arg(long, value_name = "ID", conflicts_with_all = ["branch", "agent", "session_id"])]
    pub resume: Option<String>,
    /// With --resume, run the agents that failed again too
    #[arg(long, requires = "resume")]
    pub retry_failed: bool,
    /// Print events as JSON, one a line, in place of the result
    #[arg(long)]
    pub json: bool,
    /// Exit with 1 if a call was refused
    #[arg(long)]
    pub strict: bool,
    /// Print the TypeScript declarations of a script's globals
    #[arg(long, exclusive = true)]
    pub types: bool,
    #[command(flatten)]
    pub background: DetachFlags,
    #[command(flatten)]
    pub session: SessionFlags,
}
