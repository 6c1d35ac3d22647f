//! A release's listing of what it promises. Later releases may add lines, and drop none.

use std::collections::BTreeSet;
use std::path::Path;

/// Checks `now` against each `FOLDER/KIND-VERSION.txt`. With `POSSE_PROMISE` set, it first writes
/// that of this version.
pub fn check(folder: &Path, kind: &str, now: &BTreeSet<String>) {
    if std::env::var_os("POSSE_PROMISE").is_some() {
        let lines: String = now.iter().map(|line| format!("{line}\n")).collect();
        std::fs::write(folder.join(format!("{kind}-{}.txt", env!("CARGO_PKG_VERSION"))), lines)
            .unwrap();
    }
    let files = folder.read_dir().unwrap().map(|file| file.unwrap());
    let files =
        files.filter(|file| file.file_name().to_string_lossy().starts_with(&format!("{kind}-")));
    let promised: String =
        files.map(|file| std::fs::read_to_string(file.path()).unwrap()).collect();
    assert!(!promised.is_empty(), "no release has a listing of {kind}");
    let broken: Vec<_> = promised.lines().filter(|line| !now.contains(*line)).collect();
    assert!(broken.is_empty(), "a release promised these:\n{}", broken.join("\n"));
}
