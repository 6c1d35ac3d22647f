use std::process::ExitCode;

use posse::Posse;

use crate::arguments::Exec;
use crate::input;
use crate::output::Output;
use crate::run::Run;

pub fn exec(arguments: Exec) -> ExitCode {
    let output = Output::of(&arguments.report, &arguments.session);
    match Run::begin(|| get_ready(arguments)) {
        Ok((run, (posse, prompt))) => run.task(&posse, prompt, output),
        Err(end) => output.finish(&end),
    }
}

fn get_ready(arguments: Exec) -> Result<(Posse, Option<String>), String> {
    let prompt = match arguments.resume {
        Some(_) => input::optional_prompt(arguments.prompt)?,
        None => Some(input::prompt(arguments.prompt)?),
    };
    let mut builder = arguments.session.builder().single_task();
    if let Some(id) = arguments.resume {
        builder = builder.resume(id);
    }
    if let Some(schema) = arguments.report.read_schema()? {
        builder = builder.schema(schema);
    }
    let posse = build(builder)?;
    if prompt.is_none() && crate::map::of_session(&posse).is_some() {
        return Err(format!(
            "that session is a map. To go on: posse map --resume {}",
            posse.session_id()
        ));
    }
    Ok((posse, prompt))
}

pub fn build(builder: posse::Builder) -> Result<Posse, String> {
    builder.build().map_err(|error| match error {
        posse::Error::Model(cause) => format!("{cause}\nFor a tour with no key: posse demo"),
        other => other.to_string(),
    })
}
