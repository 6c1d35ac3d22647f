//! The arguments of `posse worker` and `posse workers`.

use clap::Args;

#[derive(Args)]
pub struct Worker {
    /// Take work from this queue
    #[arg(long, value_name = "QUEUE")]
    pub queue: String,
    /// Work for so many agents at once. The default is the number of cores
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    pub slots: Option<u32>,
    /// What sessions call this worker. The default is the machine's name
    #[arg(long)]
    pub name: Option<String>,
    /// Confine a command only if its session asks for that. Whoever reaches the queue can then do all that you can
    #[arg(short = 'y')]
    pub bypass: bool,
}

#[derive(Args)]
pub struct Workers {
    /// The queue's name
    pub queue: String,
    /// Print a JSON array
    #[arg(long)]
    pub json: bool,
}
