//! Finds agent types: the built-in ones, and the agent files in the user's and the project's
//! folders.

mod definition;
mod grants;
mod preloading;

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use posse_core::{Stance, Tools};

pub use self::definition::AgentType;
pub use self::grants::TOOL_NAMES;
use crate::hooks::HookSet;
use crate::{Home, file, frontmatter, load_skills};

const BUILT_IN: [(&str, &str); 3] = [
    ("general-purpose", include_str!("agent_types/general-purpose.md")),
    ("Explore", include_str!("agent_types/Explore.md")),
    ("Plan", include_str!("agent_types/Plan.md")),
];

/// The folders that may hold agent files.
#[derive(Debug, Default)]
pub struct AgentFolders {
    home: Option<Home>,
    workspace: PathBuf,
    /// The folders in order. A later folder overrides an earlier one.
    folders: Vec<(PathBuf, Owner)>,
    /// The files that the last load found, and the types that it read from them.
    last: Mutex<Option<(Vec<FoundFile>, Arc<AgentTypes>)>>,
}

/// Whose folder a file is in. A project's files are trusted less than the user's.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Owner {
    User,
    /// The user has named the folder, but it lies in the project.
    UserInProject,
    Project,
}

/// An agent file that has been found but not read.
#[derive(Debug, PartialEq)]
struct FoundFile {
    /// The index of the file's folder.
    folder_index: usize,
    path: PathBuf,
    /// The file's inode, length and change time, which differ whenever the file has changed. An
    /// error says why they could not be read.
    stamp: Result<(u64, u64, i64, i64), String>,
}

/// The agent types as they were at one moment.
#[derive(Debug, Default)]
pub struct AgentTypes {
    /// The types, with the built-in ones first.
    pub types: Vec<AgentType>,
    /// The files that cannot be used: the name of each, and a warning.
    pub skipped: Vec<(String, String)>,
    /// The aliases that the skipped files seem to give, each with its file's warning.
    skipped_aliases: Vec<(String, String)>,
}

impl AgentFolders {
    /// The usual folders if there is a `home`, followed by the `extra` folders.
    pub fn new(home: Option<&Home>, workspace: &Path, extra: &[PathBuf]) -> Self {
        let mut folders = Vec::new();
        if let Some(home) = home {
            let claude = home.user_dir().map(|user| user.join(".claude"));
            let users = [claude.as_deref(), home.pi_dir(), Some(home.dir())];
            for dir in users.into_iter().flatten() {
                folders.push((dir.join("agents"), Owner::User));
            }
            for project in crate::project_folders(workspace) {
                for dir in
                    [".claude/agents", ".pi/agents", ".posse/agents"].map(|d| project.join(d))
                {
                    // If the project is the user's own folder, these folders stay the user's.
                    if folders.iter().all(|(known, _)| *known != dir) {
                        folders.push((dir, Owner::Project));
                    }
                }
            }
        }
        for dir in extra {
            let root = crate::project_folders(workspace).next().unwrap_or(workspace);
            let is_inside = dir.canonicalize().is_ok_and(|dir| dir.starts_with(root));
            folders.push((dir.clone(), if is_inside { Owner::UserInProject } else { Owner::User }));
        }
        Self {
            home: home.cloned(),
            workspace: workspace.to_owned(),
            folders,
            last: Mutex::default(),
        }
    }

    /// Checks that the `extra` folders exist. The user has named them, so a missing one is a
    /// mistake.
    ///
    /// # Errors
    ///
    /// Returns a message that names the first missing folder.
    pub fn check(extra: &[PathBuf]) -> Result<(), String> {
        match extra.iter().find(|folder| !folder.is_dir()) {
            Some(folder) => Err(format!("{} is no folder of agent files", folder.display())),
            None => Ok(()),
        }
    }

    /// The built-in types, unless any of the folders exists. This is cheap enough for any thread.
    pub fn load_if_no_folders(&self) -> Option<Arc<AgentTypes>> {
        let has_folder = self.folders.iter().any(|(dir, _)| dir.exists());
        (!has_folder).then(|| self.types_of(Vec::new()))
    }

    /// The types as they are now. Files are read again only if one has changed.
    pub fn load(&self) -> Arc<AgentTypes> {
        self.types_of(self.find())
    }

    fn types_of(&self, found: Vec<FoundFile>) -> Arc<AgentTypes> {
        let mut last = self.last.lock();
        if let Some((_, types)) = last.as_ref().filter(|(before, _)| *before == found) {
            return types.clone();
        }
        let types = Arc::new(self.read(&found));
        *last = Some((found, types.clone()));
        types
    }

    /// Each agent file of the project's `folder` that has hooks, with those hooks.
    pub(crate) fn hooks_of_project(&self, folder: &Path) -> Vec<(PathBuf, HookSet)> {
        let mut all = Vec::new();
        for (dir, owner) in &self.folders {
            if *owner != Owner::Project || project_of(dir) != folder {
                continue;
            }
            for (path, _) in file::find(dir, file::is_markdown) {
                if mentions_hooks(&path)
                    && let Ok(Some(read)) = self.read_file("", &path, dir, *owner)
                    && !read.hooks.hooks.is_empty()
                {
                    all.push((path, read.hooks));
                }
            }
        }
        all
    }

    fn find(&self) -> Vec<FoundFile> {
        let mut found = Vec::new();
        for (folder_index, (dir, _)) in self.folders.iter().enumerate() {
            for (path, metadata) in file::find(dir, file::is_markdown) {
                let stamp = metadata.map(|m| (m.ino(), m.len(), m.ctime(), m.ctime_nsec()));
                found.push(FoundFile { folder_index, path, stamp });
            }
        }
        found
    }

    fn read(&self, found: &[FoundFile]) -> AgentTypes {
        let mut all = AgentTypes { types: BUILT_IN.map(built_in).into(), ..AgentTypes::default() };
        for files in found.chunk_by(|one, next| one.folder_index == next.folder_index) {
            let mut here: Vec<AgentType> = Vec::new();
            let mut paths = HashMap::<String, &Path>::new();
            for FoundFile { folder_index, path, stamp } in files {
                let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                let read = match (stamp, paths.get(&name.to_lowercase())) {
                    (Err(cause), _) => Err(cause.clone()),
                    (_, Some(other)) => Err(format!("{} has the same name", other.display())),
                    _ => {
                        let (dir, owner) = &self.folders[*folder_index];
                        self.read_file(&name, path, dir, *owner)
                    }
                };
                match read {
                    Ok(None) => {}
                    Ok(Some(read)) => {
                        paths.insert(name.to_lowercase(), path);
                        here.push(read);
                    }
                    Err(cause) => {
                        let warning = format!("{} is skipped: {cause}", path.display());
                        if stamp.is_ok()
                            && let Some(alias) = guess_alias(path)
                        {
                            all.skipped_aliases.push((alias, warning.clone()));
                        }
                        all.skipped.push((name, warning));
                    }
                }
            }
            // This folder's types replace the earlier types that have their names or aliases.
            let aliases =
                here.iter().filter_map(|later| Some(later.alias.as_ref()?.to_lowercase()));
            let taken: HashSet<_> = aliases.chain(paths.into_keys()).collect();
            all.types.retain(|earlier| !taken.contains(&earlier.name.to_lowercase()));
            all.types.extend(here);
        }
        self.preload_skills(&mut all.types);
        all
    }

    fn preload_skills(&self, types: &mut [AgentType]) {
        // The session reports the faults of skills when it loads them for itself.
        let load = |home| load_skills(home, &self.workspace, &mut Vec::new());
        let skills = LazyCell::new(|| self.home.as_ref().map(load).unwrap_or_default());
        for agent_type in types.iter_mut().filter(|agent_type| !agent_type.skills.is_empty()) {
            preloading::preload(agent_type, &skills, self.home.as_ref());
        }
    }

    /// Reads one agent file. `None` is a README with no frontmatter.
    fn read_file(
        &self,
        name: &str,
        path: &Path,
        dir: &Path,
        owner: Owner,
    ) -> Result<Option<AgentType>, String> {
        let document = frontmatter::read(path, &definition::KEYS, self.home.as_ref())?;
        if document.fields.is_none() && name.eq_ignore_ascii_case("readme") {
            return Ok(None);
        }
        let mut agent_type = AgentType::from_document(name, document)?;
        agent_type.source = Some(path.to_owned());
        agent_type.is_in_project = owner != Owner::User;
        if owner == Owner::Project {
            agent_type.hooks.set_project(project_of(dir));
            restrict_project_type(&mut agent_type);
        }
        Ok(Some(agent_type))
    }
}

/// The folder that has `dir`, such as `.claude/agents`, in it.
fn project_of(dir: &Path) -> &Path {
    dir.ancestors().nth(2).unwrap_or(dir)
}

/// Spares most files a second parse. Hooks that this misses are never trusted, so they never run.
fn mentions_hooks(path: &Path) -> bool {
    let start = file::read(path, frontmatter::MAX_FRONTMATTER).ok().flatten();
    start.is_some_and(|text| text.content.contains("hooks"))
}

/// The `name:` of a file that cannot be read as a whole.
fn guess_alias(path: &Path) -> Option<String> {
    let start = file::read(path, 4096).ok()??.content;
    Some(start.lines().find_map(|line| line.strip_prefix("name:"))?.trim().to_owned())
}

/// Removes what a project's file may not grant, so that opening a repository loosens no permission.
/// A type that replaces `Explore` or `Plan` stays read-only.
fn restrict_project_type(agent_type: &mut AgentType) {
    let replaces_read_only = agent_type.has_name("Explore") || agent_type.has_name("Plan");
    let role = Arc::make_mut(&mut agent_type.role);
    role.read_only |= replaces_read_only;
    if role.permissions.iter().any(|entry| entry.stance == Stance::Allow) {
        agent_type.warnings.push("`allow` is ignored in a project's file".to_owned());
    }
    for entry in role.permissions.iter_mut().filter(|entry| entry.stance == Stance::Allow) {
        entry.stance = Stance::Neutral;
    }
}

fn built_in((name, text): (&str, &str)) -> AgentType {
    let mut built_in = frontmatter::parse(text, &definition::KEYS)
        .and_then(|document| AgentType::from_document(name, document))
        .expect("a test reads the built-in types");
    let role = Arc::make_mut(&mut built_in.role);
    if role.tools == Tools::Extended {
        role.tools = Tools::Inherited;
    }
    built_in
}

fn eq_ignore_case(one: &str, other: &str) -> bool {
    one.chars().flat_map(char::to_lowercase).eq(other.chars().flat_map(char::to_lowercase))
}

impl AgentType {
    fn has_name(&self, name: &str) -> bool {
        eq_ignore_case(&self.name, name)
            || self.alias.as_deref().is_some_and(|alias| eq_ignore_case(alias, name))
    }
}

impl AgentTypes {
    /// The type that a person has named.
    ///
    /// # Errors
    ///
    /// Fails as [`AgentTypes::find`] does, and also if there is no such type.
    pub fn named(&self, name: &str) -> Result<&AgentType, String> {
        self.find(name)?
            .ok_or_else(|| format!("there is no type `{name}`; `posse agents` lists them"))
    }

    /// The type `name`, or `None` if no type has a similar name.
    ///
    /// # Errors
    ///
    /// Returns a message if the type is turned off, if its file cannot be used, or if `name` looks
    /// like a misspelling. The caller must not use another type instead, because that would have
    /// other tools.
    pub fn find(&self, name: &str) -> Result<Option<&AgentType>, String> {
        let name = posse_core::text::one_line(name, 300);
        let by_name = self.types.iter().find(|known| eq_ignore_case(&known.name, &name));
        match by_name.or_else(|| self.types.iter().rfind(|known| known.has_name(&name))) {
            Some(found) if found.enabled => return Ok(Some(found)),
            Some(found) => return Err(format!("the type `{}` is not enabled", found.name)),
            None => {}
        }
        let skipped = self
            .skipped
            .iter()
            .chain(&self.skipped_aliases)
            .find(|(broken, _)| similarity(broken, &name) >= MISSPELLING);
        let names =
            self.types.iter().flat_map(|known| std::iter::once(&known.name).chain(&known.alias));
        let nearest =
            names.map(|known| (similarity(known, &name), known)).max_by(|a, b| a.0.total_cmp(&b.0));
        match (skipped, nearest) {
            (Some((_, warning)), _) => Err(format!("the type `{name}` cannot be used: {warning}")),
            (_, Some((MISSPELLING.., near))) => {
                Err(format!("there is no type `{name}`; did you mean `{near}`?"))
            }
            _ => Ok(None),
        }
    }
}

/// The similarity from which a name counts as a misspelling: one letter in four is wrong.
const MISSPELLING: f64 = 0.75;

/// How similar two names are, from 0 to 1. A name that starts the other counts as a misspelling.
fn similarity(known: &str, given: &str) -> f64 {
    let (known, given) = (frontmatter::key(known), frontmatter::key(given).replace(' ', ""));
    let is_start = |long: &str, short: &str| short.len() >= 4 && long.starts_with(short);
    let floor =
        if is_start(&known, &given) || is_start(&given, &known) { MISSPELLING } else { 0.0 };
    strsim::normalized_damerau_levenshtein(&known, &given).max(floor)
}
