use posse::text;
use posse_config::Project;

use super::{Done, home, workspace};
use crate::arguments::Trust;
use crate::output;

pub fn trust(arguments: &Trust) -> Done {
    let mut warnings = Vec::new();
    let project = Project::load(&home()?, &workspace(&arguments.place)?, &mut warnings)?;
    warnings.iter().for_each(|warning| output::warn(warning));
    let files: String = project
        .files()
        .map(|(path, text)| format!("{}:\n{}\n\n", path.display(), text.trim_end()))
        .collect();
    let folder = project.folder().display();
    let report = match arguments.remove {
        true => format!("{folder} is not trusted."),
        false if files.is_empty() => return Ok("This project has no file that needs trust.".into()),
        false => format!(
            "{files}{folder} is trusted until any of this changes. To undo: posse trust --remove"
        ),
    };
    project.set_trusted(!arguments.remove)?;
    Ok(text::printable(&report).to_string())
}
