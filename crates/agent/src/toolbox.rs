use std::sync::Arc;

use posse_core::{AgentId, Arguments, Overlap, Tool, ToolCall, ToolSpec};

/// The tools that an agent is offered. It can call no others.
#[derive(Clone, Default)]
pub struct Toolbox {
    specs: Vec<ToolSpec>,
    tools: Vec<Arc<dyn Tool>>,
}

impl Toolbox {
    /// Offers `tools` in this order. A later one replaces an earlier one of the same name.
    pub fn new(tools: impl IntoIterator<Item = Arc<dyn Tool>>) -> Self {
        let mut toolbox = Self::default();
        for tool in tools {
            toolbox.add(tool);
        }
        toolbox
    }

    /// Offers `tool` too, in place of any of the same name.
    pub fn add(&mut self, tool: Arc<dyn Tool>) {
        let spec = tool.spec();
        if let Some(index) = self.position(&spec.name) {
            self.specs[index] = spec;
            self.tools[index] = tool;
        } else {
            self.specs.push(spec);
            self.tools.push(tool);
        }
    }

    /// Adds all the tools of `other`.
    pub fn add_all(&mut self, other: &Self) {
        for tool in &other.tools {
            self.add(tool.clone());
        }
    }

    /// The tools whose names `keep` accepts.
    pub fn filter(&self, keep: impl Fn(&str) -> bool) -> Self {
        let all = self.specs.iter().cloned().zip(self.tools.iter().cloned());
        let (specs, tools) = all.filter(|(spec, _)| keep(&spec.name)).unzip();
        Self { specs, tools }
    }

    /// The descriptions of the tools, as the model gets them.
    pub fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.specs.iter().position(|spec| spec.name == name)
    }

    /// Makes each tool release the state that it keeps for `agent`.
    pub fn release(&self, agent: AgentId) {
        for tool in &self.tools {
            tool.release(agent);
        }
    }

    /// The tool `name`.
    pub fn get(&self, name: &str) -> Option<(&ToolSpec, &dyn Tool)> {
        self.position(name).map(|index| (&self.specs[index], &*self.tools[index]))
    }

    /// Whether the tool `name` waits for the user.
    pub fn asks_the_user(&self, name: &str) -> bool {
        self.get(name).is_some_and(|(_, tool)| tool.asks_the_user())
    }

    pub(crate) fn is_repeatable(&self, call: &ToolCall) -> bool {
        match (self.get(&call.name), &call.arguments) {
            (Some((_, tool)), Arguments::Parsed(arguments)) => tool.is_repeatable(arguments),
            _ => false,
        }
    }

    pub(crate) fn overlap(&self, call: &ToolCall) -> Overlap {
        match (self.get(&call.name), &call.arguments) {
            (Some((_, tool)), Arguments::Parsed(arguments)) => tool.overlap(arguments),
            _ => Overlap::Never,
        }
    }
}
