//! The models that stand in for one that is down.

use std::sync::Arc;

use posse_config::Settings;
use posse_core::Model;

use crate::builder::ModelChoice;
use crate::models::Models;
use crate::{Builder, Error};

/// Those that were given for this run must work. Of those from an earlier run or from the
/// settings, one that does not is left out with a warning.
pub(super) fn choose(
    builder: &Builder,
    settings: &Settings,
    models: &Models,
    warnings: &mut Vec<String>,
) -> Result<Vec<Arc<dyn Model>>, Error> {
    let within_budget = |model: Arc<dyn Model>| match model.info() {
        info if info.price.is_none() && builder.budget.usd.is_some() => Err(format!(
            "a budget in dollars cannot be kept, as the price of {} is unknown. Give its `cost` \
             in models.json",
            info.id
        )),
        _ => Ok(model),
    };
    let mut chosen = Vec::new();
    for choice in &builder.fallbacks {
        let model = match choice {
            ModelChoice::Given(model) => Ok(model.clone()),
            ModelChoice::Named(name) => models.find(name),
        };
        let model = model.and_then(within_budget);
        chosen.push(model.map_err(|cause| Error::Model(format!("a fallback: {cause}")))?);
    }
    let standing = match &builder.earlier_fallbacks[..] {
        _ if !chosen.is_empty() => &[],
        [] => settings.fallback_models.as_deref().unwrap_or_default(),
        earlier => earlier,
    };
    for name in standing {
        match models.find(name).and_then(within_budget) {
            Ok(model) => chosen.push(model),
            Err(cause) => warnings.push(format!("a fallback is left out: {cause}")),
        }
    }
    let mut seen = std::collections::HashSet::new();
    chosen.retain(|model| seen.insert(model.info().id.clone()));
    Ok(chosen)
}
