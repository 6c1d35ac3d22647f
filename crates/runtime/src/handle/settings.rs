//! What a host can read and change while a session runs.

use posse_config::ModelFiles;
use posse_core::{Budget, Limits, ModelInfo, Thinking};
use posse_gate::Mode;

use crate::past::Setup;
use crate::{Error, Posse, models};

impl Posse {
    /// The main agent's model.
    pub fn model(&self) -> ModelInfo {
        self.session.roster.models.main().info().clone()
    }

    /// Changes the model, by its name, from each agent's next task on. Keys and `models.json` are
    /// read again first.
    ///
    /// # Errors
    ///
    /// It fails if the model files cannot be read, if no usable model matches `name`, or if there
    /// is a budget in dollars and the model's price is unknown.
    pub async fn set_model(&self, name: &str) -> Result<(), Error> {
        let session = &self.session;
        let files = session.home.as_ref().map(|home| ModelFiles::load(home, &mut Vec::new()));
        let files = files.transpose().map_err(Error::config)?.unwrap_or_default();
        let catalog = models::catalog(files, &session.environment);
        let found = catalog.find(name, Some(self.model().provider()));
        let model = found.map_err(|error| Error::Model(error.to_string()))?;
        let id = model.info().id.clone();
        if session.budget.usd.is_some() && model.info().price.is_none() {
            return Err(Error::Model(format!(
                "the price of {id} is unknown, and there is a budget"
            )));
        }
        for name in &model.info().key_variables {
            session.processes.hide_variable(name);
        }
        session.roster.models.replace(catalog, model);
        self.record_setup(|setup| setup.model = Some(id)).await
    }

    /// What happens to a call that no rule decides.
    pub fn mode(&self) -> Mode {
        self.session.gate.mode()
    }

    /// Changes the mode at once, for every agent.
    pub async fn set_mode(&self, mode: Mode) -> Result<(), Error> {
        self.record_setup(|setup| setup.mode = Some(mode.to_string())).await?;
        self.session.runner.set_mode(mode);
        Ok(())
    }

    /// Changes how hard models think, from each agent's next task on.
    pub(crate) async fn set_thinking(&self, level: Thinking) -> Result<(), Error> {
        *self.session.agent_factory.chosen_thinking.lock() = Some(level);
        self.record_setup(|setup| setup.thinking = Some(level)).await
    }

    /// Why commands ask even in [`Mode::Auto`], if they do.
    pub fn sandbox_obstacle(&self) -> Option<String> {
        self.session.agent_factory.sandbox_obstacle()
    }

    /// The settings that the session began with.
    #[doc(hidden)]
    pub fn settings(&self) -> &posse_config::Settings {
        &self.session.settings
    }

    /// The flags that allowed a resumed session more than it is allowed now.
    #[doc(hidden)]
    pub fn lapsed_flags(&self) -> Option<&str> {
        self.session.lapsed_flags.as_deref()
    }

    /// The agent types as they are now.
    #[doc(hidden)]
    pub fn agent_types(&self) -> std::sync::Arc<posse_config::AgentTypes> {
        self.session.roster.folders.load()
    }

    /// What all agents may spend together.
    pub fn budget(&self) -> Budget {
        self.session.budget
    }

    /// Changes the limits at once. More slots start queued agents, and fewer stop none.
    pub async fn set_limits(&self, limits: Limits) -> Result<(), Error> {
        Ok(self.registry.set_limits(limits, false).await?)
    }

    async fn record_setup(&self, change: impl FnOnce(&mut Setup)) -> Result<(), Error> {
        let recorded = {
            let mut setup = self.session.setup.lock();
            change(&mut setup);
            self.registry.set_setup(serde_json::json!(*setup))
        };
        Ok(recorded.await?)
    }
}
