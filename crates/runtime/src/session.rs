//! The parts of a running session, and its id.

use std::path::Path;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use posse_agent::TurnLoop;
use posse_config::{Home, Settings};
use posse_core::{Budget, Processes};
use posse_gate::Gate;
use posse_registry::State;

use crate::Error;
use crate::agent_factory::AgentFactory;
use crate::environment::Environment;
use crate::past::Setup;
use crate::questions::Questions;
use crate::roster::TypeRoster;
use crate::warnings::LiveWarnings;

/// A session's parts that its handle reaches without the registry.
pub(crate) struct Session {
    pub id: String,
    pub workspace: Arc<Path>,
    pub roster: Arc<TypeRoster>,
    pub agent_factory: Arc<AgentFactory>,
    pub runner: Arc<TurnLoop>,
    #[cfg_attr(not(feature = "extensions"), expect(dead_code, reason = "only extensions need it"))]
    pub traffic: Arc<posse_agent::Traffic>,
    #[cfg_attr(not(feature = "extensions"), expect(dead_code, reason = "only extensions need it"))]
    pub is_single_task: bool,
    /// The recorder of questions, if the session's clients answer them.
    pub questions: Option<Arc<Questions>>,
    /// This lock is held while hooks look at a message from the user, and during an undo, so that
    /// what the user does keeps its order.
    pub user_message_lock: tokio::sync::Mutex<()>,
    /// This lock is held while hooks are told of an emergency stop.
    pub emergency_stop_lock: tokio::sync::Mutex<()>,
    /// Keeps the user's files for an undo, if the session is stored.
    pub checkpoints: Option<Arc<posse_workspace::Checkpoints>>,
    pub resumed_from: Option<State>,
    /// The flags that allowed the earlier run more than this one.
    pub lapsed_flags: Option<String>,
    pub home: Option<Home>,
    /// The user's settings, with those of the project that apply.
    pub settings: Settings,
    pub environment: Environment,
    pub gate: Arc<Gate>,
    pub processes: Arc<dyn Processes>,
    pub budget: Budget,
    pub setup: Mutex<Setup>,
    pub live_warnings: LiveWarnings,
}

/// The date in UTC, as `2026-03-08`.
pub(crate) fn date(now: SystemTime) -> String {
    humantime::format_rfc3339(now.max(UNIX_EPOCH)).to_string().chars().take(10).collect()
}

/// An id is short enough to type, and says when the session began.
pub(crate) fn new_id(now: SystemTime, random: &mut fastrand::Rng) -> String {
    let letters: String = (0..8).map(|_| random.digit(36)).collect();
    format!("{}-{letters}", date(now).replace('-', ""))
}

const MAX_ID_BYTES: usize = 64;

pub(crate) fn check_id(id: &str) -> Result<(), Error> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let starts_well = id.starts_with(|c: char| c.is_ascii_alphanumeric());
    if id != "last" && id.len() <= MAX_ID_BYTES && starts_well && id.chars().all(is_plain) {
        return Ok(());
    }
    Err(Error::Config(format!(
        "`{}` cannot be a session's id. Use up to {MAX_ID_BYTES} letters, digits, `-`, `_` and `.`, \
         as in `nightly-7`, and not `last`",
        posse_core::text::one_line(id, 80)
    )))
}
