//! What the user can choose in the editor: the mode and the model.

use posse_protocol::{Mode, Setup};

use crate::{Model, acp};

pub(crate) const MODE: &str = "mode";
pub(crate) const MODEL: &str = "model";

fn describe(mode: Mode) -> &'static str {
    match mode {
        Mode::Auto => "Edits need no approval, and commands run in a sandbox",
        Mode::Plan => "Agents only read, and present a plan",
        Mode::Bypass => "Nothing asks, and nothing is confined",
        _ => "Edits and commands ask",
    }
}

pub(crate) fn modes(setup: &Setup) -> acp::SessionModeState {
    let offer = |&mode: &Mode| {
        acp::SessionMode::new(mode.as_str(), mode.as_str()).description(describe(mode).to_owned())
    };
    acp::SessionModeState::new(setup.mode.as_str(), Mode::ALL.iter().map(offer).collect())
}

/// A client that knows options ignores the modes, so the mode is an option too.
pub(crate) fn options(setup: &Setup, models: &[Model]) -> Vec<acp::SessionConfigOption> {
    let offer_mode = |&mode: &Mode| {
        let option = acp::SessionConfigSelectOption::new(mode.as_str(), mode.as_str());
        option.description(describe(mode).to_owned())
    };
    let modes: Vec<_> = Mode::ALL.iter().map(offer_mode).collect();
    let mut ids: Vec<_> = models.iter().map(|model| model.id.clone()).collect();
    // A local server's model can be used without being listed.
    if !ids.contains(&setup.model) {
        ids.insert(0, setup.model.clone());
    }
    let offer_model = |id: String| acp::SessionConfigSelectOption::new(id.clone(), id);
    let models: Vec<_> = ids.into_iter().map(offer_model).collect();
    vec![
        acp::SessionConfigOption::select(MODE, "Mode", setup.mode.as_str(), modes)
            .category(acp::SessionConfigOptionCategory::Mode),
        acp::SessionConfigOption::select(MODEL, "Model", setup.model.clone(), models)
            .category(acp::SessionConfigOptionCategory::Model),
    ]
}
