//! Turns the prompt of `exec` and the task of `map` into what an agent is sent.

use posse_protocol::{Client, ClientMessage, Error, Reader};

use crate::output::warn;

/// Fills in the command that `prompt` names. Any other prompt is sent as it is.
pub async fn expand(
    client: &Client,
    prompt: String,
    reader: Reader,
) -> Result<ClientMessage, Error> {
    if !prompt.starts_with('/') {
        return Ok(ClientMessage::new(prompt));
    }
    let Some(expansion) = client.expand(prompt.clone(), reader).await? else {
        return Ok(ClientMessage::new(prompt));
    };
    let mut message = ClientMessage::new(expansion.text);
    for outcome in client.attach_mentioned(&expansion.mentions, &mut message).await {
        if let Err(error) = outcome {
            warn(&error.to_string());
        }
    }
    Ok(message)
}

/// The message of an `exec`, which has none if it only goes on with a task.
pub async fn of_exec(
    client: &Client,
    prompt: Option<String>,
    images: &[String],
) -> Result<Option<ClientMessage>, Error> {
    let Some(prompt) = prompt else { return Ok(None) };
    let mut message = expand(client, prompt, Reader::MainAgent).await?;
    for path in images {
        match client.attach(path.clone()).await? {
            Some(attachment) if !attachment.images.is_empty() => message.attach(attachment),
            _ => {
                return Err(Error::Failed(format!("{path} is not a PNG, JPEG, GIF or WebP image")));
            }
        }
    }
    Ok(Some(message))
}
