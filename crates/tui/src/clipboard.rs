//! The clipboard of this machine, through whichever of the usual programs it has.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

/// A program waits for the owner of the clipboard, which may never answer.
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_OUTPUT_BYTES: u64 = 64 << 20;

const IMAGE_READERS: [&[&str]; 6] = [
    &["wl-paste", "--no-newline", "--type", "image/png"],
    &["xclip", "-selection", "clipboard", "-target", "image/png", "-out"],
    &["wl-paste", "--no-newline", "--type", "image/jpeg"],
    &["xclip", "-selection", "clipboard", "-target", "image/jpeg", "-out"],
    &["pngpaste", "-"],
    &["osascript", "-e", "the clipboard as «class PNGf»"],
];

const TEXT_WRITERS: [&[&str]; 4] = [
    &["pbcopy"],
    &["wl-copy"],
    &["xclip", "-selection", "clipboard", "-in"],
    &["xsel", "--clipboard", "--input"],
];
/// By default tmux ignores a program's OSC 52, but sends its own to the terminal for this.
const TMUX_WRITER: &[&str] = &["tmux", "load-buffer", "-w", "-"];

pub(crate) struct Image {
    bytes: Vec<u8>,
    extension: &'static str,
}

/// Why there is no image to paste.
pub(crate) enum NoImage {
    NoProgram,
    NotInClipboard,
    TooLarge,
    /// The program with this name did not answer in time.
    NoAnswer(&'static str),
}

impl std::fmt::Display for NoImage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::NoProgram => {
                "cannot read the clipboard: install wl-clipboard or xclip, or paste the image's path"
            }
            Self::NotInClipboard => "the clipboard holds no image; copy one, or paste its path",
            Self::TooLarge => "the image in the clipboard is too large; copy a smaller one",
            Self::NoAnswer(program) => {
                let seconds = TIMEOUT.as_secs();
                return write!(f, "{program} did not answer within {seconds} s; paste the image's path");
            }
        })
    }
}

pub(crate) async fn read_image() -> Result<Image, NoImage> {
    let mut cause = NoImage::NoProgram;
    for words in IMAGE_READERS {
        match tokio::time::timeout(TIMEOUT, output_of(words)).await {
            Ok(Err(error)) if error.kind() == io::ErrorKind::NotFound => continue,
            Ok(Ok(output)) if output.len() as u64 == MAX_OUTPUT_BYTES => {
                return Err(NoImage::TooLarge);
            }
            Ok(Ok(output)) => {
                if let Some(image) = image_in(output) {
                    return Ok(image);
                }
            }
            Ok(Err(_)) => {}
            // The other programs would wait for the same owner of the clipboard.
            Err(_) => return Err(NoImage::NoAnswer(words[0])),
        }
        cause = NoImage::NotInClipboard;
    }
    Err(cause)
}

/// The bytes decide, because xclip gives the clipboard's text when it is asked for an image.
fn image_in(output: Vec<u8>) -> Option<Image> {
    let bytes = match output.strip_prefix("«data PNGf".as_bytes()) {
        // AppleScript prints the bytes in hexadecimal.
        Some(digits) => digits
            .chunks(2)
            .map_while(|pair| u8::from_str_radix(std::str::from_utf8(pair).ok()?, 16).ok())
            .collect(),
        None => output,
    };
    let extension = match bytes[..] {
        [0x89, b'P', b'N', b'G', ..] => "png",
        [0xff, 0xd8, 0xff, ..] => "jpg",
        _ => return None,
    };
    Some(Image { bytes, extension })
}

/// Gives `text` to the first program that takes it, and says whether one did.
pub(crate) async fn write_text(text: &str) -> bool {
    let in_tmux = std::env::var_os("TMUX").map(|_| TMUX_WRITER);
    for words in TEXT_WRITERS.into_iter().chain(in_tmux) {
        if let Ok(Ok(true)) = tokio::time::timeout(TIMEOUT, feed(words, text)).await {
            return true;
        }
    }
    false
}

/// The code that asks the terminal itself to copy `text`, which also works over SSH.
pub(crate) fn osc_52(text: &str) -> String {
    format!("\x1b]52;c;{}\x1b\\", base64::engine::general_purpose::STANDARD.encode(text))
}

#[expect(
    clippy::disallowed_methods,
    reason = "the program that holds a copied text must outlive posse"
)]
fn command(words: &[&str]) -> Command {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).kill_on_drop(true);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

async fn output_of(words: &[&str]) -> io::Result<Vec<u8>> {
    let mut child = command(words).stdout(Stdio::piped()).spawn()?;
    let mut output = Vec::new();
    if let Some(stdout) = child.stdout.take() {
        stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut output).await?;
    }
    child.wait().await?;
    Ok(output)
}

async fn feed(words: &[&str], text: &str) -> io::Result<bool> {
    // Its own group keeps it alive when the terminal is closed.
    let mut child = command(words).stdin(Stdio::piped()).process_group(0).spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        stdin.write_all(text.as_bytes()).await?;
    }
    Ok(child.wait().await?.success())
}

/// The files of the images that were pasted. Dropping this removes them.
#[derive(Default)]
pub(crate) struct PastedImages {
    folder: Option<TempDir>,
    count: usize,
}

impl PastedImages {
    pub fn save(&mut self, image: &Image) -> io::Result<PathBuf> {
        let folder = match self.folder.take() {
            Some(folder) => folder,
            None => tempfile::Builder::new()
                .prefix(&posse_core::text::temporary_prefix())
                .permissions(std::fs::Permissions::from_mode(0o700))
                .tempdir()?,
        };
        self.count += 1;
        let name = format!("image-{}.{}", self.count, image.extension);
        let path = self.folder.insert(folder).path().join(name);
        std::fs::File::create_new(&path)?.write_all(&image.bytes)?;
        Ok(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn applescripts_digits_are_an_image_and_text_is_not() {
        let image = image_in("«data PNGf89504E470D»\n".into()).unwrap();
        assert_eq!((&image.bytes[..], image.extension), (&b"\x89PNG\r"[..], "png"));
        assert!(image_in("PNG".into()).is_none());
    }
}
