//! Making and finding sessions.

use std::path::{Path, PathBuf};

use posse_core::{AgentId, Entry, Record, Status, text};
use rusqlite::{Params, TransactionBehavior, params};

use crate::lock::WriterLock;
use crate::{SessionJournal, Store, StoreError, Summary, summary};

const RECENT_FIRST: &str = "ORDER BY used_ms DESC, key DESC";
const RECENT_NAMED: i64 = 5;

/// What is known of a session before its first entry.
pub struct NewSession<'a> {
    /// The session's id, which no other session has.
    pub id: &'a str,
    /// The folder that the session works in.
    pub workspace: &'a Path,
    /// When the session began, in milliseconds since 1970.
    pub created_ms: u64,
}

impl Store {
    /// Adds a session and gives its journal.
    ///
    /// # Errors
    ///
    /// Fails if the id is taken or in use, or if the store cannot be written.
    pub fn create(mut self, session: &NewSession<'_>) -> Result<SessionJournal, StoreError> {
        let id = session.id;
        let lock = self.lock(id)?;
        self.keep_spare_room();
        if !self.select("AND id = ?", [id])?.is_empty() {
            return Err(StoreError::Taken(id.to_owned()));
        }
        let key = self.when_unlocked(|store| store.insert(session));
        let key = key.map_err(|error| self.failed(error))?;
        SessionJournal::start(self, key, lock)
    }

    /// Becomes the writer of `session`, and hands `each` all that it has recorded.
    ///
    /// # Errors
    ///
    /// Fails if another writer has the session, or if its entries cannot be read.
    pub fn resume(
        self,
        session: &Summary,
        each: impl FnMut(Entry),
    ) -> Result<SessionJournal, StoreError> {
        let lock = self.lock(&session.id)?;
        self.visit(session.key, None, each).map_err(|error| self.failed(error))?;
        SessionJournal::start(self, session.key, lock)
    }

    /// The session `id`, or for `last` the one that was last used in `workspace`.
    ///
    /// # Errors
    ///
    /// Fails with [`StoreError::UnknownSession`] if there is no such session, and also if SQLite
    /// fails.
    pub fn find(&self, id: &str, workspace: &Path) -> Result<Summary, StoreError> {
        let (found, missing) = if id == "last" {
            let here = [workspace.as_os_str().as_encoded_bytes()];
            let found = self.select(&format!("AND workspace = ? {RECENT_FIRST} LIMIT 1"), here)?;
            (found, format!("there is no session in {}", workspace.display()))
        } else {
            (
                self.select("AND id = ?", [id])?,
                format!("there is no session `{}`", text::one_line(id, 80)),
            )
        };
        if let Some(found) = found.into_iter().next() {
            return Ok(found);
        }
        let recent = self.select(&format!("{RECENT_FIRST} LIMIT ?"), [RECENT_NAMED])?;
        let lines =
            recent.iter().map(|one| format!("\n  {}  {}", one.id, text::one_line(&one.task, 60)));
        Err(StoreError::UnknownSession(match lines.collect::<String>() {
            lines if lines.is_empty() => missing,
            lines => format!("{missing}. The recent ones are:{lines}"),
        }))
    }

    /// The session for a map that was last used in `workspace`, if there is one.
    pub fn last_map(&self, workspace: &Path) -> Result<Option<Summary>, StoreError> {
        self.last_where("is_map AND NOT is_workflow", workspace)
    }

    /// The session for a workflow that was last used in `workspace`, if there is one.
    pub fn last_workflow(&self, workspace: &Path) -> Result<Option<Summary>, StoreError> {
        self.last_where("is_workflow", workspace)
    }

    fn last_where(&self, condition: &str, workspace: &Path) -> Result<Option<Summary>, StoreError> {
        let here = [workspace.as_os_str().as_encoded_bytes()];
        let clause = format!("AND {condition} AND workspace = ? {RECENT_FIRST} LIMIT 1");
        Ok(self.select(&clause, here)?.pop())
    }

    /// How the script stands of a `session` that is for a workflow. The counts of its calls cannot
    /// say that: a script may throw, or be killed, when all of them have passed.
    pub fn script_status(&self, session: &Summary) -> Result<Status, StoreError> {
        let tells = |entry: &Entry| {
            matches!(
                entry.record,
                Record::Ended(_) | Record::Workflow(_) | Record::MapResumed { .. }
            )
        };
        let tail = self.read_tail(session.key, AgentId::new(1), tells);
        let tail = tail.map_err(|error| self.failed(error))?;
        Ok(match tail.first().map(|entry| &entry.record) {
            Some(Record::Ended(outcome)) => outcome.status,
            _ => Status::Running,
        })
    }

    /// Whether a process is the writer of `session` now.
    pub fn is_running(&self, session: &Summary) -> bool {
        WriterLock::is_held(&self.lock_path(&session.id))
    }

    /// The same for the session `id` of the store in `folder`, which need not have had a task.
    pub fn has_writer(folder: &Path, id: &str) -> bool {
        WriterLock::is_held(&folder.join(lock_name(id)))
    }

    /// Hands `each` the entries of `session`, or only those about `agent`, oldest first.
    pub fn visit_entries(
        &self,
        session: &Summary,
        agent: Option<AgentId>,
        each: impl FnMut(Entry),
    ) -> Result<(), StoreError> {
        self.visit(session.key, agent, each).map_err(|error| self.failed(error))
    }

    /// Every session, the one that was last used first.
    pub fn list(&self) -> Result<Vec<Summary>, StoreError> {
        self.select(RECENT_FIRST, [])
    }

    /// All the entries of `session`.
    pub fn entries(&self, session: &Summary) -> Result<Vec<Entry>, StoreError> {
        self.read(session.key, None).map_err(|error| self.failed(error))
    }

    /// Adds the session's row, and returns its key.
    fn insert(&mut self, session: &NewSession<'_>) -> rusqlite::Result<i64> {
        let NewSession { id, workspace, created_ms } = *session;
        let write = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // A run that was killed before it had a task does not keep its id.
        write.execute(
            "DELETE FROM entries WHERE session = (SELECT key FROM sessions WHERE id = ?)",
            [id],
        )?;
        write.execute("DELETE FROM sessions WHERE id = ?", [id])?;
        write.execute(
            "INSERT INTO sessions (id, workspace, created_ms, used_ms) VALUES (?1, ?2, ?3, ?3)",
            params![id, workspace.as_os_str().as_encoded_bytes(), created_ms as i64],
        )?;
        let key = write.last_insert_rowid();
        write.commit()?;
        Ok(key)
    }

    fn select(&self, clause: &str, values: impl Params) -> Result<Vec<Summary>, StoreError> {
        let select = self.connection.prepare(&format!("{} {clause}", summary::SELECT));
        let rows = select.and_then(|mut select| select.query_map(values, summary::read)?.collect());
        rows.map_err(|error| self.failed(error))
    }

    pub(crate) fn lock(&self, id: &str) -> Result<WriterLock, StoreError> {
        let path = self.lock_path(id);
        let taken =
            WriterLock::take(path.clone()).map_err(|source| StoreError::Open { path, source })?;
        taken.ok_or_else(|| StoreError::InUse(id.to_owned()))
    }

    fn lock_path(&self, id: &str) -> PathBuf {
        self.path().with_file_name(lock_name(id))
    }
}

/// The id is written in hex, so that it cannot be a path, and two ids cannot clash on a disk that
/// ignores case.
fn lock_name(id: &str) -> String {
    let name: String = id.bytes().map(|byte| format!("{byte:02x}")).collect();
    name + ".lock"
}
