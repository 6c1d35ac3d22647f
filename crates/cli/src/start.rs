//! Builds the session of a command that runs agents.

use posse::{AgentId, Budget, Builder, Mode, Posse};
use posse_core::AgentKind;

use crate::arguments::SessionFlags;
use crate::output::{self, RunCommand};
use crate::workers;

pub fn build(builder: Builder) -> Result<Posse, String> {
    builder.build().map_err(|error| match error {
        posse::Error::Model(cause) => format!("{cause}\nFor a tour with no key: posse demo"),
        other => other.to_string(),
    })
}

/// The command that began a session which has been resumed, and its map or workflow if it has one.
pub fn origin_of_session(posse: &Posse) -> (RunCommand, Option<AgentId>) {
    let state = posse.resumed_from();
    let map = state.and_then(|state| state.session_map());
    let command = match state.zip(map).map(|(state, map)| state.kind(map)) {
        Some(AgentKind::Workflow) => RunCommand::Workflow,
        Some(_) => RunCommand::Map,
        None => RunCommand::Exec,
    };
    (command, map)
}

/// The map or the workflow that `command` is to go on with, in a session that has been resumed.
pub fn work_of_session(posse: &Posse, command: RunCommand) -> Result<AgentId, String> {
    let (origin, work) = origin_of_session(posse);
    let Some(work) = work.filter(|_| origin == command) else {
        let id = posse.session_id();
        let kind = command.noun();
        let name = origin.name();
        return Err(format!(
            "the session {id} is no {kind}; `posse {name} --resume {id}` goes on with it, and `posse sessions` lists the others"
        ));
    };
    // With fewer permissions, every agent that is left would be spent on refused calls.
    match posse.lapsed_flags() {
        Some(flags) => Err(format!("give {flags} again, or name another mode")),
        None => Ok(work),
    }
}

impl SessionFlags {
    pub fn builder(self) -> Builder {
        let mut budget = Budget::default();
        budget.turns = self.max_turns;
        budget.tokens = self.token_budget;
        budget.usd = self.budget;
        budget.time_ms = self.timeout.map(|time| time.as_millis().try_into().unwrap_or(u64::MAX));
        let mut builder =
            Posse::builder().user_files().watchdogs().on_warning(output::warn).budget(budget);
        let timeout = self.worker_timeout;
        builder = builder.workers(self.workers, move |request| workers::connect(request, timeout));
        if let Some(folder) = self.workspace {
            builder = builder.workspace(folder);
        }
        if let Some(id) = self.session_id {
            builder = builder.session_id(id);
        }
        if let Some(model) = self.model.filter(|name| !name.trim().is_empty()) {
            builder = builder.model_named(model);
        }
        let fallbacks = self.fallback.into_iter().filter(|name| !name.trim().is_empty());
        builder = fallbacks.fold(builder, Builder::fallback_named);
        if let Some(wait) = self.wait {
            builder = builder.wait(wait);
        }
        if let Some(level) = self.thinking {
            builder = builder.thinking(level);
        }
        if let Some(mode) = self.mode.or(self.bypass.then_some(Mode::Bypass)) {
            builder = builder.mode(mode);
        }
        if self.trust {
            builder = builder.trust_project();
        }
        if let Some(name) = self.agent {
            builder = builder.agent_type(name);
        }
        if let Some(toolset) = self.toolset {
            builder = builder.toolset(toolset);
        }
        builder = self.agents_dir.into_iter().fold(builder, Builder::agents_dir);
        builder = self.allow.into_iter().fold(builder, Builder::allow);
        self.deny.into_iter().fold(builder, Builder::deny)
    }
}
