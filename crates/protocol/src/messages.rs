//! What the user sends to the main agent.

use posse_core::Image;
use serde::{Deserialize, Serialize};

/// A message of the user's.
#[derive(Serialize, Deserialize)]
pub struct ClientMessage {
    /// The words, and the text of any attachments.
    pub text: String,
    /// The pictures that come with them.
    pub images: Vec<Image>,
    /// Whether it waits to be the next task. Otherwise it steers a task that is under way.
    pub is_queued: bool,
}

impl ClientMessage {
    /// A message of only `text`, which steers a task that is under way.
    pub fn new(text: String) -> Self {
        Self { text, images: Vec::new(), is_queued: false }
    }

    /// Adds a file that the session has read.
    pub fn attach(&mut self, attachment: Attachment) {
        self.text += &attachment.text;
        self.images.extend(attachment.images);
    }
}

/// A file as a model is shown it.
#[derive(Serialize, Deserialize)]
pub struct Attachment {
    /// The file's text in its tag, or a line about the picture.
    pub text: String,
    /// The picture, if the file is one.
    pub images: Vec<Image>,
}
