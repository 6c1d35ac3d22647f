//! Holds the public Rust API to what each release promised. `.ci/run` runs it.

#![allow(clippy::unwrap_used, clippy::disallowed_methods, reason = "a check that runs cargo")]

mod listing;

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

const PUBLIC: [&str; 6] =
    ["posse", "posse-core", "posse-jobs", "posse-registry", "posse-scheduler", "posse-tools"];

fn main() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("promises");
    let mut cargo = Command::new(env!("CARGO"));
    // Dependencies then have the features that they have in CI's other steps, and are not built again.
    cargo
        .args(["doc", "--locked", "--workspace", "--no-deps"])
        .args(["--features", "tokio/test-util,tokio/rt-multi-thread,serde_json/unbounded_depth"])
        .env("RUSTDOC", folder.join("rustdoc-json"));
    assert!(cargo.status().unwrap().success());

    let target = std::env::current_exe().unwrap().ancestors().nth(3).unwrap().to_owned();
    let mut now = BTreeSet::new();
    for package in PUBLIC {
        let path = target.join("doc").join(package.replace('-', "_") + ".json");
        let api =
            public_api::Builder::from_rustdoc_json(&path).omit_blanket_impls(true).build().unwrap();
        let lines: Vec<_> =
            api.items().map(ToString::to_string).filter(|line| is_promised(line)).collect();
        let docs = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        now.extend(closed_sets(package, &docs, &names_in(&lines)));
        now.extend(lines);
    }
    listing::check(&folder, "rust", &now);
}

/// Of the traits that the compiler grants, only `Send` and `Sync` are. A derived `impl` stands for its methods.
fn is_promised(line: &str) -> bool {
    let marks = ["Freeze for", "Unpin for", "UnwindSafe for", "StructuralPartialEq for", "impl !"];
    let derived =
        ["clone(", "eq(", "fmt(", "serialize<", "deserialize<", "cmp(", "partial_cmp(", "hash<"];
    !marks.iter().any(|mark| line.contains(mark))
        && !derived.iter().any(|method| line.contains(&format!("::{method}")))
}

fn names_in(lines: &[String]) -> BTreeSet<&str> {
    lines.iter().flat_map(|line| line.split(|c: char| !c.is_alphanumeric())).collect()
}

/// A line for each set that breaks a host even by growing: the variants or fields of a type that
/// it can spell out in full, and the methods that it must implement.
fn closed_sets(package: &str, docs: &Value, public_names: &BTreeSet<&str>) -> Vec<String> {
    let (index, mut lines) = (&docs["index"], Vec::new());
    for (id, item) in index.as_object().unwrap() {
        let (kind, inner) = item["inner"].as_object().unwrap().iter().next().unwrap();
        let fields = [&inner["kind"]["plain"], &inner["kind"]["struct"]]
            .into_iter()
            .find(|fields| fields["has_stripped_fields"] == false);
        let members = match (&**kind, fields) {
            _ if item["attrs"].to_string().contains("non_exhaustive") => continue,
            ("enum", _) => &inner["variants"],
            ("trait", _) if !inner["bounds"].to_string().contains("Sealed") => &inner["items"],
            (_, Some(fields)) => &fields["fields"],
            _ => continue,
        };
        let members = members.as_array().unwrap().iter().map(|id| &index[id.to_string()]);
        let needed = members.filter(|member| member["inner"]["function"]["has_body"] != true);
        let names: BTreeSet<_> = needed.filter_map(|member| member["name"].as_str()).collect();
        let path = docs["paths"][id]["path"].as_array().unwrap();
        let name: Vec<_> = path
            .iter()
            .filter_map(Value::as_str)
            .filter(|part| part.starts_with(char::is_uppercase))
            .collect();
        // The index also has the types that only a hidden `pub use` exports.
        if public_names.contains(name[0]) {
            lines.push(format!("closed {kind} {package} {} {names:?}", name.join("::")));
        }
    }
    lines
}
