use std::io::{self, Write};

/// Once more bytes than this are held, they are written without waiting for a flush.
const MOST_HELD_BYTES: usize = 64 << 10;

/// Writes whole lines in batches. Unlike `println!`, it does not panic when the reader has closed
/// the pipe.
pub struct Stream<W> {
    sink: W,
    held: String,
    error: Option<io::Error>,
}

impl<W: Write> Stream<W> {
    pub fn new(sink: W) -> Self {
        Self { sink, held: String::new(), error: None }
    }

    pub fn line(&mut self, line: &str) {
        self.held.extend([line, "\n"]);
        if self.held.len() > MOST_HELD_BYTES {
            self.flush();
        }
    }

    pub fn is_flushed(&self) -> bool {
        self.held.is_empty()
    }

    pub fn flush(&mut self) {
        if self.error.is_none() && !self.held.is_empty() {
            self.error = self.sink.write_all(self.held.as_bytes()).err();
        }
        self.held.clear();
    }

    /// Why output was lost. A closed pipe is no failure: its reader has had enough.
    pub fn failure(&self) -> Option<&io::Error> {
        self.error.as_ref().filter(|error| error.kind() != io::ErrorKind::BrokenPipe)
    }
}
