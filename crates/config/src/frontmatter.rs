//! Reads the fields at the top of a Markdown file, and tolerates the mistakes that people make.

mod lines;
mod yaml;

use std::path::Path;

use crate::{Home, file};

const MAX_FILE: usize = 1 << 20;
pub(crate) const MAX_FRONTMATTER: usize = 64 << 10;

/// A value. Numbers and booleans are text, and a map keeps its order and its repeats.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Node {
    Text(String),
    List(Vec<Node>),
    Map(Fields),
}

pub(crate) type Fields = Vec<(String, Node)>;

/// The keys that a kind of file has, as [`key`] spells them.
pub(crate) struct Keys {
    pub known: &'static [&'static str],
    /// The keys that restrict an agent. A file in which one of them would be overlooked is refused.
    pub restricting: &'static [&'static str],
}

pub(crate) struct Document {
    /// `None` if the file has no frontmatter.
    pub fields: Option<Fields>,
    pub body: String,
    /// Whether some of the file's bytes were not UTF-8.
    pub has_invalid_utf8: bool,
}

/// Normalises a key: `max_turns`, `maxTurns` and `Max-Turns` all become `maxturns`.
pub(crate) fn key(written: &str) -> String {
    written.trim().trim_matches(['"', '\'']).to_lowercase().replace(['_', '-'], "")
}

/// Reads the file at `path`, or says why it cannot be used.
pub(crate) fn read(path: &Path, keys: &Keys, home: Option<&Home>) -> Result<Document, String> {
    if path.is_symlink() && home.is_some_and(|home| home.is_secret(path)) {
        return Err("it is a link to keys or sessions".to_owned());
    }
    let text =
        file::read(path, MAX_FILE).map_err(|error| error.to_string())?.ok_or("it is gone")?;
    if text.is_truncated {
        return Err("it is larger than 1 MiB".to_owned());
    }
    Ok(Document { has_invalid_utf8: text.has_invalid_utf8, ..parse(&text.content, keys)? })
}

pub(crate) fn parse(text: &str, keys: &Keys) -> Result<Document, String> {
    if text.contains('\0') {
        return Err("it is not text. Save it as UTF-8".to_owned());
    }
    let text = text.replace('\r', "\n");
    let text = text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let is_fence =
        |line: &str| line.starts_with("---") && line.trim_end().bytes().all(|b| b == b'-');
    let document =
        |fields, body: &str| Document { fields, body: body.trim().into(), has_invalid_utf8: false };

    let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
    if !is_fence(first) {
        let top = text.lines().take(40);
        if top.clone().any(|line| line.starts_with("---"))
            && let Some(key) = lines::first_key_among(top, keys.restricting)
        {
            return Err(format!("it has `{key}:`, but does not begin with a line of `---`"));
        }
        return Ok(document(None, text));
    }
    let mut length = 0;
    for line in rest.split_inclusive('\n') {
        if length > MAX_FRONTMATTER {
            return Err("its frontmatter is larger than 64 KiB".to_owned());
        }
        if is_fence(line) {
            return Ok(document(
                Some(fields(&rest[..length], keys)?),
                &rest[length + line.len()..],
            ));
        }
        length += line.len();
    }
    Err("its frontmatter never ends. Close it with a line of `---`".to_owned())
}

/// Parses frontmatter as YAML, or line by line if it is not a YAML map.
fn fields(text: &str, keys: &Keys) -> Result<Fields, String> {
    let Some(Node::Map(mut fields)) = yaml::parse(text, &Default::default())? else {
        return lines::read(text, keys);
    };
    for (name, node) in &mut fields {
        // To YAML, the `#12` of `fixes bug #12` is a comment.
        if let Node::Text(start) = node
            && lines::is_prose(name)
            && let Some(whole) = lines::value_with_hashes(text, name, start)
        {
            *start = whole;
        }
    }
    Ok(fields)
}

impl Document {
    /// The value of the key that [`key`] spells as `name`.
    pub fn field(&self, name: &str) -> Option<&Node> {
        let mut fields = self.fields.iter().flatten();
        fields.find(|(written, _)| key(written) == name).map(|(_, node)| node)
    }

    /// That value as text, unless it is empty.
    pub fn prose(&self, name: &str) -> Option<String> {
        self.field(name).map(Node::prose).filter(|text| !text.is_empty())
    }
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text.trim()) } else { None }
    }

    /// The value as JSON, in which numbers and booleans stay text.
    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Text(text) => text.as_str().into(),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Map(fields) => fields.iter().map(|(name, node)| (name, node.to_json())).collect(),
        }
    }

    /// The whole value as text. YAML may take prose such as `[beta] Does: this` for a list or a
    /// map.
    pub fn prose(&self) -> String {
        match self {
            Self::Text(text) => text.trim().to_owned(),
            Self::List(items) => items.iter().map(Self::prose).collect::<Vec<_>>().join(", "),
            Self::Map(fields) => {
                let pairs = fields.iter().map(|(name, node)| format!("{name}: {}", node.prose()));
                pairs.collect::<Vec<_>>().join(" ")
            }
        }
    }
}
