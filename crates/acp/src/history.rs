//! Sends a loaded session's conversation to the editor.

use posse_core::{CallStatus, Message, tags};
use posse_protocol::Error;

use crate::acp::{self, SessionUpdate};
use crate::calls;
use crate::view::{View, chunk};

/// An editor is sent at most this many of the latest messages.
const MAX_MESSAGES: usize = 2000;

/// `until` is the last entry of the journal to tell of. The session's updates have the later ones.
pub(crate) async fn replay(view: &View, until: u64) -> Result<(), Error> {
    let messages = view.client.history(until, MAX_MESSAGES).await?;
    if messages.len() == MAX_MESSAGES {
        view.warn(&format!(
            "Earlier messages are left out. `posse sessions show {} main` has all.",
            view.id
        ))
        .await;
    }
    for (position, message) in messages.iter().enumerate() {
        for update in updates_of(view, message, &messages[position + 1..]) {
            view.send(update).await;
        }
    }
    Ok(())
}

fn updates_of(view: &View, message: &Message, later: &[Message]) -> Vec<SessionUpdate> {
    let mut updates = Vec::new();
    match message {
        Message::User(text) => {
            let written = tags::without_own_tags(text);
            if !written.is_empty() {
                updates.push(SessionUpdate::UserMessageChunk(chunk(
                    posse_config::commands::as_typed(&written),
                )));
            }
        }
        Message::Images(images) => updates.extend(images.iter().map(|image| {
            let image = acp::ImageContent::new(&*image.base64, &image.media_type);
            SessionUpdate::UserMessageChunk(acp::ContentChunk::new(acp::ContentBlock::Image(image)))
        })),
        Message::Assistant(reply) => {
            if !reply.text.trim().is_empty() {
                updates
                    .push(SessionUpdate::AgentMessageChunk(chunk(&format!("{}\n\n", reply.text))));
            }
            for (position, call) in reply.calls.iter().enumerate() {
                let shown =
                    calls::begun(view, call.id.clone(), &call.name, &call.arguments.to_value());
                // The results of a reply follow it directly, in order.
                let (has_failed, output) = match later.get(position) {
                    Some(Message::Tool(result)) => {
                        (result.status != CallStatus::Ok, &*result.output)
                    }
                    _ => {
                        view.interrupted_calls.borrow_mut().insert(call.id.clone());
                        (true, "The call was interrupted.")
                    }
                };
                let shown =
                    shown.status(calls::status(has_failed)).content(vec![calls::verbatim(output)]);
                updates.push(SessionUpdate::ToolCall(shown));
            }
        }
        _ => {}
    }
    updates
}
