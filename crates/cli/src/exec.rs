//! `posse exec`: one task, with no terminal.

use std::process::ExitCode;

use posse::Posse;

use crate::arguments::Exec;
use crate::input;
use crate::output::{Output, RunCommand};
use crate::run::Run;
use crate::start::{build, origin_of_session};

pub fn exec(arguments: Exec) -> ExitCode {
    let output = Output::of(&arguments.output, &arguments.session);
    let images = arguments.image.clone();
    match Run::begin(arguments.background.into(), || get_ready(arguments)) {
        Ok((run, connection, prompt)) => run.task(connection, prompt, &images, output),
        Err(end) => output.finish(&end),
    }
}

fn get_ready(arguments: Exec) -> Result<(Posse, Option<String>), String> {
    let prompt = match arguments.resume {
        Some(_) => input::optional_prompt(arguments.prompt)?,
        None => Some(input::prompt(arguments.prompt)?),
    };
    if prompt.is_none() && !arguments.image.is_empty() {
        return Err("--image needs a prompt".to_owned());
    }
    let mut builder = arguments.background.builder(arguments.session);
    if let Some(id) = arguments.resume {
        builder = builder.resume(id);
    }
    if let Some(schema) = arguments.output.read_schema()? {
        builder = builder.schema(schema);
    }
    let posse = build(builder)?;
    let (origin, _) = origin_of_session(&posse);
    if prompt.is_none() && origin != RunCommand::Exec {
        let (noun, name, id) = (origin.noun(), origin.name(), posse.session_id());
        return Err(format!("that session is a {noun}. To go on: posse {name} --resume {id}"));
    }
    Ok((posse, prompt))
}
