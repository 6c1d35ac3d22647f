//! What each agent's files become.

use super::*;

/// Imports the user's `permissions`, checks that a run loads the result, and returns the report.
fn import_rules(rig: &Rig, permissions: Value) -> String {
    rig.write(CLAUDE_USER, json!({"permissions": permissions}).to_string());
    let report = import(rig);
    let ran = rig.run(&["exec", "go"]);
    assert!(!ran.ends(0, &[]).stderr.contains("warning"), "{ran:?}");
    report
}

#[test]
fn claudes_deny_rules_keep_their_reach() {
    let rig = touching();
    rig.sh("mkdir ~/vault; ln -s vault ~/.ssh");
    let user = rig.path("~/").canonicalize().unwrap().display().to_string();
    let table = [
        ("Edit(./.env)", "edit(**/.env)"),
        ("Write(secrets/**)", "edit(**/secrets/**)"),
        ("MultiEdit(a/b/*.rs)", "edit(a/b/*.rs)"),
        ("Edit(//no/such/**)", "edit(/no/such/**)"),
        ("Edit(/hooks/*)", &format!("edit({user}/.claude/hooks/*)")),
        ("Grep(~/.ssh/**)", &format!("read({user}/vault/**)")),
        ("Edit($HOME/keys)", &format!("edit({user}/keys)")),
        ("Glob", "find"),
        ("Write", "write"),
        ("Task", "agents"),
        ("Bash(git push:*)", "bash(git push:*)"),
        ("WebFetch(domain:*.corp.example)", "window(fetch *.corp.example)"),
    ];
    import_rules(&rig, json!({"deny": table.map(|row| row.0)}));
    assert_eq!(settings(&rig, USER)["permissions"]["deny"], json!(table.map(|row| row.1)));

    rig.write(CLAUDE_PROJECT, r#"{"permissions": {"deny": ["Read(/keys)", "Edit(~/notes)"]}}"#);
    import(&rig);
    assert_eq!(
        settings(&rig, PROJECT)["permissions"]["deny"],
        json!(["read(./keys)", "edit(./keys)"])
    );
    assert_has(&rig.sh("cat ~/.posse/projects/*"), &[&format!("edit({user}/notes)")]);
}

#[test]
fn claudes_allow_rules_get_no_wider() {
    let rig = touching();
    let table = [
        ("Edit(./a.md)", "edit(./a.md)"),
        ("Edit(*.md)", "edit(**/*.md)"),
        ("Write(src/**)", "edit(src/**)"),
        ("Edit(x/{a,b})", r"edit(x/\{a,b\})"),
        ("WebFetch(domain:docs.rs)", "window(fetch docs.rs)"),
        ("mcp__files__*", "mcp__files__*"),
    ];
    let left_out = ["Read(**)", "Edit(../**)", "Bash(a && b)", "mcp__*", "Skill(x)", "Bash(oops"];
    let report =
        import_rules(&rig, json!({"allow": ([&table.map(|row| row.0)[..], &left_out].concat())}));
    assert_eq!(settings(&rig, USER)["permissions"]["allow"], json!(table.map(|row| row.1)));
    assert_has(&report, &left_out);
}

#[test]
fn an_allow_rule_is_left_out_with_a_limit_on_it_that_cannot_be_carried_over() {
    let rig = touching();
    let ask = ["Bash(git push:*)", "Edit(package.json)", "Edit(/ci)", "WebFetch(domain:a.example)"];
    rig.write(CLAUDE_PROJECT, json!({"permissions": {"ask": ask}}).to_string());
    let deny = ["Bash(curl * | sh)", "mcp__hub__delete_*"];
    let held = [
        "Bash",
        "Bash(git:*)",
        "Bash(git push)",
        "Bash(curl:*)",
        "Edit(web/**)",
        "Edit(app/lib/)",
        "Edit(ci/run)",
        "WebFetch",
        "mcp__hub",
    ];
    let free = ["bash(git status:*)", "bash(gitk)", "edit(docs/a.md)", "mcp__hub__list"];
    let kept = ["Bash(git status:*)", "Bash(gitk)", "Edit(docs/a.md)", "mcp__hub__list"];
    let report = import_rules(&rig, json!({"deny": deny, "allow": ([&held[..], &kept].concat())}));
    assert_eq!(settings(&rig, USER), json!({"permissions": {"allow": free}}));
    assert_has(
        &report,
        &["it would allow more without `ask Bash(git push:*)`\n    allow Bash(git:*)"],
    );
}

#[test]
fn codexs_rules_servers_and_hooks_come_from_its_home() {
    let rig = touching();
    let rules = "\u{feff}# Ours.\r\nprefix_rule(pattern=[\"git\", ['log', \"show\"]], decision=\"allow\")\r\n\
                 prefix_rule(\r\n  pattern = [\"rm\", \"a *\"], # Why.\r\n  decision = \"forbidden\",\r\n)\r\n\
                 prefix_rule([\"gh\"])\r\nprefix_rule([\"gh\", \"pr\"], \"prompt\")\r\n";
    rig.write("~/cx/rules/default.rules", rules);
    let config = "\u{feff}model = 'x'\r\n[mcp_servers.docs]\r\nurl = 'https://docs.example'\r\n\
                  bearer_token_env_var = 'DOCS'\r\ntool_timeout_sec = 1.5\r\nenabled = false\r\n\
                  disabled_tools = ['drop']\r\nrequired = true\r\n[[hooks.Stop]]\r\nmatcher = 'Bash'\r\n\
                  [[hooks.Stop.hooks]]\r\ntype = 'command'\r\ncommand = 'check'\r\ntimeout = 180\r\n";
    rig.write("~/cx/config.toml", config);
    let ran = finish(rig.command(&["import", "-y"]).env("CODEX_HOME", "~/cx").spawn().unwrap());
    assert_has(&ran.ends(0, &[]).stdout, &["`required` of the server docs", "without `ask gh pr`"]);
    let headers = json!({"Authorization": "Bearer ${DOCS}"});
    let expected = json!({
        "permissions": {
            "allow": ["bash(git log *)", "bash(git show *)"],
            "deny": ["mcp__docs__drop", "bash(rm 'a *' *)"],
        },
        "mcpServers": {"docs": {"url": "https://docs.example", "headers": headers, "timeoutSeconds": 2, "disabled": true}},
        "hooks": {"Stop": hook("check")},
    });
    assert_eq!(settings(&rig, USER), expected);
}

#[test]
fn codexs_allow_rules_wait_for_a_file_of_rules_that_cannot_be_read() {
    let rig = touching();
    rig.write("~/.codex/rules/a.rules", "prefix_rule(pattern=['git'])");
    rig.write("~/.codex/rules/b.rules", "\nPUSH = ['git', 'push']\nprefix_rule(PUSH, 'forbidden')");
    let ran = rig.run(&["import", "--yes"]);
    assert_has(&ran.ends(1, &["skipped"]).stdout, &["b.rules, line 2", "it would allow more"]);
    assert!(!rig.path(USER).exists());
}

#[test]
fn pis_servers_are_imported_and_its_extensions_are_named() {
    let rig = touching();
    let servers = json!({
        "notes": {"command": "~/bin/notes", "timeout": 9, "toolExposure": {"wipe": "hidden"}},
        "computed": {"url": "https://a.example", "headers": {"X": "!pass show x"}},
        "old": {"type": "sse", "url": "https://b.example"},
        "wrong": {"command": ["npx"]},
    });
    rig.write("~/.pi/agent/mcp.json", json!({"mcpServers": servers}).to_string());
    rig.write("~/.pi/agent/extensions/guard.ts", "");
    let causes = ["`!command`", "streamable HTTP", "wrong.command: expected a string", "guard.ts"];
    assert_has(&import(&rig), &causes);
    let notes = json!({"command": "${HOME}/bin/notes", "timeoutSeconds": 9});
    let expected =
        json!({"permissions": {"deny": ["mcp__notes__wipe"]}, "mcpServers": {"notes": notes}});
    assert_eq!(settings(&rig, USER), expected);
}

#[test]
fn a_loosely_saved_file_works_and_a_broken_one_stops_no_other() {
    let rig = touching();
    let hooks = json!({"Notification": hook("ring"), "Stop": [{"hooks": [{"type": "prompt"}]}], "PreToolUse": "x"});
    let loose = format!(
        "\u{feff}{{\r\n// Ours.\r\n\"permissions\": {{\"deny\": [\"Bash(touch:*)\",]}},\r\n\"hooks\": {hooks},}}"
    );
    rig.write("~/cc/settings.json", loose);
    rig.write("~/cc/.claude.json", "{\"mcpServers\": {\"a\": {\"command\": \"a\"},}} // Ours.");
    rig.write(CLAUDE_PROJECT, "{\n\"permissions\": {\"deny\": [\"a\" \"b\"]}}");
    let ran =
        finish(rig.command(&["import", "-y"]).env("CLAUDE_CONFIG_DIR", "~/cc").spawn().unwrap());
    let causes =
        ["settings.json, line 2, column", "no such event", "hook Stop: prompt", "hooks.PreToolUse"];
    assert_has(&ran.ends(1, &["skipped"]).stdout, &causes);
    let expected =
        json!({"permissions": {"deny": ["bash(touch:*)"]}, "mcpServers": {"a": {"command": "a"}}});
    assert_eq!(settings(&rig, USER), expected);
}

#[test]
fn a_hook_that_posse_cannot_read_is_left_out() {
    let rig = touching();
    let group = json!([{"matcher": "^(?!Read)", "hooks": [{"type": "command", "command": "x"}]}]);
    let hooks = json!({"PreToolUse": group, "PostToolUse": group, "Stop": hook("true")});
    rig.write(CLAUDE_USER, json!({"hooks": hooks}).to_string());
    assert_has(&import(&rig), &["Left out", "look-around", "hook PreToolUse: x"]);
    assert_eq!(settings(&rig, USER), json!({"hooks": {"Stop": hook("true")}}));
    assert!(makes_it(&rig, &["-y"]));
}

#[test]
fn a_rule_in_place_of_a_matcher_is_warned_of_by_the_import_and_by_a_run() {
    for (matcher, warns) in [("Bash(git push:*)", true), ("Bash(.*)", false), ("Web(A|B)", false)] {
        let rig = touching();
        let mut groups = hook("true");
        groups[0]["matcher"] = matcher.into();
        rig.write(CLAUDE_USER, json!({"hooks": {"PreToolUse": groups}}).to_string());
        assert_eq!(import(&rig).contains("the hook's `if`"), warns, "{matcher}");
        let ran = rig.run(&["exec", "go"]);
        assert_eq!(ran.ends(0, &[]).stderr.contains("the hook's `if`"), warns, "{matcher}");
    }
}
