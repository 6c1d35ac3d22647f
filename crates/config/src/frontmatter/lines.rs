//! Reading frontmatter that is not valid YAML. Only a known key at column 0 starts a field.

use super::{Fields, Keys, Node, key, yaml};

/// Other programs' keys, which would else be taken for more of a description.
const FOREIGN: &[&str] =
    &["color", "mode", "temperature", "hooks", "skills", "license", "metadata"];

pub(super) fn is_prose(name: &str) -> bool {
    matches!(key(name).as_str(), "description" | "displayname")
}

pub(super) fn read(text: &str, keys: &Keys) -> Result<Fields, String> {
    if first_of(text.lines(), &[yaml::MERGE]).is_some() {
        return Err("its `<<:` cannot be read. Write out the keys that it stands for".to_owned());
    }
    let bounds = yaml::Bounds::default();
    let mut raw: Vec<(&str, String)> = Vec::new();
    for line in text.lines() {
        let in_prose = raw.last().is_some_and(|(name, _)| is_prose(name));
        let starts_field = |name: &str| {
            let known = keys.known.iter().chain(FOREIGN).any(|known| *known == key(name));
            // Outside prose, an unknown key must not run on into a list of tools.
            name.starts_with(|c: char| c.is_alphabetic() || c == '"') && (known || !in_prose)
        };
        match (line.split_once(':').filter(|(name, _)| starts_field(name)), raw.last_mut()) {
            (Some((name, value)), _) => raw.push((name.trim(), format!(" {value}"))),
            (None, Some((_, value))) => value.extend(["\n", line]),
            (None, None) => {}
        }
    }
    let is_read = |vital: &&str| raw.iter().any(|(name, _)| key(name) == *vital);
    let unread: Vec<_> = keys.vital.iter().copied().filter(|vital| !is_read(vital)).collect();
    if let Some(key) = first_of(text.lines(), &unread) {
        return Err(format!("it is not valid YAML, and `{key}:` is not at the start of its line"));
    }
    raw.into_iter()
        .map(|(name, value)| Ok((name.to_owned(), node(name, &value, &bounds)?)))
        .collect()
}

/// One field may well be valid YAML, though the whole is not.
fn node(name: &str, value: &str, bounds: &yaml::Bounds) -> Result<Node, String> {
    let is_plain = !value.trim_start().starts_with(['"', '\'', '|', '>']);
    if is_prose(name) && is_plain {
        return Ok(Node::Text(value.trim().to_owned()));
    }
    // Tabs and a bare `*` are the usual faults.
    let mended = value.replace('\t', "  ").replace(" *:", " \"*\":");
    Ok(match yaml::parse(&format!("value:{mended}"), bounds)? {
        Some(Node::Map(mut fields)) if fields.len() == 1 => fields.remove(0).1,
        _ => Node::Text(value.trim().trim_matches(['"', '\'']).to_owned()),
    })
}

/// The first of `wanted` that one of `lines` has as its key, however that is indented.
pub(super) fn first_of<'a>(
    mut lines: impl Iterator<Item = &'a str>,
    wanted: &[&str],
) -> Option<&'a str> {
    lines.find_map(|line| {
        let (name, _) = line.split_once(':')?;
        wanted.contains(&key(name).as_str()).then_some(name.trim())
    })
}

/// The line of the field `name`, if YAML read only its `start` and left out a `#word`.
pub(super) fn with_hashes(text: &str, name: &str, start: &str) -> Option<String> {
    let line = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    let line = line.split(" # ").next()?.trim();
    line.strip_prefix(start)?.trim_start().starts_with('#').then(|| line.to_owned())
}
