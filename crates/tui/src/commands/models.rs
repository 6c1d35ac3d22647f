//! `/model` and `/login`.

use posse_config::{ConfigError, Home};
use posse_providers::Catalog;

use super::{CommandContext, CommandResult};
use crate::dialog::Typing;
use crate::launch::Opening;
use crate::ui::UiMessage;

/// Reads the catalog of models from the files in a home, and adds any warnings to a list.
pub type LoadCatalog = fn(&Home, &mut Vec<String>) -> Result<Catalog, ConfigError>;

const LOCAL: &str = "A model on this machine (Ollama, llama.cpp, LM Studio)";
const BY_NAME: &str = "Another, by its name";

impl CommandContext {
    fn catalog(&self) -> Result<Catalog, ConfigError> {
        (self.load_catalog)(&self.home, &mut Vec::new())
    }

    pub(super) async fn model(&self, argument: &str) -> CommandResult {
        match argument {
            "" => self.pick_model("").await,
            name => self.use_model(name).await,
        }
    }

    /// Offers the usable models whose ids begin with `start`.
    async fn pick_model(&self, start: &str) -> CommandResult {
        let mut models = self.catalog()?.list();
        models.retain(|model| model.obstacle.is_none() && model.id.starts_with(start));
        let options = models.iter().map(|model| match model.price {
            Some(price) => format!("{:40} ${} in, ${} out", model.id, price.input, price.output),
            None => model.id.clone(),
        });
        match self.ui.choose("Model", options.chain([BY_NAME.to_owned()]).collect()).await {
            Some(at) if at < models.len() => self.use_model(&models[at].id).await,
            Some(_) => self.type_model().await,
            None => Ok(()),
        }
    }

    async fn type_model(&self) -> CommandResult {
        let Some(name) = self.ui.line("Its name", Typing::Row("such as ollama/qwen3")).await else {
            return Ok(());
        };
        self.use_model(&name).await
    }

    async fn use_model(&self, name: &str) -> CommandResult {
        let id = match &self.session {
            Some(session) => session.client.set_model(name.to_owned()).await?,
            None => self.catalog()?.find(name, None)?.info().id.clone(),
        };
        self.ui.note(format!("The model is {id}, from the next task on and in new sessions."));
        if self.session.is_none() {
            self.ui.send(UiMessage::Open(Opening::WithModel(id.clone())));
        }
        Ok(posse_config::set_keys(&self.home.settings_file(), [("model", Some(id.into()))])?)
    }

    pub(super) async fn login(&self) -> CommandResult {
        let catalog = self.catalog()?;
        let has_models = |provider: &&str| {
            catalog.list().iter().any(|model| model.id.starts_with(&format!("{provider}/")))
        };
        let providers: Vec<_> = catalog.providers().into_iter().filter(has_models).collect();
        let options = providers.iter().copied().chain([LOCAL]).map(String::from).collect();
        let Some(at) = self.ui.choose("Whose model will you use?", options).await else {
            return Ok(());
        };
        let Some(provider) = providers.get(at) else { return self.type_model().await };
        let title = format!("Paste your key for {provider}");
        let Some(key) = self.ui.line(&title, Typing::Secret).await else { return Ok(()) };
        posse_config::save_key(&self.home, provider, Some(posse_config::check_key(&key)?))?;
        self.ui.note(format!("Saved in {}.", self.home.auth_file().display()));
        if let Some(other) = catalog.key_in_front(provider) {
            self.ui.note(format!("{other} is set, and is used in place of the saved key."));
        }
        let prefix = format!("{provider}/");
        match &self.session {
            // Setting the same model again has the session read the new key.
            Some(session) if session.setup.model.starts_with(&prefix) => {
                session.client.set_model(session.setup.model.clone()).await?;
                Ok(())
            }
            _ => self.pick_model(&prefix).await,
        }
    }
}
