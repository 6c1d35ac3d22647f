//! Fetching a page, which is judged by its host.

use std::path::Path;
use std::sync::Arc;

use posse_core::{Action, AllowedHost, Permission, Role, Sandbox, Stance};
use posse_gate::{Call, Gate, Mode, Policy, Rule};

use crate::Kind::{self, Allow, Ask, Deny};
use crate::{WORKSPACE, allowing, command, denying, gate, judge, kind, other, question};

fn fetch(host: &str, port: u16) -> Action {
    Action::Fetch { url: format!("https://{host}:{port}/"), host: host.into(), port }
}

fn verdict(gate: &Gate, policy: &Policy, host: &str) -> Kind {
    let call = Call { tool: "window", action: &fetch(host, 443), workspace: Path::new(WORKSPACE) };
    kind(&gate.judge_under(policy, &call))
}

#[test]
fn a_rule_allows_the_hosts_that_it_names_in_every_mode() {
    for (rule, host, expected) in [
        ("window(fetch docs.test)", "docs.test", Allow),
        ("window(fetch docs.test)", "a.docs.test", Ask),
        ("window(fetch docs.test:8443)", "docs.test", Ask),
        ("window(fetch *.docs.test)", "a.docs.test", Allow),
        ("window(fetch *.docs.test)", "mydocs.test", Ask),
        ("window(fetch *)", "docs.test", Allow),
        ("window", "docs.test", Allow),
        ("bash", "docs.test", Ask),
        ("read", "docs.test", Ask),
    ] {
        for mode in [Mode::Default, Mode::Auto, Mode::Plan] {
            let gate = gate(mode, &[rule], &[]);
            assert_eq!(verdict(&gate, &Policy::default(), host), expected, "{rule} {host} {mode}");
        }
    }
}

#[test]
fn a_rule_for_fetching_allows_neither_the_browser_nor_a_command() {
    let gate = allowing(&["window(fetch *)"]);
    for action in [other(), command("fetch a")] {
        assert_eq!(kind(&judge(&gate, "window", &action)), Ask);
    }
}

#[test]
fn a_deny_rule_wins_in_every_mode() {
    for &mode in Mode::ALL {
        for rule in ["window(fetch bad.test)", "window(fetch *)", "window(*)", "window"] {
            let gate = gate(mode, &["window"], &[rule]);
            assert_eq!(verdict(&gate, &Policy::default(), "bad.test."), Deny, "{rule} {mode}");
        }
        let gate = gate(mode, &["window"], &["window(fetch bad.test)"]);
        assert_eq!(verdict(&gate, &Policy::default(), "good.test"), Allow);
    }
}

#[test]
fn auto_fetches_unasked_from_a_host_that_the_sandbox_names() {
    let mut sandbox = Sandbox::default();
    let entries = ["pypi.test", "*.crates.test"];
    sandbox.allowed_hosts =
        entries.map(|host| AllowedHost::try_from(host.to_owned()).unwrap()).into();
    let mut policy = Policy::default();
    policy.sandboxes.workspace = Ok(Arc::new(sandbox));
    policy.sandboxes.read_only = Ok(Arc::default());
    for (mode, host, expected) in [
        (Mode::Auto, "pypi.test", Allow),
        (Mode::Auto, "a.crates.test", Ask),
        (Mode::Auto, "other.test", Ask),
        (Mode::Plan, "pypi.test", Ask),
        (Mode::Default, "pypi.test", Ask),
    ] {
        assert_eq!(verdict(&gate(mode, &[], &[]), &policy, host), expected, "{mode} {host}");
    }
}

#[test]
fn an_agents_policy_names_hosts_too() {
    let mut role = Role::default();
    role.read_only = true;
    role.permissions = vec![
        Permission::new("window", None, Stance::Deny),
        Permission::new("window", Some("fetch docs.test".into()), Stance::Allow),
    ];
    let policy = Policy::of(&role).unwrap();
    assert_eq!(verdict(&allowing(&[]), &policy, "docs.test"), Allow);
    assert_eq!(verdict(&gate(Mode::Bypass, &[], &[]), &policy, "other.test"), Deny);
}

#[test]
fn the_one_host_is_proposed() {
    let proposed = |host, port| question(judge(&allowing(&[]), "window", &fetch(host, port))).0;
    assert_eq!(proposed("docs.test", 443), ["window(fetch docs.test)"]);
    assert_eq!(proposed("docs.test", 8080), ["window(fetch docs.test:8080)"]);
    assert_eq!(proposed("localhost", 80), ["window(fetch localhost:80)"]);
    assert_eq!(proposed("[::1]", 3000), ["window(fetch [::1]:3000)"]);
    assert_eq!(proposed("*", 443), [""; 0]);
}

#[test]
fn a_rule_with_a_whole_address_or_no_host_is_an_error() {
    for (rule, cause) in
        [("window(fetch https://docs.test/a)", "is no host"), ("window(fetch)", "name a host")]
    {
        assert!(rule.parse::<Rule>().unwrap_err().to_string().contains(cause), "{rule}");
    }
}

#[test]
fn a_host_that_is_named_in_another_form_is_denied_but_never_allowed() {
    for (pattern, host) in [
        ("127.0.0.1", "127.0.0.1"),
        ("fetch:127.0.0.1", "127.0.0.1"),
        ("localhost:443", "127.0.0.1"),
        ("domain:bad.test", "bad.test"),
        ("domain: *.bad.test", "a.bad.test"),
        ("Fetch bad.test", "bad.test"),
        ("https://bad.test/*", "bad.test"),
    ] {
        let rule = &*format!("window({pattern})");
        let none = Policy::default();
        assert_eq!(verdict(&denying(&[rule]), &none, host), Deny, "{rule}");
        assert_eq!(verdict(&denying(&[rule]), &none, "good.test"), Allow, "{rule}");
        assert_eq!(verdict(&allowing(&[rule]), &none, host), Ask, "{rule}");

        let mut role = Role::default();
        role.permissions = vec![Permission::new("window", Some(pattern.into()), Stance::Deny)];
        assert_eq!(verdict(&denying(&[]), &Policy::of(&role).unwrap(), host), Deny, "{rule}");
    }
    assert_eq!(verdict(&denying(&["window(fetch:*)"]), &Policy::default(), "a.test"), Deny);
}

#[test]
fn a_deny_rule_for_a_command_in_a_window_still_means_that_command() {
    let gate = denying(&["window(vim *)", "window(top)"]);
    for line in ["vim a", "top"] {
        assert_eq!(kind(&judge(&gate, "window", &command(line))), Deny, "{line}");
    }
    assert_eq!(verdict(&gate, &Policy::default(), "docs.test"), Allow);
}

#[test]
fn an_ipv4_address_that_is_written_as_ipv6_passes_no_deny_rule() {
    for (rule, host) in [
        ("window(fetch localhost)", "[::ffff:7f00:1]"),
        ("window(fetch 192.0.2.1)", "[::ffff:c000:201]"),
    ] {
        assert_eq!(verdict(&denying(&[rule]), &Policy::default(), host), Deny, "{rule}");
    }
}
