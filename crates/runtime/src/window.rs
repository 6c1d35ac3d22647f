//! The session's terminal and browser tabs.

use std::sync::Arc;

use posse_agent::Traffic;
use posse_config::Settings;
use posse_core::{Control, Processes, Tool, async_trait};
use posse_window::{Decider, Options, find_browser};

use crate::environment::Environment;
use crate::models::Models;

pub(crate) struct Window(Arc<posse_window::Window>);

impl Window {
    /// Only a build without the feature `window` has no tool to give.
    pub fn tool(&self, has_terminals: bool) -> Option<Arc<dyn Tool>> {
        Some(self.0.tool(has_terminals))
    }
}

struct DecisionModel {
    models: Arc<Models>,
    named: Option<String>,
    traffic: Arc<Traffic>,
}

#[async_trait]
impl Decider for DecisionModel {
    async fn decide(
        &self,
        control: &dyn Control,
        system: &str,
        prompt: &str,
    ) -> Result<String, String> {
        let model = self
            .named
            .as_deref()
            .map_or_else(|| Ok(self.models.cheapest()), |name| self.models.find(name))?;
        posse_agent::ask_aside(model, control, &self.traffic, system, prompt).await
    }
}

pub(crate) fn open(
    settings: &Settings,
    environment: &Environment,
    processes: Arc<dyn Processes>,
    models: Arc<Models>,
    traffic: Arc<Traffic>,
    warnings: &mut Vec<String>,
) -> Arc<Window> {
    let has_display = posse_window::has_display(|name| environment.get(name));
    let browser = find_browser(settings.browser.as_deref());
    if settings.browser.is_some()
        && let Err(cause) = &browser
    {
        warnings.push(cause.clone());
    }
    if let Some(name) = &settings.decision_model
        && let Err(cause) = models.find(name)
    {
        warnings.push(format!("`decisionModel` in settings.json: {cause}"));
    }
    let decider =
        Box::new(DecisionModel { models, named: settings.decision_model.clone(), traffic });
    let environment = environment.clone();
    let variable = Arc::new(move |name: &str| environment.get(name)?.into_string().ok());
    let options = Options { processes, browser: browser.ok(), has_display, decider, variable };
    Arc::new(Window(posse_window::Window::new(options)))
}
