use std::process::ExitCode;

use crate::arguments::Exec;
use crate::output::{End, Output};
use crate::{input, run};

pub fn exec(arguments: Exec) -> ExitCode {
    let output = Output::new(arguments.report.json, arguments.report.strict);
    let prompt = match arguments.resume {
        Some(_) => input::optional_prompt(arguments.prompt),
        None => input::prompt(arguments.prompt).map(Some),
    };
    let ready = prompt.and_then(|prompt| {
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
    });
    match ready {
        Ok((posse, prompt)) => run::to_the_end(&posse, prompt, output),
        Err(cause) => output.finish(&End::NotReady(cause)),
    }
}

pub fn build(builder: posse::Builder) -> Result<posse::Posse, String> {
    builder.build().map_err(|error| match error {
        posse::Error::Model(cause) => format!("{cause}\nFor a tour with no key: posse demo"),
        other => other.to_string(),
    })
}
