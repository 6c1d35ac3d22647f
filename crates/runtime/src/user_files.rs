use std::path::Path;

use posse_config::{
    ConfigError, Home, Instructions, ModelFiles, Settings, Skill, load_instructions, load_limits,
    load_skills,
};
use posse_core::Limits;
use posse_providers::ModelsFile;

/// What the user's home and the project say. The default is what holds when none of it is read.
#[derive(Default)]
pub(crate) struct UserFiles {
    pub settings: Settings,
    pub models: ModelFiles<ModelsFile>,
    pub limits: Limits,
    pub instructions: Vec<Instructions>,
    pub skills: Vec<Skill>,
}

impl UserFiles {
    pub fn load(
        home: &Home,
        workspace: &Path,
        warnings: &mut Vec<String>,
    ) -> Result<Self, ConfigError> {
        Ok(Self {
            settings: Settings::load(home, warnings)?,
            models: ModelFiles::load(home, warnings)?,
            limits: load_limits(home, workspace, warnings)?,
            instructions: load_instructions(home, workspace, warnings),
            skills: load_skills(home, workspace, warnings),
        })
    }
}
