//! Follows what happens in the session, and what the terminal's own tasks ask for.

use std::time::Instant;

use posse_core::{AgentId, Event, EventKind, NoticeKind};
use posse_protocol::{Error, Occasion, OpenQuestion, Update};

use super::{App, Leaving};
use crate::commands::offer_retry;
use crate::ui::UiMessage;
use crate::viewer::{Subject, Viewer};
use crate::{blocks, clipboard, questions};

/// The end of a task that took this long is worth a bell.
const LONG_TASK_MS: u64 = 30_000;

impl App {
    /// Does what one of the terminal's own tasks asks for.
    ///
    /// # Errors
    ///
    /// Fails only if the first session cannot be opened.
    pub(super) async fn handle_message(&mut self, message: UiMessage) -> Result<(), Error> {
        match message {
            UiMessage::Begin(first) => self.begin(first).await?,
            UiMessage::Print(paragraphs) => self.feed.print(paragraphs),
            UiMessage::Dialog(dialog, respond) => self.dialogs.add(*dialog, respond),
            UiMessage::Open(opening) => {
                if let Err(error) = self.open(opening).await {
                    self.command_context.ui.error(error);
                }
            }
            UiMessage::Answer(question, answer) => {
                // A question that was withdrawn at this very moment needs no answer.
                if self.questions.remove(&question).is_some() {
                    self.call(|client| async move { client.answer(question, answer).await });
                }
            }
            UiMessage::CommandAtQuestion(line) => {
                self.dialogs.pause(Instant::now());
                self.run_typed_command(&line, &line);
            }
            UiMessage::View(subject) => self.view(subject),
            UiMessage::Diff(agent, diff) => {
                if let Some(viewer) = self.viewer_of(agent).filter(|viewer| viewer.diff.is_some()) {
                    viewer.show_diff(&diff);
                }
            }
            UiMessage::Transcript { agent, after, excerpt } => {
                if let Some(viewer) = self.viewer_of(agent)
                    && (!viewer.append(after, &excerpt) || viewer.reading.is_outdated())
                {
                    self.read_transcript(agent);
                }
            }
            UiMessage::Replay(messages) => {
                self.feed.awaits_replay = false;
                self.feed.print_cut(2, move |most| crate::viewer::transcript(&messages, most))
            }
            UiMessage::Unsent(text) => {
                self.feed.print(blocks::note("What you wrote is back in the editor."));
                let text = posse_config::commands::as_typed(&text).to_owned();
                self.editor.paste(&if self.editor.is_empty() { text } else { format!("\n{text}") });
            }
            UiMessage::SendHeldPrompt => self.send_held_prompt(),
            UiMessage::Recalled(parts) => {
                // The draft goes into this run's history, where Up finds it.
                self.editor.take();
                self.editor.restore(&parts);
                self.completion.close();
            }
            UiMessage::ImagePasted(image) => self.mention_image(&image),
            UiMessage::CopyInTerminal(text) => {
                let _ = self.screen.write(&clipboard::osc_52(&text));
            }
            UiMessage::ModeSet(mode, answer) => self.mode_was_set(mode, answer),
            UiMessage::UnsentOutput(output) => self.user_command_output.insert_str(0, &output),
            UiMessage::Jobs(jobs) => {
                self.board.jobs.extend(jobs.into_iter().map(|job| (job.label.id, job)))
            }
            UiMessage::PromptCommands(commands) => {
                self.completion.prompt_commands = commands;
                self.completion.update(&self.editor);
            }
            UiMessage::Files(files) => {
                self.completion.files = files;
                self.completion.update(&self.editor);
            }
            UiMessage::UserCommandEnded { line, output } => {
                self.user_command = None;
                self.user_command_output += &format!(
                    "\n\nI ran `{line}`, which said:\n{}",
                    posse_core::tags::escape_body(&output)
                );
                self.feed.print_cut(20, move |most| blocks::output(&output, most));
            }
            UiMessage::DiffShown(diff) => self.feed.shown_diff = diff,
            UiMessage::Panels(update) => {
                self.panels.update(update, &self.command_context.ui, &mut self.tasks)
            }
            UiMessage::Quit => self.left = Some(Leaving::Quit),
            UiMessage::Detach => self.left = Some(Leaving::Detach),
        }
        Ok(())
    }

    pub(super) fn view(&mut self, subject: Subject) {
        let agent = subject.agent;
        let mut viewer = Viewer::of_agent(subject);
        viewer.editor = self.steering_drafts.remove(&agent).unwrap_or_default();
        if self.board.agents.get(&agent).is_some_and(|agent| agent.is_writing()) {
            viewer.reply_paragraphs =
                blocks::note("… (the start of this reply shows when it ends)");
        }
        self.viewer = Some(viewer);
        self.read_transcript(agent);
    }

    fn viewer_of(&mut self, agent: AgentId) -> Option<&mut Viewer> {
        self.viewer.as_mut().filter(|viewer| viewer.agent() == Some(agent))
    }

    /// Reads the part of the agent's transcript that its viewer does not have yet.
    fn read_transcript(&mut self, agent: AgentId) {
        let Some(after) = self.viewer_of(agent).and_then(|viewer| viewer.reading.begin()) else {
            return;
        };
        let ui = self.command_context.ui.clone();
        self.call(|client| async move {
            let excerpt = client.transcript(agent, after, usize::MAX).await?;
            ui.send(UiMessage::Transcript { agent, after, excerpt });
            Ok(())
        });
    }

    /// Reads the agent's diff anew, if its viewer shows that.
    pub(super) fn read_diff(&mut self, agent: AgentId) {
        if self.viewer_of(agent).is_none_or(|viewer| viewer.diff.is_none()) {
            return;
        }
        let ui = self.command_context.ui.clone();
        self.call(|client| async move {
            ui.send(UiMessage::Diff(agent, client.diff(agent).await?));
            Ok(())
        });
    }

    pub(super) fn handle_update(&mut self, update: Update) {
        match update {
            Update::Event(event) => self.handle_event(event),
            Update::Asked(question) => self.show_question(question),
            Update::QuestionClosed(id) => {
                if let Some(showing) = self.questions.remove(&id) {
                    showing.abort();
                }
            }
            Update::Setup(setup) => {
                if let Some(session) = &mut self.command_context.session {
                    session.setup = setup;
                }
            }
        }
    }

    pub(super) fn show_question(&mut self, question: OpenQuestion) {
        let id = question.id;
        let showing = self.tasks.spawn(questions::show(self.command_context.ui.clone(), question));
        self.questions.insert(id, showing);
    }

    fn handle_event(&mut self, mut event: Event) {
        self.apply_labels(&mut event);
        match &event.kind {
            EventKind::TurnCompleted { usage, .. } | EventKind::Charged { usage } => {
                self.usage += *usage
            }
            EventKind::TaskQueued { .. } => self.is_used = true,
            EventKind::ExtensionNotice { extension, kind: NoticeKind::Toast, text } => {
                self.panels.toast(extension, text, Instant::now())
            }
            EventKind::TaskEnded(outcome) if outcome.duration_ms >= LONG_TASK_MS => {
                self.ring(Occasion::Ended)
            }
            EventKind::Suspended { error } => {
                self.feed.end_reply();
                self.feed.print(blocks::error(error));
                let ui = self.command_context.ui.clone();
                self.call(|client| async {
                    offer_retry(ui, client).await;
                    Ok(())
                });
            }
            _ => {}
        }
        if let Some(viewer) = self.viewer_of(event.agent) {
            match &event.kind {
                EventKind::Reasoning { text } => viewer.reasoning.push(text),
                EventKind::Text { text } => {
                    viewer.reasoning = Default::default();
                    viewer.reply.push(text, &mut viewer.reply_paragraphs);
                }
                EventKind::Steered { message, .. } => {
                    viewer.reply_paragraphs.extend(blocks::prompt(message, 12))
                }
                _ => {
                    viewer.reasoning = Default::default();
                    viewer.reply = Default::default();
                    viewer.reply_paragraphs.clear();
                    self.read_transcript(event.agent);
                }
            }
        }
        if let EventKind::Changed { .. } | EventKind::Completed { .. } | EventKind::Failed { .. } =
            event.kind
        {
            self.read_diff(event.agent);
        }
        if !self.items.hides(&event) {
            self.board.follow(&event, Instant::now());
            self.feed.follow(event, &self.board);
        }
    }

    /// Shows a call to an extension's tool under that tool's own labels.
    fn apply_labels(&mut self, event: &mut Event) {
        match &mut event.kind {
            EventKind::ToolCalled { name, arguments, .. } => {
                if let Some(label) = self.panels.label(name, |labels| &labels.pending) {
                    *name = label;
                    *arguments = Default::default();
                }
            }
            EventKind::ToolFinished { call, name, failed, .. } if event.agent == AgentId::MAIN => {
                if let Some(label) = self
                    .panels
                    .label(name, |labels| if *failed { &labels.error } else { &labels.success })
                {
                    self.feed.relabel(call, label);
                }
            }
            _ => {}
        }
    }

    pub(super) fn ring(&mut self, occasion: Occasion) {
        // Each attached terminal would run the command again, so those only ring.
        let session = self.command_context.session.as_ref().filter(|session| !session.is_attached);
        match session.and_then(|session| session.info.notify_command(occasion)) {
            Some(line) => self.call(|client| async move { client.run_command(line).await }),
            None => {
                let _ = self.screen.write("\x07");
            }
        }
    }
}
