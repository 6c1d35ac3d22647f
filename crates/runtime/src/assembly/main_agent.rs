//! The main agent's type, model and budget.

use posse_config::{AgentFolders, AgentType, ModelFiles, Settings};
use posse_core::{AgentSpec, Budget, ModelInfo};
use posse_providers::ModelsFile;
use posse_registry::State;

use crate::builder::ModelChoice;
use crate::models::{self, Models};
use crate::roster::{self};
use crate::{Builder, Error};

pub(super) fn spec(
    builder: &Builder,
    kind: &AgentType,
    past: Option<&State>,
) -> Result<AgentSpec, Error> {
    let mut main = roster::spec_of("main", kind, builder.schema.as_ref()).map_err(Error::Config)?;
    if let Some(earlier) = past.and_then(State::main_agent) {
        let schema = main.schema.take().or(earlier.schema.clone());
        if builder.agent_type.is_none() {
            main = earlier.clone();
        }
        main.schema = schema;
    }
    main.thinking = builder.thinking.or(main.thinking);
    Ok(main)
}

pub(super) fn budget(
    mut budget: Budget,
    model: &ModelInfo,
    past: Option<&State>,
) -> Result<Budget, Error> {
    budget.turns = budget.turns.filter(|&turns| turns > 0);
    let unknown = match past.map(|past| past.usage().cost_usd) {
        _ if budget.usd.is_none() => return Ok(budget),
        _ if model.price.is_none() => {
            format!("the price of {} is unknown. Give its `cost` in models.json", model.id)
        }
        Some(None) => "the session's cost so far is unknown. Start a new one".to_owned(),
        _ => return Ok(budget),
    };
    Err(Error::Config(format!(
        "a budget in dollars cannot be kept, as {unknown}, or use a budget in tokens"
    )))
}

/// The main agent's type. With none named, it has nothing of its own.
pub(super) fn kind(
    builder: &Builder,
    folders: &AgentFolders,
    warnings: &mut Vec<String>,
) -> Result<AgentType, Error> {
    AgentFolders::check(&builder.agents_dirs).map_err(Error::Config)?;
    let types = folders.load();
    warnings.extend(types.skipped.iter().map(|(_, warning)| warning.clone()));
    let Some(name) = &builder.agent_type else {
        let mut plain = AgentType::default();
        plain.name = AgentSpec::DEFAULT_TYPE.to_owned();
        return Ok(plain);
    };
    types.named(name).cloned().map_err(Error::Config)
}

pub(super) fn choose_models(
    builder: &Builder,
    files: ModelFiles<ModelsFile>,
    settings: &Settings,
    kind: &AgentType,
    warnings: &mut Vec<String>,
) -> Result<Models, Error> {
    let catalog = models::catalog(files, &builder.environment);
    let in_settings = if settings.model.is_some() { "`model` in settings.json: " } else { "" };
    let usual = || {
        catalog.choose(settings.model.as_deref()).map_err(|error| format!("{in_settings}{error}"))
    };
    let main = match (&builder.model, kind.model.as_deref().filter(|_| kind.source.is_some())) {
        (Some(ModelChoice::Given(model)), _) => Ok(model.clone()),
        (Some(ModelChoice::Named(name)), _) => {
            catalog.choose(Some(name)).map_err(|error| error.to_string())
        }
        (None, None) => usual(),
        (None, Some(query)) => {
            let usual = usual();
            let provider = usual.as_ref().ok().map(|model| model.info().provider().to_owned());
            catalog.find(query, provider.as_deref()).or_else(|_| {
                usual.inspect(|model| warnings.push(models::no_model(query, &model.info().id)))
            })
        }
    };
    Ok(Models::new(catalog, main.map_err(Error::Model)?))
}
