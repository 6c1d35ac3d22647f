use posse::text;
use posse_config::Project;

use super::{CommandResult, home, workspace};
use crate::arguments::Trust;
use crate::output;

pub fn trust(arguments: &Trust) -> CommandResult {
    let mut warnings = Vec::new();
    let project = Project::load(&home()?, &workspace(&arguments.place)?, &mut warnings)?;
    for warning in &warnings {
        output::warn(warning);
    }
    let files: String = project
        .files()
        .map(|(path, text)| format!("{}:\n{}\n\n", path.display(), text.trim_end()))
        .collect();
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
    Ok(text::printable(&report).to_string())
}
