//! The prompt of an exec: its argument, and whatever is piped in.

use std::io::{self, IsTerminal, Read};
use std::sync::mpsc;
use std::time::Duration;

use crate::output;

const MAX_BYTES: usize = 1 << 20;
/// CI systems and parent programs often leave a pipe open that nobody writes to.
const SILENCE: Duration = Duration::from_secs(3);

pub fn prompt(argument: Option<String>) -> Result<String, String> {
    let on_terminal = io::stdin().is_terminal();
    let prompt = match argument {
        Some(text) if text == "-" => read_to_end()?,
        Some(text) if on_terminal => text,
        Some(text) => match read_unless_silent()? {
            piped if piped.trim().is_empty() => text,
            piped => format!("{text}\n\n{piped}"),
        },
        None if on_terminal => String::new(),
        None => read_to_end()?,
    };
    if prompt.trim().is_empty() {
        return Err("there is no task. Give one, as in: posse exec 'Explain this project'".into());
    }
    Ok(prompt)
}

/// The prompt of a resume, which needs none.
pub fn optional_prompt(argument: Option<String>) -> Result<Option<String>, String> {
    match argument.filter(|text| !text.trim().is_empty()) {
        None if io::stdin().is_terminal() => Ok(None),
        None => Ok(Some(read_unless_silent()?).filter(|piped| !piped.trim().is_empty())),
        given => prompt(given).map(Some),
    }
}

fn read_unless_silent() -> Result<String, String> {
    // macOS cannot poll devices such as /dev/null, so a thread waits for the first bytes.
    let (speaks, spoke) = mpsc::channel();
    std::thread::spawn(move || speaks.send(io::BufRead::fill_buf(&mut io::stdin().lock()).is_ok()));
    if spoke.recv_timeout(SILENCE).is_err() {
        output::warn(
            "standard input was silent for 3 s, so it is skipped. To wait for it, pipe the whole \
             task and pass `-`",
        );
        return Ok(String::new());
    }
    let (_reading, ended) = mpsc::channel::<()>();
    std::thread::spawn(move || {
        if ended.recv_timeout(SILENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
            output::warn("waiting for the piped input to end");
        }
    });
    read_to_end()
}

fn read_to_end() -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = io::stdin().take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes);
    read.map_err(|error| format!("cannot read standard input: {error}"))?;
    if bytes.len() > MAX_BYTES {
        return Err("the piped input is over 1 MiB. Save it to a file, and name that file in the \
                    task"
            .into());
    }
    let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
    if damaged {
        output::warn("some of the piped input is not UTF-8, and reaches the model as U+FFFD");
    }
    Ok(text.into_owned())
}
