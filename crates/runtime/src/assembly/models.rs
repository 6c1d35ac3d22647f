//! Looks up the models that a run's settings name, and checks that its budget can be kept.

use std::collections::HashSet;
use std::sync::Arc;

use posse_core::{Budget, Model, ModelInfo};
use posse_providers::Catalog;
use posse_registry::State;

use super::precedence::{Fallbacks, MainModel};
use crate::error::Error;
use crate::models::{Models, no_model};
use crate::options::ModelChoice;

pub(super) fn find_main(
    MainModel { chosen, of_type, in_settings }: &MainModel,
    catalog: &Catalog,
    warnings: &mut Vec<String>,
) -> Result<Arc<dyn Model>, Error> {
    match chosen {
        Some(ModelChoice::Given(model)) => return Ok(model.clone()),
        Some(ModelChoice::Named(name)) => {
            return catalog.choose(Some(name)).map_err(|error| Error::Model(error.to_string()));
        }
        None => {}
    }
    let source = if in_settings.is_some() { "`model` in settings.json: " } else { "" };
    let usual = catalog.choose(in_settings.as_deref());
    let usual = usual.map_err(|error| Error::Model(format!("{source}{error}")));
    let Some(query) = of_type else { return usual };
    let provider = usual.as_ref().ok().map(|model| model.info().provider());
    if let Ok(model) = catalog.find(query, provider) {
        return Ok(model);
    }
    let usual = usual?;
    warnings.push(no_model(query, &usual.info().id));
    Ok(usual)
}

pub(super) fn find_fallbacks(
    fallbacks: &Fallbacks,
    models: &Models,
    budget: Budget,
    warnings: &mut Vec<String>,
) -> Result<Vec<Arc<dyn Model>>, Error> {
    let within_budget = |model: Arc<dyn Model>| {
        if budget.usd.is_some() && model.info().price.is_none() {
            return Err(format!("{NO_DOLLAR_BUDGET}, as {}", unknown_price(model.info())));
        }
        Ok(model)
    };
    let mut found = Vec::new();
    match fallbacks {
        Fallbacks::Given(choices) => {
            for choice in choices {
                let model = match choice {
                    ModelChoice::Given(model) => Ok(model.clone()),
                    ModelChoice::Named(name) => models.find(name),
                };
                let model = model.and_then(within_budget);
                found.push(model.map_err(|cause| Error::Model(format!("a fallback: {cause}")))?);
            }
        }
        Fallbacks::Saved(names) => {
            for name in names {
                match models.find(name).and_then(within_budget) {
                    Ok(model) => found.push(model),
                    Err(cause) => warnings.push(format!("a fallback is left out: {cause}")),
                }
            }
        }
    }
    let mut seen = HashSet::new();
    found.retain(|model| seen.insert(model.info().id.clone()));
    Ok(found)
}

/// A budget in dollars needs the main model's price, and the cost of a resumed session so far.
pub(super) fn check_budget(
    budget: Budget,
    model: &ModelInfo,
    earlier: Option<&State>,
) -> Result<(), Error> {
    if budget.usd.is_none() {
        return Ok(());
    }
    let cause = if model.price.is_none() {
        unknown_price(model)
    } else if earlier.is_some_and(|state| state.usage().cost_usd.is_none()) {
        "the session's cost so far is unknown. Start a new one".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::Config(format!("{NO_DOLLAR_BUDGET}, as {cause}, or use a budget in tokens")))
}

const NO_DOLLAR_BUDGET: &str = "a budget in dollars cannot be kept";

fn unknown_price(model: &ModelInfo) -> String {
    format!("the price of {} is unknown. Give its `cost` in models.json", model.id)
}
