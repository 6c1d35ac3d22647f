//! Turns events into what the scrollback shows.

use std::collections::{HashMap, VecDeque};

use posse_core::{AgentId, Event, EventKind, JobEnd, JobKind, NoticeKind, Status, text};

use crate::blocks::{self, WHOLE, call_summary};
use crate::board::Board;
use crate::cells::{self, BOLD, DIM, JOB, Paragraph, span};
use crate::reasoning::Reasoning;
use crate::stream::Stream;

const CALL_LINES: usize = 3;
const DIFF_LINES: usize = 24;
const BOX_LINES: usize = 6;
const MAX_KEPT_BLOCKS: usize = 30;
/// A script may log, or warn, for each of thousands of items. The scrollback gets this many of each.
const MAX_SCRIPT_LINES: usize = 10;

/// A call of the main agent that has not finished.
#[derive(Default)]
struct OpenCall {
    summary: String,
    diff: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ScriptLine {
    Log,
    Warning,
}

/// Renders a block with at most the given number of lines.
type Block = Box<dyn Fn(usize) -> Vec<Paragraph>>;

#[derive(Default)]
pub(crate) struct Feed {
    /// What waits to be printed.
    pub finished: Vec<Paragraph>,
    pub reply: Stream,
    /// The main agent's reasoning that is still streaming.
    pub reasoning: Reasoning,
    /// The diff that a question has shown already.
    pub shown_diff: String,
    /// Whether the reply under way began before this terminal came. It is then shown when it ends.
    pub has_missed_start_of_reply: bool,
    /// Whether a resumed conversation is about to be shown. Ended monitors are listed after it.
    pub awaits_replay: bool,
    /// The part of the main agent's reply that has been printed.
    streamed: String,
    follows_call: bool,
    /// The main agent's open calls, by their ids.
    calls: HashMap<String, OpenCall>,
    /// The latest blocks that may have been cut. Ctrl-O renders them again in full.
    kept: VecDeque<Block>,
    /// How many lines of each kind the running workflows have had.
    script_lines: HashMap<(AgentId, ScriptLine), usize>,
}

impl Feed {
    pub fn print(&mut self, paragraphs: Vec<Paragraph>) {
        self.finished.extend(paragraphs);
        self.follows_call = false;
    }

    /// Prints `most` lines of `block`, and keeps the whole for Ctrl-O.
    pub fn print_cut(&mut self, most: usize, block: impl Fn(usize) -> Vec<Paragraph> + 'static) {
        self.print(block(most));
        self.kept.push_back(Box::new(block));
        self.kept.drain(..self.kept.len().saturating_sub(MAX_KEPT_BLOCKS));
    }

    pub fn relabel(&mut self, call: &str, summary: String) {
        self.calls.entry(call.to_owned()).or_default().summary = summary;
    }

    pub fn whole(&self) -> Vec<Paragraph> {
        let mut paragraphs: Vec<_> = self.kept.iter().flat_map(|block| block(WHOLE)).collect();
        if !self.reasoning.is_empty() {
            paragraphs.extend(self.reasoning.block(WHOLE));
        }
        paragraphs
    }

    /// Prints what the scrollback shows of an event. Most kinds are shown only for the main agent.
    pub fn follow(&mut self, Event { kind, agent, .. }: Event, board: &Board) {
        // These also end an attempt at a request, and the next attempt reasons anew.
        if let (EventKind::ProviderSwitched(_) | EventKind::ProviderWaiting(_), AgentId::MAIN) =
            (&kind, agent)
        {
            self.reasoning = Reasoning::default();
        }
        match kind {
            // Ctrl-C may stop dozens of agents, and a box for each would bury the conversation.
            EventKind::Failed { label, outcome }
                if outcome.status == Status::Stopped
                    && outcome.result.is_empty()
                    && outcome.changes.is_none() =>
            {
                let cause = outcome.error.as_ref().map(|cause| format!(": {cause}"));
                self.print(blocks::note(&format!(
                    "■ {} stopped{}",
                    label.name,
                    cause.unwrap_or_default()
                )));
            }
            EventKind::Completed { label, outcome } | EventKind::Failed { label, outcome } => {
                self.script_lines.retain(|(workflow, _), _| *workflow != agent);
                self.print_cut(BOX_LINES, move |most| blocks::result(&label, &outcome, most));
            }
            EventKind::Logged { text } => {
                self.print_script_line(agent, ScriptLine::Log, &text, board)
            }
            EventKind::Warning { message }
                if board.agents.get(&agent).is_some_and(|shown| shown.phases.is_some()) =>
            {
                self.print_script_line(agent, ScriptLine::Warning, &message, board);
            }
            EventKind::Warning { message } => self.print(blocks::warning(&message)),
            EventKind::ProviderSwitched(switch) => self.print(blocks::warning(&switch.to_string())),
            EventKind::ExtensionNotice { extension, kind, text } => match kind {
                NoticeKind::Message => self.print_cut(BOX_LINES, move |most| {
                    blocks::boxed(
                        JOB,
                        vec![span(&extension, BOLD), span(" says", DIM)],
                        blocks::lines(&text, most),
                    )
                }),
                NoticeKind::Artifact => {
                    self.print(blocks::note(&format!("{extension} saved {text}")))
                }
                NoticeKind::Log => self.print(blocks::note(&format!("{extension}: {text}"))),
                _ => {}
            },
            EventKind::JobDue { label, missed, .. } => {
                let prompt =
                    board.jobs.get(&label.id).map(|job| job.text.clone()).unwrap_or_default();
                let missed =
                    if missed > 0 { format!(" · {missed} missed") } else { String::new() };
                let title = vec![
                    span("◷ ", JOB),
                    span(label.name, BOLD),
                    span(format!(" is due{missed}"), DIM),
                ];
                self.print_cut(BOX_LINES, move |most| {
                    blocks::boxed(JOB, title.clone(), blocks::lines(&prompt, most))
                });
            }
            EventKind::Missed { count } => {
                self.print(blocks::note(&format!("{count} notices came too fast to be shown.")));
            }
            kind if agent == AgentId::MAIN => self.follow_main(kind),
            _ => {}
        }
    }

    fn print_script_line(
        &mut self,
        workflow: AgentId,
        kind: ScriptLine,
        line: &str,
        board: &Board,
    ) {
        let name = board.agents.get(&workflow).map_or("", |shown| &shown.name);
        let count = self.script_lines.entry((workflow, kind)).or_default();
        *count += 1;
        if *count <= MAX_SCRIPT_LINES {
            let line = format!("{name}: {}", text::one_line(line, 400));
            self.print(match kind {
                ScriptLine::Log => blocks::note(&line),
                ScriptLine::Warning => blocks::warning(&line),
            });
        } else if *count == MAX_SCRIPT_LINES + 1 {
            self.print(blocks::note(&match kind {
                ScriptLine::Log => format!("{name} logs more. Its row shows the latest line."),
                ScriptLine::Warning => format!("{name} has more warnings, which are left out."),
            }));
        }
    }

    /// The lint makes sure that each new kind of event is either shown or listed as not shown.
    #[deny(clippy::wildcard_enum_match_arm)]
    fn follow_main(&mut self, kind: EventKind) {
        match kind {
            EventKind::Reasoning { text } => self.reasoning.push(&text),
            EventKind::Text { .. } if self.has_missed_start_of_reply => {}
            EventKind::Text { text } => {
                self.fold_reasoning();
                self.reply.push(&text, &mut self.finished);
                self.streamed.push_str(&text);
                self.follows_call = false;
            }
            EventKind::TurnCompleted { text, .. } => {
                self.has_missed_start_of_reply = false;
                // A client that fell behind has only the start of the reply.
                if let Some(rest) =
                    text.strip_prefix(&self.streamed).filter(|rest| !rest.is_empty())
                {
                    self.follow_main(EventKind::Text { text: rest.to_owned() });
                }
                self.end_reply();
            }
            EventKind::Retrying { wait_ms, error, .. } => {
                self.reasoning = Reasoning::default();
                self.end_reply();
                self.print(blocks::warning(&format!(
                    "{error}. Trying again in {} s",
                    wait_ms.div_ceil(1000)
                )));
            }
            EventKind::ToolCalled { call, name, arguments } => {
                self.calls.insert(
                    call,
                    OpenCall { summary: call_summary(&name, &arguments), diff: None },
                );
            }
            EventKind::Changed { call, diff } => {
                if let Some(call) = self.calls.get_mut(&call) {
                    call.diff = Some(diff);
                }
            }
            EventKind::ToolFinished { call, name, output, failed, .. } => {
                self.end_call(&call, &name, output, failed)
            }
            EventKind::Compacted { tokens_before, tokens_after, .. } => {
                let before = cells::count(tokens_before);
                let after = cells::count(tokens_after);
                self.print(blocks::note(&format!(
                    "Compacted from about {before} tokens to {after}."
                )));
            }
            EventKind::JobOutput { label, text } => {
                let title = vec![span("◉ ", JOB), span(label.name, BOLD)];
                self.print_cut(BOX_LINES, move |most| {
                    blocks::boxed(JOB, title.clone(), blocks::lines(&text, most))
                });
            }
            EventKind::JobEnded { label, .. }
                if self.awaits_replay && label.kind == JobKind::Monitor => {}
            EventKind::JobEnded { label, ending } if ending.event != JobEnd::Fired => {
                self.print(blocks::job_ended(&label, &ending));
            }
            EventKind::TaskEnded(outcome) => {
                self.end_reply();
                match (outcome.status, &outcome.error) {
                    (Status::Stopped, _) => self.print(blocks::note("Stopped.")),
                    (_, Some(error)) => self.print(blocks::error(error)),
                    _ => {}
                }
            }
            // `follow` has shown these kinds already, whichever agent they are about.
            EventKind::Completed { .. }
            | EventKind::Failed { .. }
            | EventKind::Warning { .. }
            | EventKind::ProviderSwitched(_)
            | EventKind::ExtensionNotice { .. }
            | EventKind::Logged { .. }
            | EventKind::JobDue { .. }
            | EventKind::Missed { .. } => {}
            // These kinds are left out of the scrollback on purpose. The live area shows some of
            // them.
            EventKind::TaskQueued { .. }
            | EventKind::TaskStarted { .. }
            | EventKind::Charged { .. }
            | EventKind::Created(_)
            | EventKind::Started(_)
            | EventKind::Steered { .. }
            | EventKind::Resumed(_)
            | EventKind::MapProgress(_)
            | EventKind::Phases { .. }
            | EventKind::PhaseBegun { .. }
            | EventKind::ProviderWaiting(_)
            | EventKind::ProviderServing { .. }
            | EventKind::Suspended { .. }
            | EventKind::SettingsLoaded { .. }
            | EventKind::SettingsChanged { .. }
            | EventKind::JobStarted(_)
            | EventKind::JobEnded { .. }
            | EventKind::ExtensionEvent { .. } => {}
            // `EventKind` is non-exhaustive, so the compiler requires this arm.
            _ => {}
        }
    }

    pub fn end_reply(&mut self) {
        self.reply.finish(&mut self.finished);
        self.streamed.clear();
        self.fold_reasoning();
    }

    fn fold_reasoning(&mut self) {
        let reasoning = std::mem::take(&mut self.reasoning);
        if !reasoning.is_empty() {
            self.print_cut(1, move |most| reasoning.block(most));
        }
    }

    fn end_call(&mut self, call: &str, tool: &str, output: String, failed: bool) {
        let unknown_call = || OpenCall { summary: tool.to_owned(), diff: None };
        let OpenCall { summary, diff } = self.calls.remove(call).unwrap_or_else(unknown_call);
        let diff = diff.filter(|diff| *diff != std::mem::take(&mut self.shown_diff));
        let most = match tool {
            _ if diff.is_some() => DIFF_LINES,
            // The widget and the boxes already show these results, and a file's text is seldom
            // worth showing.
            "agents" | "subagent" | "get_subagent_result" | "read" | "ask" if !failed => 0,
            _ => CALL_LINES,
        };
        if !self.follows_call {
            self.finished.push(Paragraph::default());
        }
        self.print_cut(most, move |most| {
            let body = match &diff {
                _ if most == 0 => Vec::new(),
                Some(diff) => blocks::diff(diff, most),
                None => blocks::output(&output, most),
            };
            [vec![blocks::call(&summary, failed)], body].concat()
        });
        self.follows_call = true;
    }
}
