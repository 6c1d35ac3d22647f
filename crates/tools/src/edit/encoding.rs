//! Editing a file in the form in which `read` shows it.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE};

/// A file's content, as bytes that a model's UTF-8 can be matched against. Only UTF-16 has to be
/// converted for that. Other files stay the bytes that they are, valid or not.
pub(crate) struct Text<'a> {
    bytes: Cow<'a, [u8]>,
    encoding: &'static Encoding,
}

impl<'a> Text<'a> {
    /// Decodes `content`, or returns `None` if it could not be written back unchanged. A BOM stays
    /// part of the text.
    pub(crate) fn decode(content: &'a [u8]) -> Option<Self> {
        let encoding = Encoding::for_bom(content).map_or(UTF_8, |(encoding, _)| encoding);
        if encoding == UTF_8 {
            return Some(Self { bytes: content.into(), encoding });
        }
        let text = encoding.decode_without_bom_handling_and_without_replacement(content)?;
        Some(Self { bytes: text.into_owned().into_bytes().into(), encoding })
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// `edited` in the encoding that this text came in.
    pub(crate) fn encode(&self, edited: Vec<u8>) -> Vec<u8> {
        if self.encoding == UTF_8 {
            return edited;
        }
        // encoding_rs reads UTF-16, but does not write it.
        let bytes = if self.encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
        String::from_utf8_lossy(&edited).encode_utf16().flat_map(bytes).collect()
    }
}
