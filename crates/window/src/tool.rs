//! Finds the tab that a call is for, and what the gate must judge.

use std::net::SocketAddr;
use std::sync::Arc;

use posse_core::{
    Action, AgentId, CallContext, Overlap, Permit, Prepared, Tool, ToolError, ToolOutput, ToolSpec,
    async_trait, is_loopback,
};
use serde_json::{Map, Value};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::browser::{self, MAX_BROWSER_TABS};
use crate::request::{Request, TabChoice};
use crate::spec::TabKinds;
use crate::tabs::{Tab, TabContext, Tabs};
use crate::terminal::{MAX_TERMINAL_TABS, Terminal};
use crate::{Window, fetch, spec};

struct WindowTool {
    window: Arc<Window>,
    has_terminals: bool,
}

impl Window {
    /// The `window` tool. `has_terminals` says whether its agent may run commands.
    pub fn tool(self: &Arc<Self>, has_terminals: bool) -> Arc<dyn Tool> {
        Arc::new(WindowTool { window: self.clone(), has_terminals })
    }
}

/// What a call acts on. The target is chosen before the gate is asked, so that the call reaches
/// only the tab that was approved.
enum Target {
    CloseTabs,
    Tab(u32),
    NewTerminal(String),
    NewPage { localhost_proxy: Option<SocketAddr> },
}

#[async_trait]
impl Tool for WindowTool {
    fn spec(&self) -> ToolSpec {
        spec::spec(TabKinds {
            terminal: self.has_terminals,
            browser: self.window.options.browser.is_some(),
        })
    }

    fn overlap(&self, arguments: &Map<String, Value>) -> Overlap {
        let address = arguments.get("fetch").and_then(Value::as_str).unwrap_or_default();
        if !address.trim().is_empty() {
            Overlap::Reads
        } else if arguments.get("wait_for").is_some_and(Value::is_string) {
            Overlap::Waits
        } else {
            Overlap::Never
        }
    }

    fn release(&self, agent: AgentId) {
        self.window.release(agent);
    }

    async fn prepare(
        &self,
        arguments: Value,
        context: &CallContext,
    ) -> Result<Prepared, ToolError> {
        let request = Request::parse(arguments)?;
        if let Some(url) = request.fetch.clone() {
            return Ok(fetch::prepare(self.window.clone(), url, &request, context));
        }
        let tabs = self.window.all_tabs().entry(context.agent).or_default().clone();
        let (target, action) =
            self.choose_target(&request, &*tabs.lock().await, context).map_err(ToolError::new)?;
        let window = self.window.clone();
        let context = context.clone();
        Ok(Prepared::new(action, move |permit| async move {
            let work = async {
                let mut tabs = tabs.lock().await;
                tabs.refresh();
                let outcome = run(&window, &mut tabs, target, &request, &context, &permit).await;
                tabs.report(outcome)
            };
            let interrupted =
                || Err(ToolError::new("Interrupted. Look at the tab to see how far it came."));
            context.cancel.run_until_cancelled(work).await.unwrap_or_else(interrupted)
        }))
    }
}

impl WindowTool {
    fn choose_target(
        &self,
        request: &Request,
        tabs: &Tabs,
        context: &CallContext,
    ) -> Result<(Target, Action), String> {
        let number =
            if let TabChoice::Number(number) = request.tab { number } else { tabs.current };
        let tab = tabs.get(number).filter(|_| request.tab != TabChoice::New);
        if let Some(line) = &request.command {
            if !self.has_terminals {
                return Err("You cannot run commands.".to_owned());
            }
            let workdir = context.workspace.to_path_buf();
            let action =
                Action::Command { line: line.clone(), workdir, escalate: request.escalate };
            return Ok((Target::NewTerminal(line.clone()), action));
        }
        if request.needs_browser() && self.window.options.browser.is_none() {
            return Err("There is no browser here: the user would have to install Chromium, Chrome or Edge. `fetch` reads a page without one.".to_owned());
        }
        let is_local = request.url.as_ref().and_then(|url| url.host_str()).is_some_and(is_loopback);
        let processes = &self.window.options.processes;
        let localhost_proxy =
            if is_local { processes.localhost_proxy(context.agent) } else { None };
        // A tab cannot change which `localhost` it sees.
        let can_open_url = |tab: &dyn Tab| {
            let sees_right_localhost = !is_local || tab.localhost_proxy() == localhost_proxy;
            tab.is_page() && tab.closed_reason().is_none() && sees_right_localhost
        };
        if request.closes() {
            return Ok((Target::CloseTabs, Action::Internal));
        }
        if request.url.is_some() && !tab.is_some_and(can_open_url) {
            return Ok((Target::NewPage { localhost_proxy }, browser::action(request, None)));
        }
        match tab {
            Some(tab) if request.needs_browser() && !tab.is_page() => Err(format!(
                "Tab {number} is a terminal, which takes only `input` and `keys`.\n{}",
                tabs.list()
            )),
            Some(tab) if request.has_effect() => Ok((Target::Tab(number), tab.action(request))),
            Some(_) => Ok((Target::Tab(number), Action::Internal)),
            None if number > 0 => Err(format!("There is no tab {number}.\n{}", tabs.list())),
            None => Err("No tab is open. Start one with `command` or `url`.".to_owned()),
        }
    }
}

async fn run(
    window: &Window,
    tabs: &mut Tabs,
    target: Target,
    request: &Request,
    context: &CallContext,
    permit: &Permit,
) -> Result<ToolOutput, String> {
    let number = match target {
        Target::Tab(number) => number,
        Target::NewTerminal(line) => {
            let slot = take_slot(&window.terminal_slots, MAX_TERMINAL_TABS, "terminal")?;
            let processes = &*window.options.processes;
            let terminal =
                Terminal::start(processes, line, request.size, context, permit, slot).await?;
            tabs.add(Box::new(terminal))
        }
        Target::NewPage { localhost_proxy } => {
            let slot = take_slot(&window.browser_slots, MAX_BROWSER_TABS, "browser")?;
            let page = window.running_browser().await?.open_tab(localhost_proxy, slot).await?;
            tabs.add(Box::new(page))
        }
        Target::CloseTabs if request.close => {
            tabs.close_all();
            window.quit_idle_browser();
            return Ok(ToolOutput::default());
        }
        Target::CloseTabs => {
            tabs.close(request.close_tab)?;
            if let TabChoice::Number(number) = request.tab {
                // This fails if `tab` names the tab that was just closed, which is harmless.
                let _ = tabs.switch_to(number);
            }
            return Ok(ToolOutput::default());
        }
    };
    tabs.switch_to(number)?
        .act(request, &TabContext { context, decider: &*window.options.decider })
        .await
}

fn take_slot(
    slots: &Arc<Semaphore>,
    limit: usize,
    kind: &str,
) -> Result<OwnedSemaphorePermit, String> {
    slots.clone().try_acquire_owned().map_err(|_| {
        format!("{limit} {kind} tabs are open, which is the limit for all agents together. Close one with `close_tab`, or use one that you have.")
    })
}
