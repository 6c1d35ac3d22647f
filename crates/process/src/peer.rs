//! A program that serves the whole session, and exchanges messages on its input and output.

use std::fs::OpenOptions;
use std::io;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use bytes::{Bytes, BytesMut};
use nix::sys::stat::Mode;
use parking_lot::Mutex;
use posse_core::{AgentId, Command, Permit, Process, ProcessError, ProcessEvent, Processes, text};
use regex::bytes::Regex;
use serde::de::DeserializeOwned;
use tempfile::{NamedTempFile, TempPath};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::mpsc;
use tokio_util::codec::{AnyDelimiterCodec, Decoder};

const MAX_MESSAGE_BYTES: usize = 32 << 20;
const MAX_STDERR_BYTES: usize = 600;

/// A running program that exchanges messages with the host. Dropping `incoming` ends the program,
/// with all that it started.
pub struct Peer {
    /// Sends one message to the program's input.
    pub outgoing: mpsc::UnboundedSender<Vec<u8>>,
    /// Receives the messages on the program's output. It closes when the program has ended.
    pub incoming: mpsc::Receiver<Result<Bytes, TooLong>>,
    /// The end of the program's stderr, for error messages.
    pub last_words: LastWords,
}

/// Takes the place of a message that was dropped because it was too large.
#[derive(Debug, thiserror::Error)]
#[error("it sent a message of over 32 MiB or 200,000 values")]
pub struct TooLong;

/// The end of a program's stderr.
#[derive(Clone, Default)]
pub struct LastWords(Arc<Mutex<Vec<u8>>>);

impl LastWords {
    fn push(&self, bytes: &[u8]) {
        let mut kept = self.0.lock();
        kept.extend_from_slice(bytes);
        let excess = kept.len().saturating_sub(MAX_STDERR_BYTES);
        kept.drain(..excess);
    }

    /// Returns `cause`, followed by the end of stderr if the program wrote anything there.
    pub fn after(&self, cause: &str) -> String {
        let kept = self.0.lock();
        match text::one_line(&String::from_utf8_lossy(&kept), MAX_STDERR_BYTES) {
            words if words.is_empty() => cause.to_owned(),
            words => format!("{cause} (its stderr ends: {words})"),
        }
    }
}

impl Peer {
    /// Runs `line` outside any sandbox. Each message, in either direction, ends with `delimiter`.
    ///
    /// # Errors
    ///
    /// Fails if the shell cannot be started, or no pipe can be made for its input. A program that
    /// is missing is no error here: `incoming` then closes, and `last_words` has the reason.
    pub async fn start(
        processes: &dyn Processes,
        line: &str,
        workdir: &Path,
        delimiter: u8,
    ) -> Result<Self, ProcessError> {
        // `Processes` gives a command no input, so the shell opens a named pipe as its input.
        let (input, fifo) =
            fifo().map_err(|error| ProcessError::new(format!("no pipe could be made: {error}")))?;
        let word = text::shell_word(&fifo.to_string_lossy());
        let line = format!("exec <{word} || exit; command -p rm -f {word}; {line}");
        let process = processes
            .start(Command::new(AgentId::SESSION, line, workdir), &Permit::unchecked())
            .await?;
        let (outgoing, unsent) = mpsc::unbounded_channel();
        let (received, incoming) = mpsc::channel(1);
        let last_words = LastWords::default();
        let mut reader = Reader { process, received, last_words: last_words.clone() };
        let writer = write(input, unsent, delimiter);
        tokio::spawn(async move {
            let _removed_at_the_end = fifo;
            let received = reader.received.clone();
            tokio::select! {
                () = reader.read(delimiter) => {}
                () = writer => {}
                () = received.closed() => {}
            }
            reader.process.terminate();
        });
        Ok(Self { outgoing, incoming, last_words })
    }
}

/// Parses a JSON message. JSON from JavaScript can hold half of a surrogate pair, which no Rust
/// string can. If parsing fails, it is tried again with each surrogate escape replaced by U+FFFD.
pub fn parse_message<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    static SURROGATE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\u[dD][89a-fA-F]..").expect("the pattern is valid"));
    serde_json::from_slice(bytes)
        .or_else(|_| serde_json::from_slice(&SURROGATE.replace_all(bytes, &b"\\ufffd"[..])))
        .ok()
}

fn fifo() -> io::Result<(pipe::Sender, TempPath)> {
    let made: NamedTempFile<()> = tempfile::Builder::new()
        .prefix(&posse_core::text::temporary_prefix())
        .make(|path| Ok(nix::unistd::mkfifo(path, Mode::S_IRUSR | Mode::S_IWUSR)?))?;
    // Opening a named pipe only for writing would wait for a reader.
    let file = OpenOptions::new().read(true).write(true).open(made.path())?;
    Ok((pipe::Sender::from_file(file)?, made.into_temp_path()))
}

async fn write(
    mut input: pipe::Sender,
    mut unsent: mpsc::UnboundedReceiver<Vec<u8>>,
    delimiter: u8,
) {
    while let Some(mut message) = unsent.recv().await {
        message.push(delimiter);
        if let Err(error) = input.write_all(&message).await {
            tracing::debug!(%error, "a message could not be written to a program");
            return;
        }
    }
}

struct Reader {
    process: Box<dyn Process>,
    received: mpsc::Sender<Result<Bytes, TooLong>>,
    last_words: LastWords,
}

impl Reader {
    async fn read(&mut self, delimiter: u8) {
        let mut codec =
            AnyDelimiterCodec::new_with_max_length(vec![delimiter], Vec::new(), MAX_MESSAGE_BYTES);
        let mut unread = BytesMut::new();
        loop {
            match self.process.next().await {
                ProcessEvent::Stdout(bytes) => unread.extend_from_slice(&bytes),
                ProcessEvent::Stderr(bytes) => self.last_words.push(&bytes),
                _ => return,
            }
            while let Some(message) = codec.decode(&mut unread).transpose() {
                let message = message.ok().filter(|bytes| !text::has_too_many_values(bytes));
                let _ = self.received.send(message.ok_or(TooLong)).await;
            }
        }
    }
}
