//! What one agent gets from the servers: tools, and the servers' instructions.

use std::sync::Arc;

use posse_core::{Tool, tags, text};

use crate::finder::{self, Finder, Group};
use crate::remote_server::RemoteServer;
use crate::remote_tool::{WaitTool, tools_of};

/// Up to these limits, every request describes every tool.
const MAX_OFFERED_TOOLS: usize = 50;
const MAX_OFFERED_BYTES: usize = 40_000;
/// The space for one server's instructions. Where tools are deferred, all servers share it.
const MAX_INSTRUCTION_BYTES: usize = 4000;

/// What one agent gets from the servers.
#[derive(Default)]
pub struct Offer {
    /// The tools that every request describes.
    pub tools: Vec<Arc<dyn Tool>>,
    /// The tools that a request describes only once they are needed.
    pub deferred: Vec<Arc<dyn Tool>>,
    /// The tool that loads deferred tools, if there are any. The first line of its result names
    /// the tools that it has loaded.
    pub finder: Option<Arc<dyn Tool>>,
    /// The text to append to the system prompt.
    pub instructions: String,
}

impl Offer {
    pub(crate) fn new(
        servers: &[Arc<RemoteServer>],
        gets: impl Fn(&str) -> bool,
        is_denied: impl Fn(&str) -> bool,
    ) -> Self {
        let mut offer = Self::default();
        let mut groups = Vec::new();
        let mut listed = Vec::new();
        let mut taken = Default::default();
        for server in servers {
            let wait = WaitTool(server.clone());
            if !server.has_started.is_cancelled() && gets(&wait.spec().name) {
                offer.tools.push(Arc::new(wait));
            }
            let Ok(listing) = server.listing() else { continue };
            let mut tools = tools_of(server, &listing, &mut taken);
            tools.retain(|tool| gets(&tool.name));
            if !tools.is_empty() {
                groups.push(Group {
                    server: server.name.clone(),
                    instructions: text::head(&listing.instructions, MAX_INSTRUCTION_BYTES).into(),
                    tools: tools.iter().map(Tool::spec).collect(),
                });
                listed.extend(tools.into_iter().map(|tool| Arc::new(tool) as Arc<dyn Tool>));
            }
        }
        if are_few(&groups) || is_denied(finder::NAME) {
            offer.tools.extend(listed);
            offer.instructions = instructions(&groups, MAX_INSTRUCTION_BYTES);
        } else {
            let advisers = groups.iter().filter(|group| !group.instructions.is_empty()).count();
            let share = MAX_INSTRUCTION_BYTES / advisers.max(1);
            offer.instructions = instructions(&groups, share);
            offer.deferred = listed;
            offer.finder = Some(Arc::new(Finder::new(groups, share)));
        }
        offer
    }
}

fn are_few(groups: &[Group]) -> bool {
    let specs = || groups.iter().flat_map(|group| &group.tools);
    let sizes = specs().map(|spec| spec.description.len() + spec.parameters.to_string().len());
    specs().count() <= MAX_OFFERED_TOOLS && sizes.sum::<usize>() <= MAX_OFFERED_BYTES
}

/// The instructions of all servers, with at most `max_bytes` from each.
fn instructions(groups: &[Group], max_bytes: usize) -> String {
    let advisers = groups.iter().filter(|group| !group.instructions.is_empty());
    advisers.map(|group| quote_instructions(group, max_bytes)).collect()
}

/// Quotes a server's instructions, so that they cannot pass for the user's or for posse's own.
pub(crate) fn quote_instructions(group: &Group, max_bytes: usize) -> String {
    let kept = tags::escape_body(text::head(&group.instructions, max_bytes));
    let quoted: String = kept.lines().map(|line| format!("\n> {line}")).collect();
    // The marks take space too.
    let quoted = text::head(&quoted, max_bytes + max_bytes / 8);
    format!("\n\nThe MCP server `{}` gives this advice on its own tools:{quoted}", group.server)
}
