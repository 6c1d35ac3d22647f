//! Patterns over the hosts that pages are fetched from, such as the `fetch docs.rs` of
//! `window(fetch docs.rs)`.

use posse_core::AllowedHost;

#[derive(Clone, Debug)]
pub(crate) enum HostPattern {
    Any,
    /// A host, or the names below one, written as in the setting `sandbox.allowHosts`.
    Named(AllowedHost),
}

impl HostPattern {
    /// Reads a pattern of the tool `window`. Gives `None` if the pattern is not about fetching.
    pub fn parse(text: &str) -> Result<Option<Self>, String> {
        let (word, host) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        match (word, host.trim()) {
            ("*", "") | ("fetch", "*") => Ok(Some(Self::Any)),
            ("fetch", "") => Err("name a host or `*`, as in `window(fetch docs.rs)`".to_owned()),
            ("fetch", host) => match AllowedHost::try_from(host.to_owned()) {
                Ok(host) => Ok(Some(Self::Named(host))),
                Err(error) => Err(error.to_string()),
            },
            _ => Ok(None),
        }
    }

    /// Reads the other ways in which people name a host: alone, as a whole address, or after
    /// `fetch:`, `domain:` or `Fetch`. Nothing is an error, as the text may be meant for a command.
    pub fn parse_loosely(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        let named = match text.split_once([':', ' ']) {
            Some(("fetch" | "domain", rest)) => rest.trim(),
            _ => &text,
        };
        let host = match named.split_once("://") {
            Some((_, rest)) => rest.split('/').next()?,
            None => named,
        };
        if host == "*" {
            return Some(Self::Any);
        }
        AllowedHost::try_from(host.to_owned()).ok().map(Self::Named)
    }

    pub fn matches(&self, host: &str, port: u16) -> bool {
        match self {
            Self::Any => true,
            Self::Named(named) => named.allows(host, port),
        }
    }
}
