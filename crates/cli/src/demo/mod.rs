//! A tour that needs no key. The runtime and the tools are real; only the model is a script.

mod notes;
mod script;
mod surveyors;

use std::process::ExitCode;

use posse::Posse;

use crate::arguments::Place;
use crate::output::{self, Output};
use crate::run::{Ground, Run};

pub fn demo(place: &Place) -> ExitCode {
    let output = Output::for_unstored_session();
    let builder = Posse::builder().workspace(&place.workspace).watchdogs().single_task();
    let builder = builder.allow(format!("bash({})", script::WATCHED));
    let build = || Ok((builder.model(model()).build().map_err(|error| error.to_string())?, ()));
    let (run, connection, ()) = match Run::begin(Ground::Private, build) {
        Ok(begun) => begun,
        Err(end) => return output.finish(&end),
    };
    output::say(
        "The model in this demo is scripted. The agents, the queue and the files are real, and \
         nothing is changed.",
    );
    run.task(connection, Some("Survey this folder.".to_owned()), &[], output)
}

/// A model that needs no key.
pub fn model() -> impl posse::Model {
    script::Script::new()
}
