//! Runs each parser's property on its samples, which include all that fuzzing has found.

#![allow(clippy::unwrap_used, reason = "a test's helpers")]

mod properties;
mod python_hook;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

fn samples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/parsers")
}

/// `fuzz/run` finds the parsers by their folders.
#[test]
fn each_folder_of_samples_has_a_property() {
    let entries = samples().read_dir().unwrap().map(Result::unwrap);
    let folders = entries.filter(|entry| entry.path().is_dir()).map(|entry| entry.file_name());
    let names = properties::PROPERTIES.iter().map(|(name, _)| name.into());
    assert_eq!(BTreeSet::from_iter(folders), BTreeSet::from_iter(names));
}

#[test]
fn each_property_holds_for_its_samples_and_for_their_mutations() {
    let mut random = fastrand::Rng::with_seed(1);
    for (name, property) in properties::PROPERTIES {
        let folder = samples().join(name);
        let mut files: Vec<_> =
            folder.read_dir().unwrap().map(|file| file.unwrap().path()).collect();
        files.sort();
        assert!(!files.is_empty(), "{name} has no sample");
        // Each try of this property runs the real git a dozen times.
        let mutations = if *name == "git-names" { 3 } else { 50 };
        for file in files {
            println!("{}", file.display());
            let sample = std::fs::read(file).unwrap();
            property(&sample);
            for _ in 0..mutations {
                let [from, to] = [(); 2].map(|()| random.usize(..=sample.len()));
                property(&[&sample[..from], &sample[to..]].concat());
            }
        }
    }
}
