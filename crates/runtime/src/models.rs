use std::sync::Arc;

use posse_config::AgentType;
use posse_core::{Model, text};
use posse_providers::Catalog;

/// The session's model, and the others that its agents may name.
pub(crate) struct Models {
    pub catalog: Catalog,
    pub main: Arc<dyn Model>,
}

impl Models {
    pub fn find(&self, query: &str) -> Result<Arc<dyn Model>, String> {
        // A host's own model is in no catalog.
        if query == self.main.info().id || query.eq_ignore_ascii_case("inherit") {
            return Ok(self.main.clone());
        }
        self.catalog.find(query, Some(self.main.info().provider())).map_err(|e| e.to_string())
    }

    /// The model that `kind` names. If there is none such, a note says so.
    pub fn of_type(&self, kind: &AgentType, notes: &mut Vec<String>) -> Option<Arc<dyn Model>> {
        let (query, main) = (kind.model.as_deref()?, self.main.info());
        // A built-in type must not send the user's code to a provider that they did not choose.
        if kind.source.is_none() {
            return self.catalog.find_at(main.provider(), query);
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
