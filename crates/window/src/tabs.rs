//! One agent's list of tabs.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use posse_core::{Action, CallContext, ToolError, ToolOutput, async_trait, text};

use crate::Decider;
use crate::request::Request;

/// A terminal or a web page. Dropping it closes it.
#[async_trait]
pub(crate) trait Tab: Send + Sync {
    fn is_page(&self) -> bool;

    /// What it shows, for the list.
    fn label(&self) -> String;

    /// What the gate judges, for a `request` that has an effect.
    fn action(&self, request: &Request) -> Action;

    async fn act(
        &mut self,
        request: &Request,
        caller: &TabContext<'_>,
    ) -> Result<ToolOutput, String>;

    /// Why there is nothing more to see in it, if there is not.
    fn gone(&self) -> Option<String>;

    /// The proxy that leads it to a sandbox's `localhost`, if it has one.
    fn localhost_proxy(&self) -> Option<SocketAddr> {
        None
    }

    /// The tabs that it has opened since this was last asked.
    fn take_opened(&mut self) -> Vec<Box<dyn Tab>> {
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
    /// 0 if there is none.
    pub current: u32,
    made: u32,
    /// What has happened to the list since it was last shown, if anything has.
    news: Option<Vec<String>>,
}

impl Tabs {
    pub fn get(&self, number: u32) -> Option<&dyn Tab> {
        self.open.get(&number).map(|tab| &**tab)
    }

    pub fn add(&mut self, tab: Box<dyn Tab>) -> u32 {
        self.made += 1;
        self.open.insert(self.made, tab);
        self.news.get_or_insert_default();
        self.made
    }

    pub fn switch_to(&mut self, number: u32) -> Result<&mut dyn Tab, String> {
        let tab = self.open.get_mut(&number).ok_or_else(|| format!("There is no tab {number}."))?;
        if std::mem::replace(&mut self.current, number) != number {
            self.news.get_or_insert_default();
        }
        Ok(&mut **tab)
    }

    pub fn close(&mut self, number: u32) -> Result<(), String> {
        self.open.remove(&number).ok_or_else(|| format!("There is no tab {number}."))?;
        if self.current == number {
            self.current = self.open.keys().next_back().copied().unwrap_or(0);
        }
        self.news.get_or_insert_default();
        Ok(())
    }

    pub fn close_all(&mut self) {
        *self = Self { news: Some(Vec::new()), ..Self::default() };
    }

    /// Takes in the pop-ups, and lets go of the tabs that are gone.
    pub fn sweep(&mut self) {
        loop {
            let opened: Vec<_> = self.open.values_mut().flat_map(|tab| tab.take_opened()).collect();
            if opened.is_empty() {
                break;
            }
            for tab in opened {
                let number = self.add(tab);
                self.news.get_or_insert_default().push(format!("The page opened tab {number}."));
            }
        }
        let gone: Vec<_> =
            self.open.iter().filter_map(|(&number, tab)| Some((number, tab.gone()?))).collect();
        for (number, cause) in gone {
            let _ = self.close(number);
            self.news.get_or_insert_default().push(format!("Tab {number} is closed: {cause}."));
        }
    }

    pub fn list(&self) -> String {
        let lines = self.open.iter().map(|(&number, tab)| {
            let (kind, mark) = (
                if tab.is_page() { "browser" } else { "terminal" },
                if number == self.current { " (current)" } else { "" },
            );
            format!("\n{number}{mark}: {kind}, {}", text::one_line(&tab.label(), 160))
        });
        if self.open.is_empty() {
            "No tab is open.".to_owned()
        } else {
            format!("Tabs:{}", lines.collect::<String>())
        }
    }

    /// Ends a call's result with the list, if that has changed or the call has failed.
    pub fn report(&mut self, outcome: Result<ToolOutput, String>) -> Result<ToolOutput, ToolError> {
        self.sweep();
        let news = self.news.take().or(outcome.is_err().then(Vec::new));
        let tail = news.map(|news| {
            news.into_iter().map(|line| line + "\n").collect::<String>() + &self.list()
        });
        let joined = |text: &str| {
            format!("{text}\n\n{}", tail.as_deref().unwrap_or_default())
                .trim_matches('\n')
                .to_owned()
        };
        let mut output = outcome.map_err(|cause| ToolError::new(joined(&cause)))?;
        output.text = joined(&output.text);
        Ok(output)
    }
}
