//! Describes a session's state to a client.

use std::collections::BTreeMap;
use std::time::Duration;

use posse_core::{AgentId, Usage};
use posse_protocol::{ItemCosts, OpenQuestion, SessionInfo, Setup, Snapshot, TaskProgress};
use posse_registry::{State, TaskOverview};
use serde::Deserialize;
use serde_json::Value;

use crate::handle::Posse;
use crate::past;

const USUAL_IDLE_SECONDS: u32 = 600;
/// This many items of each map are named with their costs.
const COSTLIEST_ITEMS: usize = 10;

/// Makes the function that the registry calls with its state.
pub(super) fn describer(posse: &Posse) -> impl FnOnce(&State) -> Snapshot + Send + use<> {
    let settings = &posse.session.settings;
    let idle_seconds = settings.detached_idle_seconds.map_or(USUAL_IDLE_SECONDS, Into::into);
    let this_runs_setup = setup(&serde_json::json!(*posse.session.setup.lock()));
    let lapsed_flags = posse.lapsed_flags().map(str::to_owned);
    let earlier_mode = posse.resumed_from().map(|earlier| setup(earlier.setup()).mode);
    let lapsed_mode = earlier_mode.filter(|&earlier| {
        lapsed_flags.is_some() && this_runs_setup.mode.is_stricter_than(earlier)
    });
    let session = SessionInfo {
        id: posse.session_id().to_owned(),
        workspace: posse.workspace().to_owned(),
        is_resumed: posse.resumed_from().is_some(),
        lapsed_flags,
        lapsed_mode,
        budget: posse.budget(),
        notify: settings.notify.clone(),
        idle_limit: Duration::from_secs(idle_seconds.into()),
        unreachable: None,
    };
    let earlier_run_ended = posse.resumed_from().map_or(0, State::seq);
    move |state| {
        // Until this run begins, the state has the last run's setup and its abandoned questions.
        let has_begun = state.seq() > earlier_run_ended;
        let questions = state.questions().filter(|_| has_begun);
        let main_has_task = state.unfinished().next() == Some(AgentId::MAIN);
        Snapshot {
            session,
            seq: state.seq(),
            is_for_map: state.session_map().is_some(),
            waits_for_provider: state.waits_for_provider(),
            item_agents: state.unfinished().filter(|id| state.kind(*id).map().is_some()).collect(),
            placements: state.placements().map(Into::into).collect(),
            setup: if has_begun { setup(state.setup()) } else { this_runs_setup },
            limits: state.limits(),
            agents: state.sub_agents().collect(),
            tasks: state.task_overviews().map(progress).collect(),
            ended_monitors: state
                .ended_monitors()
                .map(|(label, ending)| (label.clone(), ending.clone()))
                .collect(),
            agents_started: state.agents_started(),
            main_has_task,
            others_with_task: state.unfinished().count() - usize::from(main_has_task),
            main_usage: state.main_usage(),
            usage: state.usage(),
            refused_calls: state.refused_calls(),
            failed_agents: state.failed_agents().collect(),
            questions: questions.map(question).collect(),
        }
    }
}

fn progress(task: TaskOverview<'_>) -> TaskProgress {
    TaskProgress {
        agent: task.agent,
        description: task.description.to_owned(),
        turns: task.turns,
        tool_uses: task.tool_uses,
        tokens: task.usage.tokens(),
        context_tokens: task.context_tokens,
    }
}

pub(super) fn item_costs(state: &State) -> Vec<ItemCosts> {
    // Tokens decide where the price is unknown.
    let cost = |usage: &Usage| (usage.cost_usd.unwrap_or_default(), usage.tokens());
    let mut maps = BTreeMap::new();
    for (map, name, usage) in state.item_usages() {
        let costs = maps.entry(map).or_insert_with(|| ItemCosts {
            map,
            costliest: Vec::new(),
            others: 0,
            usage_of_others: Usage::default(),
        });
        let place = costs.costliest.partition_point(|(_, other)| cost(other) >= cost(&usage));
        costs.costliest.insert(place, (name.to_owned(), usage));
        if costs.costliest.len() > COSTLIEST_ITEMS
            && let Some((_, cheapest)) = costs.costliest.pop()
        {
            costs.others += 1;
            costs.usage_of_others += cheapest;
        }
    }
    maps.into_values().collect()
}

pub(super) fn question(open: &posse_registry::OpenQuestion) -> OpenQuestion {
    OpenQuestion { id: open.id, agent: open.agent, question: open.question.clone() }
}

/// A run wrote `stored`, so it has a model and a mode.
pub(super) fn setup(stored: &Value) -> Setup {
    let past::Setup { model, mode, .. } = past::Setup::deserialize(stored).unwrap_or_default();
    let mode = mode.and_then(|name| name.parse().ok());
    Setup { model: model.unwrap_or_default(), mode: mode.unwrap_or_default() }
}
