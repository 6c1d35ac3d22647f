//! Turns the blocks of an editor's prompt into a message for the main agent.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use posse_core::{Image, tags, text};
use posse_protocol::{Attachment, ClientMessage, Reader};
use url::Url;

use crate::acp;
use crate::session::error_of;
use crate::view::View;
use crate::wire::with_cause;

pub(crate) const COMPACT: &str = "compact";

pub(crate) fn is_compact(blocks: &[acp::ContentBlock]) -> bool {
    matches!(blocks, [acp::ContentBlock::Text(block)] if block.text.trim().strip_prefix('/') == Some(COMPACT))
}

/// A link or a resource leaves its name where the user put it, and its content follows the text.
pub(crate) async fn message_of(
    view: &View,
    blocks: Vec<acp::ContentBlock>,
) -> Result<ClientMessage, acp::Error> {
    let mut written = String::new();
    let mut attachments = Vec::new();
    for block in blocks {
        match block {
            acp::ContentBlock::Text(block) => written += &block.text,
            acp::ContentBlock::Image(block) => attachments.push(picture(block.data).await?),
            acp::ContentBlock::ResourceLink(link) => {
                add_name(&mut written, &name_of(view, &link.uri));
                attachments.extend(linked_file(view, &link.uri).await);
            }
            acp::ContentBlock::Resource(embedded) => match embedded.resource {
                acp::EmbeddedResourceResource::TextResourceContents(resource) => {
                    let name = name_of(view, &resource.uri);
                    add_name(&mut written, &name);
                    let text = tags::attached_file(&name, &resource.text);
                    attachments.push(Attachment { text, images: Vec::new() });
                }
                acp::EmbeddedResourceResource::BlobResourceContents(resource) => {
                    add_name(&mut written, &name_of(view, &resource.uri));
                    attachments.push(picture(resource.blob).await?);
                }
                _ => return Err(invalid("posse cannot read that kind of resource")),
            },
            _ => return Err(invalid("a prompt can have only text, images, links and resources")),
        }
    }
    let mut message = expanded(view, written.trim().to_owned()).await?;
    attachments.into_iter().for_each(|attachment| message.attach(attachment));
    if !message.images.is_empty() {
        require_vision(view)?;
        if message.text.is_empty() {
            "Look at this image.".clone_into(&mut message.text);
        }
    }
    if message.text.trim().is_empty() {
        return Err(invalid("the prompt is empty"));
    }
    Ok(message)
}

fn invalid(cause: impl ToString) -> acp::Error {
    with_cause(acp::Error::invalid_params(), cause)
}

fn add_name(written: &mut String, name: &str) {
    if !written.is_empty() && !written.ends_with(char::is_whitespace) {
        written.push(' ');
    }
    *written += &tags::escape_body(name);
    written.push(' ');
}

/// A file's path from the workspace, with any range of lines. Any other address stays as it is.
fn name_of(view: &View, uri: &str) -> String {
    let file = Url::parse(uri).ok().and_then(|url| Some((url.to_file_path().ok()?, url)));
    let Some((path, url)) = file.filter(|(_, url)| url.scheme() == "file") else {
        return text::one_line(uri, 2000);
    };
    let lines = url.fragment().map(|lines| format!("#{lines}")).unwrap_or_default();
    format!("{}{lines}", path.strip_prefix(&view.folder).unwrap_or(&path).display())
}

/// Reads the file under the rules of `read`. One that cannot be read is still named in the text.
async fn linked_file(view: &View, uri: &str) -> Option<Attachment> {
    let url = Url::parse(uri).ok().filter(|url| url.scheme() == "file")?;
    let path = url.to_file_path().ok()?;
    let path = path.strip_prefix(&view.folder).unwrap_or(&path);
    match view.client.attach(path.to_string_lossy().into_owned()).await {
        Ok(attachment) => attachment,
        Err(error) => {
            view.warn(&error.to_string()).await;
            None
        }
    }
}

async fn picture(base64: String) -> Result<Attachment, acp::Error> {
    let fit =
        move || -> Option<Image> { posse_tools::fit_image(&STANDARD.decode(base64).ok()?).ok() };
    let image = tokio::task::spawn_blocking(fit).await.ok().flatten();
    let image =
        image.ok_or_else(|| invalid("binary content must be a PNG, JPEG, GIF or WebP image"))?;
    Ok(Attachment { text: String::new(), images: vec![image] })
}

fn require_vision(view: &View) -> Result<(), acp::Error> {
    let setup = view.setup.borrow();
    if view.models.iter().any(|model| model.id == setup.model && !model.takes_images) {
        return Err(invalid(format!("{} takes no images. Choose another model", setup.model)));
    }
    Ok(())
}

/// Fills in the command that `written` names. Any other text is sent as it is.
async fn expanded(view: &View, written: String) -> Result<ClientMessage, acp::Error> {
    if !written.starts_with('/') {
        return Ok(ClientMessage::new(written));
    }
    let expansion =
        view.client.expand(written.clone(), Reader::MainAgent).await.map_err(error_of)?;
    let Some(expansion) = expansion else { return Ok(ClientMessage::new(written)) };
    let mut message = ClientMessage::new(expansion.text);
    for outcome in view.client.attach_mentioned(&expansion.mentions, &mut message).await {
        if let Err(error) = outcome {
            view.warn(&error.to_string()).await;
        }
    }
    Ok(message)
}
