//! Packs a release binary's relocations, which spares each new process the reading of 1.5 MB.

#![allow(clippy::disallowed_methods, reason = "it tries the linker")]

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

const PACK_RELOCATIONS: &str = "-Wl,-z,pack-relative-relocs";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let is_native_linux =
        variable("HOST") == variable("TARGET") && variable("CARGO_CFG_TARGET_OS") == "linux";
    if variable("PROFILE") == "release" && is_native_linux && can_pack_relocations()? {
        println!("cargo::rustc-link-arg-bins={PACK_RELOCATIONS}");
    }
    Ok(())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Some linkers cannot, and a C library before glibc 2.36 cannot load the result.
fn can_pack_relocations() -> io::Result<bool> {
    let out = PathBuf::from(variable("OUT_DIR"));
    let source = out.join("probe.rs");
    let probe = out.join("probe");
    fs::write(&source, "fn main() {}")?;
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(source).arg("-o").arg(&probe).arg(format!("-Clink-arg={PACK_RELOCATIONS}"));
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc.output()?.status.success() && Command::new(probe).output()?.status.success())
}
