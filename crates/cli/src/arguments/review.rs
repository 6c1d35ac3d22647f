//! The arguments of the commands that look at stored sessions.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::Place;

/// Whether output is for a person or for a program.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    Json,
}

#[derive(Args)]
pub struct Sessions {
    #[command(subcommand)]
    pub action: Option<SessionsAction>,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// The folder that `last` is about
    #[arg(short = 'C', value_name = "DIR", default_value = ".", global = true)]
    pub workspace: PathBuf,
}

#[derive(Subcommand)]
pub enum SessionsAction {
    /// Print its items and agents, failures first, or one's transcript
    Show {
        /// The session's id, or `last`
        id: String,
        /// An item, or an agent's name or id
        name: Option<String>,
        /// Print the patch of that one, or with no name of the whole run
        #[arg(long)]
        diff: bool,
    },
    /// Print its whole journal as JSON Lines
    Export { id: String },
    /// Remove it for good
    Delete { id: String },
}

#[derive(Args)]
pub struct Report {
    /// The session's id, or `last`
    #[arg(default_value = "last")]
    pub id: String,
    /// Write this file. The default is one in posse's home, or for --markdown stdout
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Leave out the agents' conversations
    #[arg(long)]
    pub no_transcripts: bool,
    /// Write a short summary for a pull request or a CI job
    #[arg(long)]
    pub markdown: bool,
    /// Do not open the page in a browser
    #[arg(long)]
    pub no_open: bool,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Args)]
pub struct Revert {
    /// The session's id, or `last`
    pub id: String,
    /// An item, or an agent's name or id
    pub name: String,
    #[command(flatten)]
    pub place: Place,
}

#[derive(Args)]
pub struct Undo {
    /// The session's id. The default is this folder's latest
    #[arg(default_value = "last")]
    pub id: String,
    /// Bring back what the last undo took away
    #[arg(long)]
    pub redo: bool,
    /// Leave the files that collide with later edits as they are, and change the rest
    #[arg(long)]
    pub keep_colliding: bool,
    #[command(flatten)]
    pub place: Place,
}
