//! `AGENTS.md`, `CLAUDE.md` and their kin: which files there are, and when an agent gets each.

mod imports;
mod reader;

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};

use self::imports::{Trust, imports_in};
use self::reader::{Owner, Reader};
use crate::frontmatter::{self, Keys, Node};
use crate::{ConfigError, Home, file};

const RULE_KEYS: Keys = Keys { known: &["paths", "description"], restricting: &[] };
/// What is installed in these folders is not the project's to instruct with.
const INSTALLED: [&str; 2] = ["node_modules", "site-packages"];

/// One file of instructions for the model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instructions {
    /// The file's path.
    pub path: PathBuf,
    /// The file's text, with LF line ends.
    pub text: String,
    /// The file that an import or a link has led to, if one has.
    pub target: Option<PathBuf>,
}

/// The instructions of the user and of a project.
pub struct InstructionFiles {
    /// The files for the system prompt, the most general first.
    pub general: Vec<Instructions>,
    /// The files outside the project that it imports, whether or not they are trusted.
    pub outside_imports: Vec<PathBuf>,
    home: Home,
    workspace: PathBuf,
    trust: Trust,
    rules: Vec<PathRule>,
}

/// A file in `.claude/rules` that is only for some paths.
struct PathRule {
    file: PathBuf,
    /// The folder in which the patterns start.
    base: PathBuf,
    patterns: GlobSet,
}

impl InstructionFiles {
    /// Reads the user's files, and then those of each folder from the git root down to `workspace`.
    /// A file that cannot be used, and text beyond 64 KiB in all, is left out with a warning.
    pub fn load(
        home: &Home,
        workspace: &Path,
        trusts_project: bool,
        warnings: &mut Vec<String>,
    ) -> Self {
        let trust = Trust::of(home, workspace, trusts_project);
        let mut reader = Reader::new(home, &trust, warnings);
        let mut rules = Vec::new();
        let of_claude = |name| home.other_agents.claude_dir.as_ref().map(|dir| dir.join(name));
        let users_files = [
            of_claude("CLAUDE.md"),
            home.other_agents.codex_dir.as_ref().map(|dir| dir.join("AGENTS.md")),
            home.pi_dir().map(|pi| pi.join("AGENTS.md")),
            Some(home.dir().join("AGENTS.md")),
        ];
        for file in users_files.iter().flatten() {
            reader.add(file, Owner::User);
        }
        if let Some(folder) = of_claude("rules") {
            add_rules(&mut reader, &folder, trust.root(), Owner::User, &mut rules);
        }
        for folder in crate::project_folders(workspace) {
            for file in files_of(folder, reader.warnings) {
                // Release 0.1.0 followed the links of these two wherever they led.
                let is_main_file =
                    ["AGENTS.md", "CLAUDE.md"].iter().any(|name| folder.join(name) == file);
                if is_main_file || reader.admits(&file, Owner::Project) {
                    reader.add(&file, Owner::Project);
                }
            }
            if home.user_dir() != Some(folder) {
                add_rules(
                    &mut reader,
                    &folder.join(".claude/rules"),
                    folder,
                    Owner::Project,
                    &mut rules,
                );
            }
        }
        let Reader { found: general, outside_imports, .. } = reader;
        let workspace = workspace.to_owned();
        Self { general, outside_imports, home: home.clone(), workspace, trust, rules }
    }

    /// The further files that hold for `path`, which is relative to the workspace: those of each
    /// folder down to it, and the rules that match it.
    pub fn files_for(&self, path: &Path) -> Vec<PathBuf> {
        let mut files = Vec::new();
        let mut folder = self.workspace.clone();
        for name in path.iter().take_while(|name| !INSTALLED.iter().any(|one| one == name)) {
            folder.push(name);
            if folder.is_dir() {
                files.extend(files_of(&folder, &mut Vec::new()));
            }
        }
        let whole = self.workspace.join(path);
        let matches = |rule: &&PathRule| {
            whole.strip_prefix(&rule.base).is_ok_and(|inside| rule.patterns.is_match(inside))
        };
        files.extend(self.rules.iter().filter(matches).map(|rule| rule.file.clone()));
        files
    }

    /// Reads one of those files, with what it imports.
    pub fn read(&self, file: &Path, warnings: &mut Vec<String>) -> Vec<Instructions> {
        if let Some(folder) = file.parent().filter(|_| file.ends_with("AGENTS.md")) {
            // This warns of a `CLAUDE.md` that the file displaces.
            files_of(folder, warnings);
        }
        let mut reader = Reader::new(&self.home, &self.trust, warnings);
        reader.skip(&self.general);
        let is_users = !file.starts_with(self.trust.root());
        let owner = if is_users { Owner::User } else { Owner::Project };
        // `posse trust` does not search the folders below the workspace.
        reader.how_to_trust = "give --trust";
        if reader.admits(file, owner) {
            reader.add(file, owner);
        }
        reader.found
    }

    /// Records that the project may import its [`InstructionFiles::outside_imports`], or none.
    pub fn set_trusted(&self, is_trusted: bool) -> Result<(), ConfigError> {
        self.trust.save(if is_trusted { &self.outside_imports } else { &[] })
    }
}

/// The files of one folder of a project. Where `AGENTS.md` and `CLAUDE.md` stand side by side, they
/// mostly say the same, so the second counts only if it builds on the first.
fn files_of(folder: &Path, warnings: &mut Vec<String>) -> Vec<PathBuf> {
    let names = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
    let mut files = Vec::from(names.map(|name| folder.join(name)));
    files.retain(|path| path.symlink_metadata().is_ok());
    if let [agents, claude, ..] = &files[..]
        && agents.ends_with("AGENTS.md")
        && *claude == folder.join("CLAUDE.md")
    {
        let [agents_text, claude_text] = [agents, claude].map(|path| reader::text_of(path));
        let imports =
            |text: &str, name: &str| imports_in(text).iter().any(|one| one.ends_with(name));
        if !imports(&claude_text, "AGENTS.md") {
            let is_covered = agents_text.trim() == claude_text.trim()
                || only_points_to_agents(&claude_text)
                || imports(&agents_text, "CLAUDE.md");
            if !is_covered {
                warnings.push(format!(
                    "{} is not read, as AGENTS.md is beside it. For both, put @AGENTS.md into it",
                    claude.display()
                ));
            }
            files.remove(1);
        }
    }
    files
}

/// Whether `text` is no more than headings and one sentence that names `AGENTS.md`.
fn only_points_to_agents(text: &str) -> bool {
    let lines =
        text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    matches!(lines.collect::<Vec<_>>()[..], [line] if line.contains("AGENTS.md") && !line.contains(". "))
}

/// Reads the rules in `folder` that hold everywhere, and adds the others to `rules`.
fn add_rules(
    reader: &mut Reader,
    folder: &Path,
    base: &Path,
    owner: Owner,
    rules: &mut Vec<PathRule>,
) {
    for (file, found) in file::find(folder, file::is_markdown) {
        if !reader.admits(&file, owner) {
            continue;
        }
        match found.and_then(|_| patterns_of(&file, reader.home)) {
            Ok(None) => reader.add(&file, owner),
            Ok(Some(patterns)) => rules.push(PathRule { file, base: base.to_owned(), patterns }),
            Err(cause) => reader.warnings.push(format!("{} is skipped: {cause}", file.display())),
        }
    }
}

/// The patterns in a rule's `paths`, or `None` if it has none.
fn patterns_of(rule: &Path, home: &Home) -> Result<Option<GlobSet>, String> {
    let document = frontmatter::read(rule, &RULE_KEYS, Some(home))?;
    let written = match document.field("paths") {
        Some(Node::List(items)) => items.iter().map(Node::prose).collect::<Vec<_>>().join(","),
        other => other.map(Node::prose).unwrap_or_default(),
    };
    let mut depth = 0;
    let divides = |character| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        depth == 0 && matches!(character, ',' | '\n')
    };
    let mut patterns = GlobSet::builder();
    for pattern in written.split(divides) {
        let pattern = pattern.trim().trim_start_matches("- ").trim_matches(['"', '\'']);
        let pattern = pattern.trim_start_matches("./").trim_matches('/');
        if pattern.is_empty() {
            continue;
        }
        // As in .gitignore, a bare name matches at any depth, and a folder covers all that is in it.
        let start = if pattern.contains('/') { "" } else { "**/" };
        for end in ["", "/**"] {
            let whole = format!("{start}{pattern}{end}");
            let glob = GlobBuilder::new(&whole).literal_separator(true).build();
            patterns
                .add(glob.map_err(|error| format!("`{pattern}` in its paths: {}", error.kind()))?);
        }
    }
    Ok(Some(patterns.build().map_err(|error| error.to_string())?).filter(|set| !set.is_empty()))
}
