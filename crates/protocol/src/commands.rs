//! The types of the requests about commands that stand for a prompt.

use serde::{Deserialize, Serialize};

/// A session's commands.
#[derive(Serialize, Deserialize)]
pub struct CommandList {
    /// Those that can be used.
    pub commands: Vec<CommandInfo>,
    /// Why each of the others cannot.
    pub problems: Vec<String>,
}

/// One command.
#[derive(Serialize, Deserialize)]
pub struct CommandInfo {
    /// What follows the `/`.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// The arguments that it expects, for a person to read.
    pub argument_hint: String,
}

/// Who will read a command's prompt.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Reader {
    /// The main agent reads it.
    MainAgent,
    /// It is the task of a map. The item is the last argument, unless the text has `{item}` anyway.
    EachItem,
}

/// The prompt that a command stands for.
#[derive(Default, Serialize, Deserialize)]
pub struct Expansion {
    /// The text, with the arguments and the output of snippets filled in.
    pub text: String,
    /// The paths that it names with `@`.
    pub mentions: Vec<String>,
}
