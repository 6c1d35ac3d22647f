//! Makes the bytes of a download into text: decompresses them, and finds their type and charset.

use std::io::Read;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use flate2::read::MultiGzDecoder;
use posse_core::text;
use posse_process::FROM_OUTSIDE_HEADER;

use super::document::Document;
use super::download::{Download, MAX_BYTES};
use super::markdown;

/// How many leading bytes are searched for a charset, and for the signs of a binary file.
const START_BYTES: usize = 2048;
/// The starts of the media types that are never text.
const BINARY_TYPES: [&str; 5] = ["image/", "audio/", "video/", "font/", "application/pdf"];

/// The error follows the page's address in a sentence.
pub(super) fn read(download: Download) -> Result<Document, String> {
    let Download { url, headers, mut body, .. } = download;
    let header = |name: &str| {
        let value = headers.get(name).and_then(|value| value.to_str().ok());
        value.unwrap_or_default().trim().to_ascii_lowercase()
    };
    let mut is_cut = body.len() > MAX_BYTES;
    match header("content-encoding").as_str() {
        "" | "identity" => {}
        "gzip" | "x-gzip" => {
            let mut plain = Vec::new();
            let mut decoder = MultiGzDecoder::new(&body[..]).take(MAX_BYTES as u64 + 1);
            if decoder.read_to_end(&mut plain).is_err() && !is_cut {
                return Err("sent gzip data that is damaged".to_owned());
            }
            is_cut |= plain.len() > MAX_BYTES;
            body = plain;
        }
        other => return Err(format!("is compressed with `{other}`, which posse cannot read")),
    }
    body.truncate(MAX_BYTES);

    let content_type = header("content-type");
    let media_type = content_type.split(';').next().unwrap_or_default().trim();
    let start = String::from_utf8_lossy(&body[..body.len().min(START_BYTES)]).to_ascii_lowercase();
    let is_html = match media_type {
        "" => ["<!doctype html", "<html"].iter().any(|tag| start.trim_start().starts_with(tag)),
        other => matches!(other, "text/html" | "application/xhtml+xml"),
    };
    // A page that can name its charset in ASCII is not UTF-16, whatever it says.
    let in_page = || charset_in(&start).filter(|_| is_html).map(Encoding::output_encoding);
    let encoding = charset_in(&content_type).or_else(in_page).unwrap_or_else(|| guess(&body));
    let (decoded, ..) = encoding.decode(&body);
    if is_binary(media_type, &decoded) {
        let kind = if media_type.is_empty() { "of no stated type" } else { media_type };
        return Err(format!(
            "is a binary file ({}), and `fetch` reads only text. To use it, download it with a command",
            text::one_line(kind, 80)
        ));
    }

    let mut heading = url.to_string();
    let text = if is_html {
        let page = markdown::convert(&decoded, &url)?;
        if !page.title.is_empty() {
            heading = format!("{} {heading}", page.title);
        }
        page.markdown
    } else {
        decoded.into_owned()
    };
    if headers.contains_key(FROM_OUTSIDE_HEADER) {
        heading.push_str("\n[This is the user's own localhost: you run no server on that port.]");
    }
    if is_cut {
        heading += &format!("\n[Only the first {} MiB were read.]", MAX_BYTES >> 20);
    }
    if text.trim().is_empty() {
        let hint = if is_html { " It may need JavaScript, which only a browser runs." } else { "" };
        heading += &format!("\n[The page has no text.{hint}]");
    }
    Ok(Document::new(format!("Page: {heading}"), text))
}

/// The charset that a `Content-Type` header or a `<meta>` tag names. `text` is in lower case.
fn charset_in(text: &str) -> Option<&'static Encoding> {
    let (_, rest) = text.split_once("charset=")?;
    let label =
        rest.trim_start_matches(['"', '\'']).split(['"', '\'', ';', ' ', '/', '>']).next()?;
    Encoding::for_label_no_replacement(label.as_bytes())
}

/// Text with no stated charset is UTF-8 if it can be. Its last character may be cut off.
fn guess(bytes: &[u8]) -> &'static Encoding {
    match std::str::from_utf8(bytes) {
        Err(error) if error.error_len().is_some() => WINDOWS_1252,
        _ => UTF_8,
    }
}

/// Servers send source files as `application/octet-stream` too, so the content decides for most
/// types.
fn is_binary(media_type: &str, decoded: &str) -> bool {
    let is_binary_type = BINARY_TYPES.iter().any(|start| media_type.starts_with(start));
    (is_binary_type && !media_type.ends_with("+xml"))
        || decoded.starts_with("%PDF-")
        || text::head(decoded, START_BYTES).contains('\0')
}
