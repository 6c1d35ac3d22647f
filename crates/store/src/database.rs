//! The database file: opening it, its tables, and the statements on them.

use std::fs::{DirBuilder, File, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use posse_core::{AgentId, Entry};
use rusqlite::types::{Type, ValueRef};
use rusqlite::{Connection, OpenFlags, Row, TransactionBehavior, params};

use crate::waiting::{WAIT_INTERVAL, WaitListener, Waiter};
use crate::{StoreError, summary};

/// Each script takes the format one version further. A released script never changes. A new kind of
/// record needs a new script, even an empty one, so that older releases refuse the store.
const MIGRATIONS: &[&str] = &[
    "
    CREATE TABLE sessions (
        key INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        workspace BLOB NOT NULL,
        created_ms INTEGER NOT NULL,
        used_ms INTEGER NOT NULL,
        task TEXT,
        status TEXT,
        agents INTEGER NOT NULL DEFAULT 0,
        cost_usd REAL DEFAULT 0
    );
    CREATE TABLE entries (
        session INTEGER NOT NULL,
        agent INTEGER NOT NULL,
        seq INTEGER NOT NULL,
        at_ms INTEGER NOT NULL,
        record TEXT NOT NULL
    );
    CREATE UNIQUE INDEX entries_by_agent ON entries (session, agent, seq);
",
    // Format 2 has the records of merge queues.
    "",
    // Format 3 adds the records of fallbacks.
    "ALTER TABLE sessions ADD COLUMN unconfirmed_usd REAL NOT NULL DEFAULT 0;",
    // Format 4 also has questions, notes for a review, retries of one item, a map's counts, the
    // user's pictures, rewinds and undos.
    r#"
    ALTER TABLE sessions ADD COLUMN has_map INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE sessions ADD COLUMN items INTEGER;
    ALTER TABLE sessions ADD COLUMN passed INTEGER;
    ALTER TABLE sessions ADD COLUMN failed INTEGER;
    UPDATE sessions SET has_map = 1 WHERE status IS NULL AND EXISTS
        (SELECT 1 FROM entries WHERE session = key AND agent = 1 AND record LIKE '{"mapped":%');
"#,
];
pub(crate) const FORMAT: u32 = MIGRATIONS.len() as u32;

/// How long a read or a checkpoint waits for other processes. A write waits without a limit.
pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

/// The log is moved into the database at about SQLite's own default size.
const MAX_LOG_BYTES: usize = 4 << 20;
/// A tool's result often fills over half of SQLite's usual page, and the rest would stay empty.
const PAGE_BYTES: u32 = 8 << 10;
/// A commit logs whole pages, of the table and of its index.
const COMMIT_BYTES: usize = PAGE_BYTES as usize * 5 / 2;
const USUAL_RECORD_BYTES: usize = 1000;

/// An open session store.
pub struct Store {
    pub(crate) connection: Connection,
    path: PathBuf,
    pub(crate) waiter: Waiter,
    /// About how much of the log is not yet in the database.
    logged_bytes: usize,
}

impl Store {
    /// Opens the store in `folder`, making both, private to the user, if need be.
    ///
    /// # Errors
    ///
    /// Fails if the folder or the database cannot be opened, or if a later release wrote the store.
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        Self::open_with_listener(folder, Arc::new(|_| {}))
    }

    /// Opens the store, and tells `listener` whenever it waits long for another process.
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as [`Store::open`].
    pub fn open_with_listener(folder: &Path, listener: WaitListener) -> Result<Self, StoreError> {
        let path = folder.join("sessions.db");
        let waiter = Waiter::new(&path, listener);
        let _setting_up = lock_for_setup(folder, &path, &waiter)
            .map_err(|source| StoreError::Open { path: path.clone(), source })?;
        let connection = Connection::open(&path)
            .map_err(|source| StoreError::Sqlite { path: path.clone(), source })?;
        // The count starts at the log's present size. Otherwise short sessions beside a long one
        // would never reach the limit.
        let logged_bytes =
            folder.join("sessions.db-wal").metadata().map_or(0, |log| log.len() as usize);
        let mut store = Self { connection, path, waiter, logged_bytes };
        let found = store.format().map_err(|error| store.failed(error))?;
        if found > FORMAT {
            return Err(StoreError::Newer { path: store.path, found });
        }
        store.when_unlocked(|store| store.set_up(found)).map_err(|error| store.failed(error))?;
        Ok(store)
    }

    /// Opens a second connection, whose reads hold up no write.
    pub(crate) fn open_reader(path: &Path, waiter: Waiter) -> rusqlite::Result<Self> {
        let connection = Connection::open_with_flags(
            path,
            OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE,
        )?;
        connection.execute_batch("PRAGMA query_only = ON; PRAGMA cache_size = -256;")?;
        let reader = Self { connection, path: path.to_owned(), waiter, logged_bytes: 0 };
        // This opens the log, so that no later read needs to open a file.
        reader.format()?;
        Ok(reader)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn failed(&self, source: rusqlite::Error) -> StoreError {
        StoreError::Sqlite { path: self.path.clone(), source }
    }

    /// Does `write`, however long another process keeps the database locked.
    pub(crate) fn when_unlocked<T>(
        &mut self,
        mut write: impl FnMut(&mut Self) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        let written = self.waiter.clone().repeat_while_locked(|| {
            self.connection.busy_timeout(WAIT_INTERVAL)?;
            write(self)
        });
        self.connection.busy_timeout(BUSY_TIMEOUT)?;
        written
    }

    fn format(&self) -> rusqlite::Result<u32> {
        self.connection.busy_timeout(BUSY_TIMEOUT)?;
        self.connection.pragma_query_value(None, "user_version", |row| row.get(0))
    }

    fn set_up(&mut self, found: u32) -> rusqlite::Result<()> {
        if found == 0 {
            // These settings work only on a new file.
            self.connection.pragma_update(None, "page_size", PAGE_BYTES)?;
            // This lets a deletion shrink the file without copying it.
            self.connection.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
        }
        // With NORMAL a kill loses no commit, and a power cut only the last ones. The journal is
        // written far more than it is read, so a large cache would be wasted. Text that SQLite moves
        // must leave no copy behind, which a deletion would miss.
        self.connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -256;
             PRAGMA wal_autocheckpoint = 0; PRAGMA secure_delete = FAST;",
        )?;
        migrate(&mut self.connection, MIGRATIONS, found as usize)
    }

    pub(crate) fn append(&mut self, session: i64, entries: &[Entry]) -> rusqlite::Result<()> {
        if self.logged_bytes >= MAX_LOG_BYTES {
            if let Err(error) = self.connection.pragma_update(None, "wal_checkpoint", "PASSIVE") {
                tracing::warn!(%error, "a checkpoint failed, so SQLite's log keeps growing");
            }
            self.logged_bytes = 0;
            self.keep_spare_room();
        }
        self.when_unlocked(|store| store.commit(session, entries))
    }

    /// Appends `entries`, unless that would wait for the disk or for another process, and says
    /// whether it did. A write that fails is left for [`Store::append`] too.
    pub(crate) fn append_unless_slow(&mut self, session: i64, entries: &[Entry]) -> bool {
        if self.logged_bytes >= MAX_LOG_BYTES
            || self.connection.busy_timeout(Duration::ZERO).is_err()
        {
            return false;
        }
        let is_written = self.commit(session, entries).is_ok();
        let _ = self.connection.busy_timeout(BUSY_TIMEOUT);
        is_written
    }

    fn commit(&mut self, session: i64, entries: &[Entry]) -> rusqlite::Result<()> {
        self.logged_bytes += COMMIT_BYTES;
        // rusqlite's own transactions would parse these statements again at each commit.
        let connection = &self.connection;
        connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        let _unless_committed = RollBackOnDrop(connection);
        let mut insert = connection.prepare_cached("INSERT INTO entries VALUES (?, ?, ?, ?, ?)")?;
        let mut json = Vec::with_capacity(USUAL_RECORD_BYTES);
        for Entry { seq, at_ms, agent, record } in entries {
            json.clear();
            serde_json::to_writer(&mut json, record)
                .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
            self.logged_bytes += json.len();
            let record = ValueRef::Text(&json);
            insert.execute(params![session, agent.number(), *seq as i64, *at_ms as i64, record])?;
        }
        summary::update(connection, session, entries)?;
        connection.prepare_cached("COMMIT")?.execute([]).map(drop)
    }

    pub(crate) fn read(
        &self,
        session: i64,
        agent: Option<AgentId>,
    ) -> rusqlite::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        self.visit(session, agent, |entry| entries.push(entry))?;
        Ok(entries)
    }

    /// See [`posse_core::Journal::read_tail`].
    pub(crate) fn read_tail(
        &self,
        session: i64,
        agent: AgentId,
        mut is_first: impl FnMut(&Entry) -> bool,
    ) -> rusqlite::Result<Vec<Entry>> {
        let mut select = self.connection.prepare_cached(
            "SELECT seq, at_ms, agent, record FROM entries WHERE session = ? AND agent = ?
             ORDER BY seq DESC",
        )?;
        let mut entries = Vec::new();
        for row in select.query_map(params![session, agent.number()], entry)? {
            entries.push(row?);
            if entries.last().is_some_and(&mut is_first) {
                break;
            }
        }
        entries.reverse();
        Ok(entries)
    }

    /// See [`posse_core::Journal::read_after`].
    pub(crate) fn read_after(
        &self,
        session: i64,
        last: Option<(AgentId, u64)>,
        limit: usize,
    ) -> rusqlite::Result<Vec<Entry>> {
        // No index has the entries in order, but the table has. So this finds one entry's row by the
        // index, and scans from there. The `+` keeps SQLite from using the index for the scan.
        let mut select = self.connection.prepare_cached(
            "SELECT seq, at_ms, agent, record FROM entries WHERE +session = ?1 AND +seq > ?2
             AND rowid >= (SELECT rowid FROM entries WHERE session = ?1 AND agent = ?3 AND seq = ?4)
             ORDER BY rowid LIMIT ?5",
        )?;
        let after = last.map_or(0, |(_, seq)| seq as i64);
        // A session's first entry creates its main agent.
        let (agent, seq) = last.unwrap_or((AgentId::MAIN, 1));
        let values = params![session, after, agent.number(), seq as i64, limit as i64];
        select.query_map(values, entry)?.collect()
    }

    /// Hands `each` the entries, oldest first.
    pub(crate) fn visit(
        &self,
        session: i64,
        agent: Option<AgentId>,
        mut each: impl FnMut(Entry),
    ) -> rusqlite::Result<()> {
        let (first, last) = agent.map_or((0, u32::MAX), |agent| (agent.number(), agent.number()));
        // Rows are added in the order of `seq`. To sort by that, SQLite would copy every record.
        let mut select = self.connection.prepare_cached(
        "SELECT seq, at_ms, agent, record FROM entries WHERE rowid IN
             (SELECT rowid FROM entries WHERE session = ? AND agent BETWEEN ? AND ?) ORDER BY rowid",
    )?;
        select
            .query_map(params![session, first, last], entry)?
            .try_for_each(|entry| entry.map(&mut each))
    }
}

struct RollBackOnDrop<'a>(&'a Connection);

impl Drop for RollBackOnDrop<'_> {
    fn drop(&mut self) {
        if !self.0.is_autocommit()
            && let Err(error) = self.0.execute_batch("ROLLBACK")
        {
            tracing::warn!(%error, "a write that failed could not be rolled back");
        }
    }
}

/// Runs the scripts from `found` on, all of them or none.
fn migrate(connection: &mut Connection, scripts: &[&str], found: usize) -> rusqlite::Result<()> {
    if found == scripts.len() {
        return Ok(());
    }
    let write = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    scripts[found..].iter().try_for_each(|script| write.execute_batch(script))?;
    write.pragma_update(None, "user_version", scripts.len() as u32)?;
    write.commit()
}

fn entry(row: &Row<'_>) -> rusqlite::Result<Entry> {
    let record = serde_json::from_str(row.get_ref(3)?.as_str()?)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(3, Type::Text, error.into()))?;
    Ok(Entry {
        seq: row.get::<_, i64>(0)? as u64,
        at_ms: row.get::<_, i64>(1)? as u64,
        agent: AgentId::new(row.get(2)?),
        record,
    })
}

/// Locks the folder, so that processes take turns to open the store. SQLite itself does not wait
/// for another process when it switches a new file to WAL.
fn lock_for_setup(folder: &Path, database: &Path, waiter: &Waiter) -> std::io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let lock = File::open(folder)?;
    waiter.lock(&lock)?;
    // Closing any descriptor of a file drops this process's SQLite locks on it, so only a new one
    // is opened here. SQLite gives its side files the same mode.
    match OpenOptions::new().write(true).create_new(true).mode(0o600).open(database) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(lock),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_migration_happens_whole_or_not_at_all() {
        let mut connection = Connection::open_in_memory().unwrap();
        let (first, second) =
            ("CREATE TABLE t (n); INSERT INTO t VALUES (1)", "UPDATE t SET n = 2");
        let look = |connection: &Connection| {
            let select = "SELECT n, user_version FROM t, pragma_user_version";
            connection.query_row(select, [], |row| <(u32, u32)>::try_from(row)).unwrap()
        };
        migrate(&mut connection, &[first], 0).unwrap();
        migrate(&mut connection, &[first, second, "nonsense"], 1).unwrap_err();
        assert_eq!(look(&connection), (1, 1));
        migrate(&mut connection, &[first, second], 1).unwrap();
        assert_eq!(look(&connection), (2, 2));
    }
}
