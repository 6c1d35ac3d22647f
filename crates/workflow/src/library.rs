//! Finds scripts: the user's and the project's saved ones, and those that posse brings along.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use posse_config::Home;
use posse_core::text::one_line;
use posse_core::workflow::ScriptSource;

use crate::{ScriptError, Source, inspect};

const BUILT_IN: [(&str, &str); 3] = [
    ("audit-and-fix", include_str!("../../../workflows/audit-and-fix.js")),
    ("best-of-n", include_str!("../../../workflows/best-of-n.js")),
    ("verified-review", include_str!("../../../workflows/verified-review.js")),
];

/// Says whether a file may be read.
type MayRead = dyn Fn(&Path) -> bool + Send + Sync;

/// The scripts that one workspace can run. Each is read when it is asked for.
pub struct Library {
    home: Option<Home>,
    workspace: PathBuf,
    may_read: Box<MayRead>,
}

/// A saved workflow.
pub struct Listed {
    /// The name that it is run by.
    pub name: String,
    /// What it is for, or why it cannot be used.
    pub description: Result<String, ScriptError>,
}

impl Library {
    /// With no `home`, the only saved workflows are posse's own.
    pub fn new(
        home: Option<Home>,
        workspace: &Path,
        may_read: impl Fn(&Path) -> bool + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self { home, workspace: workspace.to_owned(), may_read: Box::new(may_read) })
    }

    /// The file of each saved workflow, or `None` for one of posse's own.
    fn saved(&self) -> BTreeMap<String, Option<PathBuf>> {
        let built_in = BUILT_IN.iter().map(|(name, _)| ((*name).to_owned(), None));
        let files =
            self.home.iter().flat_map(|home| posse_config::workflows(home, &self.workspace));
        built_in.chain(files.map(|(name, path)| (name, Some(path)))).collect()
    }

    /// Whether a saved workflow has this `name`.
    pub fn has(&self, name: &str) -> bool {
        self.saved().contains_key(name)
    }

    /// Every saved workflow, by name. This blocks.
    pub fn list(&self) -> Vec<Listed> {
        let describe = |(name, file): (String, Option<PathBuf>)| {
            let meta = self.read_saved(&name, file).and_then(|source| inspect(&source));
            Listed { name, description: meta.map(|meta| one_line(&meta.description, 300)) }
        };
        self.saved().into_iter().map(describe).collect()
    }

    /// Reads a script. This blocks.
    ///
    /// # Errors
    ///
    /// Fails if there is no such script, or if it cannot or may not be read.
    pub fn read(&self, source: ScriptSource) -> Result<Source, ScriptError> {
        match source {
            ScriptSource::Text(text) => Ok(Source { file: "script".to_owned(), text }),
            ScriptSource::File(path) => self.read_file(&self.workspace.join(path)),
            ScriptSource::Saved(name) => {
                let mut saved = self.saved();
                let Some(file) = saved.remove(&name) else {
                    let names = one_line(&Vec::from_iter(saved.into_keys()).join(", "), 1000);
                    let name = one_line(&name, 200);
                    return Err(ScriptError(format!(
                        "there is no workflow `{name}`. The saved ones are {names}"
                    )));
                };
                self.read_saved(&name, file)
            }
        }
    }

    fn read_saved(&self, name: &str, file: Option<PathBuf>) -> Result<Source, ScriptError> {
        if let Some(path) = file {
            return self.read_file(&path);
        }
        let text = BUILT_IN.iter().find(|(other, _)| *other == name).map_or("", |(_, text)| text);
        Ok(Source { file: format!("{name}.js"), text: text.to_owned() })
    }

    fn read_file(&self, path: &Path) -> Result<Source, ScriptError> {
        let shown = path.strip_prefix(&self.workspace).unwrap_or(path);
        let file = one_line(&shown.to_string_lossy(), 300);
        let target = path
            .canonicalize()
            .map_err(|cause| ScriptError(format!("cannot read {file}: {cause}")))?;
        if !(self.may_read)(&target) {
            return Err(ScriptError(format!("cannot read {file}: a deny rule covers it")));
        }
        // As UTF-16, a script that is within the limit may take twice the bytes.
        if target.metadata().is_ok_and(|found| found.len() / 2 > crate::source::MAX_BYTES as u64) {
            return Err(ScriptError::too_large(&file));
        }
        let text =
            posse_config::read_source(path).map_err(|error| ScriptError(error.to_string()))?;
        Ok(Source { file, text })
    }
}
