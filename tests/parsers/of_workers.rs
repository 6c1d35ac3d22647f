//! What must hold for anything that a session and a worker send each other.

// The crate of these files needs Temporal's client, which takes minutes to build.
#[path = "../../crates/workers/src/identity.rs"]
mod identity;
#[path = "../../crates/workers/src/messages.rs"]
#[allow(dead_code, reason = "only the reading and the writing are tested")]
mod messages;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use posse_core::text::one_line;
use posse_workspace::{ChangedFile, FileState, Replica, RepositoryInfo, SessionReplicas};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::identity::{new_identity, parse_identity};
use self::messages::{Claimed, Done, Failure, Offered, Output, Request, Status};
use super::git::{git, local_processes, repository_with};
use super::{block_on, survives_sending};

/// Stands in for the type of this name that `messages` uses.
pub struct Error(String);

/// Stands in for the type of this name that `messages` uses.
pub struct Message {
    json: Vec<u8>,
    attachment: Vec<u8>,
}

/// Stands in for the constant of this name that `identity` uses.
const VERSION: &str = "1.2.3-rc.4";

/// Stands in for the function of this name that `identity` uses.
fn random_name() -> &'static str {
    "0123456789abcdef"
}

/// Anyone can poll a queue under any identity, so what is shown of one is short and plain. A
/// worker's own identity gives back its version and its name.
pub fn identity(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    if let Some((version, name)) = parse_identity(&text) {
        for shown in [version, name] {
            assert!(shown.chars().count() <= 64 && !shown.contains(char::is_control), "{shown}");
        }
    }
    assert_eq!(parse_identity(&new_identity(&text)), Some((VERSION.into(), one_line(&text, 64))));
}

/// A request or a reply that one side can read arrives unchanged when that side sends it. What is
/// no reply becomes a failure that says so.
pub fn message(bytes: &[u8]) {
    survives_sending::<Request>(bytes);
    reply::<Status>(bytes);
    reply::<Claimed>(bytes);
    reply::<Offered>(bytes);
    reply::<Done>(bytes);
    reply::<Output>(bytes);
}

fn reply<T: Serialize + DeserializeOwned>(json: &[u8]) {
    let is_reply = survives_sending::<Result<T, Failure>>(json);
    match (Message { json: json.to_vec(), attachment: b"pack".to_vec() }).into_reply::<T>() {
        Ok((value, attachment)) => {
            let sent = Message::of_reply(&value, attachment).unwrap();
            assert_eq!(sent.into_reply::<T>().unwrap().1, b"pack");
        }
        Err(failure) => {
            let said = format!("{failure:?}");
            assert!(is_reply || said.contains("its reply is not valid"), "{said}");
            let received = Message::of_failure(&failure).into_reply::<T>().err().unwrap();
            assert_eq!(format!("{received:?}"), said);
        }
    }
}

/// A replica, and a folder beside it that no change may reach.
struct Receiver {
    replica: Replica,
    outside: PathBuf,
    _replicas: SessionReplicas,
    _scratch: tempfile::TempDir,
}

impl Receiver {
    async fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().canonicalize().unwrap();
        let source = folder.join("source");
        repository_with(&source, &[]);
        let head = String::from_utf8(git(&source, &["rev-parse", "base"], b"")).unwrap();
        let pack = git(&source, &["pack-objects", "-q", "--revs", "--stdout"], head.as_bytes());
        let state = FileState { head: head.trim().into(), tree: head.trim().into() };
        let info = RepositoryInfo::default();
        let processes = Arc::new(local_processes());
        let replicas = SessionReplicas::new(&folder, None, &info, processes, None).await.unwrap();
        let replica = replicas.open(&state, &pack).await.unwrap();
        let outside = folder.join("outside");
        fs::create_dir(&outside).unwrap();
        fs::write(outside.join("file"), "Private.").unwrap();
        Self { replica, outside, _replicas: replicas, _scratch: scratch }
    }

    /// Leaves a file, a folder, and a link to each kind of thing outside.
    fn reset(&self) {
        let top = self.replica.top();
        for entry in top.read_dir().unwrap().map(Result::unwrap) {
            if entry.file_type().unwrap().is_dir() {
                fs::remove_dir_all(entry.path()).unwrap();
            } else if entry.file_name() != ".git" {
                fs::remove_file(entry.path()).unwrap();
            }
        }
        fs::create_dir(top.join("folder")).unwrap();
        fs::write(top.join("folder/file"), "Old.").unwrap();
        symlink(&self.outside, top.join("out")).unwrap();
        symlink(self.outside.join("file"), top.join("link")).unwrap();
    }

    /// All that is outside: the folder, the worktree's neighbours, and its `.git`.
    fn guarded(&self) -> impl PartialEq + std::fmt::Debug + use<> {
        let top = self.replica.top();
        let neighbours = top.parent().unwrap().read_dir().unwrap().count();
        (files_in(&self.outside), neighbours, fs::read(top.join(".git")).unwrap())
    }
}

/// The content of each plain file at or below `path`.
fn files_in(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let kind = path.symlink_metadata().unwrap().file_type();
    if kind.is_dir() {
        return path
            .read_dir()
            .unwrap()
            .flat_map(|entry| files_in(&entry.unwrap().path()))
            .collect();
    }
    BTreeMap::from_iter(kind.is_file().then(|| (path.to_owned(), fs::read(path).unwrap())))
}

/// The first line lists the files of a small change, and the rest is their contents. Nothing outside
/// the worktree changes. A change that is taken writes what it says, and can be taken twice.
pub fn small_change(bytes: &[u8]) {
    let mut parts = bytes.splitn(2, |byte| *byte == b'\n');
    let list = parts.next().unwrap();
    let contents = parts.next().unwrap_or_default();
    let Ok(files) = serde_json::from_slice::<Vec<ChangedFile>>(list) else { return };
    thread_local!(static RECEIVER: RefCell<Receiver> = block_on(Receiver::new()).into());
    RECEIVER.with_borrow_mut(|receiver| {
        receiver.reset();
        let guarded = receiver.guarded();
        let top = receiver.replica.top().to_owned();
        let mut take =
            || block_on(receiver.replica.take_small_change(files.clone(), contents.to_vec()));
        if take().is_ok() {
            let written = files_in(&top);
            let listed = serde_json::to_value(&files).unwrap();
            // A later file may take the place of an earlier one, so only the last is sure to be there.
            let mut backwards = listed.as_array().unwrap().iter().rev();
            if let Some(last) = backwards.find(|file| file["length"] != Value::Null) {
                let start = contents.len() - last["length"].as_u64().unwrap() as usize;
                assert_eq!(written[&top.join(last["path"].as_str().unwrap())], &contents[start..]);
            }
            take().unwrap();
            assert_eq!(files_in(&top), written);
        }
        assert_eq!(receiver.guarded(), guarded);
    });
}
