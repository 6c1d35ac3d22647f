//! The entries of the setting `sandbox.allowHosts`.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::text::one_line;

/// A host that sandboxed commands may reach, such as `pypi.org`, `*.crates.io` or `localhost:4873`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct AllowedHost {
    /// The host's name in lower case, without the `*.` of a wildcard.
    name: String,
    /// Whether the entry stands for the names below `name`, and not for `name` itself.
    is_wildcard: bool,
    /// The allowed port. Without one, every port is allowed.
    port: Option<u16>,
}

/// The error for text that is not a valid [`AllowedHost`].
#[derive(Debug, thiserror::Error)]
#[error("`{0}` is no host; write it as `pypi.org`, `*.crates.io` or `localhost:4873`")]
pub struct HostError(String);

impl AllowedHost {
    /// Every port of this machine's loopback.
    pub fn localhost() -> Self {
        Self { name: "localhost".to_owned(), is_wildcard: false, port: None }
    }

    /// Whether the entry allows `port` of `host`, which is written as in a URL.
    pub fn allows(&self, host: &str, port: u16) -> bool {
        if self.port.is_some_and(|allowed| allowed != port) {
            return false;
        }
        let host = normalized(host);
        if self.is_wildcard {
            return host.strip_suffix(&self.name).is_some_and(|start| start.ends_with('.'));
        }
        host == self.name || (self.is_loopback() && is_loopback(&host))
    }

    /// Whether the entry stands for many names. People other than the user may point such names at
    /// any address.
    pub fn is_wildcard(&self) -> bool {
        self.is_wildcard
    }

    /// Whether the entry names this machine's loopback.
    pub fn is_loopback(&self) -> bool {
        is_loopback(&self.name)
    }

    /// The one port that the entry allows, if it names one.
    pub fn port(&self) -> Option<u16> {
        self.port
    }
}

impl From<AllowedHost> for String {
    fn from(AllowedHost { name, is_wildcard, port }: AllowedHost) -> Self {
        let below = if is_wildcard { "*." } else { "" };
        match port {
            Some(port) if name.contains(':') => format!("[{name}]:{port}"),
            Some(port) => format!("{below}{name}:{port}"),
            None => format!("{below}{name}"),
        }
    }
}

impl TryFrom<String> for AllowedHost {
    type Error = HostError;

    fn try_from(text: String) -> Result<Self, HostError> {
        let error = || HostError(one_line(&text, 80));
        let written = text.trim();
        let (host, port) = match written.rsplit_once(':') {
            Some((host, port)) if address(written).is_none() => {
                (host, Some(port.parse().map_err(|_| error())?))
            }
            _ => (written, None),
        };
        let below = host.strip_prefix("*.");
        let name = normalized(below.unwrap_or(host));
        let is_label = |label: &str| {
            !label.is_empty()
                && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        let is_valid = match address(&name) {
            // No name lies below an address.
            Some(_) => below.is_none(),
            None => name.split('.').all(is_label),
        };
        if !is_valid {
            return Err(error());
        }
        Ok(Self { name, is_wildcard: below.is_some(), port })
    }
}

/// Whether `host`, written as in a URL, means the machine that it is used on.
pub fn is_loopback(host: &str) -> bool {
    let host = normalized(host);
    match address(&host) {
        Some(address) => address.is_loopback() || address.is_unspecified(),
        None => host == "localhost" || host.ends_with(".localhost"),
    }
}

/// An IPv4 address that is written as IPv6 leads to the same place, so it is read as IPv4.
fn address(host: &str) -> Option<IpAddr> {
    let bare = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    Some(bare.unwrap_or(host).parse::<IpAddr>().ok()?.to_canonical())
}

fn normalized(host: &str) -> String {
    let host = host.strip_suffix('.').unwrap_or(host);
    match address(host) {
        Some(address) => address.to_string(),
        None => host.to_ascii_lowercase(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_allows_what_it_names_and_nothing_that_only_looks_like_it() {
        for (entry, host, port, is_allowed) in [
            (" PyPI.test ", "pypi.TEST.", 443, true),
            ("pypi.test", "evilpypi.test", 443, false),
            ("pypi.test", "pypi.test.evil.test", 443, false),
            ("pypi.test", "files.pypi.test", 443, false),
            ("*.pypi.test", "a.files.pypi.test", 80, true),
            ("*.pypi.test", "pypi.test", 80, false),
            ("*.pypi.test", "evilpypi.test", 80, false),
            ("pypi.test:443", "pypi.test", 22, false),
            ("localhost:4873", "127.0.0.1", 4873, true),
            ("localhost:4873", "[::1]", 4874, false),
            ("127.0.0.1", "localhost", 1, true),
            ("2001:db8::1", "[2001:DB8:0::1]", 1, true),
            ("[2001:db8::1]:8", "[2001:db8::1]", 9, false),
        ] {
            let allowed = AllowedHost::try_from(entry.to_owned()).unwrap();
            assert_eq!(allowed.allows(host, port), is_allowed, "{entry}: {host}:{port}");
        }
    }

    #[test]
    fn what_is_no_host_is_refused_by_name() {
        for entry in
            ["", "*", "https://a.test", "a.test/simple", "a.test:http", "a b", "a.*.test", "*.::1"]
        {
            let error = AllowedHost::try_from(entry.to_owned()).unwrap_err().to_string();
            assert!(error.starts_with(&format!("`{entry}` is no host")), "{error}");
        }
    }
}
