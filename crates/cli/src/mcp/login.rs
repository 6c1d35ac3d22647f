//! `posse mcp login` and `posse mcp logout`.

use std::sync::Arc;

use posse_config::{Home, McpServer, Project, Settings};
use posse_mcp::Login;
use tokio::sync::oneshot;

use crate::arguments::{McpAction, McpTarget};
use crate::output;
use crate::setup::{self, CommandResult, Failure};

pub fn run(action: McpAction) -> CommandResult {
    let home = setup::home()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    match action {
        McpAction::Login(target) => runtime.block_on(log_in(&target, &home)),
        McpAction::Logout(target) => runtime.block_on(log_out(&target, &home)),
    }
}

async fn log_in(target: &McpTarget, home: &Home) -> CommandResult {
    let name = &target.server;
    let server = find(target, home)?;
    if server.has_authorization_header() {
        let cause = format!(
            "`{name}` has an `Authorization` header, which replaces a login. Remove it first"
        );
        return Err(cause.into());
    }
    let failed = |cause| Failure::of_work(format!("cannot log in to `{name}`: {cause}"));
    let login = Login::begin(&server, home, Arc::new(variable)).await.map_err(failed)?;
    output::say(&format!("To log in to `{name}`, open this page:"));
    output::say(login.page());
    output::say(
        "If the browser is on another machine, it ends at a page that does not load. Paste that page's address here.",
    );
    if posse_window::has_display(|name| std::env::var_os(name))
        && let Err(error) = open::that_detached(login.page())
    {
        output::warn(&format!("no browser could be opened: {error}"));
    }
    login.finish(pasted_line()).await.map_err(failed)?;
    Ok(format!("Logged in to `{name}`. New sessions use this login."))
}

async fn log_out(target: &McpTarget, home: &Home) -> CommandResult {
    let name = &target.server;
    let removed = posse_mcp::log_out(&find(target, home)?, home, Arc::new(variable)).await;
    let failed = |cause| Failure::of_work(format!("cannot log out of `{name}`: {cause}"));
    if removed.map_err(failed)? {
        Ok(format!("Logged out of `{name}`."))
    } else {
        Ok(format!("You were not logged in to `{name}`."))
    }
}

/// The server that a session in the same folder would use under this name.
fn find(target: &McpTarget, home: &Home) -> Result<McpServer, Failure> {
    let workspace = &target.place.workspace;
    let workspace = workspace
        .canonicalize()
        .map_err(|error| format!("cannot work in {}: {error}", workspace.display()))?;
    let mut warnings = Vec::new();
    let mut settings = Settings::load(home, &mut warnings)?;
    let project = Project::load(home, &workspace, &mut warnings)?;
    let is_trusted = !project.needs_trust()?;
    project.apply_to(&mut settings, is_trusted);
    for warning in &warnings {
        output::warn(warning);
    }
    if let Some(server) = settings.mcp_servers.remove(&target.server) {
        return Ok(server);
    }
    let known: Vec<_> = settings.mcp_servers.into_keys().collect();
    let mut cause = format!("there is no MCP server `{}`", target.server);
    if !known.is_empty() {
        cause += &format!(". There are: {}", known.join(", "));
    }
    if !is_trusted {
        cause += ". This project's servers count only after `posse trust`";
    }
    Err(cause.into())
}

/// The first line of stdin that is not blank. If stdin ends without one, this waits for ever,
/// because the browser can still finish the login.
async fn pasted_line() -> String {
    let (sender, receiver) = oneshot::channel();
    // A read of stdin cannot be interrupted, so it gets a thread that nothing waits for.
    std::thread::spawn(move || {
        let mut lines = std::io::stdin().lines().map_while(Result::ok);
        lines.find(|line| !line.trim().is_empty()).map(|line| sender.send(line))
    });
    match receiver.await {
        Ok(line) => line,
        Err(_) => std::future::pending().await,
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}
