//! Links a release binary on Linux so that it starts quickly.

#![allow(clippy::disallowed_methods, reason = "it tries the linker")]

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

/// Without this, each process, and so each watchdog, would have to rewrite a megabyte of pointers as
/// it starts, and keep its own copy of them.
const FIXED_ADDRESS: &str = "-no-pie";

/// The functions that a run calls, as `scripts/list-hot-functions` found them. A name that is out of
/// date matches nothing, and does no harm.
const HOT_FUNCTIONS: &str = include_str!("hot-functions.txt");

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let is_native_linux =
        variable("HOST") == variable("TARGET") && variable("CARGO_CFG_TARGET_OS") == "linux";
    if variable("PROFILE") != "release" || !is_native_linux {
        return Ok(());
    }
    let function_order = format!("-T{}", write_linker_script()?.display());
    for argument in [FIXED_ADDRESS, &function_order] {
        if links_with(argument)? {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
    Ok(())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

fn output_path(name: &str) -> PathBuf {
    PathBuf::from(variable("OUT_DIR")).join(name)
}

/// The script puts the hot functions side by side. They are otherwise spread over all of the binary,
/// and each start would have to map most of its pages.
fn write_linker_script() -> io::Result<PathBuf> {
    let sections = |name| format!("*(.text.{name} .text.unlikely.{name})\n");
    let sections: String = HOT_FUNCTIONS.lines().map(sections).collect();
    let script = output_path("hot-functions.ld");
    fs::write(
        &script,
        format!("SECTIONS {{ .text.hot : {{\n{sections}}} }} INSERT BEFORE .text;"),
    )?;
    Ok(script)
}

/// Some toolchains refuse an argument, or make a program that does not start.
fn links_with(argument: &str) -> io::Result<bool> {
    let source = output_path("probe.rs");
    let probe = output_path("probe");
    fs::write(&source, "fn main() {}")?;
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(source).arg("-o").arg(&probe).arg(format!("-Clink-arg={argument}"));
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc.output()?.status.success() && Command::new(probe).output()?.status.success())
}
