//! Which agent files' hooks apply.

use std::collections::BTreeMap;

use posse_config::hooks::{HookEvent, HookSet};
use posse_config::{AgentType, AgentTypes, Settings};
use posse_core::AgentKind;

/// The hooks of each type, by its name in lower case.
///
/// They are fixed as the session starts, unlike the rest of a type. Hooks run outside the sandbox, so
/// an agent must not get one by writing an agent file.
pub(crate) struct TypeHooks(BTreeMap<String, HookSet>);

impl TypeHooks {
    /// Keeps the user's own hooks, and those of the project that are exactly what the user trusts.
    pub fn fix(types: &AgentTypes, settings: &Settings, trusts_project: bool) -> Self {
        let is_trusted = |agent_type: &AgentType| {
            let seen =
                agent_type.source.as_ref().and_then(|path| settings.trusted_agent_hooks.get(path));
            !agent_type.is_in_project || trusts_project || seen == Some(&agent_type.hooks)
        };
        let kept = types.types.iter().filter(|one| !one.hooks.hooks.is_empty() && is_trusted(one));
        Self(kept.map(|one| (one.name.to_lowercase(), one.hooks.clone())).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &HookSet)> {
        self.0.iter()
    }

    /// Says what an agent of this `kind` does not get of the file of `agent_type`.
    pub fn warnings_for(&self, agent_type: &AgentType, kind: AgentKind) -> Vec<String> {
        let Some(path) = &agent_type.source else { return Vec::new() };
        let mut all = agent_type.warnings.clone();
        let hooks = &agent_type.hooks.hooks;
        match self.0.get(&agent_type.name.to_lowercase()) {
            Some(fixed) if fixed.hooks != *hooks => {
                all.push(
                    "its hooks have changed, and the old ones apply until the next session".into(),
                );
            }
            None if !hooks.is_empty() => all.push(
                "its hooks do not run, because they were not there or not trusted as the session \
                 began. Run `posse trust`, or give --trust"
                    .into(),
            ),
            _ => {}
        }
        for event in [HookEvent::SessionStart, HookEvent::UserPromptSubmit] {
            if kind != AgentKind::Main && hooks.iter().any(|hook| hook.event == event) {
                all.push(format!("its {} hooks run only for the main agent", event.name()));
            }
        }
        all.iter().map(|warning| format!("{}: {warning}", path.display())).collect()
    }
}
