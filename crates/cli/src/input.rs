//! What is piped in: the prompt of an exec, or the items of a map.

use std::io::{self, IsTerminal, Read};
use std::sync::mpsc;
use std::time::Duration;

use nix::libc::{S_IFIFO, S_IFMT, S_IFSOCK};
use nix::sys::stat::fstat;

use crate::output;

/// What ends each piped item.
#[derive(Clone, Copy, PartialEq)]
pub enum Separator {
    LineBreak,
    Nul,
}

struct DecodedInput {
    text: String,
    /// Whether some bytes were not valid text, and were replaced.
    is_damaged: bool,
}

const MAX_BYTES: usize = 1 << 20;
const MAX_ITEMS_BYTES: usize = 32 << 20;
/// Standard input is skipped if it is silent for this long, because CI systems and parent programs
/// often leave a pipe open that nobody writes to.
const SILENCE: Duration = Duration::from_secs(3);

/// Builds the task from the command's argument and the piped input.
///
/// # Errors
///
/// Fails if the task is blank, or if the piped input is too long or cannot be read.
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

/// Builds the prompt of a resume, which may have none.
pub fn optional_prompt(argument: Option<String>) -> Result<Option<String>, String> {
    match argument.filter(|text| !text.trim().is_empty()) {
        None if io::stdin().is_terminal() => Ok(None),
        None => Ok(Some(read_unless_silent()?).filter(|piped| !piped.trim().is_empty())),
        given => prompt(given).map(Some),
    }
}

fn read_unless_silent() -> Result<String, String> {
    if !is_pipe_or_socket() {
        return read_to_end();
    }
    let (input_sender, input_arrived) = mpsc::channel();
    std::thread::spawn(move || {
        input_sender.send(io::BufRead::fill_buf(&mut io::stdin().lock()).is_ok())
    });
    if input_arrived.recv_timeout(SILENCE).is_err() {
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

/// Whether stdin has a writer to wait for. A file and /dev/null have none.
fn is_pipe_or_socket() -> bool {
    let kind = fstat(io::stdin()).map(|found| found.st_mode & S_IFMT);
    matches!(kind, Ok(S_IFIFO | S_IFSOCK))
}

/// Reads the items of a map from stdin.
///
/// # Errors
///
/// Fails if stdin is a terminal, is too long, is not UTF-8, or holds NULs that are not separators.
pub fn items(separator: Separator) -> Result<Vec<String>, String> {
    if io::stdin().is_terminal() {
        return Err(
            "there are no items. Give them after the task, or pipe them in, one a line".into()
        );
    }
    let DecodedInput { text, is_damaged } = decode_input(MAX_ITEMS_BYTES)?
        .ok_or("the piped items are over 32 MiB. Split them over several maps")?;
    if is_damaged {
        return Err("some of the piped items are not UTF-8, so no agent could name them".into());
    }
    if separator != Separator::Nul && text.contains('\0') {
        return Err("the piped items hold NULs. If those part them, give -0".into());
    }
    let ends: &[char] = match separator {
        Separator::Nul => &['\0'],
        Separator::LineBreak => &['\n', '\r'],
    };
    Ok(text
        .split(ends)
        .filter(|item| !item.trim().is_empty())
        .take(posse::MapSpec::MAX_ITEMS + 1)
        .map(str::to_owned)
        .collect())
}

fn read_to_end() -> Result<String, String> {
    let DecodedInput { text, is_damaged } = decode_input(MAX_BYTES)?.ok_or(
        "the piped input is over 1 MiB. Save it to a file, and name that file in the task",
    )?;
    if is_damaged {
        output::warn("some of the piped input is not UTF-8, and reaches the model as U+FFFD");
    }
    Ok(text)
}

/// Reads all of stdin. Returns `None` if it has more than `max_bytes`.
fn decode_input(max_bytes: usize) -> Result<Option<DecodedInput>, String> {
    let mut bytes = Vec::new();
    let read = io::stdin().take(max_bytes as u64 + 1).read_to_end(&mut bytes);
    read.map_err(|error| format!("cannot read standard input: {error}"))?;
    if bytes.len() > max_bytes {
        return Ok(None);
    }
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    Ok(Some(DecodedInput { text: text.into_owned(), is_damaged }))
}
