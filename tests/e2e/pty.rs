//! A program on a pseudo-terminal, whose output goes to a terminal emulator in this process.

use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Child, Command};
use std::sync::{Arc, Condvar, Mutex};

use alacritty_terminal::event::VoidListener;
use alacritty_terminal::grid::Dimensions;
use alacritty_terminal::index::Line;
use alacritty_terminal::term::cell::Flags;
use alacritty_terminal::term::test::TermSize;
use alacritty_terminal::term::{Config, Term, TermMode};
use alacritty_terminal::vte::ansi::Processor;
use nix::sys::signal::{Signal, killpg};
use nix::sys::termios::{LocalFlags, tcgetattr};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;
use posse_testkit::DEADLINE;
use pty_process::Size;
use pty_process::blocking::{self, Pty};

use crate::rig::eventually;

pub const ENTER: &str = "\r";
pub const ESC: &str = "\x1b";
pub const UP: &str = "\x1b[A";
pub const DOWN: &str = "\x1b[B";
pub const CTRL_C: &str = "\x03";
pub const IDLE: &str = "Ask for anything";

struct Emulator {
    term: Term<VoidListener>,
    received: Vec<u8>,
}

impl Emulator {
    fn text(&self, from: Line) -> String {
        let row = |line| {
            let cells = self.term.grid()[Line(line)].into_iter();
            let cells = cells.filter(|cell| !cell.flags.contains(Flags::WIDE_CHAR_SPACER));
            cells.map(|cell| cell.c).collect::<String>().trim_end().to_owned()
        };
        let rows: Vec<_> = (from.0..=self.term.bottommost_line().0).map(row).collect();
        rows.join("\n").trim_end().to_owned()
    }
}

pub struct Tty {
    pub child: Child,
    pty: Arc<Pty>,
    /// Kept open, so that the terminal outlives the program.
    pts: OwnedFd,
    shared: Arc<(Mutex<Emulator>, Condvar)>,
}

impl Tty {
    /// Starts the program of `command` with its arguments, folder and variables, and no others.
    pub fn start(command: &Command, columns: u16, rows: u16) -> Self {
        let (pty, pts) = blocking::open().unwrap();
        pty.resize(Size::new(rows, columns)).unwrap();
        let kept = pts.as_fd().try_clone_to_owned().unwrap();
        let child = blocking::Command::new(command.get_program())
            .args(command.get_args())
            .current_dir(command.get_current_dir().unwrap())
            .env_clear()
            .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .spawn(pts)
            .unwrap();
        let config = Config { kitty_keyboard: true, ..Config::default() };
        let term = Term::new(config, &TermSize::new(columns.into(), rows.into()), VoidListener);
        let shared =
            Arc::new((Mutex::new(Emulator { term, received: Vec::new() }), Condvar::new()));
        let pty = Arc::new(pty);
        let (reader, fed) = (pty.clone(), shared.clone());
        std::thread::spawn(move || {
            let (mut parser, mut buffer): (Processor, _) = (Processor::new(), vec![0; 1 << 16]);
            while let Ok(count @ 1..) = (&*reader).read(&mut buffer) {
                let mut emulator = fed.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
                parser.advance(&mut emulator.term, &buffer[..count]);
                emulator.received.extend(&buffer[..count]);
                fed.1.notify_all();
            }
        });
        Self { child, pty, pts: kept, shared }
    }

    pub fn press(&self, keys: &str) -> &Self {
        (&*self.pty).write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Pastes `text` as a terminal does that marks its pastes.
    pub fn paste(&self, text: &str) -> &Self {
        self.press(&format!("\x1b[200~{text}\x1b[201~"))
    }

    /// Types `line`, and presses Enter once it shows.
    #[track_caller]
    pub fn say(&self, line: &str) -> &Self {
        self.press(line).until(line, |screen| screen.rsplit('›').next().unwrap().contains(line));
        self.press(ENTER)
    }

    /// Answers `question` once it takes keys. The hints in its last row appear at that moment.
    #[track_caller]
    pub fn answer(&self, question: &str, keys: &str) -> &Self {
        self.until(&format!("{question}, with its hints"), |screen| {
            let last_row = screen.lines().last().unwrap_or_default();
            let hints = ["Enter confirms", "Enter chooses", "Press an arrow key"];
            screen.contains(question) && hints.iter().any(|hint| last_row.contains(hint))
        });
        self.press(keys)
    }

    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&str) -> bool) -> &Self {
        let (emulator, changed) = &*self.shared;
        let waits = |emulator: &mut Emulator| !holds(&emulator.text(Line(0)));
        let waited = changed.wait_timeout_while(emulator.lock().unwrap(), DEADLINE, waits);
        let timed_out = waited.unwrap().1.timed_out();
        assert!(!timed_out, "never saw: {what}\n{}", self.all());
        self
    }

    #[track_caller]
    pub fn sees(&self, text: &str) -> &Self {
        self.until(text, |screen| screen.contains(text))
    }

    #[track_caller]
    pub fn loses(&self, text: &str) -> &Self {
        self.until(&format!("the end of {text}"), |screen| !screen.contains(text))
    }

    /// The scrollback and the screen.
    pub fn all(&self) -> String {
        let emulator = self.shared.0.lock().unwrap();
        emulator.text(emulator.term.topmost_line())
    }

    pub fn received(&self) -> String {
        String::from_utf8_lossy(&self.shared.0.lock().unwrap().received).into_owned()
    }

    pub fn cursor_column(&self) -> usize {
        self.shared.0.lock().unwrap().term.grid().cursor.point.column.0
    }

    /// Resizes between two frames. One that is on its way is drawn for the old size, whatever the
    /// program does.
    pub fn resize(&self, columns: u16, rows: u16) {
        let program = Pid::from_raw(self.child.id() as i32);
        killpg(program, Signal::SIGSTOP).unwrap();
        waitpid(program, Some(WaitPidFlag::WUNTRACED)).unwrap();
        let runs = |id| {
            std::fs::read_to_string(format!("/proc/{id}/stat"))
                .is_ok_and(|stat| !stat.contains(") T "))
        };
        eventually("the program stops", || !self.forked().is_some_and(runs));
        let marks = self.received().matches('\0').count();
        nix::unistd::write(&self.pts, b"\0").unwrap();
        eventually("its output is read", || self.received().matches('\0').count() > marks);
        self.shared.0.lock().unwrap().term.resize(TermSize::new(columns.into(), rows.into()));
        self.pty.resize(Size::new(rows, columns)).unwrap();
        killpg(program, Signal::SIGCONT).unwrap();
    }

    /// The child in which posse does its work, on Linux.
    pub fn forked(&self) -> Option<u32> {
        let children =
            std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.child.id()));
        children.ok()?.trim().parse().ok()
    }

    /// Whether the terminal would send keys in kitty's encoding.
    pub fn has_extended_keys(&self) -> bool {
        self.shared.0.lock().unwrap().term.mode().contains(TermMode::DISAMBIGUATE_ESC_CODES)
    }

    /// Whether the terminal is as a shell expects it.
    pub fn is_restored(&self) -> bool {
        let mode = *self.shared.0.lock().unwrap().term.mode();
        tcgetattr(&*self.pty).unwrap().local_flags.contains(LocalFlags::ECHO | LocalFlags::ICANON)
            && mode.contains(TermMode::SHOW_CURSOR | TermMode::LINE_WRAP)
            && !mode.intersects(TermMode::BRACKETED_PASTE | TermMode::ALT_SCREEN)
            && !mode.intersects(TermMode::KITTY_KEYBOARD_PROTOCOL)
    }
}

impl Drop for Tty {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
