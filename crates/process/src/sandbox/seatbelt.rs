//! The profile of the sandbox on macOS. It is only text, so it is tested on every system.

use std::ffi::OsString;
use std::path::PathBuf;

use super::Rules;

/// What every command needs. Of the rules that match, the last decides.
const BASE: &str = include_str!("seatbelt/base.sb");
/// What the network needs beside its sockets: names, proxies' settings and certificates.
const NETWORK: &str = include_str!("seatbelt/network.sb");
/// The system's `mktemp` ignores `$TMPDIR`, so this script goes before it on `PATH`.
pub(super) const MKTEMP: &str = include_str!("seatbelt/mktemp.sh");

/// The arguments that make `sandbox-exec` enforce `rules`. Paths are passed as parameters, so that
/// no path can be read as a part of the profile.
pub(super) fn arguments(rules: &Rules) -> Vec<OsString> {
    let mut profile = BASE.to_owned();
    if rules.network {
        profile += NETWORK;
    }
    for port in &rules.local_ports {
        let port = port.map_or("*".to_owned(), |port| port.to_string());
        profile +=
            &format!("(allow network-bind network-inbound (local ip \"localhost:{port}\"))\n");
        profile += &format!("(allow network-outbound (remote ip \"localhost:{port}\"))\n");
    }
    let by_path: [(&str, &[PathBuf]); 6] = [
        ("deny file-read-data", &rules.other_checkouts),
        ("allow file-read-data", &rules.readable),
        ("allow file-read-data file-write*", &rules.writable),
        ("allow network-bind network-inbound network-outbound", &rules.writable),
        ("allow network-outbound", &rules.sockets),
        ("deny file-read* file-read-data file-write*", &rules.hidden),
    ];
    let mut arguments = Vec::new();
    for (rule, paths) in by_path {
        for path in paths {
            let number = arguments.len();
            profile += &format!("({rule} (subpath (param \"P{number}\")))\n");
            let mut parameter = OsString::from(format!("-DP{number}="));
            parameter.push(path);
            arguments.push(parameter);
        }
    }
    arguments.extend(["-p".into(), profile.into()]);
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    fn profile(rules: &Rules) -> String {
        arguments(rules).pop().unwrap().into_string().unwrap()
    }

    #[test]
    fn the_profile_denies_by_default_and_opens_the_network_only_as_far_as_the_rules_say() {
        let closed = profile(&Rules::default());
        let mut rules = closed.lines().filter(|line| line.starts_with('('));
        assert_eq!([rules.next(), rules.next()], [Some("(version 1)"), Some("(deny default)")]);
        assert!(!closed.contains("(allow default") && !closed.contains("(allow network"));

        let proxied = profile(&Rules { local_ports: vec![Some(4711)], ..Rules::default() });
        let mut added = proxied.strip_prefix(&closed).unwrap().lines().peekable();
        assert!(added.peek().is_some() && added.all(|rule| rule.contains("\"localhost:4711\"")));

        let open = profile(&Rules { network: true, ..Rules::default() });
        assert!(open.contains("(allow network-outbound (remote ip))"));
        assert_eq!(open.matches('(').count(), open.matches(')').count());
    }

    #[test]
    fn a_path_stays_out_of_the_profile_and_a_hidden_one_has_the_last_word() {
        let hostile = "/a\"))(allow default";
        let rules = Rules {
            writable: vec![hostile.into()],
            hidden: vec!["/keys".into()],
            ..Rules::default()
        };
        let profile = profile(&rules);
        assert!(!profile.contains(hostile));
        let expected = [format!("-DP0={hostile}"), format!("-DP1={hostile}"), "-DP2=/keys".into()];
        assert_eq!(arguments(&rules)[..3], expected.map(OsString::from));
        assert!(profile.ends_with("file-write* (subpath (param \"P2\")))\n"));
        assert!(profile.lines().last().unwrap().starts_with("(deny file-read*"));
    }

    #[test]
    #[expect(clippy::disallowed_methods, reason = "the script needs no supervisor")]
    fn mktemp_makes_its_files_in_tmpdir_unless_it_is_given_another_place() {
        let (temporary, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let made = |arguments: &[&str]| {
            let mut script = std::process::Command::new("/bin/sh");
            script.args(["-c", MKTEMP, "mktemp"]).args(arguments).env("TMPDIR", temporary.path());
            PathBuf::from(String::from_utf8(script.output().unwrap().stdout).unwrap().trim_end())
        };
        for arguments in [&[][..], &["-d"], &["-t", "my name"], &["-dqt", "name"]] {
            let path = made(arguments);
            assert_eq!(path.parent(), Some(temporary.path()), "{arguments:?}");
            assert_eq!(path.is_dir(), arguments.first().is_some_and(|flag| flag.starts_with("-d")));
        }
        let template = other.path().join("x.XXXXXX");
        assert_eq!(made(&["-d", template.to_str().unwrap()]).parent(), Some(other.path()));
    }
}
