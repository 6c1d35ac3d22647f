//! Node.js: the folders of npm, pnpm and Yarn. A workspace's own packages are links in them.

use std::path::Path;

use crate::folders::name_of;

/// Where build and test tools keep their caches in `node_modules`.
const CACHES: [&str; 4] = [".cache", ".vite", ".vite-temp", ".tmp"];

pub(super) fn is_dependency(folder: &Path) -> bool {
    folder.ends_with("node_modules")
        || folder.ends_with(".yarn")
        || folder.parent().is_some_and(|parent| parent.ends_with(".yarn"))
}

pub(super) fn is_cache(path: &Path) -> bool {
    path.parent().is_some_and(|parent| parent.ends_with("node_modules"))
        && CACHES.contains(&&*name_of(path))
}

/// pnpm writes absolute paths into its scripts in `.bin`, and into its records beside that.
pub(super) fn may_name_checkout(file: &Path) -> bool {
    file.parent().is_some_and(|folder| folder.ends_with(".bin") || folder.ends_with("node_modules"))
}
