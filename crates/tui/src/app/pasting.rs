//! Puts pasted text and images into the draft.

use super::App;
use crate::clipboard::{self, Image};
use crate::mentions;
use crate::ui::UiMessage;

impl App {
    pub(super) fn paste(&mut self, text: &str) {
        self.completion.close();
        // This is what a terminal pastes when the clipboard holds only an image.
        if text.is_empty() {
            return self.paste_image();
        }
        // A shell command needs the path itself, and so does a mention that the user has begun.
        let wants_path =
            self.editor.draft().starts_with('!') || self.editor.word().starts_with('@');
        let context = &self.command_context;
        match mentions::of_dropped_images(text, &context.workspace, context.home.user_dir()) {
            Some(mentions) if !wants_path => self.insert_mention(&mentions),
            _ => self.editor.paste(text),
        }
    }

    pub(super) fn paste_image(&mut self) {
        let ui = self.command_context.ui.clone();
        self.tasks.spawn(async move {
            match clipboard::read_image().await {
                Ok(image) => ui.send(UiMessage::ImagePasted(image)),
                Err(cause) => ui.error(cause),
            }
        });
    }

    pub(super) fn mention_image(&mut self, image: &Image) {
        match self.pasted_images.save(image) {
            Ok(path) => self.insert_mention(&mentions::mention(&path.to_string_lossy())),
            Err(error) => self.command_context.ui.error(format!("cannot save the image: {error}")),
        }
    }

    fn insert_mention(&mut self, mention: &str) {
        let gap = if self.editor.word().is_empty() { "" } else { " " };
        self.editor.paste(&format!("{gap}{mention} "));
        self.completion.close();
    }
}
