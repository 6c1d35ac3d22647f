//! The one list of the built-in tools.

/// Makes the enum and its lists from the same lines, so that no tool can be missing from a list.
macro_rules! built_in_tools {
    ($($variant:ident = $name:literal,)*) => {
        /// A tool that comes with posse. Code that must know about every tool matches on this type
        /// without a wildcard, so that a new tool does not compile until each such place has an answer.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum BuiltInTool {
            $(#[doc = $name] $variant,)*
        }

        impl BuiltInTool {
            /// Every built-in tool.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];
            /// The tools' names, in the same order as [`Self::ALL`].
            pub const NAMES: &[&str] = &[$($name,)*];
        }
    };
}

built_in_tools! {
    Read = "read",
    Edit = "edit",
    Bash = "bash",
    Write = "write",
    Grep = "grep",
    Find = "find",
    Ls = "ls",
    Agents = "agents",
    Jobs = "jobs",
    Ask = "ask",
    Window = "window",
    Subagent = "subagent",
    GetSubagentResult = "get_subagent_result",
    SteerSubagent = "steer_subagent",
}

impl BuiltInTool {
    /// The name by which a model calls the tool.
    pub const fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// The built-in tool that has this `name`, if one has.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|tool| tool.name() == name)
    }

    /// The tool whose rules bind this one too. A rule for `edit` covers `write`, for example.
    pub fn ruled_as(self) -> Self {
        match self {
            Self::Write => Self::Edit,
            Self::Grep | Self::Find | Self::Ls => Self::Read,
            Self::Subagent | Self::GetSubagentResult | Self::SteerSubagent => Self::Agents,
            Self::Read
            | Self::Edit
            | Self::Bash
            | Self::Agents
            | Self::Jobs
            | Self::Ask
            | Self::Window => self,
        }
    }
}
