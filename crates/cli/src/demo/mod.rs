//! A tour that needs no key. The runtime and the tools are real; only the model is a script.

mod notes;
mod script;
mod surveyors;

use std::process::ExitCode;

use posse::Posse;

use crate::arguments::Place;
use crate::output::{self, End, Output};
use crate::run;

pub fn demo(place: &Place) -> ExitCode {
    let output = Output::new(false, false).unstored();
    let builder = Posse::builder().workspace(&place.workspace).watchdogs().single_task();
    let builder = builder.allow(format!("bash({})", script::WATCHED));
    let posse = match builder.model(model()).build() {
        Ok(posse) => posse,
        Err(error) => return output.finish(&End::NotReady(error.to_string())),
    };
    output::say(
        "The model in this demo is scripted. The agents, the queue and the files are real, and \
         nothing is changed.",
    );
    run::to_the_end(&posse, Some("Survey this folder.".to_owned()), output)
}

/// A model that needs no key.
pub fn model() -> impl posse::Model {
    script::Script::new()
}
