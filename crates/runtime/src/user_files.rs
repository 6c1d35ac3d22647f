use std::path::Path;

use posse_config::{
    ConfigError, Home, Instructions, Settings, load_instructions, load_limits, read_json,
};
use posse_core::Limits;
use posse_providers::ModelsFile;

/// What the user's home and the project say. The default is what holds when none of it is read.
#[derive(Default)]
pub(crate) struct UserFiles {
    pub settings: Settings,
    pub models: Vec<ModelsFile>,
    pub limits: Limits,
    pub instructions: Vec<Instructions>,
}

impl UserFiles {
    pub fn load(
        home: &Home,
        workspace: &Path,
        warnings: &mut Vec<String>,
    ) -> Result<Self, ConfigError> {
        let mut models = Vec::new();
        for path in home.models_files() {
            models.extend(read_json(&path, warnings)?);
        }
        Ok(Self {
            settings: Settings::load(home, warnings)?,
            models,
            limits: load_limits(home, workspace, warnings)?,
            instructions: load_instructions(home, workspace, warnings),
        })
    }
}
