//! The forms that a journal holds. They leave out an `unconfirmed_usd` of zero, so an entry of an
//! earlier format is written back just as it was.

use serde::ser::{Error, SerializeStruct};
use serde::{Serialize, Serializer};

use crate::{Outcome, Usage};

pub(crate) fn usage<S: Serializer>(usage: &Usage, serializer: S) -> Result<S::Ok, S::Error> {
    let Usage { input_tokens, cached_tokens, output_tokens, cost_usd, unconfirmed_usd } = usage;
    let is_confirmed = *unconfirmed_usd == 0.0;
    let mut fields = serializer.serialize_struct("Usage", 5 - usize::from(is_confirmed))?;
    fields.serialize_field("input_tokens", input_tokens)?;
    fields.serialize_field("cached_tokens", cached_tokens)?;
    fields.serialize_field("output_tokens", output_tokens)?;
    fields.serialize_field("cost_usd", cost_usd)?;
    if !is_confirmed {
        fields.serialize_field("unconfirmed_usd", unconfirmed_usd)?;
    }
    fields.end()
}

pub(crate) fn outcome<S: Serializer>(outcome: &Outcome, serializer: S) -> Result<S::Ok, S::Error> {
    let mut fields = serde_json::to_value(outcome).map_err(S::Error::custom)?;
    fields["usage"] =
        usage(&outcome.usage, serde_json::value::Serializer).map_err(S::Error::custom)?;
    fields.serialize(serializer)
}
