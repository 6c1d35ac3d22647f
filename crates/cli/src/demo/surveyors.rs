//! The demo's six sub-agents. Each decides its next move from what it has read.

use std::collections::BTreeMap;
use std::path::Path;

use posse::text;

use super::notes::Notes;

pub const STEERED: &str = "layout";
pub const STEERING: &str = "Also count the entries of each folder.";

const ROOT: &str = "./";
const MOST_NAMED: usize = 8;
const MOST_FOLDERS: usize = 12;
const LEVELS: usize = 3;
const NOT_SOURCE: [&str; 5] = ["target/", "node_modules/", "vendor/", "dist/", "__pycache__/"];
const MANIFESTS: [&str; 7] =
    ["Cargo.toml", "package.json", "pyproject.toml", "go.mod", "pom.xml", "Gemfile", "Makefile"];
const CHECKS: [&str; 6] = [".ci/", ".github/", ".circleci/", "tests/", "test/", "spec/"];

pub struct Surveyor {
    pub name: &'static str,
    pub task: &'static str,
    survey: fn(&Notes) -> Result<String, Unread>,
}

pub const SURVEYORS: [Surveyor; 6] = [
    Surveyor { name: STEERED, task: "Describe the top of this folder.", survey: layout },
    Surveyor { name: "languages", task: "Count the files of each kind.", survey: languages },
    Surveyor { name: "readme", task: "Say what the README says first.", survey: readme },
    Surveyor { name: "build", task: "Find how the project is built.", survey: build },
    Surveyor { name: "licence", task: "Find the licence.", survey: licence },
    Surveyor { name: "checks", task: "Find the tests and the CI set-up.", survey: checks },
];

pub enum Move {
    Read(Vec<String>),
    Answer(String),
}

/// Paths that a survey has to read before it can go on.
struct Unread(Vec<String>);

impl Surveyor {
    pub fn next_move(&self, notes: &Notes) -> Move {
        match need(notes, [ROOT]).and_then(|()| (self.survey)(notes)) {
            Ok(finding) => Move::Answer(text::one_line(&finding, 200)),
            Err(Unread(paths)) => Move::Read(paths),
        }
    }
}

fn need(notes: &Notes, paths: impl IntoIterator<Item = impl AsRef<str>>) -> Result<(), Unread> {
    let unread = paths.into_iter().filter(|path| !notes.has_read(path.as_ref()));
    let unread: Vec<_> = unread.map(|path| path.as_ref().to_owned()).collect();
    if unread.is_empty() { Ok(()) } else { Err(Unread(unread)) }
}

fn is_source_folder(name: &&str) -> bool {
    name.ends_with('/') && !name.starts_with('.') && !NOT_SOURCE.contains(name)
}

fn listed(items: impl Iterator<Item = String>, if_none: &str) -> String {
    let items: Vec<_> = items.take(MOST_NAMED).collect();
    if items.is_empty() { if_none.to_owned() } else { items.join(", ") }
}

fn layout(notes: &Notes) -> Result<String, Unread> {
    let mut finding = format!("entries at the top: {}", notes.entries(ROOT).count());
    if notes.was_told(STEERING) {
        let folders = || notes.entries(ROOT).filter(is_source_folder).take(MOST_NAMED);
        need(notes, folders())?;
        let sizes = folders().map(|name| format!("{} in {name}", notes.entries(name).count()));
        finding += &format!("; {}", listed(sizes, "no folders"));
    }
    Ok(finding)
}

fn languages(notes: &Notes) -> Result<String, Unread> {
    let mut level = vec![ROOT.to_owned()];
    let mut folders = 0;
    let mut extensions = BTreeMap::<&str, usize>::new();
    for _ in 0..=LEVELS {
        need(notes, &level)?;
        folders += level.len();
        let mut below = Vec::new();
        for folder in &level {
            for name in notes.entries(folder) {
                if is_source_folder(&name) {
                    below.push(format!("{folder}{name}"));
                } else if let Some(extension) =
                    Path::new(name).extension().filter(|_| !name.ends_with('/'))
                {
                    *extensions.entry(extension.to_str().unwrap_or_default()).or_default() += 1;
                }
            }
        }
        below.truncate(MOST_FOLDERS);
        level = below;
    }
    let mut extensions: Vec<_> = extensions.into_iter().collect();
    extensions.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let extensions =
        extensions.into_iter().map(|(extension, count)| format!("{count} .{extension}"));
    Ok(format!("{} (folders sampled: {folders})", listed(extensions, "no files")))
}

/// Finds the first file whose name begins with one of `stems`, and returns the first line of it
/// that begins with a letter. That skips headings.
fn first_prose_line(notes: &Notes, stems: &[&str]) -> Result<Option<String>, Unread> {
    let is_named = |name: &&str| stems.iter().any(|stem| name.to_uppercase().starts_with(stem));
    let mut files = notes.entries(ROOT).filter(|name| !name.ends_with('/'));
    let Some(file) = files.find(is_named) else { return Ok(None) };
    need(notes, [file])?;
    let prose = notes.lines(file).find(|line| line.starts_with(char::is_alphabetic));
    Ok(Some(format!("{file}: {}", prose.or(notes.lines(file).next()).unwrap_or("no text"))))
}

fn readme(notes: &Notes) -> Result<String, Unread> {
    Ok(first_prose_line(notes, &["README"])?.unwrap_or("there is no README".into()))
}

fn licence(notes: &Notes) -> Result<String, Unread> {
    Ok(first_prose_line(notes, &["LICEN", "COPYING"])?.unwrap_or("there is no licence file".into()))
}

fn build(notes: &Notes) -> Result<String, Unread> {
    let manifests = || notes.entries(ROOT).filter(|name| MANIFESTS.contains(name));
    need(notes, manifests())?;
    let sizes =
        manifests().map(|name| format!("{name} (lines of text: {})", notes.lines(name).count()));
    Ok(listed(sizes, "there is no build file that I know"))
}

fn checks(notes: &Notes) -> Result<String, Unread> {
    let folders = || notes.entries(ROOT).filter(|name| CHECKS.contains(name));
    need(notes, folders())?;
    let contents = folders().map(|folder| {
        format!("{folder} has {}", notes.entries(folder).take(3).collect::<Vec<_>>().join(" "))
    });
    Ok(listed(contents, "there is no folder of tests or CI at the top"))
}
