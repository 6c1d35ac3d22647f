//! `posse sessions`: what is in the store.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use posse::{Status, text};
use posse_config::commands::as_typed;
use posse_report::{Review, Transcripts};
use posse_store::{ItemCounts, Store, Summary};
use serde_json::{Value, json};

use super::{CommandResult, finish, home, with_processes};
use crate::arguments::{Format, Sessions, SessionsAction};
use crate::output::{table, warn};
use crate::review::{self, Stored, open_store, read_review};

pub fn sessions(arguments: &Sessions) -> ExitCode {
    let format = if arguments.json { Format::Json } else { Format::Text };
    let find = |id| Stored::find(id, &arguments.workspace);
    finish(match &arguments.action {
        None => list(format),
        Some(SessionsAction::Show { id, name, diff: true }) => {
            match find(id).and_then(|stored| review::print_patch(&stored, name.as_deref(), format))
            {
                Ok(()) => return ExitCode::SUCCESS,
                Err(failure) => Err(failure),
            }
        }
        Some(SessionsAction::Show { id, name: Some(name), .. }) => {
            find(id).and_then(|stored| review::show_one(&stored, name, format))
        }
        Some(SessionsAction::Show { id, name: None, .. }) => {
            find(id).and_then(|stored| review::show(&stored, format))
        }
        Some(SessionsAction::Export { id }) => find(id).and_then(|stored| export(&stored)),
        Some(SessionsAction::Delete { id }) => delete(id, arguments),
    })
}

fn list(format: Format) -> CommandResult {
    let store = open_store(&home()?)?;
    let sessions: Vec<_> = store.list()?.into_iter().map(|one| Listed::read(&store, one)).collect();
    Ok(match format {
        Format::Json => Value::from_iter(sessions.iter().map(Listed::to_json)).to_string(),
        Format::Text if sessions.is_empty() => "There are no sessions yet.".to_owned(),
        Format::Text => list_table(&sessions),
    })
}

fn export(stored: &Stored) -> CommandResult {
    let entries = stored.store.entries(&stored.summary)?;
    Ok(entries.iter().map(|entry| format!("{}\n", json!(entry))).collect())
}

fn delete(id: &str, arguments: &Sessions) -> CommandResult {
    let home = home()?;
    let here = arguments.workspace.canonicalize().unwrap_or_else(|_| arguments.workspace.clone());
    let files_of = |id: &str| home.artifacts_dir(id);
    let Summary { id, workspace, .. } =
        Store::delete(&home.sessions_dir(), id, &here, files_of, Arc::new(warn))?;
    let removed = with_processes(async |processes| {
        posse::undo::checkpoints_of(&home, workspace.into(), &id, processes).remove().await
    })?;
    removed.map_err(|error| format!("{id} is deleted, but not its checkpoints: {error}"))?;
    Ok(format!("Deleted {id}."))
}

/// A session as a list shows it.
pub struct Listed {
    summary: Summary,
    /// How the script stands, if the session is for a workflow.
    script: Option<Status>,
}

impl Listed {
    /// The store has no counts for a map of release 0.1.0, so those come from its journal.
    fn read(store: &Store, summary: Summary) -> Self {
        if summary.is_map
            && summary.items.is_none()
            && let Ok(review) = read_review(store, &summary, Transcripts::LeftOut)
        {
            return Self::of_review(summary, &review);
        }
        let script =
            summary.is_workflow.then(|| store.script_status(&summary).unwrap_or(Status::Error));
        Self { summary, script }
    }

    pub fn of_review(mut summary: Summary, review: &Review) -> Self {
        let progress = review.map.and_then(|map| review.state.info_of(map).map);
        summary.items = progress.map(|counts| ItemCounts {
            total: counts.total,
            passed: counts.passed,
            failed: counts.failed,
        });
        let workflow = review.workflow.as_ref().and_then(|workflow| workflow.id);
        Self { summary, script: workflow.map(|id| review.state.info_of(id).status) }
    }

    /// A map's status follows from its items, and so does that of a workflow whose script has returned.
    fn status(&self) -> Option<&str> {
        let of_map = |ItemCounts { total, passed, failed }| match failed {
            _ if passed + failed < total => "unfinished",
            0 => "completed",
            _ => "failed",
        };
        match self.script {
            Some(Status::Error) => Some("failed"),
            Some(status) if !status.answered() => Some("unfinished"),
            _ => self.summary.status.as_deref().or(self.summary.items.map(of_map)),
        }
    }

    pub fn to_json(&self) -> Value {
        let session = &self.summary;
        let counts = session.items.map(|ItemCounts { total, passed, failed }| {
            json!({"total": total, "passed": passed, "failed": failed})
        });
        json!({
            "id": session.id,
            "workspace": session.workspace.to_string_lossy(),
            "created": time(session.created_ms),
            "used": time(session.used_ms),
            "task": as_typed(&session.task),
            "status": self.status(),
            "agents": session.agents,
            "counts": counts,
            "cost_usd": session.cost_usd,
            "unconfirmed_usd": session.unconfirmed_usd,
        })
    }
}

pub fn list_table(sessions: &[Listed]) -> String {
    let rows = sessions.iter().map(|listed| {
        let session = &listed.summary;
        let agents = match session.items {
            Some(ItemCounts { total, passed, failed }) => {
                format!("{passed}/{total} passed, {failed} failed")
            }
            None => session.agents.to_string(),
        };
        [
            session.id.clone(),
            time(session.used_ms),
            listed.status().unwrap_or_default().to_owned(),
            agents,
            text::cost_apart(session.cost_usd, session.unconfirmed_usd),
            session.workspace.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            text::one_line(as_typed(&session.task), 50),
        ]
    });
    table(["ID", "USED", "STATUS", "AGENTS", "COST", "FOLDER", "TASK"], rows)
}

fn time(time_ms: u64) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(time_ms)).to_string()
}
