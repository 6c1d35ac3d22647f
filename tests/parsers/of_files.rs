//! What must hold for any content of the files that posse reads.

use std::fs;
use std::path::{Path, PathBuf};

use posse_config::commands::{Commands, Piece};
use posse_config::hooks::{Condition, HookSet};
use posse_config::import::{Consent, Plan};
use posse_config::{Home, InstructionFiles, Settings};
use posse_core::{Action, AllowedHost, Relocation};
use posse_gate::Call;

/// A user's folder, with a project in it.
struct Scratch {
    user: tempfile::TempDir,
    home: Home,
    project: PathBuf,
}

impl Scratch {
    /// `name` is the path of its only file, from the user's folder.
    fn with(name: &str, content: &[u8]) -> Self {
        let user = tempfile::tempdir().unwrap();
        let home = Home::locate(|name| (name == "HOME").then(|| user.path().into())).unwrap();
        let project = user.path().canonicalize().unwrap().join("project");
        let scratch = Self { user, home, project };
        fs::create_dir_all(scratch.project.join(".git")).unwrap();
        scratch.write(name, content);
        scratch
    }

    fn write(&self, name: &str, content: &[u8]) {
        let path = self.user.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
}

/// The first line is what the user has typed, and the rest is the command's file. What is typed
/// never adds a snippet, and never makes `echo` into a line that does more.
pub fn command(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (typed, file) = text.split_once('\n').unwrap_or((&text, ""));
    let scratch = Scratch::with(".posse/commands/sample.md", file.as_bytes());
    scratch.write(".posse/commands/echo.md", br#"!`echo $ARGUMENTS "$1" 'a $2' ${@:2}`"#);
    let commands = Commands::load(Some(&scratch.home), &scratch.project);
    let snippets = |name, typed| -> Option<Vec<String>> {
        let pieces = commands.find(name).ok()?.unwrap().fill(typed).ok()?;
        let snippet = |piece| match piece {
            Piece::Snippet(line) => Some(line),
            Piece::Text(_) => None,
        };
        Some(pieces.into_iter().filter_map(snippet).collect())
    };
    if let (Some(filled), Some(plain)) = (snippets("sample", typed), snippets("sample", "a")) {
        assert_eq!(filled.len(), plain.len());
    }
    // The gate refuses to judge a line with such characters.
    if typed.chars().all(|one| one == ' ' || one.is_ascii_graphic()) {
        let lines = snippets("echo", typed).unwrap();
        assert!(posse_gate::only_reads(&lines[0]), "{lines:?}");
    }
}

/// Whatever an untrusted project imports, no file outside it is loaded.
pub fn instructions(bytes: &[u8]) {
    let scratch = Scratch::with("project/AGENTS.md", bytes);
    scratch.write("project/.claude/rules/sample.md", bytes);
    scratch.write("project/notes.md", b"Notes. @AGENTS.md");
    scratch.write("private.md", b"Private.");
    let loaded = InstructionFiles::load(&scratch.home, &scratch.project, false, &mut Vec::new());
    for file in loaded.general {
        assert!(file.path.canonicalize().unwrap().starts_with(&scratch.project), "{file:?}");
    }
}

/// Each hook is shown on one line when the user is asked for trust, and its timeout is in range.
pub fn hooks(bytes: &[u8]) {
    let Ok(set) = serde_json::from_slice::<HookSet>(bytes) else { return };
    for hook in set.hooks {
        assert!(!hook.to_string().contains(['\n', '\r', '\x1b']), "{hook:?}");
        assert!(hook.timeout.as_secs() <= 86_400, "{hook:?}");
    }
}

/// An allowed host survives being saved, as it is on the way to a sandbox or a worker.
pub fn host(bytes: &[u8]) {
    let Ok(host) = AllowedHost::try_from(String::from_utf8_lossy(bytes).into_owned()) else {
        return;
    };
    assert_eq!(AllowedHost::try_from(String::from(host.clone())).ok(), Some(host));
}

/// The first line is one of Claude Code's rules, and the rest a command line, a path or a host.
/// Translated for denying, it matches all that it matches when translated for allowing.
pub fn claude_rule(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (rule, rest) = text.split_once('\n').unwrap_or((&text, ""));
    let parse = || Condition::parse(rule, Some(Path::new("/user")));
    if parse().is_err() {
        return;
    }
    let workspace = Path::new("/project");
    let command = Action::Command { line: rest.into(), workdir: workspace.into(), escalate: false };
    let edit = Action::Edit { path: workspace.join(rest), diff: String::new() };
    let fetch = Action::Fetch { url: format!("https://{rest}/"), host: rest.into(), port: 443 };
    // To deny `Write` is meant to leave the tool `edit` alone, as it does in Claude Code.
    let editor = if rule.trim() == "Write" { "write" } else { "edit" };
    for (tool, action) in [("bash", &command), (editor, &edit), ("window", &fetch)] {
        let call = Call { tool, action, workspace };
        // The gate allows a line that runs nothing, whatever the rules are.
        let is_free = || Condition::parse("mcp__other", None).unwrap().covers(&call);
        if parse().unwrap().covers(&call) && !is_free() {
            assert!(parse().unwrap().may_match(&call), "{action:?}");
        }
    }
}

pub fn claude_settings(bytes: &[u8]) {
    import(".claude/settings.json", bytes);
}

pub fn codex_config(bytes: &[u8]) {
    import(".codex/config.toml", bytes);
}

pub fn codex_rules(bytes: &[u8]) {
    import(".codex/rules/sample.rules", bytes);
}

/// What an import writes can be loaded, and a second import finds nothing new.
fn import(name: &str, content: &[u8]) {
    let scratch = Scratch::with(name, content);
    let plan = || Plan::new(&scratch.home, &scratch.project, Consent::Trusting);
    let first = plan();
    let report = first.to_string();
    if first.is_empty() {
        return;
    }
    first.apply().unwrap();
    Settings::load(&scratch.home, &mut Vec::new()).unwrap();
    assert!(plan().is_empty(), "{report}");
}

/// A span is refused, or else it names only files in the workspace.
pub fn checkpoint_span(bytes: &[u8]) {
    let scratch = Scratch::with("span", bytes);
    let files = posse_workspace::read_recorded_span(&scratch.user.path().join("span"));
    for (path, _) in files.unwrap_or_default() {
        assert!(path.is_relative() && path.iter().all(|part| part != ".."), "{path:?}");
    }
}

/// A damaged index is no error, as the cache then begins anew.
pub fn checkpoint_index(bytes: &[u8]) {
    let scratch = Scratch::with("index", bytes);
    // The copies begin with the same id as the index.
    scratch.write("copies", &[&bytes[..bytes.len().min(8)], &[0; 1000]].concat());
    posse_workspace::read_recorded_index(scratch.user.path()).unwrap();
}

/// The first line is the name of a worktree's folder, and the rest a file of a Python environment
/// in the checkout `/app`. The copy differs only in its paths, and a script still finds its Python.
pub fn python_file(bytes: &[u8]) {
    let mut parts = bytes.splitn(2, |byte| *byte == b'\n');
    let worktree = format!("/copies/{}/top", String::from_utf8_lossy(parts.next().unwrap()));
    let content = parts.next().unwrap_or_default();
    let relocate = |from: &str, to: &str, content: &[u8]| {
        let mut relocation = Relocation::default();
        relocation.add(from.as_ref(), to.as_ref());
        posse_workspace::relocated_content(&relocation, content)
    };
    if let Some(copy) = relocate("/app", "/xyz", content) {
        assert_eq!(relocate("/app", "/xyz", &copy), None);
        if !content.starts_with(b"#!") && relocate("/xyz", "/app", content).is_none() {
            assert_eq!(relocate("/xyz", "/app", &copy).as_deref(), Some(content));
        }
    }

    let Some(copy) = relocate("/app", &worktree, content) else { return };
    if !content.starts_with(b"#!/app/.venv/bin/python\n") {
        return;
    }
    let python = format!("{worktree}/.venv/bin/python");
    let copy = String::from_utf8_lossy(&copy);
    let lines = Vec::from_iter(copy.split('\n'));
    if lines[0] == "#!/bin/sh" {
        assert_eq!(posse_tui::shell_words(lines[1]).unwrap(), ["exec", &python, "$0", "$@"]);
        assert_eq!(lines[2], "' '''");
    } else {
        // The kernel reads a short line, and ends the program's name at a space or a tab.
        assert!(lines[0].len() <= 128, "{copy}");
        assert_eq!(lines[0].split([' ', '\t']).next(), Some(&*format!("#!{python}")));
    }
}
