//! Reads frontmatter that is not valid YAML. Only a known key at column 0 starts a field.

use super::{Fields, Keys, Node, key, yaml};

/// The keys of other programs. Without this list they would be read as part of a description.
const FOREIGN: &[&str] =
    &["color", "mode", "temperature", "hooks", "skills", "license", "metadata"];

pub(super) fn is_prose(name: &str) -> bool {
    matches!(key(name).as_str(), "description" | "displayname")
}

pub(super) fn read(text: &str, keys: &Keys) -> Result<Fields, String> {
    if first_key_among(text.lines(), &[yaml::MERGE]).is_some() {
        return Err("its `<<:` cannot be read. Write out the keys that it stands for".to_owned());
    }
    let usage = yaml::LimitUsage::default();
    let mut raw: Vec<(&str, String)> = Vec::new();
    for line in text.lines() {
        let in_prose = raw.last().is_some_and(|(name, _)| is_prose(name));
        let starts_field = |name: &str| {
            let known = keys.known.iter().chain(FOREIGN).any(|known| *known == key(name));
            // Outside prose, an unknown key starts a field too, so that it does not become part of
            // a list of tools.
            name.starts_with(|c: char| c.is_alphabetic() || c == '"') && (known || !in_prose)
        };
        if let Some((name, value)) = line.split_once(':')
            && starts_field(name)
        {
            raw.push((name.trim(), format!(" {value}")));
        } else if let Some((_, value)) = raw.last_mut() {
            value.push('\n');
            value.push_str(line);
        }
    }
    let is_read = |restricting: &&str| raw.iter().any(|(name, _)| key(name) == *restricting);
    let unread: Vec<_> =
        keys.restricting.iter().copied().filter(|restricting| !is_read(restricting)).collect();
    if let Some(key) = first_key_among(text.lines(), &unread) {
        return Err(format!("it is not valid YAML, and `{key}:` is not at the start of its line"));
    }
    raw.into_iter()
        .map(|(name, value)| Ok((name.to_owned(), node(name, &value, &usage)?)))
        .collect()
}

/// Parses one field's value, which may be valid YAML though the whole frontmatter is not.
fn node(name: &str, value: &str, usage: &yaml::LimitUsage) -> Result<Node, String> {
    let is_plain = !value.trim_start().starts_with(['"', '\'', '|', '>']);
    if is_prose(name) && is_plain {
        return Ok(Node::Text(value.trim().to_owned()));
    }
    // Tabs and a bare `*` are the usual faults.
    let fixed = value.replace('\t', "  ").replace(" *:", " \"*\":");
    Ok(match yaml::parse(&format!("value:{fixed}"), usage)? {
        Some(Node::Map(mut fields)) if fields.len() == 1 => fields.remove(0).1,
        _ => Node::Text(value.trim().trim_matches(['"', '\'']).to_owned()),
    })
}

/// The first of `wanted` that one of `lines` has as its key, however that is indented.
pub(super) fn first_key_among<'a>(
    mut lines: impl Iterator<Item = &'a str>,
    wanted: &[&str],
) -> Option<&'a str> {
    lines.find_map(|line| {
        let (name, _) = line.split_once(':')?;
        wanted.contains(&key(name).as_str()).then_some(name.trim())
    })
}

/// The whole value of the field `name`, if YAML read only its `start` and took a `#word` for a
/// comment.
pub(super) fn value_with_hashes(text: &str, name: &str, start: &str) -> Option<String> {
    let line = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    let line = line.split(" # ").next()?.trim();
    line.strip_prefix(start)?.trim_start().starts_with('#').then(|| line.to_owned())
}
