use std::path::Path;

use posse_config::{
    ConfigError, ExtensionFile, ExtensionFolder, Home, InstructionFiles, ModelFiles, Project,
    Settings, Skill, load_limits, load_project_rules, load_skills,
};
use posse_core::Limits;
use posse_providers::ModelsFile;

/// What the user's home and the project say. The default is what holds when none of it is read.
#[derive(Default)]
pub(crate) struct UserFiles {
    pub settings: Settings,
    pub models: ModelFiles<ModelsFile>,
    pub limits: Limits,
    pub instructions: Option<InstructionFiles>,
    pub skills: Vec<Skill>,
    /// The rules that the user always allows in this project.
    pub allowed: Vec<String>,
    pub extensions: Vec<ExtensionFile>,
}

impl UserFiles {
    pub fn load(
        home: &Home,
        workspace: &Path,
        trusts_project: bool,
        warnings: &mut Vec<String>,
    ) -> Result<Self, ConfigError> {
        let mut settings = Settings::load(home, warnings)?;
        let project = Project::load(home, workspace, warnings)?;
        let is_trusted = trusts_project || !project.needs_trust()?;
        project.apply_to(&mut settings, is_trusted);
        settings.add_personal(home, workspace, warnings)?;
        warnings.extend(posse_config::import::warning(home, workspace));
        if !is_trusted {
            let files: Vec<_> =
                project.files().map(|(path, _)| path.display().to_string()).collect();
            warnings.push(format!(
                "this project is not trusted, so all but deny rules is ignored in {}. Read that, and run `posse trust` or give --trust",
                files.join(", ")
            ));
        }
        Ok(Self {
            settings,
            models: ModelFiles::load(home, warnings)?,
            limits: load_limits(home, workspace, warnings)?,
            instructions: Some(InstructionFiles::load(home, workspace, trusts_project, warnings)),
            skills: load_skills(home, workspace, warnings),
            extensions: ExtensionFolder(home).list(is_trusted.then_some(&project))?,
            allowed: load_project_rules(home, workspace)?,
        })
    }
}
