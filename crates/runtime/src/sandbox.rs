//! The bounds that each agent's commands are held to.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use posse_config::{Home, SandboxSettings};
use posse_core::{AllowedHost, Place, Processes, Sandbox};
use posse_gate::Sandboxes;

pub(crate) struct SandboxPlan {
    processes: Arc<dyn Processes>,
    home: Option<Home>,
    network: bool,
    allowed_hosts: Vec<AllowedHost>,
    /// The extra writable paths. Their links are resolved only once, because an agent could change
    /// them later.
    writable: Vec<PathBuf>,
}

fn resolved(path: &Path) -> Option<PathBuf> {
    posse_workspace::resolve(Path::new("/"), path).ok()
}

impl SandboxPlan {
    pub fn new(
        processes: Arc<dyn Processes>,
        home: Option<Home>,
        settings: &SandboxSettings,
        workspace: &Path,
    ) -> Self {
        let writable = settings.writable.iter().filter_map(|path| match path.strip_prefix("~") {
            Ok(rest) => resolved(&home.as_ref()?.user_dir()?.join(rest)),
            Err(_) => resolved(&workspace.join(path)),
        });
        Self {
            writable: writable.collect(),
            processes,
            home,
            network: settings.network.unwrap_or(false),
            allowed_hosts: settings.allow_hosts.clone(),
        }
    }

    pub fn around(&self, place: &Place) -> Sandboxes {
        if let Err(cause) = self.processes.check_sandbox() {
            return Sandboxes {
                workspace: Err(cause.to_string()),
                read_only: Err(cause.to_string()),
            };
        }
        let mut read_only = Sandbox::default();
        read_only.hidden =
            self.home.iter().flat_map(Home::secrets).filter_map(|path| resolved(&path)).collect();
        read_only.other_checkout.clone_from(&place.separation.checkout);
        read_only.readable.clone_from(&place.separation.readable);

        let mut sandbox = read_only.clone();
        sandbox.network = self.network;
        sandbox.allowed_hosts.clone_from(&self.allowed_hosts);
        sandbox.sockets.clone_from(&self.writable);
        sandbox.cache_folder.clone_from(&place.separation.cache_folder);
        sandbox.writable =
            [std::slice::from_ref(&place.folder), &place.also_writable, &self.writable].concat();
        // Without this, a folder of the sandbox's own, such as its /dev/shm, could cover the
        // workspace.
        read_only.readable.push(place.folder.clone());
        let home = self.home.as_ref().and_then(|home| resolved(home.dir()));
        let is_exposed =
            |path: &&PathBuf| sandbox.writable.iter().any(|folder| path.starts_with(folder));
        let workspace = match home.iter().chain(&read_only.hidden).find(is_exposed) {
            Some(exposed) => Err(format!(
                "{} is in a writable folder, where it cannot be hidden",
                exposed.display()
            )),
            None => Ok(Arc::new(sandbox)),
        };
        Sandboxes { workspace, read_only: Ok(Arc::new(read_only)) }
    }
}
