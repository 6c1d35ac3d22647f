//! Agent files and schemas, through the command.

use posse_testkit::Response;
use serde_json::{Value, json};

use crate::rig::Rig;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/e2e/agent-files");

#[test]
fn files_as_people_write_them_are_listed() {
    let rig = Rig::new(|_| Response::text("ok"));
    let ran = rig.run(&["agents", "--json", "--agents-dir", SAMPLES]);
    ran.ends(0, &["unclosed.md is skipped: its frontmatter never ends"]);
    let listed: Vec<Value> = serde_json::from_str(&ran.stdout).unwrap();
    let expected: Value = serde_json::from_str(include_str!("agent-files/expected.json")).unwrap();
    for (name, facts) in expected.as_object().unwrap() {
        let found = listed.iter().find(|kind| kind["name"] == *name);
        assert_eq!(found.is_none(), facts["skipped"] == true, "{name}");
        let Some(found) = found else { continue };
        for key in ["description", "tools", "model", "enabled"] {
            let fact = facts.get(key).map(|f| if f == "the parent's" { &Value::Null } else { f });
            assert!(fact.is_none_or(|fact| *fact == found[key]), "{name}: {found}");
        }
        let start = facts["description_starts"].as_str().unwrap_or_default();
        assert!(found["description"].as_str().unwrap().starts_with(start), "{found}");
        assert!(facts["warns"] != true || found["warnings"] != json!([]), "{found}");
    }

    let table = rig.run(&["agents", "--agents-dir", SAMPLES]);
    assert!(table.ends(0, &["posse has no tool `WebSearch`"]).stdout.contains("off (off)"));
    rig.run(&["exec", "--agents-dir", SAMPLES, "--agent", "FLAKE-hunter", "go"]).ends(0, &[]);
    assert_eq!(rig.server.requests()[0].tools, ["read", "find"]);
    rig.run(&["exec", "--agents-dir", "nowhere", "go"]).ends(2, &["nowhere is no folder"]);
}

#[test]
fn many_types_do_not_swamp_the_first_request() {
    let rig = Rig::new(|_| Response::text("ok"));
    let mut written = 0;
    for count in [0, 100, 1000] {
        for number in written..count {
            let file = format!("---\ndescription: {}\n---\n", "Does things. ".repeat(200));
            rig.write(&format!(".claude/agents/type-{number}.md"), file);
        }
        written = count;
        rig.run(&["exec", "go"]).ends(0, &[]);
    }
    let requests = rig.server.requests();
    assert!(requests[0].size <= 10_000, "{}", requests[0].size);
    assert!(requests.iter().all(|seen| seen.size <= requests[0].size + 4500));
    assert!(requests[1].body.to_string().contains("- type-99: Does things."));
}

#[test]
fn exec_prints_json_that_matches_the_schema() {
    let rig = Rig::new(|seen| Response::text(["[\"one\"]", "```\n[1]\n```", "no"][seen.turn()]));
    rig.write("numbers.json", "\u{feff}// A list.\r\n{\"items\": {\"type\": \"number\"},}");
    assert_eq!(rig.run(&["exec", "--schema", "numbers.json", "go"]).ends(0, &[]).stdout, "[1]\n");
    rig.write("never.json", r#"{"type": "null"}"#);
    rig.run(&["exec", "--schema", "never.json", "go"]).ends(1, &["does not match the schema"]);
    rig.run(&["exec", "--schema", "gone.json", "go"]).ends(2, &["gone.json is missing"]);
}

#[test]
fn skills_background_and_effort_are_obeyed_and_the_rest_is_said_once() {
    let spawn = json!({"action": "spawn", "name": "child", "task": "child", "type": "writer"});
    let rig = Rig::new(move |seen| match seen.task() {
        "go" if seen.turn() < 2 => Response::call("agents", spawn.clone()),
        _ => Response::text("done"),
    });
    rig.write(".claude/skills/tone/SKILL.md", "---\ndescription: Tone\n---\nUse short words.");
    let keys = "skills:\n  - tone\n  - gone\nbackground: false\neffort: high\nmemory: user";
    rig.write(".claude/agents/writer.md", format!("---\n{keys}\n---\nWrite."));
    let ran = rig.run(&["exec", "--json", "go"]);
    for warning in ["the skill `gone` is left out", "`memory` is ignored"] {
        assert_eq!(ran.ends(0, &[]).stdout.matches(warning).count(), 1, "{ran:?}");
    }
    let requests = rig.server.requests();
    assert!(!requests[0].system.contains("Use short words."));
    assert!(requests[1].system.contains("Use short words."));
    assert!(requests[2].last().contains("<agent_result"), "the spawn did not block");
    let types = posse_config::AgentFolders::new(None, &rig.path(""), &[rig.path(".claude/agents")]);
    assert_eq!(types.load().named("writer").unwrap().thinking, Some(posse::Thinking::High));
}
