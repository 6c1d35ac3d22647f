//! The value of an `apiKey` or a header: a variable's name, `!command`, or the text itself.

use crate::CatalogError;
use crate::host::Host;

pub(crate) struct Secret {
    source: Source,
    /// The variables that went into it, with their values.
    pub variables: Vec<(String, String)>,
}

enum Source {
    Text(String),
    Saved(String),
    Command(String),
}

/// The name of a variable that is needed and has no value.
pub(crate) struct Unset(String);

impl Unset {
    pub fn error(self, model: &str) -> CatalogError {
        CatalogError::MissingVariable { model: model.to_owned(), variable: self.0 }
    }
}

impl Secret {
    pub fn saved(key: &str) -> Self {
        Self { source: Source::Saved(key.trim().to_owned()), variables: Vec::new() }
    }

    pub fn variable(name: &str, host: &Host) -> Result<Self, Unset> {
        let value = host.variable(name).ok_or_else(|| Unset(name.to_owned()))?;
        Ok(Self { source: Source::Text(value.clone()), variables: vec![(name.to_owned(), value)] })
    }

    pub fn parse(text: &str, host: &Host) -> Result<Self, Unset> {
        if let Some(command) = text.strip_prefix('!') {
            return Ok(Self { source: Source::Command(command.to_owned()), variables: Vec::new() });
        }
        // Without an underscore, an unset name is a stand-in for a key, such as vLLM's `EMPTY`.
        let is_name = !text.is_empty() && leading_name(text) == text;
        if is_name && (host.variable(text).is_some() || is_capitals(text) && text.contains('_')) {
            return Self::variable(text, host);
        }
        Self::expand(text, host)
    }

    /// Replaces `$NAME` and `${NAME}`. `$$` and `$!` stand for their second character.
    fn expand(mut text: &str, host: &Host) -> Result<Self, Unset> {
        let (mut value, mut variables) = (String::new(), Vec::new());
        while let Some((before, after)) = text.split_once('$') {
            value.push_str(before);
            let braced = after.strip_prefix('{').and_then(|inner| inner.split_once('}'));
            let (name, rest) = braced.unwrap_or_else(|| after.split_at(leading_name(after).len()));
            let valid = !name.is_empty() && leading_name(name) == name;
            match valid.then(|| host.variable(name)) {
                Some(Some(found)) => {
                    value.push_str(&found);
                    variables.push((name.to_owned(), found));
                    text = rest;
                }
                Some(None) if braced.is_some() || is_capitals(name) => {
                    return Err(Unset(name.to_owned()));
                }
                _ => {
                    value.push(if after.starts_with('!') { '!' } else { '$' });
                    text = after.strip_prefix(['$', '!']).unwrap_or(after);
                }
            }
        }
        Ok(Self { source: Source::Text(value + text), variables })
    }

    pub async fn value(&self, host: &Host) -> Result<String, String> {
        match &self.source {
            Source::Text(value) | Source::Saved(value) => Ok(value.clone()),
            Source::Command(command) => host.output(command).await,
        }
    }

    /// After a refusal: a command may have printed a token that has since expired.
    pub async fn forget(&self, host: &Host) {
        if let Source::Command(command) = &self.source {
            host.forget(command).await;
        }
    }

    pub fn is_saved(&self) -> bool {
        matches!(self.source, Source::Saved(_))
    }

    /// Where the user would change it, if it is a key.
    pub fn origin(&self) -> &str {
        match (&self.source, self.variables.first()) {
            (Source::Saved(_), _) => "the key in auth.json",
            (_, Some((name, _))) => name,
            (_, None) => "`apiKey` in models.json",
        }
    }
}

fn leading_name(text: &str) -> &str {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return "";
    }
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or_default()
}

fn is_capitals(name: &str) -> bool {
    !name.contains(|c: char| c.is_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn names_are_told_from_keys() {
        let host = Host::new(|name| matches!(name, "LAB_KEY" | "token").then(|| "v\r\n".into()));
        for (text, expected) in [
            ("LAB_KEY", Ok("v")),
            ("token", Ok("v")),
            ("$LAB_KEY", Ok("v")),
            ("Bearer ${LAB_KEY}_$token!", Ok("Bearer v_v!")),
            ("gsk_abc123", Ok("gsk_abc123")),
            ("EMPTY", Ok("EMPTY")),
            ("pa$word$1é$", Ok("pa$word$1é$")),
            ("$$LAB_KEY", Ok("$LAB_KEY")),
            ("$!x", Ok("!x")),
            ("OTHER_KEY", Err("OTHER_KEY")),
            ("a $OTHER", Err("OTHER")),
            ("${other}", Err("other")),
        ] {
            let found = match Secret::parse(text, &host) {
                Ok(secret) => Ok(secret.value(&host).await.unwrap()),
                Err(Unset(name)) => Err(name),
            };
            assert_eq!(found.as_deref().map_err(String::as_str), expected, "{text}");
        }
    }
}
