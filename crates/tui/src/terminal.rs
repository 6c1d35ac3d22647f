//! Takes over the terminal, lends it out, and gives it back after any exit.

use std::io::{self, Write};

use crossterm::terminal::{disable_raw_mode, enable_raw_mode};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::getpgrp;

/// Asks for keys such as Shift-Enter in kitty's way and in xterm's, which is also tmux's. Neither
/// has a reply, and a terminal ignores the one that it does not know.
pub(crate) const EXTENDED_KEYS_ON: &str = "\x1b[>5u\x1b[>4;1m";
pub(crate) const EXTENDED_KEYS_OFF: &str = "\x1b[<u\x1b[>4m";

pub(crate) struct Terminal(());

impl Terminal {
    pub fn take() -> io::Result<Self> {
        let usual_hook = std::panic::take_hook();
        let ui_thread = std::thread::current().id();
        // An agent's panic is reported as its result, and must not print over the screen.
        std::panic::set_hook(Box::new(move |panic| {
            if std::thread::current().id() == ui_thread {
                restore();
                usual_hook(panic);
            }
        }));
        enter().map(Self)
    }

    /// Stops this process, as Ctrl-Z does, until the shell resumes it.
    pub fn suspend(&self) -> io::Result<()> {
        restore();
        // The shell waits for this process's parent, so the whole group must stop.
        killpg(getpgrp(), Signal::SIGTSTP)?;
        enter()
    }

    /// Has the user change `draft` in their own editor.
    #[expect(clippy::disallowed_methods, reason = "the user's editor needs the terminal")]
    pub fn edit(&self, draft: &str) -> io::Result<String> {
        let file = tempfile::Builder::new().prefix("posse-").suffix(".md").tempfile()?;
        std::fs::write(file.path(), draft)?;
        restore();
        // The variable may hold arguments, so a shell reads it.
        let line = r#"eval "${VISUAL:-${EDITOR:-vi}}" '"$1"'"#;
        let status =
            std::process::Command::new("sh").args(["-c", line, "sh"]).arg(file.path()).status();
        enter()?;
        match status? {
            status if status.success() => {
                Ok(String::from_utf8_lossy(&std::fs::read(file.path())?).into_owned())
            }
            status => {
                Err(io::Error::other(format!("the editor ended with {status}; check $EDITOR")))
            }
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}

fn enter() -> io::Result<()> {
    enable_raw_mode()?;
    io::stdout().write_all(EXTENDED_KEYS_ON.as_bytes())?;
    crossterm::execute!(io::stdout(), crossterm::event::EnableBracketedPaste)
}

fn restore() {
    let _ = io::stdout().write_all(EXTENDED_KEYS_OFF.as_bytes());
    // These codes turn bracketed paste off, turn wrapping on, show the cursor and end any
    // synchronized update.
    let _ = io::stdout().write_all(b"\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[?2026l");
    let _ = io::stdout().flush();
    let _ = disable_raw_mode();
}
