//! Links a release binary at a fixed address on Linux. Otherwise each process, and so each watchdog,
//! would have to rewrite a megabyte of pointers as it starts, and keep its own copy of them.

#![allow(clippy::disallowed_methods, reason = "it tries the linker")]

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

const FIXED_ADDRESS: &str = "-no-pie";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let is_native_linux =
        variable("HOST") == variable("TARGET") && variable("CARGO_CFG_TARGET_OS") == "linux";
    if variable("PROFILE") == "release" && is_native_linux && can_fix_address()? {
        println!("cargo::rustc-link-arg-bins={FIXED_ADDRESS}");
    }
    Ok(())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Some toolchains refuse the flag, or make a program that does not start.
fn can_fix_address() -> io::Result<bool> {
    let out = PathBuf::from(variable("OUT_DIR"));
    let source = out.join("probe.rs");
    let probe = out.join("probe");
    fs::write(&source, "fn main() {}")?;
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(source).arg("-o").arg(&probe).arg(format!("-Clink-arg={FIXED_ADDRESS}"));
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc.output()?.status.success() && Command::new(probe).output()?.status.success())
}
