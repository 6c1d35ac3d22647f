//! Finds a model by its name, and makes it from the presets and the user's files.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use posse_core::{Model, Price, text};
use reqwest::Url;

use crate::chat::ChatCompletions;
use crate::endpoint::{self, Credentials};
use crate::environment::Environment;
use crate::file::{Api, Compat, ModelEntry, Provider};
use crate::matching::{self, Candidate};
use crate::messages::Messages;
use crate::protocol::{Protocol, ProtocolModel};
use crate::remote::Remote;
use crate::responses::Responses;
use crate::secret::{Secret, UnsetVariable};
use crate::{CatalogError, ModelsFile, presets};

type ModelResult = Result<Arc<dyn Model>, CatalogError>;

/// One row of the list of models.
#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    /// `provider/id`.
    pub id: String,
    /// The model's context window in tokens, if known.
    pub context_window: Option<u64>,
    /// The model's prices, if known.
    pub price: Option<Price>,
    /// Whether the model takes a thinking level.
    pub thinks: bool,
    /// Whether the model takes images.
    pub takes_images: bool,
    /// Why the model cannot be used now, such as a missing key. `None` if it can be used.
    pub obstacle: Option<CatalogError>,
}

/// The models that can be named: the models of the presets, overlaid with each `models.json`.
/// Nothing here makes a request or runs a command.
pub struct Catalog {
    providers: BTreeMap<String, Provider>,
    /// The full ids of the models in the highest-priority file that lists any.
    listed: Vec<String>,
    /// Each preset's address and dialect. A provider of another name with the same address gets the
    /// same dialect.
    dialects: Vec<(String, Compat)>,
    saved_keys: BTreeMap<String, String>,
    environment: Arc<Environment>,
    /// Each model is made once, so that it warns once however many agents use it.
    built_models: Mutex<HashMap<String, Arc<dyn Model>>>,
}

impl Catalog {
    /// `files` come lowest priority first, `saved_keys` are by provider, and `env` reads a variable
    /// of the environment.
    pub fn new(
        files: Vec<ModelsFile>,
        saved_keys: BTreeMap<String, String>,
        env: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self::extended(ModelsFile::default(), files, saved_keys, env)
    }

    /// Like [`Catalog::new`], but also adds to the presets the models that
    /// [`refresh`](crate::refresh()) downloaded.
    pub fn extended(
        mut refreshed: ModelsFile,
        files: Vec<ModelsFile>,
        saved_keys: BTreeMap<String, String>,
        env: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        let mut providers = presets::file().providers;
        for (name, preset) in &mut providers {
            preset.extend(refreshed.providers.remove(name).unwrap_or_default());
        }
        let dialect = |preset: &Provider| Some((preset.base_url.clone()?, preset.compat.clone()));
        let dialects = providers.values().filter_map(dialect).collect();
        let environment = Arc::new(Environment::new(env));
        for (name, preset) in &mut providers {
            if let Some((_, address)) = presets::address_from_variable(name, &environment) {
                preset.base_url = Some(address);
            }
        }
        let mut listed = Vec::new();
        for file in files {
            let ids: Vec<_> = file.providers.iter().flat_map(candidates).collect();
            if !ids.is_empty() {
                listed = ids.iter().map(Candidate::full_id).collect();
            }
            for (name, provider) in file.providers {
                providers.entry(name).or_default().overlay(provider);
            }
        }
        Self {
            providers,
            listed,
            dialects,
            saved_keys,
            environment,
            built_models: Mutex::default(),
        }
    }

    /// The model for a session: the one `named`, else the only one in `models.json`, else the
    /// default of the first preset that has a key.
    ///
    /// # Errors
    ///
    /// [`CatalogError::NoModel`] or [`CatalogError::SeveralModels`] if nothing decides the choice,
    /// and otherwise the errors of [`Catalog::find`].
    pub fn choose(&self, named: Option<&str>) -> ModelResult {
        if let Some(query) = named.filter(|query| !query.trim().is_empty()) {
            return self.find(query, None);
        }
        if let [only] = self.listed.as_slice() {
            return self.find(only, None);
        }
        let mut variables = Vec::new();
        for (name, _) in presets::KEY_VARIABLES {
            match self.model(name, &self.providers[*name].models[0].id) {
                Err(CatalogError::MissingVariable { variable, .. }) => variables.push(variable),
                found => return found,
            }
        }
        if self.listed.is_empty() {
            return Err(CatalogError::NoModel { variables });
        }
        Err(CatalogError::SeveralModels { models: self.listed.clone() })
    }

    /// The model `provider/id`, or else the usable model that fits `query` best. Among models that
    /// fit equally well, a model of `parent_provider` wins.
    ///
    /// # Errors
    ///
    /// If it is clear which model is meant, the error says why that model cannot be used, such as
    /// [`CatalogError::MissingVariable`]. Otherwise it is [`CatalogError::NoMatch`].
    pub fn find(&self, query: &str, parent_provider: Option<&str>) -> ModelResult {
        let query = query.trim();
        let all = self.candidates();
        let make = |candidate: &Candidate<'_>| self.model(candidate.provider, candidate.id);

        if let Some(listed) = all.iter().find(|candidate| candidate.full_id() == query) {
            return make(listed);
        }
        if let Some(listed) = all.iter().find(|c| c.full_id().eq_ignore_ascii_case(query)) {
            return make(listed);
        }
        let ranked = matching::ranked(&all, query, parent_provider);
        if let Some((provider, id)) = self.split(query) {
            // `openai/gpt-oss-120b` is also the whole of an id at another provider.
            let mut elsewhere = ranked.iter().filter(|c| c.id.eq_ignore_ascii_case(query));
            let found = self.model(provider, id);
            return found.or_else(|error| elsewhere.find_map(|c| make(c).ok()).ok_or(error));
        }
        if let Some(model) = ranked.iter().find_map(|candidate| make(candidate).ok()) {
            return Ok(model);
        }
        let alike = matching::by_similarity(&all, query);
        let usable = alike.iter().filter(|candidate| make(candidate).is_ok());
        let near: Vec<_> = usable.take(5).map(Candidate::full_id).collect();
        match ranked.first() {
            // If it is clear which model was meant, report why that model cannot be used.
            Some(meant) if near.is_empty() || meant.id.eq_ignore_ascii_case(query) => make(meant),
            _ => Err(CatalogError::NoMatch { query: text::one_line(query, 100), near }),
        }
    }

    /// The usable model of `provider` that fits `query` best.
    pub fn find_at(&self, provider: &str, query: &str) -> Option<Arc<dyn Model>> {
        let own = self.providers.get_key_value(provider).map(candidates)?;
        matching::ranked(&own, query, None).iter().find_map(|c| self.model(c.provider, c.id).ok())
    }

    /// The usable model of `provider` with the lowest known prices. A hosted model that is free is
    /// passed over, as its provider may keep what it is sent.
    pub fn cheapest(&self, provider: &str) -> Option<Arc<dyn Model>> {
        if provider == presets::AZURE {
            return None;
        }
        let is_hosted = !presets::key_variables(provider).is_empty();
        let mut cheapest: Option<(f64, Arc<dyn Model>)> = None;
        for entry in &self.providers.get(provider)?.models {
            if matching::is_free_variant(&entry.id) {
                continue;
            }
            let Ok(model) = self.model(provider, &entry.id) else { continue };
            let Some(price) = model.info().price else { continue };
            let total = price.input + price.output;
            if is_hosted && total <= 0.0 {
                continue;
            }
            if cheapest.as_ref().is_none_or(|(lowest, _)| total.total_cmp(lowest).is_lt()) {
                cheapest = Some((total, model));
            }
        }
        cheapest.map(|(_, model)| model)
    }

    /// Every model that is known by name, whether or not it can be used now.
    pub fn list(&self) -> Vec<Listing> {
        let listing = |candidate: &Candidate<'_>| {
            let entry = self.entry(candidate.provider, candidate.id);
            Listing {
                id: candidate.full_id(),
                context_window: entry.context_window.map(u64::from),
                price: entry.cost.price(),
                thinks: entry.reasoning == Some(true),
                takes_images: entry.takes_images(),
                obstacle: self.model(candidate.provider, candidate.id).err(),
            }
        };
        self.candidates().iter().map(listing).collect()
    }

    /// The providers that a key can be saved for: the hosted presets, then all others.
    pub fn providers(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.providers.keys().map(String::as_str).collect();
        let place =
            |name: &str| presets::KEY_VARIABLES.iter().position(|(keyed, _)| *keyed == name);
        names.sort_by_key(|name| place(name).unwrap_or(usize::MAX));
        names
    }

    /// Names the source of a key that takes priority over the saved key of `provider`, such as a
    /// variable. `None` if no key does.
    pub fn key_in_front(&self, provider: &str) -> Option<String> {
        self.providers.get(provider)?;
        let key = self.key(provider).ok()??;
        (!key.is_saved()).then(|| key.origin().to_owned())
    }

    /// Every listed model. The user's own providers come first, then the presets in their order.
    fn candidates(&self) -> Vec<Candidate<'_>> {
        let mut all: Vec<_> = self.providers.iter().flat_map(candidates).collect();
        all.sort_by_key(|c| {
            presets::KEY_VARIABLES.iter().position(|(name, _)| *name == c.provider)
        });
        all
    }

    /// The provider and the id, if `query` starts with a provider's name.
    fn split<'a>(&'a self, query: &'a str) -> Option<(&'a str, &'a str)> {
        let (provider, id) = query.split_once('/').filter(|(_, id)| !id.is_empty())?;
        let known = self.providers.keys().find(|name| name.eq_ignore_ascii_case(provider))?;
        Some((if self.providers.contains_key(provider) { provider } else { known }, id))
    }

    /// The model `provider/id`, which is made on first use.
    fn model(&self, provider: &str, id: &str) -> ModelResult {
        let full_id = format!("{provider}/{id}");
        let mut built_models = self.built_models.lock();
        if let Some(model) = built_models.get(&full_id) {
            return Ok(model.clone());
        }
        let entry = self.entry(provider, id);
        let Some(api) = entry.known_api() else {
            let api = entry.api.unwrap_or_default();
            return Err(CatalogError::UnsupportedApi { model: full_id, api });
        };
        let model = match api {
            Api::ChatCompletions => self.build::<ChatCompletions>(provider, entry, &full_id)?,
            Api::Messages => self.build::<Messages>(provider, entry, &full_id)?,
            Api::Responses => self.build::<Responses>(provider, entry, &full_id)?,
        };
        built_models.insert(full_id, model.clone());
        Ok(model)
    }

    /// Makes a model that speaks the protocol `P`, if its key and its address are in order.
    fn build<P: Protocol>(&self, provider: &str, entry: ModelEntry, full_id: &str) -> ModelResult {
        let key = self.key(provider).map_err(|unset| unset.error(full_id))?;
        self.check_address(provider, &entry, full_id)?;
        let credentials = Credentials { key, scheme: P::auth_scheme(&self.providers[provider]) };
        let remote = Remote::new(provider, entry, credentials, self.environment.clone())?;
        Ok(Arc::new(ProtocolModel::<P>::new(remote)))
    }

    /// Checks an address that comes from a variable, so that the error names the variable and not
    /// `models.json`.
    fn check_address(
        &self,
        provider: &str,
        entry: &ModelEntry,
        model: &str,
    ) -> Result<(), CatalogError> {
        let model = model.to_owned();
        match (&entry.base_url, presets::address_from_variable(provider, &self.environment)) {
            (None, _) if provider == presets::AZURE => Err(CatalogError::MissingVariable {
                model,
                variable: presets::AZURE_ENDPOINT.into(),
            }),
            (Some(used), Some((variable, address)))
                if *used == address && endpoint::web_address(used).is_none() =>
            {
                Err(CatalogError::BadAddress { model, variable: variable.into() })
            }
            _ => Ok(()),
        }
    }

    /// All settings of one model. A model at a preset's address inherits that preset's dialect.
    fn entry(&self, provider: &str, id: &str) -> ModelEntry {
        let mut entry = self.providers[provider].entry(id);
        let origin = |url: &str| Some(Url::parse(url).ok()?.origin());
        let own =
            entry.base_url.as_deref().filter(|url| url.starts_with("https:")).and_then(origin);
        let preset = own.and_then(|own| {
            self.dialects.iter().find(|(url, _)| origin(url).is_some_and(|known| known == own))
        });
        if let Some((_, dialect)) = preset {
            let own = std::mem::replace(&mut entry.compat, dialect.clone());
            entry.compat.overlay(own);
        }
        entry
    }

    /// The provider's key: its `apiKey`, or else the preset's variable. If that gives no key, the
    /// saved key is used. `None` if the provider needs no key.
    fn key(&self, provider: &str) -> Result<Option<Secret>, UnsetVariable> {
        let variables = presets::key_variables(provider);
        let from_variable = |name: &&str| Secret::variable(name, &self.environment);
        let named = match self.providers[provider].api_key.as_deref().map(str::trim) {
            Some(text) if !text.is_empty() => Some(Secret::parse(text, &self.environment)),
            // This takes the first variable that is set, or else the error for the first variable.
            _ => variables.iter().map(from_variable).min_by_key(Result::is_err),
        };
        match (named, self.saved_keys.get(provider).filter(|key| !key.trim().is_empty())) {
            (None | Some(Err(_)), Some(saved)) => Ok(Some(Secret::saved(saved))),
            (named, _) => named.transpose(),
        }
    }
}

fn candidates<'a>((provider, entry): (&'a String, &'a Provider)) -> Vec<Candidate<'a>> {
    let candidate = |model: &'a ModelEntry| Candidate {
        provider,
        id: &model.id,
        name: model.name.as_deref().unwrap_or_default(),
    };
    entry.models.iter().map(candidate).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_presets_server_keeps_its_dialect_under_another_name() {
        let file = serde_json::from_value(json!({"providers": {
            "work": {"baseUrl": "https://api.mistral.ai/v1/", "compat": {"supportsUsageInStreaming": true}},
            "lab": {"baseUrl": "https://lab.invalid/v1"},
        }}));
        let catalog = Catalog::new(vec![file.unwrap()], BTreeMap::new(), |_| None);
        let work = catalog.entry("work", "m").compat;
        assert_eq!(work.requires_mistral_tool_ids, Some(true));
        assert_eq!(work.supports_usage_in_streaming, Some(true));
        assert_eq!(catalog.entry("lab", "m").compat.requires_mistral_tool_ids, None);
    }
}
