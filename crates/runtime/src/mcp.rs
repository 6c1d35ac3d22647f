//! The session's MCP servers.

use std::path::Path;
use std::sync::Arc;

use posse_config::{Home, Settings};
use posse_core::Processes;
pub(crate) use posse_mcp::Servers;
use posse_mcp::Surroundings;

use crate::environment::Environment;

pub(crate) fn servers(
    settings: &Settings,
    environment: &Environment,
    processes: Arc<dyn Processes>,
    workspace: Arc<Path>,
    home: Option<Home>,
) -> Servers {
    let environment = environment.clone();
    let variable = Arc::new(move |name: &str| environment.get(name)?.into_string().ok());
    Servers::new(
        settings.mcp_servers.clone(),
        Surroundings { processes, workspace, variable, home },
    )
}
