//! An agent's conversation as lines, and shortening that to a size.

use posse_core::stored::{Direction, Note};
use posse_core::{AgentId, Arguments, CallStatus, Message, Record, Step, ToolCall, text};
use serde::Serialize;

/// No line is cut below this, as it would no longer say anything.
const LEAST_LINE_BYTES: usize = 240;
/// What a line takes in the page beside its text.
const LINE_OVERHEAD_BYTES: usize = 40;

/// One message, call or event in a conversation.
#[derive(Clone, Debug, Serialize)]
pub struct Line {
    /// Who speaks.
    pub role: Role,
    /// What is said. A call has its arguments here, as `name: value`.
    pub text: String,
    /// The tool of a call or a result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// Whether a result is a failure.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
}

/// Who speaks in a [`Line`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The agent is told something: a task, a result or a notice.
    User,
    /// The model speaks.
    Assistant,
    /// The model calls a tool.
    Call,
    /// The tool answers.
    Result,
    /// posse tells the reader something that the agent was not told.
    Note,
}

impl Line {
    fn new(role: Role, text: impl Into<String>) -> Self {
        Self { role, text: text.into(), tool: None, failed: false }
    }

    /// Stands between the transcripts of two agents of one item.
    pub fn of_new_agent(agent: AgentId) -> Self {
        Self::note(format!("A new agent, {agent}, did the item again."))
    }

    fn note(text: impl Into<String>) -> Self {
        Self::new(Role::Note, text)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.text.len() + LINE_OVERHEAD_BYTES
    }
}

/// The lines that `record` adds to its agent's transcript.
pub fn lines_of(record: &Record) -> Vec<Line> {
    match record {
        Record::Stepped(Step::Compacted { .. }) => {
            vec![Line::note(
                "From here on, the agent had a summary in the place of older messages.",
            )]
        }
        Record::Stepped(Step::Switched(switch)) => vec![Line::note(switch.to_string())],
        Record::Stepped(step) => step.message().map(lines_of_message).unwrap_or_default(),
        Record::Noted(Note::Checked(run)) => {
            let how = run.failure.as_deref().unwrap_or("passed");
            vec![Line::note(format!("The check `{}` {how}.", run.command))]
        }
        Record::Rewound(_) => vec![Line::note(
            "The user went back to an earlier prompt. The agent forgot it and all that followed.",
        )],
        Record::Restoring(restore) => vec![Line::note(match restore.direction {
            Direction::Undo => "The user asked to undo changes to the files.",
            Direction::Redo => "The user asked to redo changes to the files.",
        })],
        Record::Ended(outcome) if !outcome.status.answered() => {
            let cause = outcome.error.as_deref().unwrap_or_default();
            vec![Line::note(format!("It ended as {}: {cause}", outcome.status))]
        }
        _ => Vec::new(),
    }
}

fn lines_of_message(message: Message) -> Vec<Line> {
    match message {
        Message::User(said) => vec![Line::new(Role::User, &*said)],
        Message::Assistant(reply) => {
            let said = Some(&reply.text).filter(|said| !said.trim().is_empty());
            let said = said.map(|said| Line::new(Role::Assistant, said));
            said.into_iter().chain(reply.calls.iter().map(line_of_call)).collect()
        }
        Message::Tool(result) => vec![Line {
            tool: Some(result.name.clone()),
            failed: result.status != CallStatus::Ok,
            ..Line::new(Role::Result, &result.output)
        }],
        Message::Images(all) => {
            vec![Line::note(format!("The user attached {}.", text::counted(all.len(), "image")))]
        }
        _ => Vec::new(),
    }
}

fn line_of_call(call: &ToolCall) -> Line {
    let arguments = match &call.arguments {
        Arguments::Parsed(fields) => {
            let fields =
                fields.iter().map(|(name, value)| format!("{name}: {}", text::unquoted(value)));
            fields.collect::<Vec<_>>().join("\n")
        }
        Arguments::Malformed(cause) => format!("The arguments could not be read: {cause}"),
    };
    Line { tool: Some(call.name.clone()), ..Line::new(Role::Call, arguments) }
}

/// Cuts the middle out of `text` if it is longer than `max_bytes`, and says whether it did.
pub(crate) fn cut_middle(text: &mut String, max_bytes: usize) -> bool {
    if text.len() <= max_bytes {
        return false;
    }
    let start = text.floor_char_boundary(max_bytes / 2);
    let end = text.ceil_char_boundary(text.len() - max_bytes / 2);
    *text = format!("{}\n[{} bytes are left out.]\n{}", &text[..start], end - start, &text[end..]);
    true
}

/// Makes `lines` about `max_bytes` long at most. Long lines are cut first. If that is not enough,
/// only the task and the last lines stay.
pub(crate) fn shorten(lines: &mut Vec<Line>, max_bytes: usize) {
    if lines.iter().map(Line::bytes).sum::<usize>() <= max_bytes {
        return;
    }
    let line_bytes = (max_bytes / lines.len()).saturating_sub(2 * LINE_OVERHEAD_BYTES);
    for line in lines.iter_mut() {
        cut_middle(&mut line.text, line_bytes.max(LEAST_LINE_BYTES));
    }
    let mut used = lines[0].bytes();
    let fits = |line: &&Line| {
        used += line.bytes();
        used <= max_bytes
    };
    let kept_at_end = lines[1..].iter().rev().take_while(fits).count().max(1);
    let left_out = lines.len().saturating_sub(1 + kept_at_end);
    if left_out > 0 {
        let note = Line::note(format!("{} left out here.", text::counted(left_out, "message")));
        lines.splice(1..=left_out, [note]);
    }
}
