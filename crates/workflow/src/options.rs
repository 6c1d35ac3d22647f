//! The options of `agent()`.

use posse_core::{Check, Isolation, Thinking};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

const MAX_LABEL_BYTES: usize = 4096;
const MAX_GATE_BYTES: usize = 64 << 10;

/// The serialised form is hashed into each call's key, so it must never change. A new option is
/// left out of it unless it is given.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object of options")]
pub(crate) struct Options {
    pub label: Option<String>,
    /// A phase only groups calls, so a call that moves to another is still the same call.
    #[serde(skip_serializing)]
    pub phase: Option<String>,
    pub schema: Option<Value>,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub agent_type: Option<String>,
    pub isolation: Option<Isolation>,
    pub gate: Option<String>,
    pub resume: Option<String>,
    pub merge: Option<bool>,
    /// The latest gate among the calls that this one goes on from.
    #[serde(skip)]
    earlier_gate: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Effort {
    Off,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

impl From<Effort> for Thinking {
    fn from(effort: Effort) -> Self {
        match effort {
            Effort::Off => Self::Off,
            Effort::Minimal => Self::Minimal,
            Effort::Low => Self::Low,
            Effort::Medium => Self::Medium,
            Effort::High => Self::High,
            Effort::Xhigh | Effort::Max => Self::Xhigh,
        }
    }
}

impl Options {
    pub fn parse(json: &RawValue) -> Result<Self, String> {
        let mut reader = serde_json::Deserializer::from_str(json.get());
        let mut options: Self = serde_path_to_error::deserialize(&mut reader)
            .map_err(|error| without_position(&error).replace("unknown field", "unknown option"))?;
        options.gate.take_if(|gate| gate.trim().is_empty());
        options.label.take_if(|label| label.trim().is_empty());
        options.schema.take_if(|schema| schema.as_object().is_some_and(|keys| keys.is_empty()));
        let is_bad = |text: &Option<String>, most| {
            text.as_ref().is_some_and(|text| text.len() > most || text.contains('\0'))
        };
        if is_bad(&options.label, MAX_LABEL_BYTES) {
            return Err("the label is over 4 KiB, or holds a NUL".to_owned());
        }
        if is_bad(&options.gate, MAX_GATE_BYTES) {
            return Err("the gate is over 64 KiB, or holds a NUL".to_owned());
        }
        Ok(options)
    }

    /// Completes the options of a call that resumes the agent of an `earlier` one.
    pub fn continuing(mut self, earlier: &Self) -> Result<Self, String> {
        let fixed = [
            ("agentType", self.agent_type.is_some() && self.agent_type != earlier.agent_type),
            ("model", self.model.is_some() && self.model != earlier.model),
            ("isolation", self.isolation.is_some() && self.isolation != earlier.isolation),
        ];
        if let Some((name, _)) = fixed.iter().find(|(_, is_changed)| *is_changed) {
            return Err(format!("a resumed agent keeps its {name}, so leave that option out"));
        }
        self.agent_type.clone_from(&earlier.agent_type);
        self.model.clone_from(&earlier.model);
        self.isolation = earlier.isolation;
        self.effort = self.effort.or(earlier.effort);
        self.label = self.label.or(self.resume.clone());
        self.merge = self.merge.or(earlier.merge);
        // Work that had to pass a gate must not be merged by a later call that names none.
        self.earlier_gate = earlier.gate.clone().or(earlier.earlier_gate.clone());
        let names_label =
            self.earlier_gate.as_ref().is_some_and(|gate| Check::new(gate).names_item());
        if names_label && self.gate.is_none() && self.label != self.resume {
            return Err("the earlier gate has {item}, so keep the label or give a gate".to_owned());
        }
        if self.merge == Some(true) {
            self.gate = self.gate.or(self.earlier_gate.clone());
        }
        Ok(self)
    }
}

/// The options in `json`, in the form that is hashed into a call's key. It is for a fuzzer.
///
/// # Errors
///
/// Fails with the message that the script would get.
pub fn read_recorded_options(json: &RawValue) -> Result<String, String> {
    serde_json::to_string(&Options::parse(json)?).map_err(|error| error.to_string())
}

/// The message of `error`. Its position is in JSON that the user has never seen.
pub(crate) fn without_position(error: &serde_path_to_error::Error<serde_json::Error>) -> String {
    let whole = error.inner().to_string();
    let message = whole.rsplit_once(" at line ").map_or(&*whole, |(message, _)| message);
    let path = error.path().to_string();
    let names_path = path == "." || message.contains(&format!("`{path}`"));
    let text = if names_path { message.to_owned() } else { format!("{path}: {message}") };
    posse_core::text::one_line(&text, 400)
}
