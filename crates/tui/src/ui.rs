//! How commands and questions, each a task of its own, reach the screen.

use posse_core::stored::{QuestionId, RecordedAnswer};
use posse_core::{AgentId, JobInfo, Message};
use posse_protocol::{Client, Error, Excerpt, ExtensionInfo, Mode, View};
use tokio::sync::{mpsc, oneshot};

use crate::blocks;
use crate::cells::Paragraph;
use crate::clipboard::Image;
use crate::dialog::{Dialog, Selection, Typing};
use crate::history::Parts;
use crate::launch::{First, Opening};
use crate::viewer::Subject;

pub(crate) enum UiMessage {
    Print(Vec<Paragraph>),
    /// Shows a dialog. Dropping the sender cancels the dialog, and dropping the receiver withdraws
    /// it.
    Dialog(Box<Dialog>, oneshot::Sender<Selection>),
    Begin(First),
    Open(Opening),
    View(Subject),
    /// All that the agent has changed so far.
    Diff(AgentId, String),
    /// The part of an agent's transcript that follows the entry `after`.
    Transcript {
        agent: AgentId,
        after: u64,
        excerpt: Excerpt,
    },
    Answer(QuestionId, RecordedAnswer),
    /// The user has typed this command in the place of an answer.
    CommandAtQuestion(String),
    /// The end of a resumed conversation.
    Replay(Vec<Message>),
    /// A queued task that was stopped before it had a reply.
    Unsent(String),
    /// The prompt that came with the command may be sent now.
    SendHeldPrompt,
    /// The user has found this earlier prompt.
    Recalled(Parts),
    ImagePasted(Image),
    CopyInTerminal(String),
    /// How the session answered a change of mode that Shift-Tab asked for.
    ModeSet(Mode, Result<Option<String>, Error>),
    /// The output of the user's commands, which was to go with a prompt that could not be made.
    UnsentOutput(String),
    Jobs(Vec<JobInfo>),
    Files(Vec<String>),
    /// The commands that stand for a prompt, each with its purpose.
    PromptCommands(Vec<[String; 2]>),
    /// A command of the user's own, and its output.
    UserCommandEnded {
        line: String,
        output: String,
    },
    /// The diff that a question has shown already.
    DiffShown(String),
    Panels(PanelUpdate),
    Quit,
    /// Leaves the session, which goes on.
    Detach,
}

pub(crate) enum PanelUpdate {
    Loaded(Client, Vec<ExtensionInfo>),
    /// The user opens the overlay of the extension that has this key.
    Open(String),
    Footer(String, View),
    Overlay(String, View),
}

#[derive(Clone)]
pub(crate) struct Ui(pub mpsc::UnboundedSender<UiMessage>);

impl Ui {
    /// Sends a message to the loop. After the loop has ended, the message is dropped.
    pub fn send(&self, request: UiMessage) {
        let _ = self.0.send(request);
    }

    pub fn print(&self, paragraphs: Vec<Paragraph>) {
        self.send(UiMessage::Print(paragraphs));
    }

    pub fn note(&self, text: impl AsRef<str>) {
        self.print(blocks::note(text.as_ref()));
    }

    pub fn error(&self, error: impl ToString) {
        self.print(blocks::error(&error.to_string()));
    }

    pub async fn ask(&self, dialog: Dialog) -> Option<Selection> {
        let (respond, response) = oneshot::channel();
        self.send(UiMessage::Dialog(Box::new(dialog), respond));
        response.await.ok()
    }

    pub async fn choose(&self, title: &str, options: Vec<String>) -> Option<usize> {
        let typing = if options.len() > 9 { Typing::Filter } else { Typing::Off };
        self.ask(Dialog { typing, ..Dialog::new(title, options) }).await?.options.pop()
    }

    pub async fn confirm(&self, title: &str, yes: &str) -> bool {
        self.choose(title, vec![yes.to_owned(), "No".to_owned()]).await == Some(0)
    }

    pub async fn line(&self, title: &str, typing: Typing) -> Option<String> {
        Some(self.ask(Dialog { typing, ..Dialog::new(title, [""; 0]) }).await?.typed)
    }
}
