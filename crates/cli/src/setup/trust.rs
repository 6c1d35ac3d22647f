use posse::text;
use posse_config::{InstructionFiles, Project};

use super::{CommandResult, home, workspace};
use crate::arguments::Trust;
use crate::output;

pub fn trust(arguments: &Trust) -> CommandResult {
    let mut warnings = Vec::new();
    let home = home()?;
    let workspace = workspace(&arguments.place)?;
    let project = Project::load(&home, &workspace, &mut warnings)?;
    let instructions = InstructionFiles::load(&home, &workspace, true, &mut Vec::new());
    for warning in &warnings {
        output::warn(warning);
    }
    let mut files: String = project
        .files()
        .map(|(path, text)| format!("{}:\n{}\n\n", path.display(), text.trim_end()))
        .collect();
    for path in &instructions.outside_imports {
        files +=
            &format!("Its instructions import {}, which goes to the model.\n\n", path.display());
    }
    let folder = project.folder().display();
    let report = if arguments.remove {
        format!("{folder} is not trusted.")
    } else if files.is_empty() {
        return Ok("This project has no file that needs trust.".into());
    } else {
        format!(
            "{files}{folder} is trusted until any of this changes. To undo: posse trust --remove"
        )
    };
    project.set_trusted(!arguments.remove)?;
    instructions.set_trusted(!arguments.remove)?;
    Ok(text::printable(&report).to_string())
}
