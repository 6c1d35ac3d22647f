//! Lays out a release binary so that a run maps few of its pages, which halves its memory.
//!
//! The kernel maps code in runs of 64 KiB or more, so the few functions that a run needs would
//! bring in most of the others. `hot-functions.txt` names them, and they are put side by side.

#![allow(clippy::disallowed_methods, reason = "it tries the linker")]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// So many hot functions make a crate hot.
const MANY: usize = 12;

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=hot-functions.txt");
    let is_native = variable("HOST") == variable("TARGET");
    if variable("PROFILE") != "release" || variable("CARGO_CFG_TARGET_OS") != "linux" || !is_native
    {
        return Ok(());
    }
    let out = PathBuf::from(variable("OUT_DIR"));
    let script = out.join("hot.ld");
    fs::write(&script, linker_script(&fs::read_to_string("hot-functions.txt")?))?;
    // The second spares each process the reading of 1.5 MB of relocations.
    for argument in [format!("-T{}", script.display()), "-Wl,-z,pack-relative-relocs".to_owned()] {
        if works(&argument, &out)? {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
    Ok(())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// `hot` has names under the `[file]` that they are in. One that is gone only matches nothing.
fn linker_script(hot: &str) -> String {
    let (mut code, mut constants) = ("*crt1.o(.text)\n".to_owned(), String::new());
    for (file, names) in hot.split("\n[").skip(1).filter_map(|group| group.split_once(']')) {
        let sections = |kinds: &[&str]| -> String {
            names
                .split_whitespace()
                .flat_map(|name| kinds.iter().map(move |kind| format!("{kind}.{name}\n")))
                .collect()
        };
        code += &format!("*{file}-*({})\n", sections(&[".text", ".text.unlikely"]));
        // Most constants have no name, so those of a crate that runs much stay together.
        let rest =
            if names.lines().count() > MANY && !file.is_empty() { ".rodata .rodata.*" } else { "" };
        constants += &format!("*{file}-*({} {rest})\n", sections(&[".rodata"]));
    }
    format!(
        "SECTIONS {{ .rodata : {{\n{constants}*(.rodata .rodata.*) }} }} INSERT BEFORE .eh_frame_hdr;\n\
     SECTIONS {{ .text : {{\n{code}*(.text .text.*) }} }} INSERT BEFORE .init;\n"
    )
}

/// mold and gold take no such script, and a C library before glibc 2.36 no packed relocations.
fn works(argument: &str, out: &Path) -> io::Result<bool> {
    let (source, probe) = (out.join("probe.rs"), out.join("probe"));
    fs::write(&source, "fn main() {}")?;
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(source).arg("-o").arg(&probe).arg(format!("-Clink-arg={argument}"));
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc.output()?.status.success() && Command::new(probe).output()?.status.success())
}
