use std::io::{self, IsTerminal};

use posse_config::import::{self, Consent, Plan};

use super::{CommandResult, Failure, home, workspace};
use crate::arguments::Import;
use crate::output::Stream;

pub fn import(arguments: &Import) -> CommandResult {
    let home = home()?;
    let workspace = workspace(&arguments.place)?;
    if arguments.dismiss {
        import::dismiss(&home, &workspace)?;
        return Ok("posse warns again only of new deny rules and hooks.".into());
    }
    let consent =
        if arguments.yes && !arguments.trust { Consent::Unread } else { Consent::Trusting };
    let plan = Plan::new(&home, &workspace, consent);
    let report = plan.to_string();
    if !report.is_empty() {
        print(&format!("{report}\n"));
    }
    // A user whose output goes elsewhere has not seen what they would agree to.
    let can_ask = io::stdin().is_terminal() && io::stdout().is_terminal();
    if !arguments.yes && !can_ask {
        if plan.is_empty() {
            return conclude(&plan, plan.outcome());
        }
        return Err("nothing was written, as there is no terminal to ask on. Give --yes".into());
    }
    if !arguments.yes && !plan.is_empty() && !is_confirmed()? {
        return Ok("Nothing was written.".into());
    }
    let outcome = plan.apply().map_err(|error| Failure::of_work(error.to_string()))?;
    conclude(&plan, outcome)
}

/// A script must not take an import for complete if it has skipped a file.
fn conclude(plan: &Plan, outcome: String) -> CommandResult {
    if !plan.has_broken_files() {
        return Ok(outcome);
    }
    print(&outcome);
    let cause = "a file was skipped, so its rules and hooks do not apply. Fix it, and import again";
    Err(Failure::of_work(cause.to_owned()))
}

fn is_confirmed() -> io::Result<bool> {
    print("Hooks, servers and allow rules can run commands as you. Import these? [y/N]");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

fn print(text: &str) {
    let mut stdout = Stream::new(io::stdout());
    stdout.line(text);
    stdout.flush();
}
