//! Checks the set-up, without a request.

use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc;

use posse::{MemoryJournal, Posse, text};
use posse_config::{AgentFolders, Home};

use super::{Failure, agents, extensions, finish, home, with_processes, workspace};
use crate::arguments::Place;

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

    /// For something that posse cannot work without.
    fn needs(&mut self, topic: &str, finding: Result<String, String>) {
        let grade = if finding.is_ok() { "ok" } else { "broken" };
        self.add(grade, topic, &finding.unwrap_or_else(|cause| cause));
    }

    /// For something that only a part of posse needs.
    fn wants(&mut self, topic: &str, finding: Result<String, String>) {
        let grade = if finding.is_ok() { "ok" } else { "warning" };
        self.add(grade, topic, &finding.unwrap_or_else(|cause| cause));
    }
}

pub fn doctor(place: &Place) -> ExitCode {
    let mut findings = Findings::default();
    let examined = (|| {
        examine(&home()?, &workspace(place)?, &mut findings);
        Ok::<_, Failure>(findings.lines.join("\n"))
    })();
    let code = finish(examined);
    if findings.broken { ExitCode::FAILURE } else { code }
}

fn examine(home: &Home, workspace: &Path, findings: &mut Findings) {
    let (tell, heard) = mpsc::channel();
    let builder =
        || Posse::builder().workspace(workspace).user_files().journal(MemoryJournal::default());
    let session = builder().on_warning(move |warning| drop(tell.send(warning.to_owned()))).build();
    let in_home = format!("read from {}", home.dir().display());
    let session = match session {
        Ok(session) => {
            findings.needs("config", Ok(in_home));
            let model = format!("{}; no request was made to test it", session.model().id);
            findings.needs("model", Ok(model));
            Some(session)
        }
        Err(posse::Error::Model(cause)) => {
            findings.needs("config", Ok(in_home));
            findings.needs("model", Err(cause));
            // With a stand-in, the rest can be known even so.
            builder().model(crate::demo::model()).build().ok()
        }
        Err(other) => {
            findings.needs("config", Err(other.to_string()));
            None
        }
    };
    heard.try_iter().for_each(|warning| findings.wants("config", Err(warning)));
    if let Some(session) = &session {
        examine_sandbox(session, findings);
    }

    let types = AgentFolders::new(Some(home), workspace, &[]).load();
    findings.wants("agents", Ok(format!("{} types", types.types.len())));
    for kind in &types.types {
        for warning in agents::warnings(kind) {
            findings.wants("agents", Err(format!("{}: {warning}", agents::source(kind))));
        }
    }
    // The session has warned of those whose text is refused.
    for file in extensions::all(home, workspace)
        .unwrap_or_default()
        .iter()
        .filter(|file| file.source.is_ok())
    {
        findings.wants(
            "extension",
            extensions::manifest(file).map(|found| format!("{} {}", found.key, found.version)),
        );
    }
    let sessions = home.sessions_dir();
    let store = posse_store::Store::open(&sessions).map_err(|error| error.to_string());
    findings.needs("sessions", store.map(|_| format!("kept in {}", sessions.display())));
    let named = session.as_ref().and_then(|session| session.settings().browser.as_deref());
    let browser = posse_window::find_browser(named).map(|path| path.display().to_string());
    findings.wants(
        "browser",
        browser.map_err(|cause| format!("`window` has only terminal tabs: {cause}")),
    );
    let version = with_processes(async |processes| posse_workspace::check_git(&*processes).await);
    let git = match (which::which("git"), version) {
        (Err(_), _) => Err("not on PATH; install it".to_owned()),
        (Ok(path), Ok(Ok(version))) => Ok(format!("{}, version {version}", path.display())),
        (_, Ok(Err(error))) => Err(error.to_string()),
        (_, Err(Failure(cause, _))) => Err(cause),
    };
    findings.wants("git", git);
}

fn examine_sandbox(session: &Posse, findings: &mut Findings) {
    if let Some(cause) = session.sandbox_obstacle() {
        return findings.wants("sandbox", Err(format!("none, so commands ask in `auto`: {cause}")));
    }
    let tried = with_processes(async |processes| processes.sandbox_shortcomings().await);
    match tried.and_then(|shortcomings| Ok(shortcomings?)) {
        Ok(shortcomings) => {
            findings.wants("sandbox", Ok("commands can be confined".to_owned()));
            shortcomings.into_iter().for_each(|lack| findings.wants("sandbox", Err(lack)));
        }
        Err(Failure(cause, _)) => findings.wants("sandbox", Err(cause)),
    }
}
