//! A session's row, which each write keeps up to date so that a list reads no entries.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use posse_core::stored::Note;
use posse_core::{AgentId, Entry, Record, Step, Usage, tags, text};
use rusqlite::{Connection, Row, params};

const TASK_CHARS: usize = 200;

/// A session in a list.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    pub(crate) key: i64,
    /// The session's id.
    pub id: String,
    /// The folder in which the session began.
    pub workspace: PathBuf,
    /// When the session began, in milliseconds since 1970.
    pub created_ms: u64,
    /// The latest time at which a run began, or a task of the main agent began or ended.
    pub used_ms: u64,
    /// The first words of the session's first task.
    pub task: String,
    /// How the main agent's last task ended, or `unfinished`; `None` if it has had none.
    pub status: Option<String>,
    /// How many sub-agents the session started.
    pub agents: u32,
    /// What the session cost, if that is known.
    pub cost_usd: Option<f64>,
    /// The part of the cost that is only assumed.
    pub unconfirmed_usd: f64,
    /// Whether the session is for one map, and its main agent has had no task.
    pub is_map: bool,
    /// Whether that map is a workflow.
    pub is_workflow: bool,
    /// The counts of that map. Formats before 4 did not store them.
    pub items: Option<ItemCounts>,
}

/// How many of a map's items are done.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct ItemCounts {
    pub total: u32,
    pub passed: u32,
    pub failed: u32,
}

/// Selects summaries. A session that never got a task is left out, as if it did not exist.
/// No column says that a session is for a workflow, but one of its first agent's first entries does.
pub(crate) const SELECT: &str = r#"SELECT key, id, workspace, created_ms, used_ms, task, status, agents, cost_usd, unconfirmed_usd,
     has_map AND status IS NULL AS is_map, items, passed, failed,
     has_map AND status IS NULL AND EXISTS (SELECT 1 FROM
         (SELECT record FROM entries WHERE session = key AND agent = 1 ORDER BY seq LIMIT 6)
         WHERE record LIKE '{"workflow":%') AS is_workflow
     FROM sessions WHERE task IS NOT NULL"#;

pub(crate) fn read(row: &Row<'_>) -> rusqlite::Result<Summary> {
    let is_map: bool = row.get(10)?;
    let items = match row.get::<_, Option<u32>>(11)?.filter(|_| is_map) {
        Some(total) => Some(ItemCounts { total, passed: row.get(12)?, failed: row.get(13)? }),
        None => None,
    };
    Ok(Summary {
        key: row.get(0)?,
        id: row.get(1)?,
        workspace: OsStr::from_bytes(row.get_ref(2)?.as_bytes()?).into(),
        created_ms: row.get::<_, i64>(3)? as u64,
        used_ms: row.get::<_, i64>(4)? as u64,
        task: row.get(5)?,
        status: row.get(6)?,
        agents: row.get(7)?,
        cost_usd: row.get(8)?,
        unconfirmed_usd: row.get(9)?,
        is_map,
        is_workflow: row.get(14)?,
        items,
    })
}

pub(crate) fn update(
    connection: &Connection,
    session: i64,
    entries: &[Entry],
) -> rusqlite::Result<()> {
    let mut task = None;
    let mut status = None;
    let mut used_ms = None;
    let mut counts = None;
    let mut agents = 0_u32;
    let mut usage = Usage::default();
    for Entry { at_ms, agent, record, .. } in entries {
        let is_main = *agent == AgentId::MAIN;
        match record {
            Record::Created { .. } => agents += u32::from(!is_main),
            Record::Queued { task: Some(text), .. } => task = task.or(Some(&**text)),
            Record::ItemBegun(_) => agents += 1,
            Record::Mapped(map) => task = task.or(Some(&map.task)),
            Record::JobStarted { spec, .. } => task = task.or(Some(spec.text())),
            Record::Stepped(Step::Replied(reply)) => usage += reply.usage,
            Record::Stepped(Step::Spent(spent)) | Record::Settled { usage: spent, .. } => {
                usage += *spent
            }
            Record::Noted(Note::Counted { passed, failed, total }) => {
                counts = Some([total, passed, failed]);
            }
            Record::Opened(_) => used_ms = Some(*at_ms as i64),
            Record::Started if is_main => {
                status = Some("unfinished".into());
                used_ms = Some(*at_ms as i64);
            }
            Record::Ended(outcome) if is_main => {
                status = Some(outcome.status.to_string());
                used_ms = Some(*at_ms as i64);
            }
            _ => {}
        }
    }
    if let Some([total, passed, failed]) = counts {
        let update =
            "UPDATE sessions SET has_map = 1, items = ?, passed = ?, failed = ? WHERE key = ?";
        connection.prepare_cached(update)?.execute(params![total, passed, failed, session])?;
    }
    if task.is_none() && used_ms.is_none() && agents == 0 && usage.cost_usd == Some(0.0) {
        return Ok(());
    }
    // In SQL too, a sum with an unknown cost is unknown.
    let mut update = connection.prepare_cached(
        "UPDATE sessions SET task = coalesce(task, ?), status = coalesce(?, status),
         used_ms = coalesce(?, used_ms), agents = agents + ?, cost_usd = cost_usd + ?,
         unconfirmed_usd = unconfirmed_usd + ? WHERE key = ?",
    )?;
    let task = task.map(|task| text::one_line(tags::without_attachments(task), TASK_CHARS));
    let Usage { cost_usd, unconfirmed_usd, .. } = usage;
    update
        .execute(params![task, status, used_ms, agents, cost_usd, unconfirmed_usd, session])
        .map(drop)
}
