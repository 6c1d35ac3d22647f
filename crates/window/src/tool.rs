//! Finds the tab that a call is for, and what the gate must judge.

use std::net::SocketAddr;
use std::sync::Arc;

use posse_core::{
    Action, AgentId, CallContext, Overlap, Permit, Prepared, Tool, ToolError, ToolOutput, ToolSpec,
    async_trait, is_loopback,
};
use serde_json::{Map, Value};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::request::{Choice, Request};
use crate::spec::TabKinds;
use crate::tabs::{Tab, TabContext, Tabs};
use crate::terminal::Terminal;
use crate::{MAX_BROWSER_TABS, MAX_TERMINAL_TABS, Window, browser, spec};

pub(crate) struct WindowTool {
    pub window: Arc<Window>,
    pub has_terminals: bool,
}

/// It is fixed before the gate is asked, so that a call reaches only the tab that was approved.
enum Target {
    List,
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
        if arguments.get("wait_for").is_some_and(Value::is_string) {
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
        let tabs = self.window.all_tabs().entry(context.agent).or_default().clone();
        let (target, action) =
            self.aim(&request, &*tabs.lock().await, context).map_err(ToolError::new)?;
        let (window, context) = (self.window.clone(), context.clone());
        Ok(Prepared::new(action, move |permit| async move {
            let work = async {
                let mut tabs = tabs.lock().await;
                tabs.sweep();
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
    fn aim(
        &self,
        request: &Request,
        tabs: &Tabs,
        context: &CallContext,
    ) -> Result<(Target, Action), String> {
        let number = if let Choice::Number(number) = request.tab { number } else { tabs.current };
        let tab = tabs.get(number).filter(|_| request.tab != Choice::New);
        if let Some(line) = &request.command {
            if !self.has_terminals {
                return Err("You cannot run commands.".to_owned());
            }
            let (workdir, escalate) = (context.workspace.to_path_buf(), request.escalate);
            return Ok((
                Target::NewTerminal(line.clone()),
                Action::Command { line: line.clone(), workdir, escalate },
            ));
        }
        if request.is_for_a_page() && self.window.options.browser.is_none() {
            return Err("There is no browser here: the user would have to install Chromium, Chrome or Edge.".to_owned());
        }
        let is_local = request.url.as_ref().and_then(|url| url.host_str()).is_some_and(is_loopback);
        let processes = &self.window.options.processes;
        let localhost_proxy = is_local.then(|| processes.localhost_proxy(context.agent)).flatten();
        // A tab cannot change which `localhost` it sees.
        let can_open_url = |tab: &dyn Tab| {
            let sees_it = !is_local || tab.localhost_proxy() == localhost_proxy;
            tab.is_page() && tab.gone().is_none() && sees_it
        };
        match tab {
            _ if request.closes() => Ok((Target::List, Action::Internal)),
            _ if request.url.is_some() && !tab.is_some_and(can_open_url) => {
                Ok((Target::NewPage { localhost_proxy }, browser::action(request, None)))
            }
            Some(tab) if request.is_for_a_page() && !tab.is_page() => Err(format!(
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
            let place = place(&window.terminal_places, MAX_TERMINAL_TABS, "terminal")?;
            let processes = &*window.options.processes;
            tabs.add(Box::new(
                Terminal::start(processes, line, request.size, context, permit, place).await?,
            ))
        }
        Target::NewPage { localhost_proxy } => {
            let place = place(&window.browser_places, MAX_BROWSER_TABS, "browser")?;
            tabs.add(Box::new(
                window.running_browser().await?.open_tab(localhost_proxy, place).await?,
            ))
        }
        Target::List if request.close => {
            tabs.close_all();
            window.quit_idle_browser();
            return Ok(ToolOutput::default());
        }
        Target::List => {
            tabs.close(request.close_tab)?;
            if let Choice::Number(number) = request.tab {
                let _ = tabs.switch_to(number);
            }
            return Ok(ToolOutput::default());
        }
    };
    tabs.switch_to(number)?
        .act(request, &TabContext { context, decider: &*window.options.decider })
        .await
}

fn place(places: &Arc<Semaphore>, most: usize, kind: &str) -> Result<OwnedSemaphorePermit, String> {
    places.clone().try_acquire_owned().map_err(|_| {
        format!("{most} {kind} tabs are open, which is the limit for all agents together. Close one with `close_tab`, or use one that you have.")
    })
}
