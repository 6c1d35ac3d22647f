//! Caches that a sandbox's tools can write to, and that the user's own builds never read.
//!
//! With namespaces, each of the user's caches gets an overlay: a tool finds all that is in it, and
//! what the tool changes goes to a layer of the sandbox's. Otherwise a variable sends the tool to
//! another folder.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::overlays::Overlays;
use super::rules::{Overlay, Rules};

/// Where some tools keep what they can fetch or build again.
struct Cache {
    /// The environment variable that moves the cache.
    variable: &'static str,
    /// The cache's usual place in the home folder. With `None`, the cache counts only while
    /// `variable` is set.
    usual: Option<&'static str>,
    /// The subfolder that gets the overlay. If it is empty, the whole cache does.
    part: &'static str,
    without_overlay: Substitute,
}

/// What a tool gets in place of the user's cache, when that cache can have no overlay.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Substitute {
    EmptyFolder,
    /// A folder with links to the user's entries, which may be installed programs such as browsers.
    Links,
    /// No substitute. Builds read their dependencies from this cache, and work without writing to
    /// it.
    None,
}

const fn cache(variable: &'static str, usual: Option<&'static str>, with: Substitute) -> Cache {
    Cache { variable, usual, part: "", without_overlay: with }
}

const fn only_on_macos(folder: &'static str) -> Option<&'static str> {
    if cfg!(target_os = "macos") { Some(folder) } else { None }
}

const PNPM_HOME: &str =
    if cfg!(target_os = "macos") { "Library/pnpm" } else { ".local/share/pnpm" };

/// pnpm reads the first variable up to version 10, and the second after that.
const PNPM_STORE_VARIABLES: [&str; 2] = ["npm_config_store_dir", "pnpm_config_store_dir"];

const CACHES: [Cache; 17] = [
    cache("XDG_CACHE_HOME", Some(".cache"), Substitute::Links),
    cache("npm_config_cache", Some(".npm"), Substitute::EmptyFolder),
    Cache { part: "store", ..cache("PNPM_HOME", Some(PNPM_HOME), Substitute::None) },
    cache("YARN_GLOBAL_FOLDER", Some(".yarn/berry"), Substitute::None),
    cache("BUN_INSTALL_CACHE_DIR", Some(".bun/install/cache"), Substitute::EmptyFolder),
    cache("CARGO_HOME", Some(".cargo"), Substitute::None),
    Cache { part: "pkg", ..cache("GOPATH", Some("go"), Substitute::None) },
    cache("GRADLE_USER_HOME", Some(".gradle"), Substitute::None),
    // On Linux the next caches are inside `XDG_CACHE_HOME`, unless the user has moved them.
    cache("GOCACHE", only_on_macos("Library/Caches/go-build"), Substitute::EmptyFolder),
    cache("PIP_CACHE_DIR", only_on_macos("Library/Caches/pip"), Substitute::EmptyFolder),
    cache("YARN_CACHE_FOLDER", only_on_macos("Library/Caches/Yarn"), Substitute::EmptyFolder),
    cache("CCACHE_DIR", only_on_macos("Library/Caches/ccache"), Substitute::EmptyFolder),
    cache("UV_CACHE_DIR", None, Substitute::EmptyFolder),
    cache("RUFF_CACHE_DIR", None, Substitute::EmptyFolder),
    cache("MYPY_CACHE_DIR", None, Substitute::EmptyFolder),
    cache("NPM_CONFIG_CACHE", None, Substitute::EmptyFolder),
    cache("GOMODCACHE", None, Substitute::None),
];

/// The entries of `XDG_CACHE_HOME` whose tools must write there. A substitute has no link to them.
const TOOLS_THAT_WRITE: [&str; 12] = [
    "ccache",
    "deno",
    "fontconfig",
    "go-build",
    "golangci-lint",
    "matplotlib",
    "pip",
    "pnpm",
    "ruff",
    "uv",
    "yarn",
    "zig",
];

const SUBSTITUTES: &str = "substitutes";

/// Where a sandbox's versions of the caches are kept.
pub(super) struct Stores {
    /// The folder that later sandboxes of the same agent or worktree use too.
    pub lasting: PathBuf,
    /// The folder for this sandbox alone. It gets the caches that hold dependencies' sources and
    /// tools' settings, because a change to those must not decide a later check.
    pub fresh: PathBuf,
}

/// The user's caches that one sandbox's rules keep it from writing to.
pub(super) struct Caches {
    /// Each cache with its folder. Links in the path are resolved if the folder exists.
    found: Vec<(&'static Cache, PathBuf)>,
    stores: Stores,
    project_uses_pnpm: bool,
}

impl Caches {
    /// Finds the caches. Also makes the folder for substitutes, and lets `rules` write to it.
    pub fn find(rules: &mut Rules, stores: Stores) -> io::Result<Self> {
        let mut folders = rules.writable.iter().flat_map(|path| path.ancestors());
        let project_uses_pnpm = folders.any(|folder| folder.join("pnpm-lock.yaml").exists());
        fs::create_dir_all(stores.lasting.join(SUBSTITUTES))?;
        rules.writable.push(stores.lasting.join(SUBSTITUTES));
        let is_writable =
            |folder: &Path| rules.writable.iter().any(|path| folder.starts_with(path));
        let found = CACHES.iter().filter_map(|cache| Some((cache, cache.folder()?)));
        let found = found.filter(|(_, folder)| !is_writable(folder)).collect();
        Ok(Self { found, stores, project_uses_pnpm })
    }

    pub fn add_overlays(&self, overlays: &mut Overlays) {
        for (cache, folder) in &self.found {
            let holds_sources = cache.without_overlay == Substitute::None;
            let store = if holds_sources { &self.stores.fresh } else { &self.stores.lasting };
            overlays.add(folder, Some(store.join(cache.variable)));
            if cache.without_overlay != Substitute::Links {
                continue;
            }
            // People move a large cache to another disk, and leave a link in its place.
            for tool in TOOLS_THAT_WRITE {
                let link = folder.join(tool);
                if link.is_symlink()
                    && let Ok(moved) = link.canonicalize()
                {
                    overlays.add(&moved, Some(store.join(tool)));
                }
            }
        }
    }

    /// The variables that lead to substitutes for the caches that got none of the `overlays`.
    pub fn substitutes(&self, overlays: &[Overlay]) -> io::Result<Vec<(&'static str, OsString)>> {
        let mut variables = Vec::new();
        for (cache, folder) in &self.found {
            let has_overlay = overlays.iter().any(|overlay| folder.starts_with(&overlay.folder));
            let is_only_read =
                cache.without_overlay == Substitute::None && holds_anything(cache, folder);
            let mut in_use = folder.clone();
            if !has_overlay && !is_only_read {
                let substitute = self.stores.lasting.join(SUBSTITUTES).join(cache.variable);
                // Only a folder that was just created is certain not to be a link.
                if cache.without_overlay == Substitute::Links && fs::create_dir(&substitute).is_ok()
                {
                    link_entries(folder, &substitute)?;
                }
                in_use = substitute.join(cache.part);
                variables.push((cache.variable, substitute.into()));
            }
            // pnpm cannot make hard links to that store, and would start a new store in the project
            // unless a variable names this one. npm warns about the variable, so only projects that
            // use pnpm get it.
            if cache.variable == "PNPM_HOME" && self.project_uses_pnpm {
                let unset =
                    PNPM_STORE_VARIABLES.into_iter().filter(|name| env::var_os(name).is_none());
                variables.extend(unset.map(|name| (name, in_use.clone().into())));
            }
        }
        Ok(variables)
    }
}

impl Cache {
    fn folder(&self) -> Option<PathBuf> {
        let chosen = env::var_os(self.variable).filter(|value| !value.is_empty());
        let usual = || Some(PathBuf::from(env::var_os("HOME")?).join(self.usual?));
        let top = chosen.map(PathBuf::from).or_else(usual).filter(|top| top.is_absolute())?;
        let folder = top.join(self.part);
        Some(folder.canonicalize().unwrap_or(folder))
    }
}

/// Whether the folder that the cache's variable names exists. Moving the variable would hide all of
/// that folder, including what lies beside the cache's `part`, such as Go's sources.
fn holds_anything(cache: &Cache, folder: &Path) -> bool {
    let top = if cache.part.is_empty() { Some(folder) } else { folder.parent() };
    top.is_some_and(Path::exists)
}

fn link_entries(original: &Path, substitute: &Path) -> io::Result<()> {
    for entry in original.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name();
        if !TOOLS_THAT_WRITE.iter().any(|tool| name == *tool) {
            std::os::unix::fs::symlink(entry.path(), substitute.join(name))?;
        }
    }
    Ok(())
}
