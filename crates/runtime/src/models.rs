use std::sync::Arc;

use parking_lot::RwLock;
use posse_config::{AgentType, ConfigError, Home, ModelFiles};
use posse_core::{Model, text};
use posse_providers::{Catalog, ModelsFile};

use crate::environment::Environment;

/// The session's model, and the others that its agents may name.
pub(crate) struct Models(RwLock<CurrentModels>);

#[derive(Clone)]
struct CurrentModels {
    catalog: Arc<Catalog>,
    main: Arc<dyn Model>,
}

pub(crate) fn catalog(files: ModelFiles<ModelsFile>, environment: &Environment) -> Catalog {
    let environment = environment.clone();
    let variable = move |name: &str| environment.get(name)?.into_string().ok();
    Catalog::extended(files.refreshed, files.files, files.keys, variable)
}

/// Reads the catalog from the files in `home`, for commands that run no agent.
pub fn user_catalog(home: &Home, warnings: &mut Vec<String>) -> Result<Catalog, ConfigError> {
    Ok(catalog(ModelFiles::load(home, warnings)?, &Environment::OfProcess))
}

impl Models {
    pub fn new(catalog: Catalog, main: Arc<dyn Model>) -> Self {
        Self(RwLock::new(CurrentModels { catalog: Arc::new(catalog), main }))
    }

    pub fn replace(&self, catalog: Catalog, main: Arc<dyn Model>) {
        *self.0.write() = CurrentModels { catalog: Arc::new(catalog), main };
    }

    fn current(&self) -> CurrentModels {
        self.0.read().clone()
    }

    pub fn main(&self) -> Arc<dyn Model> {
        self.current().main
    }

    /// The cheapest usable model of the main one's provider.
    #[cfg_attr(not(feature = "window"), expect(dead_code, reason = "only a goal needs it"))]
    pub fn cheapest(&self) -> Arc<dyn Model> {
        let CurrentModels { catalog, main } = self.current();
        catalog.cheapest(main.info().provider()).unwrap_or(main)
    }

    pub fn find(&self, query: &str) -> Result<Arc<dyn Model>, String> {
        let CurrentModels { catalog, main } = self.current();
        // A host's own model is in no catalog.
        if query == main.info().id || query.eq_ignore_ascii_case("inherit") {
            return Ok(main);
        }
        catalog.find(query, Some(main.info().provider())).map_err(|e| e.to_string())
    }

    /// Finds the model that `agent_type` names. If no usable model matches, it adds a note.
    pub fn of_type(
        &self,
        agent_type: &AgentType,
        notes: &mut Vec<String>,
    ) -> Option<Arc<dyn Model>> {
        let query = agent_type.model.as_deref()?;
        let CurrentModels { catalog, main } = self.current();
        let main = main.info();
        // A built-in type must not send the user's code to a provider that they did not choose.
        if agent_type.source.is_none() {
            return catalog.find_at(main.provider(), query);
        }
        let found = self.find(query).ok();
        if found.is_none() {
            notes.push(no_model(query, &main.id));
        }
        found
    }
}

pub(crate) fn no_model(query: &str, instead: &str) -> String {
    format!(
        "No usable model matches its type's `{}`, so it runs on {instead}.",
        text::one_line(query, 100)
    )
}
