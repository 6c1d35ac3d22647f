//! Turns inbox items into text, within the share of the context that one turn's results may fill.

use posse_core::{InboxItem, Notice, ToolOutput, tags};

use crate::size::BYTES_PER_TOKEN;

/// The bytes that results may still add before the next request.
pub(crate) struct ResultSpace(usize);

impl ResultSpace {
    /// Gives one turn's results a quarter of the context window.
    pub fn new(context_window: u64) -> Self {
        Self(usize::try_from(context_window / 4 * BYTES_PER_TOKEN).unwrap_or(usize::MAX))
    }

    /// Takes space for `items`, and returns the most bytes that the body of each result may have.
    /// Short answers stay whole, and the long ones share what is left equally.
    pub fn share<'a>(&mut self, items: impl Iterator<Item = &'a InboxItem>) -> usize {
        let mut lengths = Vec::new();
        for item in items {
            if let Notice::Result(result) = &item.notice {
                self.0 = self.0.saturating_sub(tags::agent_result(result, 0).len());
                lengths.push(result.body.len());
            } else if let Notice::Output(_, batch) = &item.notice {
                self.0 = self.0.saturating_sub(batch.to_string().len());
            }
        }
        lengths.sort_unstable();
        for (index, length) in lengths.iter().enumerate() {
            let equal_share = self.0 / (lengths.len() - index);
            if *length > equal_share {
                self.0 = 0;
                return equal_share;
            }
            self.0 -= length;
        }
        usize::MAX
    }
}

/// Puts the items that `output` delivers into its text, for a caller that has no conversation.
pub(crate) fn inline_deliveries(mut output: ToolOutput) -> ToolOutput {
    output.text = compose(&std::mem::take(&mut output.delivers), usize::MAX, output.text);
    output
}

/// Joins the text of `items` and then `rest`, with blank lines between them. The items from jobs
/// come after the other items.
pub(crate) fn compose(items: &[InboxItem], max_body: usize, rest: String) -> String {
    if items.is_empty() {
        return rest;
    }
    let (of_jobs, others): (Vec<_>, Vec<_>) =
        items.iter().partition(|item| item.notice.is_from_job());
    let words = others.into_iter().chain(of_jobs).filter_map(|item| match &item.notice {
        Notice::Message(text) => Some(text.to_string()),
        Notice::Result(result) => Some(tags::agent_result(result, max_body)),
        Notice::Output(job, batch) => Some(tags::monitor_output(job, batch)),
        Notice::JobEnded(job, ending) => Some(tags::job_ended(job, ending)),
        _ => None,
    });
    let mut paragraphs: Vec<_> = words.collect();
    if !rest.is_empty() {
        paragraphs.push(rest);
    }
    paragraphs.join("\n\n")
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use posse_core::{AgentId, AgentLabel, AgentResult, AgentSpec, InboxId, Outcome, Status};

    use super::*;

    fn result(length: usize) -> InboxItem {
        let label = AgentLabel::new(AgentId::new(1), &AgentSpec::new("n"));
        let result = AgentResult::new(label, &Outcome::new(Status::Completed, "§".repeat(length)));
        InboxItem { id: InboxId(1), notice: Notice::Result(Arc::new(result)) }
    }

    #[test]
    fn long_answers_share_what_short_ones_leave() {
        let items = [result(15_000), result(500), result(15_000)];
        let max_body = ResultSpace::new(32_000).share(items.iter());
        let text = compose(&items, max_body, String::new());
        assert!((23_500..=24_000).contains(&text.len()), "{}", text.len());
        assert_eq!(text.matches("more bytes").count(), 2);
    }

    #[test]
    fn with_no_room_every_status_still_arrives() {
        let items = [result(900), result(900)];
        let text = compose(&items, ResultSpace::new(0).share(items.iter()), String::new());
        assert_eq!((text.matches("status=\"completed\"").count(), text.contains('§')), (2, false));
    }
}
