//! Puts a summary in the place of older history, when the context is nearly full.

use std::sync::Arc;

use posse_core::{Ending, EventKind, Message, Reply, Status, Step, StopReason, tags, text};

use crate::prompts;
use crate::request::{NoReply, Purpose};
use crate::size::{self, BYTES_A_TOKEN};
use crate::task::Task;

/// Summaries that one request may call for. The second keeps only the latest turn.
const MAX_ROUNDS: u32 = 2;
/// Requests for one summary. Each has half as much of the record as the one before.
const MAX_TRIES: u32 = 3;
const MAX_SUMMARY_TOKENS: u64 = 8192;
/// Less of a message than this says nothing.
const LEAST_SHOWN: usize = 200;
const MOST_NAMED: usize = 100;

pub(crate) struct Compaction {
    /// The task's first message, which every summary repeats word for word.
    pub first_message: Option<Arc<str>>,
    /// Whether a summary has failed, so that only an overflow is worth another.
    has_failed: bool,
}

impl Compaction {
    /// The state of a task that has taken these `steps`.
    pub fn after(steps: &[Step]) -> Self {
        let first_message = steps.iter().find_map(|step| match step {
            Step::Heard { text, .. } if !prompts::is_mode_notice(text) => Some(text.clone()),
            _ => None,
        });
        Self { first_message, has_failed: false }
    }
}

impl Task<'_> {
    /// Gets the next reply, compacting first or in between if that is needed.
    pub(crate) async fn request_with_room(&mut self) -> Result<Reply, Ending> {
        let window = self.kit.model.info().context_window;
        if self.conversation.gauge.estimate() > window / 5 * 4 && !self.compaction.has_failed {
            let (messages, fifth) = (&self.conversation.messages, window / 5 * BYTES_A_TOKEN);
            let cut = recent_part(messages, fifth.min(size::of_messages(messages) / 4));
            if cut > 1
                && let Err(cause) = self.compact(cut).await?
            {
                self.compaction.has_failed = true;
                let message = format!("the context is nearly full, and {cause}");
                self.link.publish(EventKind::Warning { message });
            }
        }
        let mut round = 0;
        loop {
            let overflow = match self.request(Purpose::Turn).await {
                Ok(reply) => return Ok(reply),
                Err(NoReply::Ended(ending)) => return Err(ending),
                Err(NoReply::Overflow(message)) => message,
            };
            round += 1;
            let messages = &self.conversation.messages;
            let quarter = size::of_messages(messages).min(window.saturating_mul(BYTES_A_TOKEN)) / 4;
            let cause = match recent_part(messages, if round == 1 { quarter } else { 0 }) {
                cut if cut > 1 && round <= MAX_ROUNDS => self.compact(cut).await?.err(),
                _ => Some("no summary can make the latest turn fit".to_owned()),
            };
            if let Some(cause) = cause {
                let cause = format!("{overflow} ({cause}; use a model with a larger context)");
                return Err(Ending::failed(Status::Error, cause));
            }
        }
    }

    /// The whole work of a task that the user has started only to compact the conversation.
    pub(crate) async fn compact_on_request(&mut self) -> Result<Ending, Ending> {
        let compacted = match recent_part(&self.conversation.messages, 0) {
            cut @ 2.. => self.compact(cut).await?,
            _ => Err("the conversation is too short to compact".to_owned()),
        };
        compacted.map_err(|cause| Ending::failed(Status::Error, cause))?;
        Ok(Ending::completed(""))
    }

    /// Summarises the messages before `cut`, or says why not and leaves them as they are.
    async fn compact(&mut self, cut: usize) -> Result<Result<(), String>, Ending> {
        let info = self.kit.model.info();
        let window = info.context_window;
        let limit =
            (window / 8).clamp(256, MAX_SUMMARY_TOKENS).min(info.max_output.unwrap_or(u64::MAX));
        let older = self.conversation.messages[..cut].to_vec();
        let mut room =
            (window / 2).saturating_mul(BYTES_A_TOKEN).min(size::of_messages(&older) * 2) as usize;
        let mut failure = String::new();
        for _ in 0..MAX_TRIES {
            let record = record(&older, room);
            room = record.len() / 2;
            let asked = format!("{record}\nWrite the notes now, in at most {} words.", limit / 4);
            failure =
                match self.request(Purpose::Summary(&Message::User(asked.into()), limit)).await {
                    Ok(reply) => {
                        self.conversation.push(Step::Spent(reply.usage));
                        if reply.stop == StopReason::Finished && !reply.text.trim().is_empty() {
                            self.replace(&older, reply.text.trim()).await;
                            return Ok(Ok(()));
                        }
                        "the reply was empty, cut off or declined".to_owned()
                    }
                    Err(NoReply::Overflow(_)) => "its request did not fit either".to_owned(),
                    Err(NoReply::Ended(ending))
                        if ending.is_outage() || ending.status != Status::Error =>
                    {
                        return Err(ending);
                    }
                    Err(NoReply::Ended(ending)) => ending.error.unwrap_or_default(),
                };
        }
        Ok(Err(format!("no summary came in {MAX_TRIES} tries: {failure}")))
    }

    async fn replace(&mut self, older: &[Message], notes: &str) {
        let recent = &self.conversation.messages[older.len()..];
        let is_recent = |task: &Arc<str>| recent.contains(&Message::User(task.clone()));
        let mut parts = Vec::new();
        // The task goes first and in its own words, which no summary would keep.
        if let Some(task) = self.compaction.first_message.as_ref().filter(|task| !is_recent(task)) {
            let tenth = self.kit.model.info().context_window / 10 * BYTES_A_TOKEN;
            parts.push(shortened(task, tenth.min(size::of_messages(older) / 2).max(1000) as usize));
        }
        parts.push(tags::notice("Your earlier turns have been replaced by these notes on them."));
        parts.push(tags::escape_body(notes));
        parts.extend(self.live_work().await.map(|lines| tags::notice(&lines)));
        parts.extend(self.worktree_notice());
        let kept = recent.len();
        self.conversation.compact(parts.join("\n\n"), kept);
        self.notices.known_mode = None;
        self.compaction.has_failed = false;
        self.output_limit.accepted = None;
    }

    /// The agents and jobs that are under way. A summary cannot be trusted to name them.
    async fn live_work(&self) -> Option<String> {
        let control = self.link.control();
        let (agents, jobs) = (control.list().await.ok()?, control.jobs().await.ok()?);
        let open = agents.iter().filter(|agent| agent.status.is_open());
        let agents =
            open.map(|agent| format!("agent {} ({}), {}", agent.id, agent.name, agent.status));
        let mut lines: Vec<_> = jobs.iter().map(ToString::to_string).chain(agents).collect();
        if let more @ 1.. = lines.len().saturating_sub(MOST_NAMED) {
            lines.splice(MOST_NAMED.., [format!("and {more} more agents")]);
        }
        (!lines.is_empty())
            .then(|| format!("These are under way, and will report to you:\n{}", lines.join("\n")))
    }
}

/// Where the part that is kept begins: the latest turn, and whole turns before it within `room`.
fn recent_part(messages: &[Message], room: u64) -> usize {
    let latest = messages.iter().rposition(|message| matches!(message, Message::Assistant(_)));
    let mut cut = latest.unwrap_or(0);
    let mut size = size::of_messages(&messages[cut..]);
    for (index, message) in messages[..cut].iter().enumerate().skip(2).rev() {
        size += size::of_message(message);
        if size > room {
            break;
        }
        if !matches!(message, Message::Tool(_)) {
            cut = index;
        }
    }
    cut
}

/// `messages` as text of about `room` bytes at most. The longest lose their middles, and if that is
/// not enough, the oldest after the first go.
fn record(messages: &[Message], room: usize) -> String {
    let mut entries: Vec<_> = messages.iter().map(Message::to_string).collect();
    if let excess @ 1.. = entries.len().saturating_sub((room / LEAST_SHOWN).max(2)) {
        entries.splice(1..=excess, [format!("[{excess} messages are left out.]")]);
    }
    let mut lengths: Vec<_> = entries.iter().map(String::len).collect();
    lengths.sort_unstable();
    let (mut left, mut share) = (room, usize::MAX);
    for (index, length) in lengths.iter().enumerate() {
        if *length > left / (lengths.len() - index) {
            share = left / (lengths.len() - index);
            break;
        }
        left -= length;
    }
    entries.iter().map(|entry| shortened(entry, share) + "\n").collect()
}

fn shortened(whole: &str, room: usize) -> String {
    if whole.len() <= room {
        return whole.to_owned();
    }
    let (head, tail) =
        (text::head(whole, room / 2), &whole[whole.ceil_char_boundary(whole.len() - room / 2)..]);
    format!("{head}[{} bytes cut]{tail}", whole.len() - head.len() - tail.len())
}
