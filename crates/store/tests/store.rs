//! The store against real SQLite files.
#![allow(clippy::unwrap_used)]

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use posse_core::{AgentId, Entry, Journal, Lane, Record};
use posse_store::{NewSession, SessionJournal, Store};

fn create(folder: &Path, id: &str) -> SessionJournal {
    let session = NewSession { id, workspace: Path::new("/project"), created_ms: 1 };
    Store::open(folder).unwrap().create(&session).unwrap()
}

fn entry(seq: u64, agent: u32) -> Entry {
    let record = Record::Queued {
        task: Some("'); DROP TABLE entries; -- \0 é".into()),
        lane: Lane::Background,
    };
    Entry { seq, at_ms: seq * 10, agent: AgentId::new(agent), record }
}

#[tokio::test]
async fn entries_come_back_in_order_by_session_and_by_agent() {
    let folder = tempfile::tempdir().unwrap();
    let (ours, theirs) = (create(folder.path(), "ours"), create(folder.path(), "theirs"));
    let entries = vec![entry(1, 2), entry(2, 0), entry(3, 2)];
    ours.append(entries.clone()).await.unwrap();
    theirs.append(vec![entry(1, 2)]).await.unwrap();

    assert_eq!(ours.read(Some(AgentId::new(2))).await.unwrap(), [entry(1, 2), entry(3, 2)]);
    drop(ours);
    let store = Store::open(folder.path()).unwrap();
    assert_eq!(store.entries(&store.find("ours", Path::new("/")).unwrap()).unwrap(), entries);
}

#[tokio::test]
async fn a_batch_that_fails_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let journal = create(folder.path(), "s");
    journal.append(vec![entry(1, 0), entry(2, 0), entry(2, 0)]).await.unwrap_err();
    assert_eq!(journal.read(None).await.unwrap(), []);
}

#[tokio::test]
async fn a_lone_agents_write_never_holds_up_its_caller_and_the_log_stays_short() {
    let folder = tempfile::tempdir().unwrap();
    let journal = create(folder.path(), "s");
    for seq in 1..=3000 {
        journal.append(vec![entry(seq, 0)]).await.unwrap();
    }
    assert!(folder.path().join("sessions.db-wal").metadata().unwrap().len() < 5 << 20);

    let rival = rusqlite::Connection::open(folder.path().join("sessions.db")).unwrap();
    rival.execute_batch("BEGIN IMMEDIATE").unwrap();
    let waiting = [3001, 3002].map(|seq| journal.append(vec![entry(seq, 0)]));
    rival.execute_batch("COMMIT").unwrap();
    for write in waiting {
        write.await.unwrap();
    }
    assert!(journal.read(None).await.unwrap().iter().map(|entry| entry.seq).eq(1..=3002));
}

#[test]
fn many_may_make_the_store_at_once_and_it_is_private() {
    let home = tempfile::tempdir().unwrap();
    let folder = home.path().join("sessions");
    std::thread::scope(|scope| {
        for number in 0..8 {
            let folder = &folder;
            scope.spawn(move || create(folder, &number.to_string()));
        }
    });
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&folder), mode(&folder.join("sessions.db"))), (0o700, 0o600));
}

#[test]
fn a_newer_or_damaged_store_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sessions.db");
    let refusal = || {
        let before = std::fs::read(&path).unwrap();
        let error = Store::open(folder.path()).err().unwrap().to_string();
        assert_eq!(std::fs::read(&path).unwrap(), before);
        error
    };
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
    assert!(refusal().contains("has format 99"));
    std::fs::write(&path, "not a database, but long enough to be taken for one").unwrap();
    assert!(refusal().contains("it is damaged"));
}

#[tokio::test]
async fn a_read_of_the_tail_stops_where_it_is_told_and_holds_up_no_write() {
    let folder = tempfile::tempdir().unwrap();
    let journal = create(folder.path(), "s");
    let written = journal.append((1..=9).map(|seq| entry(seq, seq as u32 % 2)).collect());
    let (let_go, held) = std::sync::mpsc::channel();
    let (show, shown) = std::sync::mpsc::channel();
    let is_first = move |entry: &Entry| {
        show.send(entry.seq).unwrap();
        entry.seq == 5 && held.recv() == Ok(())
    };
    let tail = journal.read_tail(AgentId::new(1), Box::new(is_first));
    written.await.unwrap();
    assert!(shown.iter().take(3).eq([9, 7, 5]));

    journal.append(vec![entry(10, 0), entry(11, 1)]).await.unwrap();
    let_go.send(()).unwrap();
    assert_eq!(tail.await.unwrap(), [entry(5, 1), entry(7, 1), entry(9, 1)]);
    assert_eq!(shown.iter().count(), 0);
}

#[tokio::test]
async fn a_journal_that_can_open_no_second_connection_is_still_read() {
    let folder = tempfile::tempdir().unwrap();
    let journal = create(folder.path(), "s");
    journal.append(vec![entry(1, 0)]).await.unwrap();
    let database = folder.path().join("sessions.db");
    std::fs::rename(&database, folder.path().join("moved")).unwrap();
    assert_eq!(journal.read(None).await.unwrap(), [entry(1, 0)]);
    assert!(!database.exists());
}

#[tokio::test]
async fn a_deletion_that_is_refused_keeps_the_files_and_the_spare_room() {
    let folder = tempfile::tempdir().unwrap();
    let files = folder.path().join("files");
    std::fs::create_dir(&files).unwrap();
    let journal = create(folder.path(), "s");
    journal.append(vec![entry(1, 0)]).await.unwrap();
    let delete =
        |id| Store::delete(folder.path(), id, Path::new("/"), |_| files.clone(), Arc::new(|_| {}));
    for (id, cause) in [("s", "is in use"), ("typo", "there is no session")] {
        assert!(delete(id).unwrap_err().to_string().contains(cause));
        assert!(files.exists() && folder.path().join("spare-room").exists());
    }
    drop(journal);
    assert_eq!(delete("s").unwrap().id, "s");
    assert!(!files.exists());
}

#[tokio::test]
async fn the_store_of_an_older_release_shrinks_at_its_first_deletion() {
    let folder = tempfile::tempdir().unwrap();
    let journal = create(folder.path(), "s");
    journal.append((1..=5000).map(|seq| entry(seq, 0)).collect()).await.unwrap();
    drop(journal);
    let database = folder.path().join("sessions.db");
    let make_old = "PRAGMA auto_vacuum = NONE; VACUUM";
    rusqlite::Connection::open(&database).unwrap().execute_batch(make_old).unwrap();
    let before = database.metadata().unwrap().len();
    Store::delete(
        folder.path(),
        "s",
        Path::new("/"),
        |id| folder.path().join(id),
        Arc::new(|_| {}),
    )
    .unwrap();
    assert!(database.metadata().unwrap().len() < before / 10);
}
