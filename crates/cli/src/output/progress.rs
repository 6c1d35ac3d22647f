//! Events as plain lines for a person.

use std::collections::{HashMap, HashSet};

use posse::{AgentId, AgentInfo, Event, EventKind, text};

const WIDTH: usize = 120;
/// This width leaves room for a cause and the advice that follows it.
const CAUSE_WIDTH: usize = 400;
/// A script may also give each item a phase of its own.
const MAX_PHASES: usize = 40;

#[derive(Default)]
pub struct Progress {
    names: HashMap<AgentId, String>,
    /// The main agent's latest text. It is held back, because it is not progress if it turns out to
    /// be the answer.
    held_text: String,
    /// The models whose wait has been reported. One line is enough for a whole outage.
    awaited: HashSet<String>,
    /// The phases that have had their line. A script may begin one again for each of its items.
    phases: HashSet<(AgentId, String)>,
}

impl Progress {
    pub fn learn_names(&mut self, agents: &[AgentInfo]) {
        self.names.extend(agents.iter().map(|agent| (agent.id, agent.name.clone())));
    }

    pub fn show(&mut self, event: &Event, print: &mut dyn FnMut(&str)) {
        match &event.kind {
            EventKind::Created(label) => {
                self.names.insert(label.id, label.name.clone());
            }
            EventKind::TurnCompleted { text, .. } if event.agent == AgentId::MAIN => {
                self.show_held_text(print);
                self.held_text.clone_from(text);
            }
            EventKind::ToolCalled { .. } if event.agent == AgentId::MAIN => {
                self.show_held_text(print);
            }
            EventKind::PhaseBegun { title } => {
                let has_room = self.phases.len() < MAX_PHASES;
                let is_new = has_room && self.phases.insert((event.agent, title.clone()));
                if !is_new {
                    return;
                }
            }
            // Provider events concern all agents, so they are printed without an agent's name.
            EventKind::ProviderWaiting(wait) if self.awaited.insert(wait.model.clone()) => {
                let brief = posse_tui::Waits::describe(wait);
                let cause = text::one_line(&wait.error, CAUSE_WIDTH);
                print(&format!("{brief}: {cause}"));
            }
            EventKind::ProviderServing { model } if self.awaited.remove(model) => {
                print(&text::one_line(&format!("the wait for {model} is over"), WIDTH));
            }
            EventKind::ProviderSwitched(switch) => {
                print(&text::one_line(&switch.to_string(), CAUSE_WIDTH));
            }
            _ => {}
        }
        let Some(line) = describe(&event.kind) else { return };
        match self.names.get(&event.agent) {
            Some(name) => print(&format!("[{name}] {line}")),
            None => print(&line),
        }
    }

    pub fn show_held_text(&mut self, print: &mut dyn FnMut(&str)) {
        let held = std::mem::take(&mut self.held_text);
        if !held.trim().is_empty() {
            print(text::printable(&held).trim());
        }
    }
}

/// Returns the progress line for an event, if it has one. The lint makes sure that each new kind of
/// event is either described or listed as not shown.
#[deny(clippy::wildcard_enum_match_arm)]
fn describe(kind: &EventKind) -> Option<String> {
    let cause = |text: &str| text::one_line(text, CAUSE_WIDTH);
    Some(match kind {
        EventKind::ToolCalled { name, arguments, .. } => posse_tui::call_summary(name, arguments),
        EventKind::ToolFinished { output, refused: true, .. } => cause(output),
        EventKind::ToolFinished { name, output, failed: true, .. } => {
            text::one_line(&format!("{name} failed: {}", text::head(output, 4 * WIDTH)), WIDTH)
        }
        EventKind::Started(_) => "started".to_owned(),
        EventKind::Resumed(_) => "resumed".to_owned(),
        EventKind::Compacted { tokens_before, tokens_after, .. } => {
            format!("compacted from about {tokens_before} tokens to {tokens_after}")
        }
        EventKind::Steered { message, .. } => format!("told: {}", text::one_line(message, WIDTH)),
        EventKind::Completed { outcome, .. } | EventKind::Failed { outcome, .. } => {
            let turns = text::counted(outcome.turns, "turn");
            let seconds = outcome.duration_ms as f64 / 1000.0;
            let why = outcome.error.as_deref().map(|error| format!(": {}", cause(error)));
            format!("{} after {turns} in {seconds:.1} s{}", outcome.status, why.unwrap_or_default())
        }
        EventKind::Retrying { wait_ms, error, .. } => {
            format!("retrying in {:.1} s: {}", *wait_ms as f64 / 1000.0, cause(error))
        }
        EventKind::JobOutput { label, text } => {
            let first = text.lines().next().unwrap_or_default();
            let more = text.lines().skip(1).count();
            let more = if more > 0 { format!(" (+{more})") } else { String::new() };
            format!("monitor {}: {}{more}", label.name, text::one_line(first, WIDTH))
        }
        EventKind::JobEnded { label, ending } => {
            let code = ending.code.map(|code| format!(" {code}")).unwrap_or_default();
            let why = ending.error.as_deref().map(|error| format!(": {}", cause(error)));
            format!(
                "{} {} ended: {}{code}{}",
                label.kind,
                label.name,
                ending.event,
                why.unwrap_or_default()
            )
        }
        EventKind::ExtensionNotice { extension, text, .. } => {
            format!("{extension}: {}", cause(text))
        }
        EventKind::PhaseBegun { title } => format!("phase: {}", cause(title)),
        EventKind::Logged { text } => cause(text),
        EventKind::Warning { message } => format!("warning: {}", cause(message)),
        EventKind::Missed { count } => {
            format!("warning: {count} notices came too fast to be shown")
        }
        // These kinds have no line here on purpose. `Progress::show` prints some of them itself.
        EventKind::TaskQueued { .. }
        | EventKind::TaskStarted { .. }
        | EventKind::TaskEnded(_)
        | EventKind::Changed { .. }
        | EventKind::Text { .. }
        | EventKind::Reasoning { .. }
        | EventKind::TurnCompleted { .. }
        | EventKind::Charged { .. }
        | EventKind::ToolFinished { .. }
        | EventKind::Created(_)
        | EventKind::MapProgress(_)
        | EventKind::ProviderWaiting(_)
        | EventKind::ProviderServing { .. }
        | EventKind::ProviderSwitched(_)
        | EventKind::Suspended { .. }
        | EventKind::SettingsLoaded { .. }
        | EventKind::SettingsChanged { .. }
        | EventKind::JobStarted(_)
        | EventKind::JobDue { .. }
        | EventKind::Phases { .. }
        | EventKind::ExtensionEvent { .. } => return None,
        // `EventKind` is non-exhaustive, so the compiler requires this arm.
        _ => return None,
    })
}
