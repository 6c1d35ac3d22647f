//! JavaScript extensions.

mod api;
mod confinement;
mod examples;
mod loading;
mod order;

use crate::rig::{Ran, Rig};

pub fn source(key: &str, more: &str, code: &str) -> String {
    format!(
        "export const manifest = {{ apiVersion: 7, key: '{key}', name: 'N', version: '1', description: 'D', {more} }};\n{code}"
    )
}

impl Rig {
    /// Installs an extension. `more` goes into its manifest.
    #[track_caller]
    pub fn extend(&self, key: &str, more: &str, code: &str) {
        self.write("~/new.js", source(key, more, code));
        self.run(&["extensions", "add", self.path("~/new.js").to_str().unwrap()]).ends(0, &[]);
    }

    pub fn add_example(&self, name: &str) {
        self.run(&[
            "extensions",
            "add",
            &format!("{}/../../extensions/{name}.js", env!("CARGO_MANIFEST_DIR")),
        ])
        .ends(0, &[]);
    }
}

impl Ran {
    /// What extensions wrote to their consoles, in a run with `--json`.
    #[track_caller]
    fn logged(&self) -> Vec<String> {
        self.events()
            .iter()
            .filter(|event| event["kind"] == "log")
            .map(|event| event["text"].as_str().unwrap().to_owned())
            .collect()
    }
}
