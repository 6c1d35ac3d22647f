//! The `posse` command: arguments, wiring, output and exit codes.

mod acp;
mod arguments;
mod background;
mod demo;
mod exec;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod huge_pages;
mod input;
mod interactive;
mod map;
mod mcp;
mod output;
mod prompt;
mod review;
mod run;
mod running;
mod setup;
mod signals;
mod start;
#[cfg_attr(not(feature = "workers"), path = "without/workers.rs")]
mod workers;
mod workflow;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use posse_tui::First;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

use arguments::{Arguments, Command};

fn main() -> ExitCode {
    posse_process::use_one_heap();
    posse::serve_if_watchdog();
    posse_process::make_undumpable();
    posse_process::raise_open_file_limit();
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    huge_pages::use_for_own_code();
    let arguments = Arguments::parse();
    start_logging();
    let Some(command) = arguments.command else {
        let first = if arguments.continues { First::Resume("last".into()) } else { First::New };
        return interactive::open(arguments.session, arguments.prompt, first);
    };
    match command {
        Command::Resume(resume) => interactive::open(
            resume.session,
            Default::default(),
            resume.id.filter(|id| !id.is_empty()).map_or(First::Pick, First::Resume),
        ),
        Command::Exec(arguments) => exec::exec(*arguments),
        Command::Map(arguments) => map::map(*arguments),
        Command::Run(arguments) => workflow::run(*arguments),
        Command::Ps(arguments) => setup::finish(running::ps(&arguments)),
        Command::Attach(arguments) => interactive::attach(arguments),
        Command::Wait(arguments) => running::wait(&arguments),
        Command::Send(arguments) => setup::finish(running::send(&arguments)),
        Command::Stop(target) => setup::finish(running::stop(&target)),
        Command::Worker(arguments) => setup::finish(workers::work(arguments)),
        Command::Workers(arguments) => setup::finish(workers::list(&arguments)),
        Command::Acp(arguments) => acp::serve(*arguments),
        Command::Mcp(arguments) => mcp::serve(*arguments),
        Command::Demo(_) => demo::demo(),
        Command::Sessions(arguments) => setup::sessions(&arguments),
        Command::Report(arguments) => setup::finish(review::report(&arguments)),
        Command::Revert(arguments) => setup::finish(review::revert(&arguments)),
        Command::Undo(arguments) => setup::finish(review::undo(&arguments)),
        Command::Clean(arguments) => setup::finish(setup::clean(&arguments)),
        Command::Agents(arguments) => setup::finish(setup::agents(&arguments)),
        Command::Extensions(arguments) => setup::finish(setup::extensions(arguments)),
        Command::Models(arguments) => setup::finish(setup::models(arguments)),
        Command::Login(arguments) => setup::finish(setup::login(arguments)),
        Command::Import(arguments) => setup::finish(setup::import(&arguments)),
        Command::Trust(arguments) => setup::finish(setup::trust(&arguments)),
        Command::Doctor(place) => setup::doctor(&place),
        Command::Manual { folder } => {
            let written = clap_mangen::generate_to(Arguments::command(), &folder);
            setup::finish(
                written
                    .map(|()| format!("Wrote the pages in {}", folder.display()))
                    .map_err(Into::into),
            )
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "posse", &mut script);
            setup::finish(Ok(String::from_utf8_lossy(&script).into_owned()))
        }
    }
}

fn start_logging() {
    let Ok(filter) = std::env::var("POSSE_LOG") else { return };
    match filter.parse::<Targets>() {
        Ok(filter) => {
            // Temporal's client turns colours on for the whole build.
            let lines = tracing_subscriber::fmt::layer()
                .with_ansi(false)
                .with_writer(std::io::stderr)
                .with_span_events(FmtSpan::CLOSE);
            tracing_subscriber::registry().with(lines).with(filter).init();
        }
        Err(error) => output::warn(&format!("POSSE_LOG is ignored: {error}")),
    }
}
