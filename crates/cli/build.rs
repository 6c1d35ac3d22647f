//! Lays out a release binary on Linux so that it starts quickly.

#![allow(clippy::disallowed_methods, reason = "it tries the linker")]

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

const LAYOUT_FLAGS: &[&str] = &[
    // Without a fixed address each process, and so each watchdog, would have to rewrite a megabyte
    // of pointers as it starts, and keep its own copy of them.
    "-no-pie",
    // These two put the code on a huge page's boundary, both in the file and in memory.
    "-Wl,-z,max-page-size=0x200000",
    "-Wl,-z,separate-code",
];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let is_native_linux =
        variable("HOST") == variable("TARGET") && variable("CARGO_CFG_TARGET_OS") == "linux";
    if variable("PROFILE") == "release" && is_native_linux {
        for flag in LAYOUT_FLAGS {
            if links_with(flag)? {
                println!("cargo::rustc-link-arg-bins={flag}");
            }
        }
    }
    Ok(())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Some toolchains refuse a flag, or make a program that does not start.
fn links_with(flag: &str) -> io::Result<bool> {
    let out = PathBuf::from(variable("OUT_DIR"));
    let source = out.join("probe.rs");
    let probe = out.join("probe");
    fs::write(&source, "fn main() {}")?;
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(source).arg("-o").arg(&probe).arg(format!("-Clink-arg={flag}"));
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|word| !word.is_empty()));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc.output()?.status.success() && Command::new(probe).output()?.status.success())
}
