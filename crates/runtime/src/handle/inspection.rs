//! What clients can look up about a session: its context, its rules and its MCP servers.

use posse_agent::{ContextUse, Kits};
use posse_core::AgentId;
use posse_protocol::{Context, ListedRule, RuleOrigin, ServerInfo};

use crate::undo::refusal;
use crate::{Error, Posse};

/// No rule can say this, as it leaves out the folders whose files decide what runs later.
const ALL_EDITS: &str = "all edits";

impl Posse {
    pub(crate) async fn context(&self) -> Result<Context, Error> {
        let history = self.registry.recent_history().await?;
        let spec = self.registry.look(|state| state.main_agent().cloned()).await?;
        let spec = spec.ok_or_else(|| refusal("the session has not begun"))?;
        let kit = self.session.agent_factory.kit(AgentId::MAIN, &spec, None);
        let kit = kit.map_err(Error::Model)?;
        let ContextUse { tokens, parts } = ContextUse::of(&kit, &history);
        Ok(Context { tokens, window: kit.model.info().context_window, parts })
    }

    /// The deny rules, and then the allow rules.
    pub(crate) fn rules(&self) -> Result<Vec<ListedRule>, Error> {
        let session = &self.session;
        let saved = match &session.home {
            Some(home) => posse_config::load_project_rules(home, self.workspace()),
            None => Ok(Vec::new()),
        };
        let saved = saved.map_err(Error::config)?;
        let denying = session
            .gate
            .deny_rules()
            .iter()
            .map(|rule| ListedRule { text: rule.to_string(), origin: RuleOrigin::Deny });
        let allowing = session.gate.allow_rules().into_iter().map(|rule| {
            let text = rule.to_string();
            let origin = if saved.contains(&text) {
                RuleOrigin::Project
            } else if session.settings.permissions.allow.contains(&text) {
                RuleOrigin::Settings
            } else {
                RuleOrigin::Session
            };
            ListedRule { text, origin }
        });
        let all_edits = ListedRule { text: ALL_EDITS.to_owned(), origin: RuleOrigin::Session };
        let all_edits = session.gate.allows_edits().then_some(all_edits);
        Ok(denying.chain(allowing).chain(all_edits).collect())
    }

    /// Removes an allow rule from this run, and from those that are saved for the project.
    pub(crate) fn remove_rule(&self, text: &str) -> Result<(), Error> {
        if text == ALL_EDITS {
            self.session.gate.set_allows_edits(false);
            return Ok(());
        }
        let rule = text.parse().map_err(Error::config)?;
        if !self.session.gate.remove_allow_rule(&rule) {
            return Err(refusal(&format!("there is no allow rule {text}")));
        }
        let Some(home) = &self.session.home else { return Ok(()) };
        posse_config::remove_project_rule(home, self.workspace(), text).map_err(Error::config)
    }

    pub(crate) async fn servers(&self) -> Result<Vec<ServerInfo>, Error> {
        self.start_servers().await?;
        let listings = self.session.agent_factory.servers.listings().into_iter();
        Ok(listings.map(|(name, tools)| ServerInfo { name, tools }).collect())
    }

    /// Starts the MCP servers if they are not running yet, and waits a moment for them.
    pub(super) async fn start_servers(&self) -> Result<(), Error> {
        let session = self.session.clone();
        let started = self.on_runtime(async move {
            let warnings = session.live_warnings.clone();
            session.agent_factory.servers.start(move |message| warnings.tell(&message)).await;
        });
        Ok(started.await?)
    }
}
