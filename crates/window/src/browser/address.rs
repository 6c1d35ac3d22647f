//! Reading the `url` that a model gives.

use posse_core::text;
use url::{Host, Url};

/// The web address that `written` means.
pub(crate) fn parse(written: &str) -> Result<Url, String> {
    let written = written.trim();
    let refuse = |cause: &dyn std::fmt::Display| {
        format!("`{}` cannot be opened: {cause}", text::one_line(written, 100))
    };
    // A colon before a port, as in `localhost:3000`, does not end a scheme.
    let has_scheme = written.split_once(':').is_some_and(|(start, rest)| {
        let port = rest.split(['/', '?', '#']).next().unwrap_or_default();
        !start.contains(['/', '[', '?', '#']) && port.parse::<u16>().is_err()
    });
    let url = if has_scheme { Url::parse(written) } else { with_scheme(written) }
        .map_err(|error| refuse(&error))?;
    if !matches!(url.scheme(), "http" | "https") || written.starts_with(['/', '.']) {
        return Err(refuse(
            &"only http and https can. To see a file, serve its folder on localhost",
        ));
    }
    Ok(url)
}

fn with_scheme(bare: &str) -> Result<Url, url::ParseError> {
    let plain = Url::parse(&format!("http://{bare}"))?;
    let is_local = match plain.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    if is_local { Ok(plain) } else { Url::parse(&format!("https://{bare}")) }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn a_bare_host_gets_https_unless_it_is_this_machine() {
        for (written, meant) in [
            ("example.test", "https://example.test/"),
            ("example.test:80/a?b=c:d", "https://example.test:80/a?b=c:d"),
            ("localhost.example.test", "https://localhost.example.test/"),
            ("127.example.test", "https://127.example.test/"),
            ("localhost:3000/x", "http://localhost:3000/x"),
            (" 127.0.0.2 ", "http://127.0.0.2/"),
            ("0.0.0.0:8", "http://0.0.0.0:8/"),
            ("[::1]:8", "http://[::1]:8/"),
            ("HTTPS://localhost", "https://localhost/"),
        ] {
            assert_eq!(parse(written).unwrap().as_str(), meant);
        }
    }

    #[test]
    fn other_schemes_and_paths_are_refused() {
        for written in [
            "file:///a",
            "FILE:/a",
            "javascript:alert(1)",
            "data:text/html,a",
            "about:blank",
            "view-source:http://a",
            "/a/b.html",
            "./b.html",
            "http://",
            "a b",
        ] {
            assert!(parse(written).unwrap_err().contains("cannot be opened"), "{written}");
        }
    }
}
