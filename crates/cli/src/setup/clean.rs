//! `posse clean`: removing what runs have left behind.

use posse::text::{counted, one_line};
use posse_workspace::{Cleaner, Cleaning, Fate, Leftover};

use super::{CommandResult, Failure, home, with_processes, workspace};
use crate::arguments::Clean;
use crate::output::say;

const MAX_LINE_CHARS: usize = 1000;

pub fn clean(arguments: &Clean) -> CommandResult {
    let workspace = workspace(&arguments.place)?;
    let home = home()?;
    let options = Cleaning { is_forced: arguments.force, is_dry_run: arguments.dry_run };
    let found = with_processes(async |processes| {
        Cleaner::run(&workspace, home.dir(), home.secrets(), processes, options).await
    })??;
    if found.is_empty() {
        return Ok("There is nothing to clean.".to_owned());
    }
    for leftover in &found {
        say(&describe(leftover, options));
    }

    let count = |has_fate: fn(&Fate) -> bool| {
        found.iter().filter(|leftover| has_fate(&leftover.fate)).count()
    };
    let stuck = count(|fate| matches!(fate, Fate::Stuck(_)));
    if stuck > 0 {
        return Err(Failure::of_work(format!(
            "{} could not be removed",
            counted(stuck, "leftover")
        )));
    }
    let verb = if options.is_dry_run { "Would remove" } else { "Removed" };
    let mut summary =
        format!("{verb} {}.", counted(count(|fate| *fate == Fate::Removed), "leftover"));
    let kept = count(|fate| *fate == Fate::Kept);
    if kept > 0 {
        summary += &format!(
            " Kept {kept} with work that exists nowhere else; `posse clean --force` removes that too."
        );
    }
    Ok(summary)
}

fn describe(Leftover { kind, name, loss, fate }: &Leftover, options: Cleaning) -> String {
    let verb = match fate {
        Fate::Removed if options.is_dry_run => "would remove",
        Fate::Removed => "removed",
        Fate::Kept | Fate::Stuck(_) => "kept",
    };
    let remark = match (fate, loss) {
        (Fate::Stuck(cause), _) => format!(": {cause}"),
        (_, Some(loss)) => format!(", with {loss}"),
        (_, None) => String::new(),
    };
    one_line(&format!("{verb} {kind} {name}{remark}"), MAX_LINE_CHARS)
}
