//! The only use of the YAML parser. The parser needs limits, because aliases can multiply the size
//! of a document and deep nesting is slow.

use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::Node;

const MAX_DEPTH: usize = 32;
/// The most bytes that a document may take with its aliases expanded. Without aliases, no
/// frontmatter within its own size limit comes near this.
const MAX_WEIGHT: usize = 4 << 20;
/// The bytes that each node counts for, in addition to its text.
const NODE_WEIGHT: usize = 64;
/// A closing bracket in quotes hides depth from the quick count, so the total is bounded too.
const MAX_BRACKETS: usize = 1024;

/// The key that takes in the entries of another map.
pub(super) const MERGE: &str = "<<";

const TOO_DEEP: &str = "its frontmatter is nested more than 32 levels deep";
const TOO_HEAVY: &str = "the aliases in its frontmatter expand to more than 4 MiB";

/// `None` if `text` is not YAML, and an error if it is past a limit.
pub(super) fn parse(text: &str, usage: &LimitUsage) -> Result<Option<Node>, String> {
    let mut open = 0_usize;
    for byte in text.bytes() {
        match byte {
            b'[' | b'{' if open == MAX_DEPTH => return Err(TOO_DEEP.to_owned()),
            b'[' | b'{' => open += 1,
            b']' | b'}' => open = open.saturating_sub(1),
            _ => {}
        }
    }
    if text.matches(['[', '{']).count() > MAX_BRACKETS {
        return Err(format!("its frontmatter has more than {MAX_BRACKETS} opening brackets"));
    }
    let node = Reader { depth: 0, usage }.deserialize(serde_yaml::Deserializer::from_str(text));
    match (node, usage.exceeded.get()) {
        (_, Some(limit)) => Err(limit.to_owned()),
        (Err(error), _) if error.to_string().contains("limit exceeded") => {
            Err(TOO_HEAVY.to_owned())
        }
        (node, _) => Ok(node.ok()),
    }
}

/// How much of the limits one file has used.
#[derive(Default)]
pub(super) struct LimitUsage {
    weight: Cell<usize>,
    /// The message of the limit that was exceeded, if one was.
    exceeded: Cell<Option<&'static str>>,
}

/// Builds a [`Node`], and checks the limits as it goes.
#[derive(Clone, Copy)]
struct Reader<'a> {
    depth: usize,
    usage: &'a LimitUsage,
}

impl Reader<'_> {
    fn spend<E: Error>(self, bytes: usize) -> Result<(), E> {
        self.usage.weight.update(|weight| weight + NODE_WEIGHT + bytes);
        let limit = if self.depth > MAX_DEPTH {
            TOO_DEEP
        } else if self.usage.weight.get() > MAX_WEIGHT {
            TOO_HEAVY
        } else {
            return Ok(());
        };
        self.usage.exceeded.set(Some(limit));
        Err(E::custom(limit))
    }

    fn inner<E: Error>(self) -> Result<Self, E> {
        let inner = Self { depth: self.depth + 1, ..self };
        inner.spend(0).map(|()| inner)
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Node;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("text, a list or a map")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Node, E> {
        self.spend(text.len()).map(|()| Node::Text(text.to_owned()))
    }

    fn visit_unit<E: Error>(self) -> Result<Node, E> {
        self.visit_str("")
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Node, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Node, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Node, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Node, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let inner = self.inner()?;
        let mut list = Vec::new();
        while let Some(item) = items.next_element_seed(inner)? {
            list.push(item);
        }
        Ok(Node::List(list))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let inner = self.inner()?;
        let mut fields = Vec::new();
        while let Some((name, node)) = entries.next_entry_seed(inner, inner)? {
            match (name.prose(), node) {
                (name, Node::Map(merged)) if name == MERGE => {
                    fields.splice(..0, merged);
                }
                (name, _) if name == MERGE => return Err(A::Error::custom("a merge of no map")),
                field => fields.push(field),
            }
        }
        Ok(Node::Map(fields))
    }
}
