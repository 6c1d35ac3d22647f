//! What must hold for anything that git prints, and for any name that a repository can hold.

// The package `posse` is public, so it cannot export this parser.
#[path = "../../crates/runtime/src/shell_hooks/merged_files.rs"]
mod merged_files;

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::process::Stdio;

use posse_core::stored::Patch;
use posse_core::{AgentId, Command, Exit, Permit, Process, ProcessError, ProcessEvent, Processes};
use posse_process::{LocalProcesses, Options};
use posse_workspace::{ItemKey, read_recorded_work};

use self::merged_files::MergedFiles;
use super::block_on;

/// The branches of a [`repository_with`]: the base, a piece of work, and what that is merged with.
const BRANCHES: [&str; 3] = ["base", "work", "onto"];

/// Runs the real git in `top`, without the user's settings, and returns its output.
#[expect(clippy::disallowed_methods, reason = "the test makes its repository with the real git")]
pub fn git(top: &Path, arguments: &[&str], input: &[u8]) -> Vec<u8> {
    let mut command = std::process::Command::new("git");
    command.args(arguments).current_dir(top).env_clear();
    command.env("PATH", std::env::var_os("PATH").unwrap());
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "git {arguments:?}");
    output.stdout
}

pub fn local_processes() -> LocalProcesses {
    LocalProcesses::new(Options { shell: Some("/bin/sh".into()), watchdog: None }).unwrap()
}

/// Makes a repository in `top`. On each of [`BRANCHES`], each of the files `names` has one line:
/// the name of the branch, and the position of the file.
pub fn repository_with(top: &Path, names: &[&[u8]]) {
    for folder in [".git/objects", ".git/refs"] {
        fs::create_dir_all(top.join(folder)).unwrap();
    }
    fs::write(top.join(".git/HEAD"), "ref: refs/heads/base\n").unwrap();
    fs::write(top.join(".git/config"), "[core]\nexcludesFile = /dev/null\n").unwrap();
    let mut stream = String::new();
    for branch in BRANCHES {
        stream += &format!("commit refs/heads/{branch}\ncommitter A <a@b> 0 +0000\ndata 0\n");
        if branch != "base" {
            stream += "from refs/heads/base\n";
        }
        for (position, name) in names.iter().enumerate() {
            let escaped: String = name.iter().map(|byte| format!("\\{byte:03o}")).collect();
            stream +=
                &format!("M 644 inline \"{escaped}\"\ndata <<END\n{branch} {position}\nEND\n");
        }
    }
    git(top, &["fast-import", "--quiet"], stream.as_bytes());
}

fn path_of(name: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(name))
}

/// The first few parts of `bytes` that git and the file system can hold side by side, in git's order.
fn names_in(bytes: &[u8]) -> Vec<&[u8]> {
    let is_valid = |part: &[u8]| {
        // git refuses many spellings of `.git`, and obeys some other files that are named after it.
        let is_gits = part.windows(2).any(|pair| pair.eq_ignore_ascii_case(b"gi"));
        !matches!(part, b"" | b"." | b"..") && !is_gits
    };
    let mut names: Vec<&[u8]> = Vec::new();
    for name in bytes.split(|byte| *byte == 0).take(3) {
        let is_in_the_way = |other: &&[u8]| {
            path_of(name).starts_with(path_of(other)) || path_of(other).starts_with(path_of(name))
        };
        if name.len() <= 60
            && name.split(|byte| *byte == b'/').all(is_valid)
            && !names.iter().any(is_in_the_way)
        {
            names.push(name);
        }
    }
    names.sort();
    names
}

/// The bytes are names of files, with a NUL between them. Whatever the real git makes of a name,
/// posse finds that file as changed, as conflicted and as new, and shows its lines under that name.
pub fn names(bytes: &[u8]) {
    let names = names_in(bytes);
    let scratch = tempfile::tempdir().unwrap();
    let top = &scratch.path().join("top");
    repository_with(top, &names);
    let mut paths = Vec::from_iter(names.iter().map(|name| path_of(name).to_owned()));
    let files = Vec::from_iter(paths.iter().map(|path| top.join(path)));
    for file in &files {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "").unwrap();
    }
    let read = block_on(async {
        let processes = local_processes();
        let read = read_recorded_work(&processes, top, BRANCHES).await;
        processes.shut_down().await;
        read
    });
    assert_eq!(read.changed.unwrap(), paths);
    assert_eq!(read.refs.unwrap(), ["refs/heads/base", "refs/heads/onto", "refs/heads/work"]);
    let diff = read.diff.unwrap();
    let (conflicted, markers) = read.conflict.unwrap();
    assert_eq!(conflicted, Vec::from_iter(paths.iter().map(|path| path.to_string_lossy())));
    // Messages and hooks have text, in which other names cannot be told apart.
    if paths.iter().all(|path| path.to_str().is_some()) {
        check_lines_of_each_file(top, &files, &diff, &markers);
    }
    let counts = Patch::of_diff(&diff).files.into_iter().map(|file| (file.added, file.removed));
    assert_eq!(Vec::from_iter(counts), vec![(Some(1), Some(1)); paths.len()]);
    paths.sort();
    assert_eq!(read.added.unwrap(), paths);
}

fn check_lines_of_each_file(top: &Path, files: &[PathBuf], diff: &str, markers: &str) {
    let for_hooks = MergedFiles::of(diff, files);
    let for_editors = posse_acp::hunks_of(top, diff);
    for (position, file) in files.iter().enumerate() {
        let old = format!("base {position}\n");
        let new = format!("work {position}\n");
        assert!(markers.contains(&format!("\n+{new}+>>>>>>>")), "{file:?} in {markers}");
        let lines = for_hooks.lines_of(file);
        assert_eq!((&lines.removed, &lines.added), (&old, &new), "{file:?} in {diff}");
        // An editor gets the diff as plain text if git has put a name in quotes.
        if !for_editors.is_empty() || !diff.contains('"') {
            let hunk = &for_editors[position];
            assert_eq!((&hunk.path, hunk.old.as_ref(), &hunk.new), (file, Some(&old), &new));
        }
    }
}

/// A git that prints the same for every command.
struct CannedGit(Vec<u8>);

struct CannedOutput {
    stdout: Option<Vec<u8>>,
    code: i32,
}

#[posse::async_trait]
impl Processes for CannedGit {
    fn shell(&self) -> &str {
        "sh"
    }
    fn hide_variable(&self, _: &str) {}
    async fn start(&self, command: Command, _: &Permit) -> Result<Box<dyn Process>, ProcessError> {
        // The code 1 says that a merge has conflicts.
        let code = i32::from(command.line.contains("'merge-tree'"));
        Ok(Box::new(CannedOutput { stdout: Some(self.0.clone()), code }))
    }
    async fn end_all_of(&self, _: AgentId) {}
    async fn shut_down(&self) {}
}

#[posse::async_trait]
impl Process for CannedOutput {
    async fn next(&mut self) -> ProcessEvent {
        let mut exit = Exit::default();
        exit.code = Some(self.code);
        self.stdout.take().map_or(ProcessEvent::Exited(exit), ProcessEvent::Stdout)
    }
    fn terminate(&mut self) {}
}

/// Whatever git prints, no change leads out of the checkout or into `.git`, and each file is one
/// that git has named.
pub fn output(bytes: &[u8]) {
    thread_local!(static TOP: tempfile::TempDir = tempfile::tempdir().unwrap());
    let top = TOP.with(|top| top.path().to_owned());
    fs::create_dir_all(top.join(".git")).unwrap();
    let git = CannedGit(bytes.to_vec());
    let read = block_on(read_recorded_work(&git, &top, BRANCHES));
    let changed = read.changed.unwrap_or_default();
    for part in changed.iter().flat_map(|path| path.components()) {
        assert!(matches!(part, Component::Normal(name) if name != ".git"), "{changed:?}");
    }
    for path in changed.iter().chain(&read.added.unwrap_or_default()) {
        assert!(bytes.split(|byte| *byte == 0).any(|field| path_of(field) == path), "{path:?}");
    }
    drop(block_on(posse_workspace::check_git(&git)));
}

/// Any text can be read as a diff. As the lines of a new file, it is never taken for headers.
pub fn diff(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let file = PathBuf::from("/top/file");
    let read = |diff: &str| {
        let for_hooks = MergedFiles::of(diff, std::slice::from_ref(&file)).lines_of(&file);
        (Patch::of_diff(diff), for_hooks, posse_acp::hunks_of("/top".as_ref(), diff))
    };
    assert_eq!(read(&text).0.text, text);

    let lines = Vec::from_iter(text.split('\n').map(|line| line.trim_end_matches('\r')));
    let content: String = lines.iter().map(|line| format!("{line}\n")).collect();
    let added: String = lines.iter().map(|line| format!("+{line}\n")).collect();
    let header = "diff --git a/file b/file\n--- /dev/null\n+++ b/file";
    let (patch, for_hooks, hunks) =
        read(&format!("{header}\n@@ -0,0 +1,{} @@\n{added}", lines.len()));
    let counts = patch.files.iter().map(|file| (&*file.path, file.added, file.removed));
    assert_eq!(Vec::from_iter(counts), [("file", Some(lines.len() as u64), Some(0))]);
    assert_eq!((&*for_hooks.removed, &for_hooks.added), ("", &content));
    assert_eq!(
        Vec::from_iter(hunks.iter().map(|hunk| (&hunk.path, &hunk.new))),
        [(&file, &content)]
    );
}

/// Whatever an agent writes in a commit's message, the commit is found, and only as its own item's.
pub fn item_commit(bytes: &[u8]) {
    const TRAILER: &str = "Posse-Item: map/";
    let text = String::from_utf8_lossy(bytes);
    for commit in posse_workspace::parse_item_commits(&text, TRAILER) {
        assert!(commit.message.lines().next_back().unwrap().starts_with(TRAILER));
    }
    // git refuses a message with a NUL.
    let words = text.replace('\0', "");
    let key = ItemKey { index: bytes.len() as u32, round: bytes.len() as u32 % 3 };
    let message = format!("{words}\n\n{TRAILER}{key}");
    let listed = format!("b a\nThe user's\n\0\nc b\n{message}\n\0");
    let commits = posse_workspace::parse_item_commits(&listed, TRAILER);
    let found = commits.iter().map(|one| (one.key, &*one.id, &*one.parent, &one.message));
    assert_eq!(Vec::from_iter(found), [(key, "c", "b", &message)]);
}

/// A remote's address loses its login on the way to a worker, and loses nothing more a second time.
pub fn remote(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    if let Some(address) = posse_workspace::address_for_others(&text) {
        assert_eq!(posse_workspace::address_for_others(&address), Some(address));
    }
    // A slash would end the host's part of the address.
    let secret = text.replace('/', "");
    for (login, kept) in [("https://", "https://"), ("ssh://git:", "ssh://git@")] {
        let address = posse_workspace::address_for_others(&format!("{login}{secret}@host/a@b"));
        assert_eq!(address, Some(format!("{kept}host/a@b")));
    }
}
