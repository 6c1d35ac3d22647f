//! Answers that must match a JSON Schema.

use jsonschema::Validator;
use posse_core::text;
use serde_json::Value;

const MAX_BYTES: usize = 64 << 10;
const MAX_LISTED: usize = 5;

/// A schema that answers can be checked against.
pub struct Schema(Validator);

impl Schema {
    /// Compiles `schema`. No `$ref` is fetched.
    ///
    /// # Errors
    ///
    /// Returns a message if the schema is larger than 64 KiB or is not valid.
    pub fn new(schema: &Value) -> Result<Self, String> {
        if schema.to_string().len() > MAX_BYTES {
            return Err("the schema is larger than 64 KiB".to_owned());
        }
        jsonschema::validator_for(schema).map(Self).map_err(|error| {
            format!("the schema is not valid: {}", text::one_line(&error.to_string(), 300))
        })
    }

    /// Returns the JSON in `answer`. The error says why the answer does not match.
    pub(crate) fn check<'a>(&self, answer: &'a str) -> Result<&'a str, String> {
        let parse = |json: &'a str| serde_json::from_str::<Value>(json).map(|value| (json, value));
        let (json, value) = parse(answer.trim())
            .or_else(|error| fenced(answer).map_or(Err(error), parse))
            .map_err(|error| format!("it is not JSON: {error}"))?;
        let faults = self.0.iter_errors(&value).take(MAX_LISTED).map(|error| {
            let fault = error.masked_with("the value");
            format!("at `{}`: {}", error.instance_path(), text::one_line(&fault.to_string(), 300))
        });
        match faults.collect::<Vec<_>>() {
            faults if faults.is_empty() => Ok(json),
            faults => Err(faults.join("; ")),
        }
    }
}

/// Returns the contents of a Markdown code block. Models add such a block even when told not to.
fn fenced(answer: &str) -> Option<&str> {
    let (_language, rest) = answer.split_once("```")?.1.split_once('\n')?;
    Some(rest.rsplit_once("```")?.0.trim())
}
