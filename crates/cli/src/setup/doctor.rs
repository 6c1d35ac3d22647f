//! Checks the set-up, without a request.

use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, mpsc};

use posse::{MemoryJournal, Posse, text};
use posse_config::{AgentFolders, Home};

use super::{CommandResult, Failure, agents, extensions, finish, home, with_processes, workspace};
use crate::arguments::Place;
use crate::output::warn;

#[derive(Default)]
struct Findings {
    lines: Vec<String>,
    broken: bool,
}

impl Findings {
    fn add(&mut self, grade: &str, topic: &str, finding: &str) {
        let finding = text::printable(finding).replace('\n', &format!("\n{:18}", ""));
        self.lines.push(format!("{grade:8}{topic:10}{finding}"));
        self.broken |= grade == "broken";
    }

    /// Records a check of something that posse cannot work without.
    fn required(&mut self, topic: &str, finding: Result<String, String>) {
        let grade = if finding.is_ok() { "ok" } else { "broken" };
        self.add(grade, topic, &finding.unwrap_or_else(|cause| cause));
    }

    /// Records a check of something that only a part of posse needs.
    fn optional(&mut self, topic: &str, finding: Result<String, String>) {
        let grade = if finding.is_ok() { "ok" } else { "warning" };
        self.add(grade, topic, &finding.unwrap_or_else(|cause| cause));
    }
}

pub fn doctor(place: &Place) -> ExitCode {
    let mut findings = Findings::default();
    let code = finish(report(place, &mut findings));
    if findings.broken { ExitCode::FAILURE } else { code }
}

fn report(place: &Place, findings: &mut Findings) -> CommandResult {
    examine(&home()?, &workspace(place)?, findings);
    Ok(findings.lines.join("\n"))
}

fn examine(home: &Home, workspace: &Path, findings: &mut Findings) {
    let (warning_sender, warnings) = mpsc::channel();
    let builder =
        || Posse::builder().workspace(workspace).user_files().journal(MemoryJournal::default());
    let session =
        builder().on_warning(move |warning| drop(warning_sender.send(warning.to_owned()))).build();
    let in_home = format!("read from {}", home.dir().display());
    let session = match session {
        Ok(session) => {
            findings.required("config", Ok(in_home));
            let model = format!("{}; no request was made to test it", session.model().id);
            findings.required("model", Ok(model));
            Some(session)
        }
        Err(posse::Error::Model(cause)) => {
            findings.required("config", Ok(in_home));
            findings.required("model", Err(cause));
            // The demo's model stands in, so that the other checks can still run.
            builder().model(crate::demo::model()).build().ok()
        }
        Err(other) => {
            findings.required("config", Err(other.to_string()));
            None
        }
    };
    for warning in warnings.try_iter() {
        findings.optional("config", Err(warning));
    }
    if let Some(session) = &session {
        examine_sandbox(session, findings);
    }

    let types = AgentFolders::new(Some(home), workspace, &[]).load();
    findings.optional("agents", Ok(format!("{} types", types.types.len())));
    for agent_type in &types.types {
        for warning in agents::warnings(agent_type) {
            findings.optional("agents", Err(format!("{}: {warning}", agents::source(agent_type))));
        }
    }
    // Building the session has already warned of each extension whose source is refused.
    for file in extensions::all(home, workspace)
        .unwrap_or_default()
        .iter()
        .filter(|file| file.source.is_ok())
    {
        findings.optional(
            "extension",
            extensions::manifest(file).map(|found| format!("{} {}", found.key, found.version)),
        );
    }
    let sessions = home.sessions_dir();
    let store = posse_store::Store::open_with_listener(&sessions, Arc::new(warn))
        .map_err(|error| error.to_string());
    findings.required("sessions", store.map(|_| format!("kept in {}", sessions.display())));
    let named = session.as_ref().and_then(|session| session.settings().browser.as_deref());
    let browser = posse_window::find_browser(named).map(|path| path.display().to_string());
    findings.optional(
        "browser",
        browser.map_err(|cause| format!("`window` has only terminal tabs: {cause}")),
    );
    let version = with_processes(async |processes| posse_workspace::check_git(&*processes).await);
    let git = match (which::which("git"), version) {
        (Err(_), _) => Err("not on PATH; install it".to_owned()),
        (Ok(path), Ok(Ok(version))) => Ok(format!("{}, version {version}", path.display())),
        (_, Ok(Err(error))) => Err(error.to_string()),
        (_, Err(Failure { cause, .. })) => Err(cause),
    };
    findings.optional("git", git);
}

fn examine_sandbox(session: &Posse, findings: &mut Findings) {
    if let Some(cause) = session.sandbox_obstacle() {
        return findings
            .optional("sandbox", Err(format!("none, so commands ask in `auto`: {cause}")));
    }
    let tried = with_processes(async |processes| processes.sandbox_shortcomings().await);
    match tried.and_then(|shortcomings| Ok(shortcomings?)) {
        Ok(shortcomings) => {
            findings.optional("sandbox", Ok("commands can be confined".to_owned()));
            for shortcoming in shortcomings {
                findings.optional("sandbox", Err(shortcoming));
            }
        }
        Err(Failure { cause, .. }) => findings.optional("sandbox", Err(cause)),
    }
}
