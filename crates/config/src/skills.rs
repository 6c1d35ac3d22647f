use std::path::{Path, PathBuf};

use crate::frontmatter::{self, Document, Keys};
use crate::{Home, file};

/// Commands have the same keys as skills.
pub(crate) const KEYS: Keys = Keys {
    known: &[
        "name",
        "description",
        "argumenthint",
        "allowedtools",
        "disablemodelinvocation",
        "userinvocable",
        "model",
        "context",
        "agent",
        "effort",
        "hooks",
    ],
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

/// The skills that a model may choose, in the user's folders and in the project. If two have the
/// same name, the one that is found later is kept.
pub fn load_skills(home: &Home, workspace: &Path, warnings: &mut Vec<String>) -> Vec<Skill> {
    let mut skills: Vec<Skill> = Vec::new();
    for folder in crate::agent_folders(home, workspace) {
        for (skill, document) in skills_in(&folder, home, warnings) {
            skills.retain(|earlier| earlier.name != skill.name);
            if document.prose("disablemodelinvocation").as_deref() != Some("true") {
                skills.push(skill);
            }
        }
    }
    skills
}

/// Reads the skills under `skills/` in `folder`.
pub(crate) fn skills_in(
    folder: &Path,
    home: &Home,
    warnings: &mut Vec<String>,
) -> Vec<(Skill, Document)> {
    let mut skills = Vec::new();
    let root = folder.join("skills");
    // pi also takes a single file directly in its folder for a skill.
    let is_lone_file = |path: &Path| {
        crate::is_pis(folder, home) && path.parent() == Some(&root) && file::is_markdown(path)
    };
    for (path, found) in file::find(&root, |path| path.ends_with("SKILL.md") || is_lone_file(path))
    {
        match found.and_then(|_| frontmatter::read(&path, &KEYS, Some(home))) {
            Ok(document) => skills.push((describe(path, &document), document)),
            Err(cause) => warnings.push(format!("{} is skipped: {cause}", path.display())),
        }
    }
    skills
}

fn describe(path: PathBuf, document: &Document) -> Skill {
    let named = if path.ends_with("SKILL.md") {
        path.parent().and_then(Path::file_name)
    } else {
        path.file_stem()
    };
    Skill {
        name: document
            .prose("name")
            .unwrap_or_else(|| named.unwrap_or_default().to_string_lossy().into_owned()),
        description: description_of(document),
        path,
    }
}

pub(crate) fn description_of(document: &Document) -> String {
    let first_line = document.body.lines().next().unwrap_or_default();
    document.prose("description").unwrap_or_else(|| first_line.to_owned())
}
