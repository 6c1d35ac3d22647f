//! Lays out a release binary on Linux so that it starts quickly.

#![allow(clippy::disallowed_methods, reason = "it tries the linker")]

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

const LAYOUT_FLAGS: [&str; 3] = [
    // Without a fixed address each process, and so each watchdog, would have to rewrite a megabyte
    // of pointers as it starts, and keep its own copy of them.
    "-no-pie",
    // These two put the code on a huge page's boundary, both in the file and in memory.
    "-Wl,-z,max-page-size=0x200000",
    "-Wl,-z,separate-code",
];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(fits_huge_pages)");
    let is_native_linux =
        variable("HOST") == variable("TARGET") && variable("CARGO_CFG_TARGET_OS") == "linux";
    if variable("PROFILE") == "release" && is_native_linux && does_layout_work()? {
        for flag in LAYOUT_FLAGS {
            println!("cargo::rustc-link-arg-bins={flag}");
        }
        println!("cargo::rustc-cfg=fits_huge_pages");
    }
    Ok(())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Some toolchains refuse the flags, or make a program that does not start.
fn does_layout_work() -> io::Result<bool> {
    let out = PathBuf::from(variable("OUT_DIR"));
    let source = out.join("probe.rs");
    let probe = out.join("probe");
    fs::write(&source, "fn main() {}")?;
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(source).arg("-o").arg(&probe);
    rustc.args(LAYOUT_FLAGS.map(|flag| format!("-Clink-arg={flag}")));
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc.output()?.status.success() && Command::new(probe).output()?.status.success())
}
