//! What a host and a supervisor, or a host and a sandbox's keeper, say to each other.
//!
//! A frame is a tag byte, a 32-bit length and a body.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::OwnedFd;

use posse_core::Exit;
use serde::{Deserialize, Serialize};

use crate::sandbox::{Order, Reply, Rules};

const HEADER: usize = 5;

/// The most output that one frame carries: what a pipe holds.
pub(crate) const CHUNK: usize = 64 * 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Frame {
    /// From the host to an idle supervisor: start this command.
    Run(Launch),
    /// From the host: end the command and all that it started. An idle supervisor ignores it.
    End,
    /// The supervisor is idle: it is new, or what its last command left running is gone.
    Idle,
    /// The supervisor has started the command.
    Started,
    /// The shell could not be started, with the OS's error number. The supervisor stays idle.
    Failed(i32),
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    /// The shell has ended. The supervisor is idle from here on, unless something was left running.
    Exited(Exit),
    /// From the host, to a keeper.
    Order(Order),
    /// From a keeper, to the host.
    Reply(Reply),
}

/// A frame, and the open file that goes with it.
pub(crate) struct Request {
    pub frame: Frame,
    pub descriptor: Option<OwnedFd>,
}

/// All that a supervisor needs to start one command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Launch {
    pub shell: CString,
    /// The arguments that make the shell run `line`, which is its input. The first is its name.
    pub arguments: Vec<CString>,
    pub workdir: CString,
    pub line: CString,
    /// `NAME=value` pairs.
    pub environment: Vec<CString>,
    pub setup: Setup,
}

/// The part of a [`Launch`] that is sent as JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Setup {
    /// A sandbox for this command alone.
    pub rules: Option<Rules>,
    pub attachment: Option<Attachment>,
    /// The limit on open files that the host had before it raised its own.
    pub open_file_limit: Option<u64>,
}

/// What the descriptor that comes with a [`Launch`] is to the command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Attachment {
    /// The command's controlling terminal, which gets all of its output.
    Terminal,
    /// The program's input, in place of `line`.
    Input,
}

impl Launch {
    /// The body is a list of texts that each end in NUL: the shell, the folder, the line and the
    /// setup. Each later text begins with `a` for an argument, or `e` for a variable.
    fn encode(&self) -> Vec<u8> {
        let mut body =
            [&self.shell, &self.workdir, &self.line].map(|text| text.as_bytes_with_nul()).concat();
        body.extend(json(&self.setup));
        body.push(0);
        for (kind, texts) in [(b'a', &self.arguments), (b'e', &self.environment)] {
            for text in texts {
                body.push(kind);
                body.extend_from_slice(text.as_bytes_with_nul());
            }
        }
        body
    }

    fn decode(body: &[u8]) -> Option<Self> {
        let mut fields = body
            .split_inclusive(|byte| *byte == 0)
            .map(|field| CStr::from_bytes_with_nul(field).ok());
        let mut next = || fields.next()?.map(CStr::to_owned);
        let mut launch = Self {
            shell: next()?,
            workdir: next()?,
            line: next()?,
            setup: serde_json::from_slice(next()?.as_bytes()).ok()?,
            arguments: Vec::new(),
            environment: Vec::new(),
        };
        for field in fields {
            let (kind, text) = field?.to_bytes().split_first()?;
            match kind {
                b'a' => launch.arguments.push(CString::new(text).ok()?),
                b'e' => launch.environment.push(CString::new(text).ok()?),
                _ => return None,
            }
        }
        Some(launch)
    }
}

impl Frame {
    /// Appends the frame to `out`.
    pub fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Run(launch) => put(out, b'r', &launch.encode()),
            Self::End => put(out, b'k', &[]),
            Self::Idle => put(out, b'i', &[]),
            Self::Started => put(out, b's', &[]),
            Self::Failed(errno) => put(out, b'f', &errno.to_le_bytes()),
            Self::Stdout(bytes) => put(out, b'1', bytes),
            Self::Stderr(bytes) => put(out, b'2', bytes),
            Self::Exited(exit) => {
                let fields = [exit.code, exit.signal, Some(exit.left_running.into())];
                put(out, b'x', fields.map(|n| n.unwrap_or(-1).to_le_bytes()).as_flattened());
            }
            Self::Order(order) => put(out, b'o', &json(order)),
            Self::Reply(reply) => put(out, b'p', &json(reply)),
        }
    }

    /// Removes the first frame from `received`, if all of it has arrived.
    pub fn take(received: &mut Vec<u8>) -> io::Result<Option<Self>> {
        let Some((&[tag, length @ ..], rest)) = received.split_first_chunk::<HEADER>() else {
            return Ok(None);
        };
        let length = u32::from_le_bytes(length) as usize;
        let Some(body) = rest.get(..length) else { return Ok(None) };
        let frame = Self::decode(tag, body).ok_or(io::ErrorKind::InvalidData)?;
        received.drain(..HEADER + length);
        Ok(Some(frame))
    }

    fn decode(tag: u8, body: &[u8]) -> Option<Self> {
        let mut numbers = body.as_chunks().0.iter().map(|bytes| i32::from_le_bytes(*bytes));
        Some(match tag {
            b'r' => Self::Run(Launch::decode(body)?),
            b'k' => Self::End,
            b'i' => Self::Idle,
            b's' => Self::Started,
            b'f' => Self::Failed(numbers.next()?),
            b'1' => Self::Stdout(body.to_vec()),
            b'2' => Self::Stderr(body.to_vec()),
            b'x' => {
                let mut exit = Exit::default();
                exit.code = Some(numbers.next()?).filter(|code| *code >= 0);
                exit.signal = Some(numbers.next()?).filter(|signal| *signal >= 0);
                exit.left_running = numbers.next()? != 0;
                Self::Exited(exit)
            }
            b'o' => Self::Order(serde_json::from_slice(body).ok()?),
            b'p' => Self::Reply(serde_json::from_slice(body).ok()?),
            _ => return None,
        })
    }
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("frames hold no map, and their paths are written as bytes")
}

fn put(out: &mut Vec<u8>, tag: u8, body: &[u8]) {
    out.push(tag);
    out.extend((body.len() as u32).to_le_bytes());
    out.extend_from_slice(body);
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn frames_survive_arriving_a_byte_at_a_time() {
        let mut exit = Exit::default();
        (exit.code, exit.left_running) = (Some(0), true);
        let writable = vec![OsStr::from_bytes(b"/not UTF-8: \xff").into()];
        let rules = Rules { writable, ..Rules::default() };
        let frames = [
            Frame::Run(Launch {
                shell: c"/bin/sh".into(),
                arguments: vec![c"sh".into(), c"".into()],
                workdir: c"/".into(),
                line: c"".into(),
                environment: vec![c"A=\xff".into(), c"B=".into()],
                setup: Setup { rules: Some(rules.clone()), ..Setup::default() },
            }),
            Frame::End,
            Frame::Idle,
            Frame::Started,
            Frame::Failed(2),
            Frame::Stdout(vec![0, 1, 2]),
            Frame::Stderr(vec![255]),
            Frame::Exited(exit),
            Frame::Order(Order::RestrictFiles(rules)),
            Frame::Reply(Reply::Done),
        ];
        let mut sent = Vec::new();
        frames.iter().for_each(|frame| frame.encode(&mut sent));

        let (mut received, mut decoded) = (Vec::new(), Vec::new());
        for byte in sent {
            received.push(byte);
            decoded.extend(Frame::take(&mut received).unwrap());
        }
        assert_eq!(decoded, frames);
    }

    #[test]
    fn an_unknown_or_short_frame_is_an_error() {
        assert!(Frame::take(&mut b"?\0\0\0\0".to_vec()).is_err());
        assert!(Frame::take(&mut b"x\x01\0\0\0\0".to_vec()).is_err());
    }
}
