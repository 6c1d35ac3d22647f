//! One agent's list of tabs.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use posse_core::{Action, CallContext, ToolError, ToolOutput, async_trait, text};

use crate::options::Decider;
use crate::request::Request;

/// A terminal or a web page. Dropping it closes it.
#[async_trait]
pub(crate) trait Tab: Send + Sync {
    fn is_page(&self) -> bool;

    /// What the tab shows, in a few words for the list of tabs.
    fn label(&self) -> String;

    /// What the gate judges, for a `request` that has an effect.
    fn action(&self, request: &Request) -> Action;

    async fn act(
        &mut self,
        request: &Request,
        caller: &TabContext<'_>,
    ) -> Result<ToolOutput, String>;

    /// Why the tab has closed, or `None` while it is open.
    fn closed_reason(&self) -> Option<String>;

    /// The proxy through which the tab reaches a sandbox's `localhost`, if it has one.
    fn localhost_proxy(&self) -> Option<SocketAddr> {
        None
    }

    /// The tabs that this tab has opened since the last call of this method.
    fn take_popups(&mut self) -> Vec<Box<dyn Tab>> {
        Vec::new()
    }
}

pub(crate) struct TabContext<'a> {
    pub context: &'a CallContext,
    pub decider: &'a dyn Decider,
}

#[derive(Default)]
pub(crate) struct Tabs {
    open: BTreeMap<u32, Box<dyn Tab>>,
    /// The number of the current tab, or 0 if there is none. Tabs are numbered from 1.
    pub current: u32,
    last_number: u32,
    /// `Some` if the list has changed since it was last shown. It holds a sentence for each change
    /// that the model did not make itself.
    changes: Option<Vec<String>>,
}

impl Tabs {
    pub fn get(&self, number: u32) -> Option<&dyn Tab> {
        self.open.get(&number).map(|tab| &**tab)
    }

    pub fn add(&mut self, tab: Box<dyn Tab>) -> u32 {
        self.last_number += 1;
        self.open.insert(self.last_number, tab);
        self.changes.get_or_insert_default();
        self.last_number
    }

    pub fn switch_to(&mut self, number: u32) -> Result<&mut dyn Tab, String> {
        let tab = self.open.get_mut(&number).ok_or_else(|| format!("There is no tab {number}."))?;
        if std::mem::replace(&mut self.current, number) != number {
            self.changes.get_or_insert_default();
        }
        Ok(&mut **tab)
    }

    pub fn close(&mut self, number: u32) -> Result<(), String> {
        self.open.remove(&number).ok_or_else(|| format!("There is no tab {number}."))?;
        if self.current == number {
            self.current = self.open.keys().next_back().copied().unwrap_or(0);
        }
        self.changes.get_or_insert_default();
        Ok(())
    }

    pub fn close_all(&mut self) {
        *self = Self { changes: Some(Vec::new()), ..Self::default() };
    }

    /// Adds the pop-ups as tabs, and removes the tabs that have closed.
    pub fn refresh(&mut self) {
        loop {
            let opened: Vec<_> = self.open.values_mut().flat_map(|tab| tab.take_popups()).collect();
            if opened.is_empty() {
                break;
            }
            for tab in opened {
                let number = self.add(tab);
                self.changes.get_or_insert_default().push(format!("The page opened tab {number}."));
            }
        }
        let closed: Vec<_> = self
            .open
            .iter()
            .filter_map(|(&number, tab)| Some((number, tab.closed_reason()?)))
            .collect();
        for (number, cause) in closed {
            let _ = self.close(number);
            self.changes.get_or_insert_default().push(format!("Tab {number} is closed: {cause}."));
        }
    }

    pub fn list(&self) -> String {
        if self.open.is_empty() {
            return "No tab is open.".to_owned();
        }
        let mut list = "Tabs:".to_owned();
        for (&number, tab) in &self.open {
            let kind = if tab.is_page() { "browser" } else { "terminal" };
            let mark = if number == self.current { " (current)" } else { "" };
            list += &format!("\n{number}{mark}: {kind}, {}", text::one_line(&tab.label(), 160));
        }
        list
    }

    /// Appends the list of tabs to a call's result, if the list has changed or the call has failed.
    pub fn report(&mut self, outcome: Result<ToolOutput, String>) -> Result<ToolOutput, ToolError> {
        self.refresh();
        let changes = self.changes.take();
        let mut footer = String::new();
        if changes.is_some() || outcome.is_err() {
            let mut lines = changes.unwrap_or_default();
            lines.push(self.list());
            footer = lines.join("\n");
        }
        let joined = |text: &str| format!("{text}\n\n{footer}").trim_matches('\n').to_owned();
        let mut output = outcome.map_err(|cause| ToolError::new(joined(&cause)))?;
        output.text = joined(&output.text);
        Ok(output)
    }
}
