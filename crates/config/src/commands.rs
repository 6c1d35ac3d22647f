//! The commands that stand for a prompt: the user's own Markdown files, skills, `/init` and
//! `/review`.

mod arguments;
mod template;

use std::path::{Path, PathBuf};

pub use self::template::Piece;
use crate::frontmatter::{self, Document, Node};
use crate::skills::{KEYS, description_of, skills_in};
use crate::{Home, file};

/// This prefix reaches a command whose name the terminal has for one of its own.
pub const OWN_PREFIX: &str = "my:";
/// pi puts this before the name of a skill.
const SKILL_PREFIX: &str = "skill:";

/// The name, the description and the instructions of each command that posse brings along.
const BUILT_IN: [(&str, &str, &str); 2] = [
    ("init", "Have the agent write or improve AGENTS.md", include_str!("commands/init.md")),
    ("review", "Have several agents review the current diff", include_str!("commands/review.md")),
];

/// The keys that would change how a command runs, as they are looked up and as they are written.
const UNAPPLIED_KEYS: [(&str, &str); 6] = [
    ("allowedtools", "allowed-tools"),
    ("model", "model"),
    ("effort", "effort"),
    ("context", "context"),
    ("agent", "agent"),
    ("hooks", "hooks"),
];

/// A command whose text is sent as a prompt.
#[derive(Clone, Debug, Default)]
pub struct Command {
    /// What follows the `/`. A command in a folder is named `folder:file`.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// The arguments that it expects, for a person to read.
    pub argument_hint: String,
    /// What the user should know when it runs.
    pub warning: Option<String>,
    /// The top folder of the project that has brought it, unless it is the user's or posse's.
    pub project: Option<PathBuf>,
    /// The folder of the skill, if it is one.
    skill_folder: Option<PathBuf>,
    body: String,
}

/// All commands, and the files that could not be read.
#[derive(Default)]
pub struct Commands {
    /// The commands, each name once.
    pub all: Vec<Command>,
    /// The name of each command whose file cannot be used, and a sentence that says why.
    broken: Vec<(String, String)>,
}

impl Commands {
    /// Reads the commands of the user and of the project. With no home, there are only posse's own.
    pub fn load(home: Option<&Home>, workspace: &Path) -> Self {
        let mut commands = Self::default();
        for (name, description, instructions) in BUILT_IN {
            commands.add(Command {
                name: name.to_owned(),
                description: description.to_owned(),
                // The line comes first, so that a list of sessions and a transcript can show it alone.
                body: format!("/{name} $ARGUMENTS\n\n{}", instructions.trim_end()),
                ..Command::default()
            });
        }
        let Some(home) = home else { return commands };
        let root = crate::project_folders(workspace).next().unwrap_or(workspace);
        let users_folders = crate::users_agent_folders(home);
        for folder in crate::agent_folders(home, workspace) {
            let project = (!users_folders.contains(&folder)).then_some(root);
            // A run has warned of the broken skills already.
            for (skill, document) in skills_in(&folder, home, &mut Vec::new()) {
                if document.prose("userinvocable").as_deref() != Some("false") {
                    let mut command = Command::of(&skill.name, &skill.path, project, document);
                    command.skill_folder = skill.path.parent().map(Path::to_owned);
                    commands.add(command);
                }
            }
            let name = if crate::is_pis(&folder, home) { "prompts" } else { "commands" };
            commands.add_files(&folder.join(name), project, home);
        }
        commands
    }

    fn add_files(&mut self, folder: &Path, project: Option<&Path>, home: &Home) {
        for (path, found) in file::find(folder, file::is_markdown) {
            let inside = path.strip_prefix(folder).unwrap_or(&path).with_extension("");
            let name = inside.to_string_lossy().replace('/', ":");
            // The text goes to a provider, so a clone must not link a command to a file of the user's.
            let leaves = |project: &Path| {
                let ends = path.canonicalize().ok().zip(project.canonicalize().ok());
                ends.is_some_and(|(file, project)| {
                    !file.starts_with(project) && !file::is_markdown(&file)
                })
            };
            let found = match project {
                Some(project) if leaves(project) => {
                    Err("it is a link out of the project".to_owned())
                }
                _ => found,
            };
            match found.and_then(|_| frontmatter::read(&path, &KEYS, Some(home))) {
                Ok(document) => self.add(Command::of(&name, &path, project, document)),
                Err(cause) => {
                    self.all.retain(|earlier| earlier.name != name);
                    self.broken.push((name, format!("{} cannot be used: {cause}", path.display())));
                }
            }
        }
    }

    fn add(&mut self, command: Command) {
        self.broken.retain(|(name, _)| *name != command.name);
        self.all.retain(|earlier| earlier.name != command.name);
        self.all.push(command);
    }

    /// Says why each file that is not among the commands cannot be used.
    pub fn problems(&self) -> impl Iterator<Item = &str> {
        self.broken.iter().map(|(_, problem)| &**problem)
    }

    /// Finds the command `name`. One in a folder also goes by its file's name alone.
    ///
    /// # Errors
    ///
    /// Says why, if the command's file cannot be used or several have that name.
    pub fn find(&self, name: &str) -> Result<Option<&Command>, String> {
        let prefixes = [OWN_PREFIX, SKILL_PREFIX];
        let bare = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
        let ending = format!(":{bare}");
        let tests: [&dyn Fn(&str) -> bool; 3] =
            [&|other| other == name, &|other| other == bare, &|other| other.ends_with(&ending)];
        for is_meant in tests {
            match self.all.iter().filter(|command| is_meant(&command.name)).collect::<Vec<_>>()[..]
            {
                [] => {}
                [only] => return Ok(Some(only)),
                [one, other, ..] => {
                    return Err(format!("/{name} could be /{} or /{}", one.name, other.name));
                }
            }
            if let Some((_, problem)) = self.broken.iter().find(|(name, _)| is_meant(name)) {
                return Err(problem.clone());
            }
        }
        Ok(None)
    }
}

impl Command {
    fn of(name: &str, path: &Path, project: Option<&Path>, document: Document) -> Self {
        let is_set = |(key, _): &&(&str, &str)| document.field(key).is_some();
        let unapplied: Vec<_> = UNAPPLIED_KEYS.iter().filter(is_set).map(|(_, key)| *key).collect();
        let warning = if !unapplied.is_empty() {
            let keys = unapplied.join(", ");
            Some(format!(
                "has {keys}, which posse ignores. It runs with this session's model and rules"
            ))
        } else if document.body.contains("$0") && !document.body.contains("awk") {
            Some("has $0, which posse does not fill in. The first argument is $1".to_owned())
        } else if document.has_invalid_utf8 {
            Some("is not UTF-8, so some of its characters are lost. Save it as UTF-8".to_owned())
        } else {
            None
        };
        let argument_hint = match document.field("argumenthint") {
            // To YAML, the usual `[message]` is a list.
            Some(list @ Node::List(_)) => format!("[{}]", list.prose()),
            hint => hint.map(Node::prose).unwrap_or_default(),
        };
        Self {
            name: name.split_whitespace().collect::<Vec<_>>().join("-"),
            description: description_of(&document),
            argument_hint,
            warning: warning.map(|warning| format!("{} {warning}", path.display())),
            project: project.map(Path::to_owned),
            skill_folder: None,
            body: document.body,
        }
    }

    /// Fills in the user's `arguments`. If the text has no place for them, they follow it.
    ///
    /// # Errors
    ///
    /// Fails if an argument cannot be kept from being syntax in a shell snippet.
    pub fn fill(&self, arguments: &str) -> Result<Vec<Piece>, String> {
        let Some(folder) = &self.skill_folder else { return template::fill(&self.body, arguments) };
        let folder = folder.to_string_lossy();
        let body = self.body.replace("${CLAUDE_SKILL_DIR}", &folder).replace("{baseDir}", &folder);
        let start = format!("Follow the skill {}. Its paths start in {folder}.\n\n", self.name);
        Ok([vec![Piece::Text(start)], template::fill(&body, arguments)?].concat())
    }
}

/// Splits `/name arguments` into those two.
pub fn split(line: &str) -> Option<(&str, &str)> {
    let line = line.strip_prefix('/')?;
    let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    Some((name, arguments.trim()))
}

/// What follows the typed line in the prompt of a saved workflow's command.
pub const START_WORKFLOW: &str = "Start this saved workflow: call agents";

/// Returns what the user typed to send `prompt`, if that was one of posse's own commands or a workflow.
pub fn as_typed(prompt: &str) -> &str {
    let typed = |instructions: &str| Some(prompt.split_once(instructions.trim_end())?.0.trim_end());
    let built_in = BUILT_IN.iter().map(|(_, _, instructions)| *instructions);
    built_in
        .chain([START_WORKFLOW])
        .find_map(typed)
        .filter(|line| line.starts_with('/'))
        .unwrap_or(prompt)
}
