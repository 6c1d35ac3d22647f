//! What commands can reach on a worker. Whoever can use its queue chooses those commands.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use posse_core::{Permit, Place, Processes, Sandbox};
use posse_process::LocalProcesses;
use posse_workspace::opened_for;
use temporalio_common::envconfig::{DataSource, load_client_config_profile};

use super::WorkerOptions;
use crate::Error;
use crate::messages::{Bounds, Failure};

/// No command gets a variable whose name begins with one of these, or has one of the words.
const HIDDEN_PREFIXES: [&str; 3] = ["TEMPORAL_", "GIT_", "SSH_"];
const HIDDEN_WORDS: [&str; 6] =
    ["TOKEN", "SECRET", "PASSWORD", "CREDENTIAL", "API_KEY", "ACCESS_KEY"];
/// These only say which certificates to trust, which a setup that clones needs to know.
const KEPT_VARIABLES: [&str; 2] = ["GIT_SSL_CAINFO", "GIT_SSL_CAPATH"];
/// Where git and Temporal find credentials, below the user's folder.
const IN_HOME: [&str; 6] = [
    ".ssh",
    ".netrc",
    ".git-credentials",
    ".gitconfig",
    ".cache/git",
    "Library/Application Support/temporalio",
];
/// The same, below the folder of configuration.
const IN_CONFIG: [&str; 4] = ["temporalio", "git", "gh", "glab-cli"];
/// Each of these variables can name a further such file.
const NAMING_VARIABLES: [&str; 3] = ["TEMPORAL_CONFIG_FILE", "GIT_CONFIG_GLOBAL", "NETRC"];

pub(super) struct Confinement {
    /// The most that a confined command may do, apart from its own worktree.
    sandbox: Sandbox,
    /// Whether that holds for every command, and not only for those that a session wants confined.
    is_forced: bool,
    /// Why no command can be confined here, if none can.
    obstacle: Option<String>,
}

impl Confinement {
    /// Also hides the worker's secret variables from all commands of `processes`.
    pub fn new(options: &WorkerOptions, processes: &LocalProcesses) -> Result<Self, Error> {
        let obstacle = processes.check_sandbox().err().map(|error| error.to_string());
        if let Some(cause) = obstacle.as_ref().filter(|_| options.is_sandboxed) {
            return Err(Error(format!(
                "commands cannot be confined here: {cause}. On a machine that holds nothing of value, -y runs them unconfined"
            )));
        }
        let names = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
        names.filter(|name| is_secret(name)).for_each(|name| processes.hide_variable(&name));

        let settings = &options.settings.sandbox;
        let user = options.home.user_dir();
        let mut sandbox = Sandbox::default();
        sandbox.hidden = resolved(options.home.secrets().into_iter().chain(credentials(user)));
        // All sessions' files are in the home, and each command is let into only its own.
        sandbox.other_checkout = resolved([options.home.dir().to_owned()]).pop();
        sandbox.network = settings.network.unwrap_or(false);
        sandbox.allowed_hosts.clone_from(&settings.allow_hosts);
        sandbox.writable =
            resolved(settings.writable.iter().filter_map(|path| match path.strip_prefix("~") {
                Ok(rest) => Some(user?.join(rest)),
                Err(_) => path.is_absolute().then(|| path.clone()),
            }));
        sandbox.sockets.clone_from(&sandbox.writable);
        let is_exposed =
            |path: &&PathBuf| sandbox.writable.iter().any(|folder| path.starts_with(folder));
        if let Some(exposed) = sandbox.other_checkout.iter().chain(&sandbox.hidden).find(is_exposed)
        {
            let exposed = exposed.display();
            return Err(Error(format!(
                "{exposed} is in a folder of sandbox.writable, where it cannot be hidden"
            )));
        }
        Ok(Self { sandbox, is_forced: options.is_sandboxed, obstacle })
    }

    /// The files that no tool may read.
    pub fn hidden(&self) -> Vec<PathBuf> {
        self.sandbox.hidden.clone()
    }

    /// `worktree.setup` installs packages, so it may use the network.
    pub fn for_setup(&self, cache: Option<&Path>) -> Option<Sandbox> {
        let mut sandbox = self.reading(cache);
        sandbox.network = true;
        self.is_forced.then_some(sandbox)
    }

    /// The worker's own git follows links and lists of folders that a session's commands can write,
    /// so it is kept to that session's `folder`.
    pub fn for_git(&self, folder: &Path, cache: Option<&Path>) -> Option<Sandbox> {
        let mut sandbox = self.reading(cache);
        sandbox.writable = vec![folder.to_owned()];
        sandbox.sockets.clear();
        sandbox.network = false;
        sandbox.allowed_hosts.clear();
        self.is_forced.then_some(sandbox)
    }

    fn reading(&self, cache: Option<&Path>) -> Sandbox {
        let mut sandbox = self.sandbox.clone();
        sandbox.readable.extend(cache.map(|cache| cache.join("objects")));
        sandbox
    }

    /// A command gets what both the session and the worker allow.
    pub fn permit(
        &self,
        bounds: &Bounds,
        place: &Place,
        cache: Option<&Path>,
    ) -> Result<Permit, Failure> {
        let mut sandbox = opened_for(&self.reading(cache), place);
        match bounds {
            Bounds::None if !self.is_forced => return Ok(Permit::unchecked()),
            Bounds::None => {}
            Bounds::Sandbox { is_read_only, network, allowed_hosts } => {
                let allows_any_host = sandbox.network || !self.is_forced;
                if !network {
                    let is_allowed =
                        |host: &&_| allows_any_host || sandbox.allowed_hosts.contains(host);
                    sandbox.allowed_hosts =
                        allowed_hosts.iter().filter(is_allowed).cloned().collect();
                }
                sandbox.network = *network && allows_any_host;
                if *is_read_only {
                    sandbox.writable.clear();
                    sandbox.sockets.clear();
                    sandbox.cache_folder = None;
                }
            }
        }
        match &self.obstacle {
            Some(cause) => {
                Err(Failure::of(format!("it needs a sandbox, and the worker has none: {cause}")))
            }
            None => Ok(Permit::within(Arc::new(sandbox))),
        }
    }
}

fn is_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    let has_prefix = HIDDEN_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    !KEPT_VARIABLES.contains(&&*name)
        && (has_prefix || HIDDEN_WORDS.iter().any(|word| name.contains(word)))
}

fn credentials(user: Option<&Path>) -> Vec<PathBuf> {
    let variable =
        |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let mut paths: Vec<_> = NAMING_VARIABLES.into_iter().filter_map(variable).collect();
    paths.retain(|path| !path.starts_with("/dev"));
    paths.extend(user.iter().flat_map(|user| IN_HOME.map(|name| user.join(name))));
    let config = variable("XDG_CONFIG_HOME").or(user.map(|user| user.join(".config")));
    paths.extend(config.iter().flat_map(|config| IN_CONFIG.map(|name| config.join(name))));
    let tls =
        load_client_config_profile(Default::default(), None).ok().and_then(|profile| profile.tls);
    if let Some(DataSource::Path(key)) = tls.and_then(|tls| tls.client_key) {
        paths.push(key.into());
    }
    paths
}

fn resolved(paths: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let here = std::env::current_dir().unwrap_or_else(|_| "/".into());
    paths.into_iter().filter_map(|path| posse_workspace::resolve(&here, &path).ok()).collect()
}
