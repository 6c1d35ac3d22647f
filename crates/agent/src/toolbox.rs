use std::sync::{Arc, OnceLock};

use posse_core::{AgentId, Arguments, CallStatus, Message, Overlap, Tool, ToolCall, ToolSpec};

use crate::size;

/// How many deferred tools are described at once. Some providers take only 128 tools.
const MAX_LOADED: usize = 64;

/// The tools that an agent is offered. It can call no others.
#[derive(Clone, Default)]
pub struct Toolbox {
    specs: Vec<ToolSpec>,
    tools: Vec<Arc<dyn Tool>>,
    deferred: Option<Arc<Deferred>>,
    /// Thousands of agents can share one toolbox, so its size is measured once.
    size: OnceLock<u64>,
}

/// Tools that can be called like any other, but are described to the model only once it needs them.
struct Deferred {
    /// The name of the tool that loads them.
    finder: String,
    toolbox: Toolbox,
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
        self.size.take();
        if let Some(index) = self.position(&spec.name) {
            self.specs[index] = spec;
            self.tools[index] = tool;
        } else {
            self.specs.push(spec);
            self.tools.push(tool);
        }
    }

    /// Offers `finder` in place of `tools`. The first line of its result names those that the model
    /// needs, with white space between them.
    pub fn defer(&mut self, finder: Arc<dyn Tool>, tools: Vec<Arc<dyn Tool>>) {
        let deferred = Deferred { finder: finder.spec().name, toolbox: Self::new(tools) };
        self.deferred = Some(Arc::new(deferred));
        self.add(finder);
    }

    /// This toolbox, with the deferred tools that `messages` have loaded or called. It is `None` if
    /// no tool is deferred. The conversation is the only record, so a resume finds the same tools.
    pub(crate) fn with_loaded(&self, messages: &[Message]) -> Option<Self> {
        let Deferred { finder, toolbox: deferred } = &**self.deferred.as_ref()?;
        let mut loaded = Vec::new();
        for message in messages {
            let Message::Tool(result) = message else { continue };
            let has_loaded = result.name == *finder && result.status == CallStatus::Ok;
            let names = if has_loaded { result.output.lines().next() } else { Some(&*result.name) };
            let names = names.unwrap_or_default().split_whitespace();
            for index in names.filter_map(|name| deferred.position(name)) {
                if !loaded.contains(&index) {
                    loaded.push(index);
                }
                if loaded.len() > MAX_LOADED {
                    loaded.remove(0);
                }
            }
        }
        let mut toolbox = self.filter(|name| deferred.position(name).is_none());
        toolbox.deferred.clone_from(&self.deferred);
        for index in loaded {
            toolbox.specs.push(deferred.specs[index].clone());
            toolbox.tools.push(deferred.tools[index].clone());
        }
        Some(toolbox)
    }

    /// Adds all the tools of `other`.
    pub fn add_all(&mut self, other: &Self) {
        self.deferred = other.deferred.clone().or(self.deferred.take());
        for tool in &other.tools {
            self.add(tool.clone());
        }
    }

    /// The tools whose names `keep` accepts, without any that are deferred.
    pub fn filter(&self, keep: impl Fn(&str) -> bool) -> Self {
        let all = self.specs.iter().cloned().zip(self.tools.iter().cloned());
        let (specs, tools) = all.filter(|(spec, _)| keep(&spec.name)).unzip();
        Self { specs, tools, ..Self::default() }
    }

    /// The descriptions of the tools, as the model gets them.
    pub fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    /// A bound on the tokens of the descriptions.
    pub(crate) fn size(&self) -> u64 {
        *self.size.get_or_init(|| self.specs.iter().map(size::of_tool).sum())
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
        match self.position(name) {
            Some(index) => Some((&self.specs[index], &*self.tools[index])),
            None => self.deferred.as_ref()?.toolbox.get(name),
        }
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
