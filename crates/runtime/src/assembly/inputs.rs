//! Reads where a session works, the user's files, and the session's own past.

use std::path::Path;
use std::sync::Arc;

use posse_config::Home;
use posse_core::Journal;

use crate::environment::Environment;
use crate::error::Error;
use crate::options::{Resume, Sources};
use crate::past::{self, EarlierRun};
use crate::session;
use crate::user_files::UserFiles;
use crate::warnings::LiveWarnings;

pub(super) struct Inputs {
    /// The home whose files are read, if any are.
    pub home: Option<Home>,
    /// The user's home, even if its files are not read. The keys in it must stay hidden from the
    /// model either way.
    pub any_home: Option<Home>,
    pub workspace: Arc<Path>,
    /// Whether a stored session is resumed in another folder than it began in.
    pub is_in_other_folder: bool,
    pub environment: Environment,
    pub files: UserFiles,
    /// Whether the host trusts the project for this run, whatever its files hold.
    pub trusts_project: bool,
    pub earlier: Option<EarlierRun>,
    /// The session's id. It is `None` for a new session that the host has not named.
    pub session_id: Option<String>,
    /// The journal of the host or of the resumed session. It is `None` if one has yet to be made.
    pub journal: Option<Arc<dyn Journal>>,
}

impl Inputs {
    pub fn read(
        sources: Sources,
        mut journal: Option<Arc<dyn Journal>>,
        live_warnings: &LiveWarnings,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let Sources { workspace, reads_user_files, trusts_project, environment, .. } = sources;
        let mut session_id = sources.session_id;
        let located = Home::locate(|name| environment.get(name));
        let any_home = located.as_ref().ok().cloned();
        let home = if reads_user_files { Some(located.map_err(Error::config)?) } else { None };
        if let Some(id) = &session_id {
            session::check_id(id)?;
        }
        let is_workspace_given = workspace.is_some();
        let mut workspace = resolve_workspace(workspace.as_deref().unwrap_or(Path::new(".")))?;

        let mut earlier = None;
        let mut is_in_other_folder = false;
        if let Some(resume) = sources.resume {
            if matches!(resume, Resume::Given(_)) && journal.is_none() {
                return Err(Error::config("`resume_from` needs the `journal` of its entries"));
            }
            let (run, stored) = past::replay(resume, home.as_ref(), &workspace, live_warnings)?;
            earlier = Some(run);
            if let Some(stored) = stored {
                session_id = Some(stored.id);
                journal = Some(stored.journal);
                if is_workspace_given {
                    is_in_other_folder = stored.workspace != *workspace;
                } else {
                    workspace = resolve_workspace(&stored.workspace)?;
                }
            }
        }
        let mut files = match &home {
            Some(home) => UserFiles::load(home, &workspace, trusts_project, warnings)
                .map_err(Error::config)?,
            None => UserFiles::default(),
        };
        files.settings.mcp_servers.extend(sources.mcp_servers);
        Ok(Self {
            home,
            any_home,
            workspace,
            is_in_other_folder,
            environment,
            files,
            trusts_project,
            earlier,
            session_id,
            journal,
        })
    }
}

fn resolve_workspace(folder: &Path) -> Result<Arc<Path>, Error> {
    let unusable = |cause| Error::Config(format!("cannot work in {}: {cause}", folder.display()));
    let resolved = folder.canonicalize().map_err(|error| unusable(error.to_string()))?;
    if !resolved.is_dir() {
        return Err(unusable("it is not a folder".to_owned()));
    }
    Ok(resolved.into())
}
