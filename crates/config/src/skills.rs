use std::path::{Path, PathBuf};

use crate::frontmatter::{self, Keys, key};
use crate::{Home, file};

const KEYS: Keys = Keys {
    known: &["name", "description", "allowedtools", "disablemodelinvocation"],
    restricting: &[],
};

/// Instructions that a model reads when it needs them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skill {
    /// The skill's name. The default is the name of its folder.
    pub name: String,
    /// When the model should use the skill.
    pub description: String,
    /// The path of the skill's `SKILL.md`.
    pub path: PathBuf,
}

/// The skills in the home and in the project. If two have the same name, the one that is found
/// later is kept.
pub fn load_skills(home: &Home, workspace: &Path, warnings: &mut Vec<String>) -> Vec<Skill> {
    let in_project =
        |project: &Path| [".claude", ".pi", ".agents", ".posse"].map(|d| project.join(d));
    let projects = crate::project_folders(workspace).flat_map(in_project);
    let mut skills: Vec<Skill> = Vec::new();
    for place in std::iter::once(home.dir().to_owned()).chain(projects) {
        for (path, found) in file::find(&place.join("skills"), |path| path.ends_with("SKILL.md")) {
            match found.and_then(|_| read(&path, home)) {
                Ok(None) => {}
                Ok(Some(skill)) => {
                    skills.retain(|earlier| earlier.name != skill.name);
                    skills.push(skill);
                }
                Err(cause) => warnings.push(format!("{} is skipped: {cause}", path.display())),
            }
        }
    }
    skills
}

/// Reads one skill. `None` if the skill is marked as not for a model to choose.
fn read(path: &Path, home: &Home) -> Result<Option<Skill>, String> {
    let document = frontmatter::read(path, &KEYS, Some(home))?;
    let field = |name: &str| {
        let found = document.fields.iter().flatten().find(|(written, _)| key(written) == name);
        found.map(|(_, node)| node.prose()).filter(|text| !text.is_empty())
    };
    if field("disablemodelinvocation").as_deref() == Some("true") {
        return Ok(None);
    }
    let folder = path.parent().and_then(Path::file_name).unwrap_or_default();
    let first_line = document.body.lines().next().unwrap_or_default();
    Ok(Some(Skill {
        name: field("name").unwrap_or_else(|| folder.to_string_lossy().into_owned()),
        description: field("description").unwrap_or_else(|| first_line.to_owned()),
        path: path.to_owned(),
    }))
}
