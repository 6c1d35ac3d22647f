//! The interactive session, driven through a pseudo-terminal.

mod agents;
mod attachments;
mod clipboard;
mod commands;
mod history;
mod inspection;
mod keys;
mod plans;
mod questions;
mod resumed;
mod screen;

use posse_testkit::Response;
use serde_json::Value;

use crate::pty::{IDLE, Tty};
use crate::rig::{Rig, eventually};

fn open(rig: &Rig, arguments: &[&str]) -> Tty {
    let tty = Tty::start(&rig.command(arguments), 100, 40);
    // A question may take the place of the status line before this looks.
    tty.until("an open session", |screen| screen.contains("mock/coder") || screen.contains("\n? "));
    tty
}

/// The text in the editor, with the rows under it.
fn draft(screen: &str) -> &str {
    screen.rsplit("› ").next().unwrap()
}

#[track_caller]
fn has_draft<'a>(tty: &'a Tty, text: &str) -> &'a Tty {
    tty.until(text, |screen| draft(screen).starts_with(&format!("{text}\n")))
}

fn echoing() -> Rig {
    Rig::new(|seen| Response::text(format!("Heard {} bytes.", seen.last().len())))
}

fn calls(tool: &str, all: impl IntoIterator<Item = Value>) -> Response {
    all.into_iter().fold(Response::text(""), |reply, call| reply.and_call(tool, call))
}

#[track_caller]
fn ends(tty: &mut Tty, code: i32) {
    eventually("posse exits", || tty.child.try_wait().unwrap().is_some());
    assert_eq!(tty.child.wait().unwrap().code(), Some(code), "{}", tty.all());
    eventually("the terminal is restored", || tty.is_restored());
}

#[track_caller]
fn quit(mut tty: Tty) {
    tty.sees(IDLE).say("/quit");
    ends(&mut tty, 0);
}
