//! Puts a summary in the place of older history, when the context is nearly full.

use std::sync::Arc;

use posse_core::{Ending, EventKind, Message, Reply, Status, Step, StopReason, tags, text};

use crate::attempt::Purpose;
use crate::prompts;
use crate::request::NoReply;
use crate::size::{self, BYTES_PER_TOKEN};
use crate::task::Task;

/// How many compactions one request may cause by overflowing. The second keeps only the latest
/// turn.
const MAX_ROUNDS: u32 = 2;
/// How many requests are made for one summary. Each sends half as much of the transcript as the one
/// before.
const MAX_TRIES: u32 = 3;
const MAX_SUMMARY_TOKENS: u64 = 8192;
/// The fewest bytes of a message that are worth showing to the summariser.
const MIN_SHOWN_BYTES: usize = 200;
/// The most running agents and jobs that are listed after a summary.
const MAX_LISTED: usize = 100;

pub(crate) struct Compaction {
    /// The task's first message, which every summary repeats word for word.
    pub first_message: Option<Arc<str>>,
    /// Whether a compaction has failed. After that, only an overflow starts another.
    has_failed: bool,
}

impl Compaction {
    /// Rebuilds the state from the `steps` that the task has already taken.
    pub fn after(steps: &[Step]) -> Self {
        let first_message = steps.iter().find_map(|step| match step {
            Step::Heard { text, .. } if !prompts::is_mode_notice(text) => Some(text.clone()),
            _ => None,
        });
        Self { first_message, has_failed: false }
    }
}

impl Task<'_> {
    /// Gets the next reply. It compacts first if the context is over four fifths full, and again if
    /// the request overflows.
    pub(crate) async fn request_with_compaction(&mut self) -> Result<Reply, Ending> {
        let window = self.kit.model.info().context_window;
        if self.conversation.token_counter.estimate() > window / 5 * 4
            && !self.compaction.has_failed
        {
            let messages = &self.conversation.messages;
            let fifth = window / 5 * BYTES_PER_TOKEN;
            let cut = first_kept_index(messages, fifth.min(size::of_messages(messages) / 4));
            if cut > 1
                && let Err(cause) = Box::pin(self.compact(cut)).await?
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
            let quarter =
                size::of_messages(messages).min(window.saturating_mul(BYTES_PER_TOKEN)) / 4;
            let cause = match first_kept_index(messages, if round == 1 { quarter } else { 0 }) {
                cut if cut > 1 && round <= MAX_ROUNDS => Box::pin(self.compact(cut)).await?.err(),
                _ => Some("no summary can make the latest turn fit".to_owned()),
            };
            if let Some(cause) = cause {
                let cause = format!("{overflow} ({cause}; use a model with a larger context)");
                return Err(Ending::failed(Status::Error, cause));
            }
        }
    }

    /// Runs a task that the user started only to compact the conversation.
    pub(crate) async fn compact_on_request(&mut self) -> Result<Ending, Ending> {
        let compacted = match first_kept_index(&self.conversation.messages, 0) {
            cut @ 2.. => Box::pin(self.compact(cut)).await?,
            _ => Err("the conversation is too short to compact".to_owned()),
        };
        compacted.map_err(|cause| Ending::failed(Status::Error, cause))?;
        Ok(Ending::completed(""))
    }

    /// Replaces the messages before `cut` with a summary. The outer error ends the task. The inner
    /// error says why no summary came, and the messages then stay as they are.
    ///
    /// Callers box this, so that it does not enlarge every agent's future.
    async fn compact(&mut self, cut: usize) -> Result<Result<(), String>, Ending> {
        let info = self.kit.model.info();
        let window = info.context_window;
        let limit =
            (window / 8).clamp(256, MAX_SUMMARY_TOKENS).min(info.max_output.unwrap_or(u64::MAX));
        let older = self.conversation.messages[..cut].to_vec();
        let mut max_bytes = (window / 2)
            .saturating_mul(BYTES_PER_TOKEN)
            .min(size::of_messages(&older) * 2) as usize;
        let mut failure = String::new();
        for attempt in 1..=MAX_TRIES {
            let record = transcript(&older, max_bytes);
            max_bytes = record.len() / 2;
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
            // `failure` is not logged, because a provider may quote the conversation in it.
            tracing::debug!(attempt, "a request for a summary gave no usable summary");
        }
        tracing::warn!(counts = MAX_TRIES, "the conversation could not be compacted");
        Ok(Err(format!("no summary came in {MAX_TRIES} tries: {failure}")))
    }

    /// Replaces the `older` messages with one that holds the task, the `notes` and the running
    /// work.
    async fn replace(&mut self, older: &[Message], notes: &str) {
        let recent = &self.conversation.messages[older.len()..];
        let is_recent = |task: &Arc<str>| recent.contains(&Message::User(task.clone()));
        let mut parts = Vec::new();
        // The task goes first and in its own words, which no summary would keep.
        if let Some(task) = self.compaction.first_message.as_ref().filter(|task| !is_recent(task)) {
            let tenth = self.kit.model.info().context_window / 10 * BYTES_PER_TOKEN;
            parts.push(shortened(task, tenth.min(size::of_messages(older) / 2).max(1000) as usize));
        }
        parts.push(tags::notice("Your earlier turns have been replaced by these notes on them."));
        parts.push(tags::escape_body(notes));
        if let Some(lines) = self.running_work().await {
            parts.push(tags::notice(&lines));
        }
        if let Some(notice) = self.worktree_notice() {
            parts.push(notice);
        }
        let kept = recent.len();
        self.conversation.compact(parts.join("\n\n"), kept);
        self.notices.known_mode = None;
        self.compaction.has_failed = false;
        self.output_limit.accepted = None;
    }

    /// Lists the agents and jobs that are under way, because a summary may leave them out.
    async fn running_work(&self) -> Option<String> {
        let control = self.link.control();
        let agents = control.list().await.ok()?;
        let jobs = control.jobs().await.ok()?;
        let open = agents.iter().filter(|agent| agent.status.is_open());
        let agents =
            open.map(|agent| format!("agent {} ({}), {}", agent.id, agent.name, agent.status));
        let mut lines: Vec<_> = jobs.iter().map(ToString::to_string).chain(agents).collect();
        if lines.len() > MAX_LISTED {
            let more = lines.len() - MAX_LISTED;
            lines.splice(MAX_LISTED.., [format!("and {more} more agents")]);
        }
        if lines.is_empty() {
            return None;
        }
        Some(format!("These are under way, and will report to you:\n{}", lines.join("\n")))
    }
}

/// Returns the index of the first message to keep. The latest turn is always kept, and so are the
/// whole turns before it that fit in `max_bytes` bytes.
fn first_kept_index(messages: &[Message], max_bytes: u64) -> usize {
    let latest = messages.iter().rposition(|message| matches!(message, Message::Assistant(_)));
    let mut cut = latest.unwrap_or(0);
    let mut size = size::of_messages(&messages[cut..]);
    for (index, message) in messages[..cut].iter().enumerate().skip(2).rev() {
        size += size::of_message(message);
        if size > max_bytes {
            break;
        }
        // A result stays with its call, and pictures stay with their text.
        if !matches!(message, Message::Tool(_) | Message::Images(_)) {
            cut = index;
        }
    }
    cut
}

/// Renders `messages` in about `max_bytes` at most. The longest messages lose their middles. If
/// that is not enough, the oldest ones after the first are left out.
fn transcript(messages: &[Message], max_bytes: usize) -> String {
    let mut entries: Vec<_> = messages.iter().map(Message::to_string).collect();
    let excess = entries.len().saturating_sub((max_bytes / MIN_SHOWN_BYTES).max(2));
    if excess > 0 {
        entries.splice(1..=excess, [format!("[{excess} messages are left out.]")]);
    }
    let mut lengths: Vec<_> = entries.iter().map(String::len).collect();
    lengths.sort_unstable();
    let mut left = max_bytes;
    let mut share = usize::MAX;
    for (index, length) in lengths.iter().enumerate() {
        if *length > left / (lengths.len() - index) {
            share = left / (lengths.len() - index);
            break;
        }
        left -= length;
    }
    entries.iter().map(|entry| shortened(entry, share) + "\n").collect()
}

/// Cuts the middle out of `whole`, so that about `max_bytes` bytes are left.
fn shortened(whole: &str, max_bytes: usize) -> String {
    if whole.len() <= max_bytes {
        return whole.to_owned();
    }
    let head = text::head(whole, max_bytes / 2);
    let tail = &whole[whole.ceil_char_boundary(whole.len() - max_bytes / 2)..];
    format!("{head}[{} bytes cut]{tail}", whole.len() - head.len() - tail.len())
}

#[cfg(test)]
mod tests {
    use posse_core::Image;

    use super::*;

    #[test]
    fn no_cut_comes_between_a_text_and_its_pictures() {
        let reply = Message::Assistant(Arc::new(Reply::text("Yes.")));
        let pictures = Message::Images([Image::new("image/png", "AAAA")].into());
        let told = |text: &str| Message::User(text.into());
        let messages = [told("Go."), reply.clone(), told("Look."), pictures, reply];
        let size_from = |index: usize| size::of_messages(&messages[index..]);
        assert_eq!(first_kept_index(&messages, size_from(3)), 4);
        assert_eq!(first_kept_index(&messages, size_from(2)), 2);
    }
}
