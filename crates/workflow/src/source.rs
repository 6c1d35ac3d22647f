//! A script's text, and how it becomes a function that QuickJS can compile.

/// The longest script, in bytes.
pub(crate) const MAX_BYTES: usize = 512 << 10;
/// The globals that differ between a script and one that it calls, as `prelude.js` passes them.
const PARAMETERS: &str = "agent, workflow, phase, args";
const DECLARATION: [&str; 4] = ["export", "const", "meta", "="];

/// Why a script cannot be read or run. The message names the file and the line, if it can.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScriptError(pub(crate) String);

impl ScriptError {
    pub(crate) fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }

    pub(crate) fn too_large(file: &str) -> Self {
        Self(format!("{file} is larger than {} KiB", MAX_BYTES >> 10))
    }

    pub(crate) fn crashed() -> Self {
        Self::new("the script's engine crashed")
    }
}

impl std::fmt::Display for ScriptError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ScriptError {}

/// A script.
#[derive(Clone, Debug)]
pub struct Source {
    /// What errors call it.
    pub file: String,
    /// Its text.
    pub text: String,
}

impl Source {
    /// The script as an async function. Each line keeps its number.
    pub(crate) fn as_function(&self) -> Result<String, ScriptError> {
        self.wrap("const meta =")
    }

    /// An async function that returns the script's `meta`. The rest is compiled, and never runs.
    pub(crate) fn as_meta_function(&self) -> Result<String, ScriptError> {
        // Without the comma, a line break after `return` would end the statement.
        self.wrap("return 0,")
    }

    /// Puts `start` in the place of `export const meta =`.
    fn wrap(&self, start: &str) -> Result<String, ScriptError> {
        let file = &self.file;
        if self.text.len() > MAX_BYTES {
            return Err(ScriptError::too_large(file));
        }
        let mut rest = self.text.trim_start_matches('\u{feff}');
        if rest.starts_with("#!") {
            rest = &rest[rest.find('\n').unwrap_or(rest.len())..];
        }
        for word in DECLARATION {
            rest = without_comments(rest).strip_prefix(word).ok_or_else(|| {
                ScriptError(format!(
                    "{file} is no workflow, as it does not begin with `export const meta = {{name, description}}`"
                ))
            })?;
        }
        let skipped = &self.text[..self.text.len() - rest.len()];
        let line_breaks = "\n".repeat(skipped.matches('\n').count());
        Ok(format!("(async function ({PARAMETERS}) {{{line_breaks}{start}{rest}\n}})"))
    }
}

/// What follows the white space and the comments at the start of `text`.
fn without_comments(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        let end = if text.starts_with("//") {
            "\n"
        } else if text.starts_with("/*") {
            "*/"
        } else {
            return text;
        };
        text = text[2..].split_once(end).map_or("", |(_, rest)| rest);
    }
}
