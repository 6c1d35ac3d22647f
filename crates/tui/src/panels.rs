//! What extensions put on the screen: footers, toasts and an overlay.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent};
use posse_protocol::{Client, Error, ExtensionInfo, Labels, Span, View};
use ratatui_core::style::{Color, Modifier};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::cells::{self, ACCENT, BOLD, DIM, PLAIN, Row, span};
use crate::keys::control;
use crate::screen::Live;
use crate::ui::{PanelUpdate, Ui, UiMessage};

const FOOTER_LINES: usize = 5;
const TOAST_TIME: Duration = Duration::from_secs(4);
/// A busy extension is drawn at most this often.
const FRAME: Duration = Duration::from_millis(40);

/// What the task that draws one extension is told.
enum DrawRequest {
    Resize(usize, usize),
    Open,
    Key(String),
    Close,
}

#[derive(Default)]
pub(crate) struct Panels {
    /// Each extension by its key, with the way to reach the task that draws it.
    drawers: BTreeMap<String, (ExtensionInfo, mpsc::UnboundedSender<DrawRequest>)>,
    footers: BTreeMap<String, Vec<Row>>,
    toast: Option<(Row, Instant)>,
    /// The key of the extension whose overlay is open, and its rows.
    overlay: Option<(String, Vec<Row>)>,
    size: (usize, usize),
}

pub(crate) async fn start(client: Client, ui: Ui) {
    if let Ok(extensions) = client.extensions().await {
        ui.send(UiMessage::Panels(PanelUpdate::Loaded(client, extensions)));
    }
}

impl Panels {
    pub fn update(&mut self, update: PanelUpdate, ui: &Ui, tasks: &mut JoinSet<()>) {
        match update {
            PanelUpdate::Loaded(client, extensions) => {
                for extension in extensions {
                    let (requests, receiver) = mpsc::unbounded_channel();
                    let drawing =
                        draw(client.clone(), extension.clone(), self.size, receiver, ui.clone());
                    tasks.spawn(async { drop(drawing.await) });
                    self.drawers.insert(extension.key.clone(), (extension, requests));
                }
            }
            PanelUpdate::Open(key) => {
                self.overlay = Some((key, Vec::new()));
                self.tell_overlay(DrawRequest::Open);
            }
            PanelUpdate::Footer(key, view) => {
                self.footers.insert(key, rows(view, "  ").take(FOOTER_LINES).collect());
            }
            PanelUpdate::Overlay(key, _)
                if self.overlay.as_ref().is_none_or(|(open, _)| *open != key) => {}
            PanelUpdate::Overlay(_, view) if view.closes => self.close_overlay(),
            PanelUpdate::Overlay(key, view) => self.overlay = Some((key, rows(view, "").collect())),
        }
    }

    pub fn resize(&mut self, size: (usize, usize)) {
        if std::mem::replace(&mut self.size, size) != size {
            for (_, requests) in self.drawers.values() {
                let _ = requests.send(DrawRequest::Resize(size.0, size.1));
            }
        }
    }

    pub fn toast(&mut self, extension: &str, text: &str, now: Instant) {
        self.toast = Some((
            vec![span(format!("  {extension}: "), DIM), span(text, ACCENT)].into(),
            now + TOAST_TIME,
        ));
    }

    /// Returns when the toast disappears, if one is shown.
    pub fn next_change(&self, now: Instant) -> Option<Instant> {
        self.toast.as_ref().map(|(_, until)| *until).filter(|until| *until > now)
    }

    /// Returns an extension's label for `tool`. `pick` chooses which of the tool's labels.
    pub fn label(&self, tool: &str, pick: impl Fn(&Labels) -> &Option<String>) -> Option<String> {
        let label = self
            .drawers
            .values()
            .find_map(|(extension, _)| pick(extension.labels.get(tool)?).as_ref());
        label.map(|label| posse_core::text::one_line(label, 120))
    }

    /// The rows under the editor.
    pub fn rows(&self, columns: usize, now: Instant) -> impl Iterator<Item = Row> {
        let toast = self.toast.iter().filter(move |(_, until)| *until > now).map(|(row, _)| row);
        toast
            .chain(self.footers.values().flatten())
            .map(move |row| cells::clip(row.clone(), columns))
    }

    pub fn has_overlay(&self) -> bool {
        self.overlay.is_some()
    }

    /// Lays out the open overlay. The last row is posse's own, so that no overlay can pass for the
    /// session or a question.
    pub fn overlay(&self, columns: usize, height: usize, question_waits: bool) -> Option<Live> {
        let (key, shown) = self.overlay.as_ref()?;
        let mut rows: Vec<_> =
            shown.iter().take(height).map(|row| cells::clip(row.clone(), columns)).collect();
        rows.resize(height.saturating_sub(1), Row::default());
        let waits = if question_waits { " · a question waits" } else { "" };
        rows.push(
            vec![span("  Esc", BOLD), span(format!(" goes back · extension {key}{waits}"), DIM)]
                .into(),
        );
        Some(Live { rows, caret: None })
    }

    pub fn key(&mut self, key: KeyEvent) {
        let name = match (key.code, control(key)) {
            (KeyCode::Esc, _) | (_, Some('c')) => return self.close_overlay(),
            (_, Some(letter)) => format!("Ctrl-{letter}"),
            (KeyCode::Char(character), _) => character.to_string(),
            (KeyCode::F(number), _) => format!("F{number}"),
            (other, _) => format!("{other:?}"),
        };
        self.tell_overlay(DrawRequest::Key(name));
    }

    fn close_overlay(&mut self) {
        self.tell_overlay(DrawRequest::Close);
        self.overlay = None;
    }

    fn tell_overlay(&self, request: DrawRequest) {
        if let Some((_, requests)) =
            self.overlay.as_ref().and_then(|(key, _)| self.drawers.get(key))
        {
            let _ = requests.send(request);
        }
    }
}

/// Each extension has a task of its own, so that a slow one holds up no other. The task ends with
/// the first error, which means that the session has ended.
async fn draw(
    client: Client,
    extension: ExtensionInfo,
    mut size: (usize, usize),
    mut requests: mpsc::UnboundedReceiver<DrawRequest>,
    ui: Ui,
) -> Result<(), Error> {
    let key = extension.key;
    let mut is_open = false;
    let mut pressed = None;
    loop {
        let (columns, height) = size;
        if is_open {
            let room = (columns, height.saturating_sub(1));
            let view = client.overlay(key.clone(), room, pressed.take()).await?;
            is_open = !view.closes;
            ui.send(UiMessage::Panels(PanelUpdate::Overlay(key.clone(), view)));
        }
        if extension.has_footer {
            let view = client.footer(key.clone(), columns.saturating_sub(2)).await?;
            ui.send(UiMessage::Panels(PanelUpdate::Footer(key.clone(), view)));
        }
        tokio::select! {
            biased;
            request = requests.recv() => match request {
                Some(DrawRequest::Resize(columns, height)) => size = (columns, height),
                Some(DrawRequest::Open) => {
                    is_open = true;
                    pressed = None;
                }
                Some(DrawRequest::Key(name)) => pressed = Some(name),
                Some(DrawRequest::Close) => is_open = false,
                None => return Ok(()),
            },
            changed = client.extension_changed(key.clone()) => {
                changed?;
                tokio::time::sleep(FRAME).await;
            }
        }
    }
}

fn rows(view: View, indent: &str) -> impl Iterator<Item = Row> {
    let styled = |part: Span| {
        let marks = [
            (part.bold, Modifier::BOLD),
            (part.dim, Modifier::DIM),
            (part.italic, Modifier::ITALIC),
            (part.underline, Modifier::UNDERLINED),
            (part.inverse, Modifier::REVERSED),
        ];
        let mut style = PLAIN.add_modifier(
            marks.into_iter().filter(|(is_on, _)| *is_on).map(|(_, mark)| mark).collect(),
        );
        let palette =
            [Color::Red, Color::Green, Color::Yellow, Color::Blue, Color::Magenta, Color::Cyan];
        style.fg =
            part.color.and_then(|name| name.parse().ok()).filter(|colour| palette.contains(colour));
        span(part.text, style)
    };
    view.lines.into_iter().map(move |line| {
        [span(indent, PLAIN)].into_iter().chain(line.into_iter().map(styled)).collect()
    })
}
