//! Opens sessions, and follows what happens in them.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use posse::{AgentId, Error, Event, EventKind, NoticeKind, Posse, Usage};
use posse_config::Project;

use super::App;
use crate::board::Board;
use crate::cells::{ACCENT, DIM, Row, span};
use crate::commands::{offer_retry, show_resumed};
use crate::questions::{Ask, Asker};
use crate::ui::{Opening, Request};
use crate::viewer::Viewer;
use crate::{blocks, panels};

/// The end of a task that took this long is worth a bell.
const LONG_TASK_MS: u64 = 30_000;

impl App {
    /// The project's own files, and whether they apply. If one is broken, opening says so.
    pub(super) fn project(&self) -> Option<(Project, bool)> {
        let project = Project::load(
            &self.command_context.home,
            &self.command_context.workspace,
            &mut Vec::new(),
        )
        .ok()?;
        let is_trusted = self.trusts || !project.needs_trust().ok()?;
        Some((project, is_trusted))
    }

    async fn begin(&mut self, resume: Option<String>) -> Result<(), Error> {
        let about = format!(
            " {} · {}",
            env!("CARGO_PKG_VERSION"),
            self.command_context.workspace.display()
        );
        let picks = resume.as_deref() == Some("");
        let opening =
            resume.filter(|id| !id.is_empty()).map_or(Opening::New(None), Opening::Resume);
        let is_new = matches!(opening, Opening::New(_));
        self.feed
            .print(vec![Row::from(vec![span("posse", ACCENT.bold()), span(about, DIM)]).into()]);
        match self.open(opening).await {
            Ok(()) if picks => self.command("/resume".into()),
            Ok(()) => {}
            Err(Error::Model(cause)) if is_new => {
                let is_first_run = !self.command_context.home.settings_file().exists()
                    && cause.contains("posse login");
                self.feed.print(blocks::note(if is_first_run {
                    "There is no model yet. `posse demo` is a tour that needs none."
                } else {
                    &cause
                }));
                self.command("/login".into());
            }
            Err(error) => {
                self.feed.finished.clear();
                return Err(error);
            }
        }
        Ok(())
    }

    /// If the new session cannot be opened, the old one stays.
    async fn open(&mut self, opening: Opening) -> Result<(), Error> {
        let (ui, workspace) = (self.command_context.ui.clone(), Arc::new(OnceLock::new()));
        let asker = Asker {
            ui: ui.clone(),
            home: self.command_context.home.clone(),
            workspace: workspace.clone(),
        };
        let mut builder = (self.builder)().approver(asker).tool(Ask(ui.clone()));
        builder = builder.on_warning(move |warning| ui.print(blocks::warning(warning)));
        builder = match (opening, &self.command_context.posse) {
            (Opening::Resume(id), _) => builder.resume(id),
            (Opening::New(Some(model)), Some(old)) => {
                builder.model_named(model).mode(old.mode()).workspace(old.workspace())
            }
            (Opening::New(Some(model)), None) => builder.model_named(model),
            (Opening::New(None), _) => builder,
        };
        let posse = builder.build()?;
        self.close_session().await;

        self.command_context.workspace =
            workspace.get_or_init(|| posse.workspace().to_owned()).clone();
        self.notify.clone_from(&posse.settings().notify);

        let past = posse.resumed_from();
        (self.board, self.is_used) = (Board::after(past), past.is_some());
        self.usage = past.map_or(Usage::default(), |past| past.usage());
        self.events = Some(posse.subscribe(usize::MAX));
        self.tasks.spawn(panels::start(posse.extensions(), self.command_context.ui.clone()));
        self.command_context.posse = Some(posse);
        if self.is_used {
            let ui = self.command_context.ui.clone();
            self.call(|posse| show_resumed(ui, posse));
        }
        if let Some(prompt) = self.held_prompt.take() {
            self.send(prompt, false);
        }
        Ok(())
    }

    pub(super) async fn close_session(&mut self) {
        self.tasks.shutdown().await;
        self.feed.end_reply();
        (self.own_command, self.viewer, self.events) = (None, None, None);
        (self.panels, self.items) = Default::default();
        self.own_output.clear();
        self.steering_drafts.clear();
        if let Some(posse) = self.command_context.posse.take() {
            posse.shut_down().await;
        }
    }

    /// It fails only if there can be no session.
    pub(super) async fn request(&mut self, request: Request) -> Result<(), Error> {
        match request {
            Request::Begin(resume) => self.begin(resume).await?,
            Request::Print(paras) => self.feed.print(paras),
            Request::Dialog(dialog, respond) => self.dialogs.add(*dialog, respond),
            Request::Open(opening) => {
                if let Err(error) = self.open(opening).await {
                    self.command_context.ui.error(error);
                }
            }
            Request::View(agent) => self.view(agent),
            Request::Transcript(agent, messages) => {
                self.viewer
                    .iter_mut()
                    .filter(|viewer| viewer.agent == Some(agent))
                    .for_each(|viewer| viewer.show(&messages));
            }
            Request::Replay(messages) => {
                self.feed.print_cut(2, move |most| crate::viewer::transcript(&messages, most))
            }
            Request::Unsent(text) => {
                self.feed.print(blocks::note("What you wrote is back in the editor."));
                self.editor.paste(&if self.editor.is_empty() { text } else { format!("\n{text}") });
            }
            Request::Jobs(jobs) => {
                self.board.jobs.extend(jobs.into_iter().map(|job| (job.label.id, job)))
            }
            Request::Files(files) => {
                self.completion.files = files;
                self.completion.update(&self.editor);
            }
            Request::Ran(line, output) => {
                self.own_command = None;
                self.own_output += &format!(
                    "\n\nI ran `{line}`, which said:\n{}",
                    posse::tags::escape_body(&output)
                );
                self.feed.print_cut(20, move |most| blocks::output(&output, most));
            }
            Request::Shown(diff) => self.feed.shown_diff = diff,
            Request::Panels(update) => {
                self.panels.update(update, &self.command_context.ui, &mut self.tasks)
            }
            Request::Quit => self.is_over = true,
        }
        Ok(())
    }

    pub(super) fn view(&mut self, agent: AgentId) {
        let mut viewer = Viewer::of_agent(agent);
        viewer.editor = self.steering_drafts.remove(&agent).unwrap_or_default();
        if self.board.agents.get(&agent).is_some_and(|agent| agent.is_writing()) {
            viewer.reply.1 = blocks::note("… (the start of this reply shows when it ends)");
        }
        self.viewer = Some(viewer);
        self.fetch_transcript(agent);
    }

    fn fetch_transcript(&mut self, agent: AgentId) {
        let ui = self.command_context.ui.clone();
        self.call(|posse| async move {
            posse.transcript(agent).await.map(|all| ui.send(Request::Transcript(agent, all)))
        });
    }

    pub(super) fn event(&mut self, mut event: Event) {
        self.apply_labels(&mut event);
        match &event.kind {
            EventKind::TurnCompleted { usage, .. } | EventKind::Charged { usage } => {
                self.usage += *usage
            }
            EventKind::TaskQueued { .. } => self.is_used = true,
            EventKind::ExtensionNotice { extension, kind: NoticeKind::Toast, text } => {
                self.panels.toast(extension, text, Instant::now())
            }
            EventKind::TaskEnded(outcome) if outcome.duration_ms >= LONG_TASK_MS => self.ring(),
            EventKind::Suspended { error } => {
                self.feed.end_reply();
                self.feed.print(blocks::error(error));
                let ui = self.command_context.ui.clone();
                self.call(|posse: Posse| async {
                    offer_retry(ui, posse).await;
                    Ok(())
                });
            }
            _ => {}
        }
        if let Some(viewer) =
            self.viewer.as_mut().filter(|viewer| viewer.agent == Some(event.agent))
        {
            match &event.kind {
                EventKind::Text { text } => viewer.reply.0.push(text, &mut viewer.reply.1),
                EventKind::Steered { message, .. } => {
                    viewer.reply.1.extend(blocks::prompt(message, 12))
                }
                _ => {
                    viewer.reply = Default::default();
                    self.fetch_transcript(event.agent);
                }
            }
        }
        if !self.items.hides(&event) {
            self.board.follow(&event, Instant::now());
            self.feed.follow(event, &self.board);
        }
    }

    /// Has a call to an extension's tool go by that tool's labels.
    fn apply_labels(&mut self, event: &mut Event) {
        match &mut event.kind {
            EventKind::ToolCalled { name, arguments, .. } => {
                if let Some(label) = self.panels.label(name, |labels| &labels.pending) {
                    (*name, *arguments) = (label, Default::default());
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

    pub(super) fn ring(&mut self) {
        match self.notify.clone() {
            Some(line) => self.call(|posse| async move { posse.run_command(&line).await }),
            None => drop(self.screen.write("\x07")),
        }
    }
}
