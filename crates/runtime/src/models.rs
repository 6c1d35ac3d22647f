use std::sync::Arc;

use parking_lot::RwLock;
use posse_config::{AgentType, ConfigError, Home, ModelFiles};
use posse_core::{Model, text};
use posse_providers::{Catalog, ModelsFile};

use crate::environment::Environment;

/// The session's model, and the others that its agents may name.
pub(crate) struct Models(RwLock<(Arc<Catalog>, Arc<dyn Model>)>);

pub(crate) fn catalog(files: ModelFiles<ModelsFile>, environment: &Environment) -> Catalog {
    let environment = environment.clone();
    let variable = move |name: &str| environment.get(name)?.into_string().ok();
    Catalog::extended(files.refreshed, files.files, files.keys, variable)
}

/// The catalog of the files in `home` as they are now, for what runs no agent.
pub fn user_catalog(home: &Home, warnings: &mut Vec<String>) -> Result<Catalog, ConfigError> {
    Ok(catalog(ModelFiles::load(home, warnings)?, &Environment::OfProcess))
}

impl Models {
    pub fn new(catalog: Catalog, main: Arc<dyn Model>) -> Self {
        Self(RwLock::new((Arc::new(catalog), main)))
    }

    pub fn replace(&self, catalog: Catalog, main: Arc<dyn Model>) {
        *self.0.write() = (Arc::new(catalog), main);
    }

    fn both(&self) -> (Arc<Catalog>, Arc<dyn Model>) {
        self.0.read().clone()
    }

    pub fn main(&self) -> Arc<dyn Model> {
        self.both().1
    }

    /// The cheapest usable model of the main one's provider.
    #[cfg_attr(not(feature = "window"), expect(dead_code, reason = "only a goal needs it"))]
    pub fn cheapest(&self) -> Arc<dyn Model> {
        let (catalog, main) = self.both();
        catalog.cheapest(main.info().provider()).unwrap_or(main)
    }

    pub fn find(&self, query: &str) -> Result<Arc<dyn Model>, String> {
        let (catalog, main) = self.both();
        // A host's own model is in no catalog.
        if query == main.info().id || query.eq_ignore_ascii_case("inherit") {
            return Ok(main);
        }
        catalog.find(query, Some(main.info().provider())).map_err(|e| e.to_string())
    }

    /// The model that `kind` names. If there is none such, a note says so.
    pub fn of_type(&self, kind: &AgentType, notes: &mut Vec<String>) -> Option<Arc<dyn Model>> {
        let (query, (catalog, main)) = (kind.model.as_deref()?, self.both());
        let main = main.info();
        // A built-in type must not send the user's code to a provider that they did not choose.
        if kind.source.is_none() {
            return catalog.find_at(main.provider(), query);
        }
        let found = self.find(query).ok();
        notes.extend(found.is_none().then(|| no_model(query, &main.id)));
        found
    }
}

pub(crate) fn no_model(query: &str, instead: &str) -> String {
    format!(
        "No usable model matches its type's `{}`, so it runs on {instead}.",
        text::one_line(query, 100)
    )
}
