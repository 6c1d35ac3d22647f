//! What takes a run's events and items: its output, or the log of a detached run.

use std::process::ExitCode;

use posse::{Event, MapItem};

use super::{End, Output};

/// [`Output`] has the meaning of each method.
pub trait Printer: Send + 'static {
    fn event(&mut self, event: &Event);
    fn item(&mut self, item: &MapItem);
    fn is_animated(&self) -> bool;
    fn flush(&mut self);
    fn finish(self, end: &End) -> ExitCode;
}

impl Printer for Output {
    fn event(&mut self, event: &Event) {
        self.event(event);
    }

    fn item(&mut self, item: &MapItem) {
        self.item(item);
    }

    fn is_animated(&self) -> bool {
        self.is_animated()
    }

    fn flush(&mut self) {
        self.flush();
    }

    fn finish(self, end: &End) -> ExitCode {
        self.finish(end)
    }
}
