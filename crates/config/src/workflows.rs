//! Finds the saved workflows.

use std::path::{Path, PathBuf};

use crate::{Home, file};

/// The name and the file of each script in a `workflows` folder of the user's or the project's. Of
/// two with one name, the later one counts. Scripts in folders further down are only reached by path.
pub fn workflows(home: &Home, workspace: &Path) -> Vec<(String, PathBuf)> {
    let mut found = Vec::new();
    for folder in crate::agent_folders(home, workspace) {
        let folder = folder.join("workflows");
        let is_wanted = |path: &Path| file::is_script(path) && path.parent() == Some(&folder);
        for (path, _) in file::find(&folder, is_wanted) {
            if let Some(name) = path.file_stem().filter(|_| is_wanted(&path)) {
                found.push((name.to_string_lossy().into_owned(), path));
            }
        }
    }
    found
}
