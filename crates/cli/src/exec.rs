use std::process::ExitCode;

use crate::arguments::Exec;
use crate::output::{End, Output};
use crate::{input, run};

pub fn exec(arguments: Exec) -> ExitCode {
    let output = Output::new(arguments.json, arguments.strict);
    let prompt = match arguments.resume {
        Some(_) => input::optional_prompt(arguments.prompt),
        None => input::prompt(arguments.prompt).map(Some),
    };
    let ready = prompt.and_then(|prompt| {
        let mut builder = arguments.session.builder().single_task();
        if let Some(id) = arguments.resume {
            builder = builder.resume(id);
        }
        if let Some(path) = &arguments.schema {
            let schema =
                posse_config::read_json(path, &mut Vec::new()).map_err(|e| e.to_string())?;
            builder =
                builder.schema(schema.ok_or(format!("{} is missing or empty", path.display()))?);
        }
        let posse = builder.build().map_err(|error| match error {
            posse::Error::Model(cause) => format!("{cause}\nFor a tour with no key: posse demo"),
            other => other.to_string(),
        })?;
        Ok((posse, prompt))
    });
    match ready {
        Ok((posse, prompt)) => run::to_the_end(&posse, prompt, output),
        Err(cause) => output.finish(&End::NotReady(cause)),
    }
}
