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

use super::rules::{Overlay, Rules};

/// Where some tools keep what they can fetch or build again.
struct Cache {
    /// The variable that moves it.
    variable: &'static str,
    /// Its usual place in the home folder. With none, it counts only while `variable` is set.
    usual: Option<&'static str>,
    /// The part of it that gets the overlay.
    part: &'static str,
    without_overlay: Substitute,
}

/// What a tool gets in place of the user's cache, where that can have no overlay.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Substitute {
    EmptyFolder,
    /// A folder with links to the user's entries, which may be installed programs such as browsers.
    Links,
    /// Nothing: builds read their dependencies from it, and do without writing to it.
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

const CACHES: [Cache; 18] = [
    cache("XDG_CACHE_HOME", Some(".cache"), Substitute::Links),
    cache("npm_config_cache", Some(".npm"), Substitute::EmptyFolder),
    Cache { part: "store", ..cache("PNPM_HOME", Some(PNPM_HOME), Substitute::None) },
    cache("YARN_GLOBAL_FOLDER", Some(".yarn/berry"), Substitute::None),
    cache("BUN_INSTALL_CACHE_DIR", Some(".bun/install/cache"), Substitute::EmptyFolder),
    cache("CARGO_HOME", Some(".cargo"), Substitute::None),
    Cache { part: "pkg", ..cache("GOPATH", Some("go"), Substitute::None) },
    cache("GRADLE_USER_HOME", Some(".gradle"), Substitute::None),
    // nyc would put its wrapper in the home folder itself.
    cache("SPAWN_WRAP_SHIM_ROOT", Some(".node-spawn-wrap"), Substitute::EmptyFolder),
    // On Linux these are in the first, unless the user has moved them.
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

/// The entries of `XDG_CACHE_HOME` that get no link, as their tools must write there.
const MADE_ANEW: [&str; 12] = [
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

/// The user's caches that one sandbox's rules keep it from writing to.
pub(super) struct Caches {
    /// Each with its folder, whose links are resolved if it exists.
    shut: Vec<(&'static Cache, PathBuf)>,
    /// Where the sandbox's versions of them are.
    store: PathBuf,
}

impl Caches {
    /// Also makes the folder for substitutes, and lets `rules` write to it.
    pub fn find(rules: &mut Rules, store: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(store.join(SUBSTITUTES))?;
        rules.writable.push(store.join(SUBSTITUTES));
        let home = env::var_os("HOME").map(PathBuf::from);
        let folder_of = |cache: &Cache| {
            let chosen = env::var_os(cache.variable).filter(|value| !value.is_empty());
            let top =
                chosen.map(PathBuf::from).or_else(|| Some(home.as_ref()?.join(cache.usual?)))?;
            let folder = top.is_absolute().then(|| top.join(cache.part))?;
            Some(folder.canonicalize().unwrap_or(folder))
        };
        let shut = (CACHES.iter().filter_map(|cache| Some((cache, folder_of(cache)?))))
            .filter(|(_, folder)| !rules.writable.iter().any(|path| folder.starts_with(path)));
        Ok(Self { shut: shut.collect(), store })
    }

    /// The overlays to ask for. None lies in another, or covers what must not be read.
    pub fn overlays(&self, rules: &Rules) -> Vec<Overlay> {
        let mut overlays: Vec<Overlay> = Vec::new();
        for (cache, folder) in self.shut.iter().filter(|(_, folder)| folder.is_dir()) {
            let overlaps = |other: &Path| other.starts_with(folder) || folder.starts_with(other);
            let is_taken = rules.unreadable().any(|path| overlaps(path))
                || overlays.iter().any(|overlay| overlaps(overlay.folder.as_ref()))
                || self.store.starts_with(folder);
            if !is_taken {
                let layer = Some(self.store.join(cache.variable).into());
                overlays.push(Overlay { folder: folder.into(), layer });
            }
        }
        overlays
    }

    /// The variables that lead to substitutes for the caches that got none of the `overlays`.
    pub fn substitutes(&self, overlays: &[Overlay]) -> io::Result<Vec<(&'static str, OsString)>> {
        let substitutes = self.store.join(SUBSTITUTES);
        let mut variables = Vec::new();
        for (cache, folder) in &self.shut {
            let has_overlay = overlays.iter().any(|overlay| folder.starts_with(&overlay.folder));
            let is_only_read =
                cache.without_overlay == Substitute::None && holds_anything(cache, folder);
            if has_overlay || is_only_read {
                continue;
            }
            let substitute = substitutes.join(cache.variable);
            // Only a folder that is new can be trusted to be no link.
            if cache.without_overlay == Substitute::Links && fs::create_dir(&substitute).is_ok() {
                link_entries(folder, &substitute)?;
            }
            variables.push((cache.variable, substitute.into()));
        }
        Ok(variables)
    }
}

/// Moving the variable would also hide what lies beside the cache's `part`, such as Go's sources.
fn holds_anything(cache: &Cache, folder: &Path) -> bool {
    let top = if cache.part.is_empty() { Some(folder) } else { folder.parent() };
    top.is_some_and(Path::exists)
}

fn link_entries(original: &Path, substitute: &Path) -> io::Result<()> {
    for entry in original.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name();
        if !MADE_ANEW.iter().any(|anew| name == *anew) {
            std::os::unix::fs::symlink(entry.path(), substitute.join(name))?;
        }
    }
    Ok(())
}
