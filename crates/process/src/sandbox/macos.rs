//! The sandbox on macOS, through `sandbox-exec`. It is untested.

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use posse_core::Sandbox;

const PROGRAM: &str = "/usr/bin/sandbox-exec";

/// Of the rules that match, the last decides.
const BASE: &str = r#"(version 1)
(allow default)
(deny file-write* network* appleevent-send lsopen signal)
(allow signal (target same-sandbox))
(allow file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
"#;
const NETWORK: &str = r#"(allow network* (local ip) (remote ip))
(allow network-outbound (literal "/private/var/run/mDNSResponder"))
"#;

pub(crate) fn check() -> Result<(), String> {
    if Path::new(PROGRAM).exists() { Ok(()) } else { Err(format!("there is no {PROGRAM}")) }
}

/// Has `start` start `program` under `sandbox-exec`. Paths go in as parameters, so they stay text.
pub(crate) fn confine<T>(
    sandbox: &Sandbox,
    program: CString,
    arguments: Vec<CString>,
    start: impl FnOnce(CString, Vec<CString>) -> io::Result<T>,
) -> io::Result<T> {
    let mut profile = [BASE, if sandbox.network { NETWORK } else { "" }].concat();
    let mut all = vec![CString::new(PROGRAM)?];
    let checkout = sandbox.other_checkout.iter().map(|path| ("deny file-read-data", path));
    let readable = sandbox.readable.iter().map(|path| ("allow file-read-data", path));
    let writable = sandbox.writable.iter().map(|path| ("allow file-read-data file-write*", path));
    let hidden =
        sandbox.hidden.iter().map(|path| ("deny file-read* file-read-data file-write*", path));
    for (number, (rule, path)) in checkout.chain(readable).chain(writable).chain(hidden).enumerate()
    {
        profile += &format!("({rule} (subpath (param \"P{number}\")))\n");
        let name = format!("-DP{number}=");
        all.push(CString::new([name.as_bytes(), path.as_os_str().as_bytes()].concat())?);
    }
    all.extend([c"-p".into(), CString::new(profile)?, program]);
    all.extend(arguments.into_iter().skip(1));
    start(CString::new(PROGRAM)?, all)
}
