//! The turn loop: read the inbox, ask the model, carry out its calls, and again.

use std::sync::Arc;

use posse_core::{
    AgentId, Assignment, CallContext, CancellationToken, Contribution, Ending, EventKind, Link,
    Message, Model, Place, Reply, Setback, Status, Step, tags,
};
use posse_gate::Mode;
use posse_workspace::QueuedItem;
use tracing::Instrument;

use crate::attempt::OutputLimit;
use crate::conversation::{Conversation, LastReply};
use crate::delivery::{self, Room};
use crate::{Authority, Kit, Schema, TurnLoop, circles, prompts, reply_calls, size};

/// Replies in a row whose calls were all cut off or unreadable, before the agent gives up.
const MAX_GARBLED: u32 = 3;
/// One attempt at one agent's task.
pub(crate) struct Task<'a> {
    pub shared: &'a TurnLoop,
    pub assignment: Assignment,
    /// Its model is that of the last request, which may be a fallback.
    pub kit: Kit,
    pub own_model: Arc<dyn Model>,
    pub worktree: Option<&'a Place>,
    /// Its place in a merge queue, if it is an item that has one.
    pub queued: Option<&'a mut QueuedItem>,
    pub link: Arc<dyn Link>,
    pub context: CallContext,
    pub conversation: Conversation,
    pub room: Room,
    /// The kit's system prompt, with what hooks have added for the next request.
    pub system: Arc<str>,
    /// What they add for the whole task.
    pub contributions: Vec<Contribution>,
    /// What they add to the end of the next request only.
    pub last_words: Option<Message>,
    /// Remarks of the runtime's for the next request.
    pub notices: Vec<String>,
    /// How many turns in a row have been alike.
    pub repeats: u32,
    pub garbled: u32,
    /// How many of its replies in a row were empty.
    pub empty_replies: u32,
    /// What it answered before results that were still due woke it.
    pub earlier_answer: String,
    pub schema: Option<Schema>,
    pub repairs: u32,
    /// Why its answers in this task were not accepted.
    pub setbacks: Vec<Setback>,
    /// The first message of the task.
    pub first_message: Option<Arc<str>>,
    /// Where an earlier attempt left off.
    left_off: LastReply,
    /// The calls before this place were begun by that attempt.
    pub begun_before: usize,
    pub was_told_of_budget: bool,
    /// Whether the budget lowered the output limit of the last request.
    pub was_squeezed: bool,
    pub output_limit: OutputLimit,
    /// Whether it is still to be told where its worktree is.
    pub lacks_bearings: bool,
    /// The mode that it knows of. `None` if the conversation must be searched for that.
    pub known_mode: Option<Mode>,
    /// Whether a summary has failed, so that only an overflow is worth another.
    pub compaction_failed: bool,
}

pub(crate) fn stopped() -> Ending {
    Ending::failed(Status::Stopped, "it was stopped")
}

impl<'a> Task<'a> {
    pub async fn new(
        shared: &'a TurnLoop,
        assignment: Assignment,
        kit: Kit,
        worktree: Option<&'a Place>,
        queued: Option<&'a mut QueuedItem>,
        link: Arc<dyn Link>,
        cancel: CancellationToken,
    ) -> Result<Self, Ending> {
        let spec = assignment.spec.clone();
        // A task that is under way also needs its own steps, which a compaction may lie among.
        let is_new = assignment.turns == 0;
        let history = if is_new { link.recent_history().await? } else { link.history().await? };
        let (mut start, mut notices) = (Conversation::default(), Vec::new());
        if spec.inherit_context {
            start = Conversation::fork(&link.inherited().await?);
            notices.extend(history.is_empty().then(|| prompts::FORKED.to_owned()));
        }
        let schema = spec.schema.as_deref().map(Schema::new).transpose();
        let schema = schema.map_err(|cause| Ending::failed(Status::Error, cause))?;
        notices
            .extend(spec.schema.as_deref().filter(|_| assignment.turns == 0).map(prompts::schema));
        notices.extend(worktree.and_then(|place| place.notice.clone()));

        let mut context = shared.context(assignment.agent, &kit, Authority::Agent);
        (context.cancel, context.control) = (cancel, Some(link.control()));
        if assignment.agent != AgentId::MAIN {
            context.persona = spec.agent_type.as_str().into();
        }
        let preamble = size::of_preamble(&kit.system, kit.tools.specs());
        let left_off = start.resume(&history, &kit.model.info().id, preamble);
        let own = steps_of_task(&history, assignment.turns);
        Ok(Self {
            shared,
            assignment,
            conversation: start,
            first_message: own.iter().find_map(|step| match step {
                Step::Heard { text, .. } if !prompts::is_mode_notice(text) => Some(text.clone()),
                _ => None,
            }),
            left_off,
            begun_before: 0,
            was_told_of_budget: false,
            was_squeezed: false,
            output_limit: OutputLimit::default(),
            lacks_bearings: true,
            known_mode: None,
            own_model: kit.model.clone(),
            compaction_failed: false,
            room: Room::new(kit.model.info().context_window),
            system: kit.system.clone(),
            contributions: Vec::new(),
            last_words: None,
            kit,
            worktree,
            queued,
            link,
            context,
            notices,
            repeats: 0,
            garbled: 0,
            empty_replies: 0,
            earlier_answer: last_answer(own).to_owned(),
            schema,
            repairs: 0,
            setbacks: setbacks(own),
        })
    }

    pub async fn run(mut self) -> Ending {
        let Assignment { turns, max_turns, .. } = self.assignment;
        let context_window = self.kit.model.info().context_window;
        self.link.publish(EventKind::TaskStarted { context_window, turns, max_turns });
        let mut progress = self.pick_up().await;
        if progress.is_ok() && !self.kit.hooks.is_empty() && !self.assignment.only_compacts {
            progress = unless(&self.context.cancel.clone(), self.gather_contributions()).await;
        }
        if progress.is_ok() && self.assignment.only_compacts {
            progress = unless(&self.context.cancel.clone(), self.compact_on_request()).await;
        }
        let ending = loop {
            if let Err(ending) = progress {
                break ending;
            }
            let span = tracing::info_span!("turn", number = self.assignment.turns + 1);
            progress = self.turn().instrument(span).await;
        };
        self.commit_unrecorded().await.err().unwrap_or(ending)
    }

    /// Finishes the turn that an earlier attempt was in.
    async fn pick_up(&mut self) -> Result<(), Ending> {
        let last = std::mem::take(&mut self.left_off);
        let has_answered = matches!(self.conversation.messages.last(), Some(Message::Assistant(_)));
        let answer_stands = has_answered && !self.worktree.is_some_and(|place| place.needs_work);
        // An item that a final check sends back with no message must only pass its checks and land
        // again, so its last answer is considered although its new task has had no turn.
        if self.assignment.turns == 0 && !(answer_stands && self.queued.is_some()) {
            self.conversation.close_calls(&last);
        } else if last.returned < last.reply.calls.len() {
            self.begun_before = last.begun;
            self.dispatch(&last.reply, last.returned).await?;
        } else if answer_stands {
            unless(&self.context.cancel.clone(), self.consider_answer(&last.reply)).await?;
        }
        (self.begun_before, self.assignment.served) = (0, Vec::new());
        Ok(())
    }

    /// `Err` is the end of the task, good or bad.
    async fn turn(&mut self) -> Result<(), Ending> {
        self.check_progress()?;
        self.update_tools();
        let cancel = self.context.cancel.clone();
        let reply = unless(&cancel, self.hear_and_request()).await?;
        let reply = self.conversation.add_reply(reply);
        self.assignment.turns += 1;
        self.room = Room::new(self.kit.model.info().context_window);
        if reply.calls.is_empty() {
            return unless(&cancel, self.consider_answer(&reply)).await;
        }
        self.empty_replies = 0;
        self.dispatch(&reply, 0).await?;
        let all_garbled =
            reply.calls.iter().all(|call| reply_calls::garbled(&reply, call).is_some());
        self.garbled = if all_garbled { self.garbled + 1 } else { 0 };
        let repeated = circles::last_turn_repeats(&self.conversation.messages);
        self.repeats = if repeated { self.repeats + 1 } else { 1 };
        Ok(())
    }

    fn update_tools(&mut self) {
        let (kits, Assignment { agent, spec, .. }) = (&self.shared.parts.kits, &self.assignment);
        if kits.edition() != self.kit.edition
            && let Ok(Kit { tools, edition, .. }) = kits.kit(*agent, spec, self.worktree)
        {
            if tools.specs() != self.kit.tools.specs() {
                self.conversation.change_preamble(size::of_preamble(&self.system, tools.specs()));
            }
            (self.kit.tools, self.kit.edition) = (tools, edition);
        }
    }

    fn check_progress(&mut self) -> Result<(), Ending> {
        let Assignment { turns, max_turns, grace_turns, .. } = self.assignment;
        if max_turns > 0 && turns >= max_turns.saturating_add(grace_turns) {
            let cause = format!("it used its {max_turns} turns and {grace_turns} more to wrap up");
            return Err(Ending::failed(Status::Aborted, cause));
        }
        if self.repeats >= circles::ABORT_AT {
            let cause = format!(
                "it was going in circles: the same calls with the same results, {} times",
                self.repeats
            );
            return Err(Ending::failed(Status::Aborted, cause));
        }
        if self.garbled >= MAX_GARBLED {
            let cause = format!(
                "the model's tool calls were cut off or not valid JSON {MAX_GARBLED} times in a \
                 row; raise its maxTokens, or use another model"
            );
            return Err(Ending::failed(Status::Error, cause));
        }
        if max_turns > 0 && turns == max_turns {
            self.notices.push(prompts::wrap_up(grace_turns));
        }
        if self.repeats == circles::WARN_AT {
            self.notices.push(prompts::CIRCLES.to_owned());
        }
        Ok(())
    }

    /// Where its worktree is. In the system prompt, that would keep items from sharing a cache.
    pub fn bearings(&self) -> Option<String> {
        self.worktree.map(|place| tags::notice(&prompts::bearings(place)))
    }

    /// Whether these are the latest `bearings` in the conversation. An item can change worktrees.
    fn was_last_told(&self, bearings: &str) -> bool {
        let latest = self.last_heard(|text| text.contains(prompts::WORKTREE_IS));
        latest.is_some_and(|text| text.contains(bearings))
    }

    fn last_heard(&self, is_wanted: impl Fn(&str) -> bool) -> Option<&str> {
        self.conversation.messages.iter().rev().find_map(|message| match message {
            Message::User(text) if is_wanted(text) => Some(&**text),
            _ => None,
        })
    }

    /// A change goes in a notice. In the system prompt it would void the provider's cache.
    fn tell_of_mode(&mut self) {
        let mode = self.shared.parts.gate.mode();
        if self.known_mode.replace(mode) == Some(mode) {
            return;
        }
        let notice = tags::notice(&prompts::mode_changed(mode));
        let knows_it = match self.last_heard(prompts::is_mode_notice) {
            Some(text) => text == notice,
            None => mode == self.kit.stated_mode,
        };
        if !knows_it {
            self.conversation.hear(notice, Vec::new());
        }
    }

    async fn hear_and_request(&mut self) -> Result<Reply, Ending> {
        let mut items = self.link.inbox().await?;
        let delivered = self.conversation.consumed_unrecorded();
        items.retain(|item| !delivered.contains(&item.id));
        // The task must open a conversation. After that, a new message should come last.
        if !self.conversation.messages.is_empty() {
            self.tell_of_mode();
        }
        let notices: Vec<_> = self.notices.drain(..).map(|text| tags::notice(&text)).collect();
        let text = delivery::compose(&items, self.room.share(items.iter()), notices.join("\n"));
        if !text.is_empty() {
            let text: Arc<str> = text.into();
            self.first_message.get_or_insert_with(|| text.clone());
            self.conversation.hear(text, items.iter().map(|item| item.id).collect());
        }
        if std::mem::take(&mut self.lacks_bearings)
            && let Some(bearings) = self.bearings()
            && !self.was_last_told(&bearings)
        {
            self.conversation.hear(bearings, Vec::new());
        }
        self.tell_of_mode();
        if !self.kit.hooks.is_empty() {
            self.prepare_round().await;
        }
        self.request_with_room().await
    }
}

/// The end of `history`, from the message that began a task of so many `turns`.
fn steps_of_task(history: &[Step], turns: u32) -> &[Step] {
    let replies = history.iter().enumerate().filter(|(_, step)| matches!(step, Step::Replied(_)));
    let before = replies.map(|(index, _)| index + 1).nth_back(turns as usize);
    &history[before.unwrap_or(0)..]
}

fn setbacks(steps: &[Step]) -> Vec<Setback> {
    let setback = |step: &Step| match step {
        Step::SentBack(setback) => Some(*setback),
        _ => None,
    };
    steps.iter().filter_map(setback).collect()
}

fn last_answer(steps: &[Step]) -> &str {
    let answer = steps.iter().rev().find_map(|step| match step {
        Step::Replied(reply) if reply.calls.is_empty() && !reply.text.trim().is_empty() => {
            Some(&*reply.text)
        }
        _ => None,
    });
    answer.unwrap_or_default()
}

async fn unless<T>(
    cancel: &CancellationToken,
    work: impl Future<Output = Result<T, Ending>>,
) -> Result<T, Ending> {
    tokio::select! {
        biased;
        () = cancel.cancelled() => Err(stopped()),
        done = work => done,
    }
}
