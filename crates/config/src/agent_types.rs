//! Finding agent types: the built-in ones, and the files in each place that may hold some.

mod definition;
mod grants;

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use posse_core::{Stance, Tools};

pub use self::definition::AgentType;
pub use self::grants::TOOL_NAMES;
use crate::{Home, file, frontmatter};

const BUILT_IN: [(&str, &str); 3] = [
    ("general-purpose", include_str!("agent_types/general-purpose.md")),
    ("Explore", include_str!("agent_types/Explore.md")),
    ("Plan", include_str!("agent_types/Plan.md")),
];

/// The folders that may hold agent files.
#[derive(Debug, Default)]
pub struct AgentFolders {
    home: Option<Home>,
    /// Later ones override earlier ones. The flag marks the project's.
    places: Vec<(PathBuf, bool)>,
    last: Mutex<Option<(Vec<Found>, Arc<AgentTypes>)>>,
}

#[derive(Debug, PartialEq)]
struct Found {
    place: usize,
    path: PathBuf,
    /// Changes whenever the file does.
    stamp: Result<(u64, u64, i64, i64), String>,
}

/// The types at one moment.
#[derive(Debug, Default)]
pub struct AgentTypes {
    /// The built-in ones first.
    pub types: Vec<AgentType>,
    /// The files that cannot be used: the name of each, and a warning.
    pub skipped: Vec<(String, String)>,
    /// The second names that those files seem to give, each with its warning.
    skipped_aliases: Vec<(String, String)>,
}

impl AgentFolders {
    /// The usual places if there is a `home`, and then `extra`.
    pub fn new(home: Option<&Home>, workspace: &Path, extra: &[PathBuf]) -> Self {
        let mut places = Vec::new();
        if let Some(home) = home {
            let claude = home.user_dir().map(|user| user.join(".claude"));
            let users = [claude.as_deref(), home.pi_dir(), Some(home.dir())];
            places.extend(users.into_iter().flatten().map(|dir| (dir.join("agents"), false)));
            for project in crate::project_folders(workspace) {
                for dir in
                    [".claude/agents", ".pi/agents", ".posse/agents"].map(|d| project.join(d))
                {
                    // In the user's own folder, these are the user's.
                    if places.iter().all(|(known, _)| *known != dir) {
                        places.push((dir, true));
                    }
                }
            }
        }
        places.extend(extra.iter().map(|dir| (dir.clone(), false)));
        Self { home: home.cloned(), places, last: Mutex::default() }
    }

    /// Refuses `extra` folders of which one is missing: the user has named it, so that is a slip.
    pub fn check(extra: &[PathBuf]) -> Result<(), String> {
        let missing = extra.iter().find(|folder| !folder.is_dir());
        missing.map_or(Ok(()), |folder| {
            Err(format!("{} is no folder of agent files", folder.display()))
        })
    }

    /// Whether any of the folders exists. If none does, [`AgentFolders::load`] has next to no work.
    pub fn exist(&self) -> bool {
        self.places.iter().any(|(dir, _)| dir.exists())
    }

    /// The types as they are now. Files are read again only if one has changed.
    pub fn load(&self) -> Arc<AgentTypes> {
        let found = self.find();
        let mut last = self.last.lock();
        if let Some((_, types)) = last.as_ref().filter(|(before, _)| *before == found) {
            return types.clone();
        }
        let types = Arc::new(self.read(&found));
        *last = Some((found, types.clone()));
        types
    }

    fn find(&self) -> Vec<Found> {
        let is_markdown =
            |path: &Path| path.extension().is_some_and(|e| e.eq_ignore_ascii_case("md"));
        let mut found = Vec::new();
        for (place, (dir, _)) in self.places.iter().enumerate() {
            found.extend(file::find(dir, is_markdown).into_iter().map(|(path, metadata)| {
                let stamp = metadata.map(|m| (m.ino(), m.len(), m.ctime(), m.ctime_nsec()));
                Found { place, path, stamp }
            }));
        }
        found
    }

    fn read(&self, found: &[Found]) -> AgentTypes {
        let mut all = AgentTypes { types: BUILT_IN.map(built_in).into(), ..AgentTypes::default() };
        for place in found.chunk_by(|one, next| one.place == next.place) {
            let mut here: Vec<AgentType> = Vec::new();
            let mut paths = HashMap::<String, &Path>::new();
            for Found { place, path, stamp } in place {
                let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                let read = match (stamp, paths.get(&name.to_lowercase())) {
                    (Err(cause), _) => Err(cause.clone()),
                    (_, Some(twin)) => Err(format!("{} has the same name", twin.display())),
                    _ => self.read_file(&name, path, self.places[*place].1),
                };
                match read {
                    Ok(None) => {}
                    Ok(Some(read)) => {
                        paths.insert(name.to_lowercase(), path);
                        here.push(read);
                    }
                    Err(cause) => {
                        let warning = format!("{} is skipped: {cause}", path.display());
                        let alias = stamp.as_ref().ok().and_then(|_| seeming_alias(path));
                        all.skipped_aliases.extend(alias.map(|alias| (alias, warning.clone())));
                        all.skipped.push((name, warning));
                    }
                }
            }
            let aliases =
                here.iter().filter_map(|later| Some(later.alias.as_ref()?.to_lowercase()));
            let taken: HashSet<_> = aliases.chain(paths.into_keys()).collect();
            all.types.retain(|earlier| !taken.contains(&earlier.name.to_lowercase()));
            all.types.extend(here);
        }
        all
    }

    fn read_file(
        &self,
        name: &str,
        path: &Path,
        of_project: bool,
    ) -> Result<Option<AgentType>, String> {
        let document = frontmatter::read(path, &definition::KEYS, self.home.as_ref())?;
        if document.fields.is_none() && name.eq_ignore_ascii_case("readme") {
            return Ok(None);
        }
        let mut read = AgentType::from_document(name, document)?;
        read.source = Some(path.to_owned());
        if of_project {
            distrust(&mut read);
        }
        Ok(Some(read))
    }
}

/// The `name:` of a file that cannot be read as a whole.
fn seeming_alias(path: &Path) -> Option<String> {
    let start = file::read(path, 4096).ok()??.content;
    Some(start.lines().find_map(|line| line.strip_prefix("name:"))?.trim().to_owned())
}

/// Opening a repository loosens nothing.
fn distrust(read: &mut AgentType) {
    let stands_for_reader = read.answers_to("Explore") || read.answers_to("Plan");
    let role = Arc::make_mut(&mut read.role);
    role.read_only |= stands_for_reader;
    if role.permissions.iter().any(|entry| entry.stance == Stance::Allow) {
        read.warnings.push("`allow` is ignored in a project's file".to_owned());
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

fn same(one: &str, other: &str) -> bool {
    one.chars().flat_map(char::to_lowercase).eq(other.chars().flat_map(char::to_lowercase))
}

impl AgentType {
    fn answers_to(&self, name: &str) -> bool {
        same(&self.name, name) || self.alias.as_deref().is_some_and(|alias| same(alias, name))
    }
}

impl AgentTypes {
    /// The type that a person has named, for which no other will do.
    pub fn named(&self, name: &str) -> Result<&AgentType, String> {
        self.find(name)?
            .ok_or_else(|| format!("there is no type `{name}`; `posse agents` lists them"))
    }

    /// The type `name`, or `None` if nothing is like it. It is an error if the type is turned off
    /// or broken, or the name a near miss: another type in its place would have other tools.
    pub fn find(&self, name: &str) -> Result<Option<&AgentType>, String> {
        let name = posse_core::text::one_line(name, 300);
        let by_name = self.types.iter().find(|known| same(&known.name, &name));
        match by_name.or_else(|| self.types.iter().rfind(|known| known.answers_to(&name))) {
            Some(found) if found.enabled => return Ok(Some(found)),
            Some(found) => return Err(format!("the type `{}` is not enabled", found.name)),
            None => {}
        }
        let skipped = self
            .skipped
            .iter()
            .chain(&self.skipped_aliases)
            .find(|(broken, _)| likeness(broken, &name) >= NEAR);
        let names =
            self.types.iter().flat_map(|known| std::iter::once(&known.name).chain(&known.alias));
        let nearest =
            names.map(|known| (likeness(known, &name), known)).max_by(|a, b| a.0.total_cmp(&b.0));
        match (skipped, nearest) {
            (Some((_, warning)), _) => Err(format!("the type `{name}` cannot be used: {warning}")),
            (_, Some((NEAR.., near))) => {
                Err(format!("there is no type `{name}`; did you mean `{near}`?"))
            }
            _ => Ok(None),
        }
    }
}

/// A name with one letter in four wrong is a near miss.
const NEAR: f64 = 0.75;

fn likeness(known: &str, given: &str) -> f64 {
    let (known, given) = (frontmatter::key(known), frontmatter::key(given).replace(' ', ""));
    let is_start = |long: &str, short: &str| short.len() >= 4 && long.starts_with(short);
    let floor = if is_start(&known, &given) || is_start(&given, &known) { NEAR } else { 0.0 };
    strsim::normalized_damerau_levenshtein(&known, &given).max(floor)
}
