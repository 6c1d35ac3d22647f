//! What is piped in: the prompt of an exec, or the items of a map.

use std::io::{self, IsTerminal, Read};
use std::sync::mpsc;
use std::time::Duration;

use crate::output;

const MAX_BYTES: usize = 1 << 20;
const MAX_ITEMS_BYTES: usize = 32 << 20;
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

/// The lines of stdin, or with `by_nul` what stands between NULs.
pub fn items(by_nul: bool) -> Result<Vec<String>, String> {
    if io::stdin().is_terminal() {
        return Err(
            "there are no items. Give them after the task, or pipe them in, one a line".into()
        );
    }
    let (text, damaged) = decode_input(MAX_ITEMS_BYTES)?
        .ok_or("the piped items are over 32 MiB. Split them over several maps")?;
    if damaged {
        return Err("some of the piped items are not UTF-8, so no agent could name them".into());
    }
    if !by_nul && text.contains('\0') {
        return Err("the piped items hold NULs. If those part them, give -0".into());
    }
    let ends: &[char] = if by_nul { &['\0'] } else { &['\n', '\r'] };
    Ok(text
        .split(ends)
        .filter(|item| !item.trim().is_empty())
        .take(posse::MapSpec::MAX_ITEMS + 1)
        .map(str::to_owned)
        .collect())
}

fn read_to_end() -> Result<String, String> {
    let (text, damaged) = decode_input(MAX_BYTES)?.ok_or(
        "the piped input is over 1 MiB. Save it to a file, and name that file in the task",
    )?;
    if damaged {
        output::warn("some of the piped input is not UTF-8, and reaches the model as U+FFFD");
    }
    Ok(text)
}

/// With whether any of it was no text. `None` if it is too long.
fn decode_input(max_bytes: usize) -> Result<Option<(String, bool)>, String> {
    let mut bytes = Vec::new();
    let read = io::stdin().take(max_bytes as u64 + 1).read_to_end(&mut bytes);
    read.map_err(|error| format!("cannot read standard input: {error}"))?;
    let decode = || encoding_rs::UTF_8.decode(&bytes);
    Ok((bytes.len() <= max_bytes)
        .then(decode)
        .map(|(text, _, damaged)| (text.into_owned(), damaged)))
}
