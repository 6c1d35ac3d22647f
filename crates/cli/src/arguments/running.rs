//! The arguments of the commands for sessions that run, and the flags that detach one.

use std::time::Duration;

use clap::Args;

use super::{Place, SessionFlags};

const DETACHED_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Args, Clone, Copy)]
pub struct DetachFlags {
    /// Go on in the background, and print only the session's id. --wait is then 24h by default
    #[arg(long)]
    pub detach: bool,
    /// With --detach, a call that needs approval waits for `posse attach` and is not refused
    #[arg(long, requires = "detach")]
    pub ask: bool,
}

impl DetachFlags {
    /// The builder of a run that has these flags.
    pub fn builder(self, mut session: SessionFlags) -> posse::Builder {
        if self.detach {
            session.wait.get_or_insert(DETACHED_WAIT);
        }
        let builder = session.builder().single_task();
        if self.ask { builder.ask_clients() } else { builder }
    }
}

#[derive(Args)]
pub struct Ps {
    /// Print a JSON array
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Attach {
    /// The session's id, or `last`. With none, it is the only one that runs, here or anywhere
    pub id: Option<String>,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Args)]
pub struct Target {
    /// The session's id, or `last`
    pub id: String,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Args)]
pub struct Wait {
    #[command(flatten)]
    pub target: Target,
    /// Print events as JSON, one a line
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Send {
    #[command(flatten)]
    pub target: Target,
    /// The message
    pub message: String,
    /// Send it to this agent or item, and not to the main agent
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
}
