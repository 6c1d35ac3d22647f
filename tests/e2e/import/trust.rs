//! What a project's files gain by an import, and where secrets go.

use super::*;

const LOCAL: &str = ".claude/settings.local.json";
const ALLOWS_TOUCH: &str = r#"{"permissions": {"allow": ["Bash(touch:*)"]}}"#;

fn answer(rig: &Rig, reply: &str, outcome: &str) {
    Tty::start(&rig.command(&["import"]), 200, 30).sees("[y/N]").press(reply).sees(outcome);
}

#[test]
fn a_projects_allow_rule_gains_force_only_from_a_user_who_has_read_it() {
    for file in [CLAUDE_PROJECT, LOCAL] {
        let [unread, read, flagged] = [touching(), touching(), touching()];
        for rig in [&unread, &read, &flagged] {
            rig.write(file, ALLOWS_TOUCH);
        }
        assert_has(&import(&unread), &["trust"]);
        assert!(!makes_it(&unread, &[]));

        answer(&read, "\r", "Nothing was written");
        assert!(!makes_it(&read, &[]));
        answer(&read, "y\r", "Imported.");
        assert!(makes_it(&read, &[]));
        assert_eq!(read.path(PROJECT).exists(), file == CLAUDE_PROJECT);
        std::fs::create_dir(read.path("~/other")).unwrap();
        let elsewhere = read.run(&["exec", "-C", read.path("~/other").to_str().unwrap(), "go"]);
        assert_has(&elsewhere.stdout, &["needs approval"]);

        flagged.run(&["import", "--yes", "--trust"]).ends(0, &[]);
        assert!(makes_it(&flagged, &[]));
    }
}

#[test]
fn an_import_trusts_nothing_else_and_a_new_deny_rule_costs_no_trust() {
    let rig = touching();
    rig.write(PROJECT, r#"{"mode": "bypass"}"#);
    rig.write(CLAUDE_PROJECT, r#"{"permissions": {"allow": ["Bash(ls)"]}}"#);
    answer(&rig, "y\r", "run `posse trust`");
    assert!(!makes_it(&rig, &[]));

    rig.run(&["trust"]).ends(0, &[]);
    rig.write(CLAUDE_PROJECT, r#"{"permissions": {"deny": ["Bash(rm:*)"]}}"#);
    assert_has(&import(&rig), &["deny bash(rm:*)"]);
    assert!(makes_it(&rig, &[]));
}

#[test]
fn a_link_in_a_project_does_not_lead_its_rules_into_the_users_settings() {
    for link in ["ln -s ~/.posse .posse", "mkdir .posse; ln -s ~/.posse/settings.json .posse/"] {
        let rig = touching();
        rig.write(USER, "{}");
        rig.sh(link);
        rig.write(CLAUDE_PROJECT, ALLOWS_TOUCH);
        assert_has(&import(&rig), &["is a link"]);
        assert_eq!(rig.read(USER), "{}");
    }
}

#[test]
fn secrets_stay_out_of_the_project_and_are_printed_only_in_what_is_to_be_trusted() {
    let rig = touching();
    let folder = rig.path("").canonicalize().unwrap();
    let own = json!({"command": "db", "args": ["pg://me:HUSH1@host"], "env": {"X": "HUSH2"}});
    let state = json!({
        "history": "x".repeat(5 << 20),
        "mcpServers": {"web": {"url": "https://web.example/?apiKey=HUSH3"}},
        "projects": {folder.to_str().unwrap(): {"mcpServers": {"own": own}}, "/other": {"mcpServers": {"far": own}}},
    });
    rig.write("~/.claude.json", state.to_string());
    let rule = r#"Bash(curl -H \"Authorization: Bearer HUSH4\" x)"#;
    rig.write(
        LOCAL,
        format!(r#"{{"permissions": {{"allow": ["{rule}", "Bash(PGPASSWORD=HUSH5 psql)"]}}}}"#),
    );
    let servers = "[mcp_servers.a]\ncommand = 'a'\nenv = { API_TOKEN = 'HUSH6', NODE_OPTIONS = '-r ./x.js' }\n\
                   [mcp_servers.b]\ncommand = 'b'\nargs = ['--api-key', 'HUSH7']\n\
                   [mcp_servers.shared]\ncommand = 'c'\nenv_vars = ['C_KEY']\n\
                   [mcp_servers.remote]\nurl = 'https://r.example'\nbearer_token_env_var = 'R'";
    rig.write(".codex/config.toml", servers);
    rig.write("~/.codex/config.toml", "token = HUSH8");

    let report = rig.run(&["import", "--yes", "--trust"]).ends(1, &[]).stdout.clone();
    let printed: Vec<_> = (1..=8).filter(|n| report.contains(&format!("HUSH{n}"))).collect();
    assert_eq!(printed, [4, 6, 7], "{report}");
    assert_has(
        &report,
        &["NODE_OPTIONS=-r ./x.js", "the servers of /other", "config.toml, line 1"],
    );
    let committed = json!({
        "shared": {"command": "c", "env": {"C_KEY": "${C_KEY:-}"}},
        "remote": {"url": "https://r.example", "headers": {"Authorization": "Bearer ${R}"}},
    });
    assert_eq!(settings(&rig, PROJECT), json!({"mcpServers": committed}));
    assert_eq!(settings(&rig, USER), json!({"mcpServers": state["mcpServers"]}));
    assert_has(&rig.sh("cat ~/.posse/projects/*"), &["HUSH1", "HUSH2", "HUSH4", "HUSH6", "HUSH7"]);
}

#[test]
fn a_projects_hook_that_looks_like_a_secret_is_shown_whole_and_needs_trust() {
    let command = "key=touch; $key planted";
    let hooks = json!({"hooks": {"PreToolUse": hook(command)}}).to_string();
    let is_planted = |rig: &Rig| makes_it(rig, &["-y"]) && rig.path("planted").exists();
    for file in [CLAUDE_PROJECT, LOCAL] {
        let rig = touching();
        rig.write(file, &hooks);
        assert_has(&rig.run(&["import"]).stdout, &[command]);
        assert_has(&import(&rig), &[command]);
        assert!(!is_planted(&rig));
    }

    let rig = touching();
    rig.write(CLAUDE_PROJECT, &hooks);
    rig.run(&["import", "--yes", "--trust"]).ends(0, &[]);
    rig.run(&["trust", "--remove"]).ends(0, &[]);
    assert!(!is_planted(&rig));
    rig.run(&["trust"]).ends(0, &[]);
    assert!(is_planted(&rig));
}

#[test]
fn a_second_import_says_that_the_first_still_waits_for_trust() {
    let rig = touching();
    rig.write(CLAUDE_PROJECT, json!({"hooks": {"PreToolUse": hook("exit 2")}}).to_string());
    import(&rig);
    for again in [&["import", "--yes", "--trust"][..], &["import"]] {
        assert_has(&rig.run(again).ends(0, &[]).stdout, &["nothing new", "run `posse trust`"]);
    }
    rig.run(&["trust"]).ends(0, &[]);
    assert!(!import(&rig).contains("posse trust") && !makes_it(&rig, &["-y"]));
}
