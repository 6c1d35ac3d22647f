//! Where a session works, and what the user and its own past say.

use std::path::Path;
use std::sync::Arc;

use posse_config::Home;
use posse_registry::State;

use crate::past::{self};
use crate::session::{self};
use crate::user_files::UserFiles;
use crate::{Builder, Error};

pub(super) struct Inputs {
    /// The home whose files are read, if any are.
    pub home: Option<Home>,
    /// The user's keys stay hidden from the model even where posse itself does not read them.
    pub any_home: Option<Home>,
    pub workspace: Arc<Path>,
    pub past: Option<State>,
    pub files: UserFiles,
}

impl Inputs {
    /// Also fills in what `builder` leaves open, from the session that it resumes.
    pub fn gather(builder: &mut Builder, warnings: &mut Vec<String>) -> Result<Self, Error> {
        let located = Home::locate(|name| builder.environment.get(name));
        let any_home = located.as_ref().ok().cloned();
        let home = builder.user_files.then_some(located).transpose().map_err(Error::config)?;
        builder.session_id.as_deref().map(session::check_id).transpose()?;
        let here = resolve_workspace(builder)?;
        let past = past::take_up(builder, home.as_ref(), &here)?;
        let workspace = if past.is_some() { resolve_workspace(builder)? } else { here };
        let files =
            home.as_ref().map(|home| UserFiles::load(home, &workspace, builder.trusts, warnings));
        let files = files.transpose().map_err(Error::config)?.unwrap_or_default();

        Ok(Self { home, any_home, workspace, past, files })
    }
}

fn resolve_workspace(builder: &Builder) -> Result<Arc<Path>, Error> {
    let folder = builder.workspace.as_deref().unwrap_or(Path::new("."));
    let unusable = |cause| Error::Config(format!("cannot work in {}: {cause}", folder.display()));
    let resolved = folder.canonicalize().map_err(|error| unusable(error.to_string()))?;
    if !resolved.is_dir() {
        return Err(unusable("it is not a folder".to_owned()));
    }
    Ok(resolved.into())
}
