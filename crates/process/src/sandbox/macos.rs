//! The sandbox on macOS, through `sandbox-exec`. It has never been run.
//!
//! On macOS a process is confined as it starts, and never again. So the first keeper starts under
//! all the rules, and the steps that confine a running keeper have nothing to do.

use std::env;
use std::ffi::{CString, OsString};
use std::fs::{self, Permissions};
use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::rules::Overlay;
use super::{Failure, Rules, seatbelt};

const PROGRAM: &str = "/usr/bin/sandbox-exec";

pub(super) const OWN_DEVICES: [&str; 0] = [];

pub(crate) fn check() -> Result<(), String> {
    if Path::new(PROGRAM).exists() { Ok(()) } else { Err(format!("there is no {PROGRAM}")) }
}

pub(super) fn shortcomings(_obstacle: Option<&str>) -> Vec<String> {
    let advice = "on macOS commands have no localhost of their own, and their caches start empty\n\
        to share yours, add `localhost` or `localhost:PORT` to `sandbox.allowHosts`";
    vec![advice.to_owned()]
}

/// Puts a `mktemp` that heeds `$TMPDIR` in `folder`, and returns the `PATH` that finds it first.
pub(super) fn provide_programs(folder: &Path) -> io::Result<Option<(&'static str, OsString)>> {
    let programs = folder.join("bin");
    let mktemp = programs.join("mktemp");
    if !mktemp.exists() {
        fs::create_dir_all(&programs)?;
        fs::write(&mktemp, seatbelt::MKTEMP)?;
        fs::set_permissions(&mktemp, Permissions::from_mode(0o700))?;
    }
    let usual = env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    let path = env::join_paths([programs].into_iter().chain(env::split_paths(&usual)));
    Ok(Some(("PATH", path.map_err(io::Error::other)?)))
}

/// Calls `start` with the arguments that run `program` under `sandbox-exec`.
pub(crate) fn confine_one<T>(
    rules: &Rules,
    program: CString,
    arguments: Vec<CString>,
    start: impl FnOnce(CString, Vec<CString>) -> io::Result<T>,
) -> io::Result<T> {
    let mut all = vec![CString::new(PROGRAM)?];
    for argument in seatbelt::arguments(rules) {
        all.push(CString::new(argument.into_vec())?);
    }
    all.push(program);
    all.extend(arguments.into_iter().skip(1));
    start(CString::new(PROGRAM)?, all)
}

pub(super) fn enter_namespaces(_: &Rules, _: Vec<Overlay>) -> Result<Vec<Overlay>, Failure> {
    Err("macOS has none".into())
}

pub(super) fn refresh(_: &Overlay) {}

pub(super) fn isolate(_: &Rules, _has_namespaces: bool, _host: RawFd) -> Result<(), Failure> {
    Ok(())
}

pub(super) fn restrict_files(_: &Rules, _terminal: Option<OwnedFd>) -> Result<(), Failure> {
    Ok(())
}

pub(super) fn refuse_signals_from_descendants() -> Result<(), Failure> {
    Ok(())
}

/// The rules name paths and not files, so they never go out of date.
#[derive(PartialEq, Eq)]
pub(super) struct Fingerprint;

pub(super) fn fingerprint(_: &Rules) -> Fingerprint {
    Fingerprint
}
