//! The `posse` command: arguments, wiring, output and exit codes.

mod arguments;
mod demo;
mod exec;
mod input;
mod output;
mod run;
mod signals;

use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use arguments::{Arguments, Command};

fn main() -> ExitCode {
    posse::serve_if_watchdog();
    posse_process::make_undumpable();
    let arguments = Arguments::parse();
    start_logging();
    match arguments.command {
        Command::Exec(arguments) => exec::exec(arguments),
        Command::Demo(place) => demo::demo(&place),
    }
}

fn start_logging() {
    let Ok(filter) = std::env::var("POSSE_LOG") else { return };
    match filter.parse::<Targets>() {
        Ok(filter) => {
            let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
            tracing_subscriber::registry().with(lines).with(filter).init();
        }
        Err(error) => output::warn(&format!("POSSE_LOG is ignored: {error}")),
    }
}
