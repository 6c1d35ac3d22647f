use std::time::Duration;

use posse_config::{Settings, load_limits};
use posse_core::{Limits, Retry, Thinking};

use crate::Scratch;

fn load(text: &str) -> Result<(Settings, Vec<String>), String> {
    let scratch = Scratch::new();
    scratch.write("home/settings.json", text);
    let mut warnings = Vec::new();
    let settings = Settings::load(&scratch.home, &mut warnings).map_err(|e| scratch.short(e))?;
    Ok((settings, warnings.iter().map(|warning| scratch.short(warning)).collect()))
}

#[test]
fn every_key_is_read() {
    let (settings, warnings) = load(
        r#"{"model": "local/coder", "thinking": "High", "mode": "bypass", "shell": "/bin/bash",
            "permissions": {"allow": ["bash(ls *)"], "deny": ["edit"], "denny": []},
            "retry": {"attempts": 2, "stallSeconds": 0.25}}"#,
    )
    .unwrap();
    assert_eq!(settings.model.as_deref(), Some("local/coder"));
    assert_eq!(settings.thinking, Some(Thinking::High));
    assert_eq!(settings.mode.as_deref(), Some("bypass"));
    assert_eq!(settings.shell.as_deref(), Some("/bin/bash"));
    assert_eq!(settings.permissions.allow, ["bash(ls *)"]);
    assert_eq!(settings.permissions.deny, ["edit"]);
    let retry = settings.retry();
    assert_eq!((retry.attempts, retry.stall), (2, Duration::from_millis(250)));
    assert_eq!(warnings, ["home/settings.json: unknown key `permissions.denny` is ignored"]);
}

#[test]
fn blank_null_and_missing_mean_the_default() {
    let text = r#"{"model": " ", "thinking": "", "permissions": {"deny": null}, "retry": null}"#;
    assert_eq!(load(text).unwrap(), (Settings::default(), vec![]));
    let missing = Settings::load(&Scratch::new().home, &mut Vec::new()).unwrap();
    assert_eq!(missing.retry(), Retry::default());
}

#[test]
fn a_bad_setting_is_named() {
    for (text, expected) in [
        (r#"{"retry": {"attempts": 0}}"#, "retry.attempts: it is 0, but must be from 1 to 100"),
        (r#"{"retry": {"attempts": -1}}"#, "retry.attempts: expected a whole number, but found"),
        (r#"{"retry": {"stallSeconds": -1}}"#, "retry.stallSeconds: it is -1, but must be from"),
        (r#"{"retry": {"stallSeconds": 1e30}}"#, "retry.stallSeconds: it is 1000"),
        (r#"{"thinking": "hard"}"#, "thinking: `hard` is no thinking level; use off"),
        (r#"{"permissions": {"deny": "bash"}}"#, "permissions.deny: expected a list, but found"),
    ] {
        let message = load(text).unwrap_err();
        assert!(message.starts_with(&format!("home/settings.json: {expected}")), "{message}");
    }
}

#[test]
fn the_project_overrides_limits_key_by_key() {
    let scratch = Scratch::new();
    let load = || load_limits(&scratch.home, &scratch.path("project"), &mut Vec::new());
    assert_eq!(load().unwrap(), Limits::default());
    scratch.write("pi/subagents.json", r#"{"maxConcurrent": 8, "graceTurns": 2, "maxOpen": 9}"#);
    scratch.write("project/.pi/subagents.json", r#"{"maxConcurrent": 1, "defaultMaxTurns": 7}"#);
    let Limits { max_concurrent, max_open, default_max_turns, grace_turns, .. } = load().unwrap();
    assert_eq!((max_concurrent, max_open, default_max_turns, grace_turns), (1, 9, 7, 2));
}

#[test]
fn a_limit_out_of_range_names_its_own_file() {
    for file in ["pi/subagents.json", "project/.pi/subagents.json"] {
        let scratch = Scratch::new();
        scratch.write("pi/subagents.json", "{}");
        scratch.write("project/.pi/subagents.json", "{}");
        scratch.write(file, r#"{"maxConcurrent": 0}"#);
        let result = load_limits(&scratch.home, &scratch.path("project"), &mut Vec::new());
        let expected = format!("{file}: maxConcurrent is 0, but must be from 1 to 1024");
        assert_eq!(scratch.short(result.unwrap_err()), expected);
    }
}
