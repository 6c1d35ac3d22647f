//! The value of an `apiKey` or a header: a variable's name, `!command`, or the text itself.

use crate::CatalogError;
use crate::environment::Environment;

/// A value that must not be shown. It has no `Debug`, so that it cannot be logged by accident.
pub(crate) struct Secret {
    source: Source,
    /// The variables that the secret was made from, with their values.
    pub variables: Vec<(String, String)>,
}

enum Source {
    Text(String),
    Saved(String),
    Command(String),
}

/// The name of a variable that is needed and has no value.
pub(crate) struct UnsetVariable(String);

impl UnsetVariable {
    pub fn error(self, model: &str) -> CatalogError {
        CatalogError::MissingVariable { model: model.to_owned(), variable: self.0 }
    }
}

impl Secret {
    pub fn saved(key: &str) -> Self {
        Self { source: Source::Saved(key.trim().to_owned()), variables: Vec::new() }
    }

    pub fn variable(name: &str, environment: &Environment) -> Result<Self, UnsetVariable> {
        let value = environment.variable(name).ok_or_else(|| UnsetVariable(name.to_owned()))?;
        Ok(Self { source: Source::Text(value.clone()), variables: vec![(name.to_owned(), value)] })
    }

    /// Reads a value as it is written in `models.json`. A command is not run yet.
    pub fn parse(text: &str, environment: &Environment) -> Result<Self, UnsetVariable> {
        if let Some(command) = text.strip_prefix('!') {
            return Ok(Self { source: Source::Command(command.to_owned()), variables: Vec::new() });
        }
        // An unset name with no underscore is a placeholder for a key, such as vLLM's `EMPTY`.
        let is_name = !text.is_empty() && leading_name(text) == text;
        let looks_like_variable = is_capitals(text) && text.contains('_');
        if is_name && (environment.variable(text).is_some() || looks_like_variable) {
            return Self::variable(text, environment);
        }
        Self::expand(text, environment)
    }

    /// Replaces `$NAME` and `${NAME}`. `$$` and `$!` stand for their second character.
    fn expand(mut text: &str, environment: &Environment) -> Result<Self, UnsetVariable> {
        let mut value = String::new();
        let mut variables = Vec::new();
        while let Some((before, after)) = text.split_once('$') {
            value.push_str(before);
            let braced = after.strip_prefix('{').and_then(|inner| inner.split_once('}'));
            let (name, rest) = braced.unwrap_or_else(|| after.split_at(leading_name(after).len()));
            let is_name = !name.is_empty() && leading_name(name) == name;
            if is_name && let Some(found) = environment.variable(name) {
                value.push_str(&found);
                variables.push((name.to_owned(), found));
                text = rest;
            } else if is_name && (braced.is_some() || is_capitals(name)) {
                return Err(UnsetVariable(name.to_owned()));
            } else {
                value.push(if after.starts_with('!') { '!' } else { '$' });
                text = after.strip_prefix(['$', '!']).unwrap_or(after);
            }
        }
        Ok(Self { source: Source::Text(value + text), variables })
    }

    pub async fn value(&self, environment: &Environment) -> Result<String, String> {
        match &self.source {
            Source::Text(value) | Source::Saved(value) => Ok(value.clone()),
            Source::Command(command) => environment.output(command).await,
        }
    }

    /// Makes a command run again after the server has refused its output, which may be a token that
    /// has expired.
    pub async fn forget(&self, environment: &Environment) {
        if let Source::Command(command) = &self.source {
            environment.forget(command).await;
        }
    }

    pub fn is_saved(&self) -> bool {
        matches!(self.source, Source::Saved(_))
    }

    /// Where the user can change this key, in words for an error message.
    pub fn origin(&self) -> &str {
        match (&self.source, self.variables.first()) {
            (Source::Saved(_), _) => "the key in auth.json",
            (_, Some((name, _))) => name,
            (_, None) => "`apiKey` in models.json",
        }
    }
}

/// The variable name that `text` starts with, which may be empty.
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
        let environment =
            Environment::new(|name| matches!(name, "LAB_KEY" | "token").then(|| "v\r\n".into()));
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
            let found = match Secret::parse(text, &environment) {
                Ok(secret) => Ok(secret.value(&environment).await.unwrap()),
                Err(UnsetVariable(name)) => Err(name),
            };
            assert_eq!(found.as_deref().map_err(String::as_str), expected, "{text}");
        }
    }
}
