//! Agent types, from their files to an agent's requests.

use posse::{Builder, EventKind, SpawnRequest, Thinking};
use posse_testkit::Response;
use serde_json::{Value, json};

use crate::rig::*;

fn typed(kind: &str) -> Value {
    spawn_with("child", json!({"type": kind}))
}

fn with_files(rig: &Rig) -> Builder {
    rig.builder().user_files().journal(posse::MemoryJournal::default())
}

#[test]
fn each_place_overrides_those_before_it_whatever_the_case() {
    let places = [
        "home/.claude/agents/x.md",
        "home/.pi/agent/agents/X.md",
        "home/.posse/agents/deep/x.md",
        ".claude/agents/x.MD",
        ".pi/agents/x.md",
        ".posse/agents/x.md",
        "extra/x.md",
    ];
    for count in 1..=places.len() {
        let rig = Rig::leading(agents([typed("x")]), done);
        rig.write("extra/README.md", "Not a type.");
        places[..count].iter().for_each(|place| rig.write(place, format!("From {place}")));
        rig.lead_with(with_files(&rig).agents_dir(rig.path("extra")));
        let system = &rig.requests_of("child")[0].system;
        assert!(system.ends_with(&format!("From {}", places[count - 1])), "{system}");
    }
}

#[test]
fn a_prompt_follows_the_parents_or_replaces_it_and_instructions_stay() {
    let calls = ["after", "instead"].map(|name| spawn_with(name, json!({"type": name})));
    let rig = Rig::leading(agents(calls), done);
    rig.write("AGENTS.md", "Use tabs.");
    rig.write(".pi/agents/after.md", "Be terse.");
    rig.write(".pi/agents/instead.md", "---\nprompt_mode: replace\n---\nBe terse.");
    rig.write(".claude/skills/pdf/SKILL.md", "---\ndescription: Fills: forms\n---\nThe steps.");
    rig.lead_with(with_files(&rig));
    let [lead, after, instead] =
        [LEAD, "after", "instead"].map(|task| rig.requests_of(task).remove(0));
    assert!(after.system.starts_with(&lead.system) && after.system.ends_with("Be terse."));
    assert!(instead.system.starts_with("Be terse.") && !instead.system.contains("You are posse"));
    assert_has(&instead.system, "Use tabs.");
    assert_has(&instead.system, "/.claude/skills/pdf/SKILL.md): Fills: forms");
    assert!(!lead.system.contains("The steps."));
}

#[test]
fn a_type_has_exactly_its_tools_and_can_call_no_other() {
    let rig = Rig::leading(agents([typed("t")]), |seen| match seen.turn() {
        0 => Response::call("bash", json!({"command": "touch M"})),
        _ => Response::text(seen.last()),
    });
    for (fields, tools) in [
        ("tools: Read, Glob, Task, WebFetch", "read find"),
        ("tools: none", ""),
        ("tools: read, bash\ndisallowedTools: [Bash]", "read"),
        ("tools: read, bash, write\npermission: {bash: deny, edit: deny}", "read"),
        ("permission: {grep: allow, '*': deny}", "grep"),
    ] {
        rig.write("types/t.md", format!("---\n{fields}\n---\n"));
        rig.lead_with(rig.builder().agents_dir(rig.path("types")).mode(posse::Mode::Bypass));
        let last = rig.requests_of("child").pop().unwrap();
        assert_eq!(last.tools.join(" "), tools, "{fields}");
        assert_has(last.last(), "you have no tool `bash`");
    }
    assert!(!rig.path("M").exists());
}

#[test]
fn built_in_types_have_their_tools() {
    let rig = Rig::leading(agents([spawn("usual"), typed("explore")]), done);
    rig.lead();
    let mut parents = rig.requests_of(LEAD).remove(0).tools;
    parents.retain(|tool| tool != "agents");
    assert_eq!(rig.requests_of("usual")[0].tools, parents);
    assert_eq!(rig.requests_of("child")[0].tools, ["read", "bash", "grep", "find", "ls"]);
    assert_has(result_of(&rig.told_to_lead(), "child"), "type=\"Explore\"");
}

#[test]
fn an_unknown_type_runs_as_the_default_unless_something_else_was_meant() {
    for (kind, reply, runs) in [
        ("librarian", "There is no type `librarian`, so it runs as general-purpose.", true),
        ("Second-Name", "No usable model matches its type's `nonesuch`, so it runs on", true),
        ("Explorer", "did you mean `Explore`?", false),
        ("reviwer", "did you mean `reviewer`?", false),
        ("off", "the type `off` is not enabled", false),
        ("broken", "its frontmatter never ends", false),
    ] {
        let rig = Rig::leading(agents([typed(kind)]), done);
        rig.write("types/reviewer.md", "---\nname: second-name\nmodel: nonesuch\n---\n");
        rig.write("types/off.md", "---\nenabled: false\n---\n");
        rig.write("types/broken.md", "---\ntools: read\n");
        rig.lead_with(rig.builder().agents_dir(rig.path("types")));
        assert_has(&rig.told_to_lead(), reply);
        assert_eq!(rig.requests_of("child").len(), usize::from(runs), "{kind}");
    }
}

#[test]
fn a_call_beats_the_file_but_cannot_raise_its_turn_limit() {
    for (more, warned_at, thinking) in [
        (json!({"type": "t"}), 3, Thinking::High),
        (json!({"type": "t", "max_turns": 9, "thinking": "low"}), 3, Thinking::Low),
        (json!({"type": "t", "max_turns": 2}), 2, Thinking::High),
    ] {
        let rig = Rig::leading(agents([spawn_with("child", more)]), |seen| {
            if seen.last().contains("Wrap up") {
                return Response::text("ok");
            }
            Response::call("read", json!({"path": seen.turn().to_string()}))
        });
        rig.write(
            "types/t.md",
            "---\nmax_turns: 3\nthinking: high\nrun_in_background: false\n---\n",
        );
        rig.lead_with(rig.builder().agents_dir(rig.path("types")));
        let last = rig.requests_of("child").pop().unwrap();
        assert_eq!((last.turn(), last.thinking), (warned_at, Some(thinking)));
        assert_has(rig.requests_of(LEAD)[1].last(), "status=\"wrapped_up\"");
    }
}

#[test]
fn a_changed_file_applies_from_the_next_spawn() {
    let rig = Rig::new(|seen| Response::text(seen.system.lines().last().unwrap()));
    let (answers, events) = paused(with_files(&rig), async |posse| {
        let mut answers = Vec::new();
        for prompt in [None, Some("First."), Some("And second.")] {
            prompt.inspect(|prompt| rig.write(".pi/agents/late.md", prompt));
            let agent = posse.spawn(SpawnRequest::new("n", "go").of_type("late")).await.unwrap();
            answers.push(posse.wait(agent.id).await.unwrap().result.clone());
        }
        answers
    });
    assert_eq!(answers[1..], ["First.", "And second."]);
    assert_eq!(events.iter().filter(|e| matches!(e.kind, EventKind::Warning { .. })).count(), 1);
}

#[test]
fn the_main_agent_can_have_a_type() {
    let rig = Rig::new(done);
    rig.lead_with(rig.builder().agent_type("plan"));
    let request = &rig.requests_of(LEAD)[0];
    assert!(request.system.starts_with("You plan") && !request.tools.contains(&"edit".into()));
    assert_has(&rig.builder().agent_type("nobody").build().err().unwrap().to_string(), "no type");
}

#[test]
fn a_child_that_makes_the_same_grep_for_ever_is_warned_and_then_aborted() {
    let rig = Rig::leading(agents([typed("Explore")]), |_| {
        Response::call("grep", json!({"pattern": "x"}))
    });
    rig.lead();
    assert_has(rig.requests_of("child")[5].last(), "same calls");
    assert_has(result_of(&rig.told_to_lead(), "child"), "going in circles");
}

#[test]
fn every_blank_option_at_once_makes_an_ordinary_spawn() {
    let blanks =
        json!({"type": "", "model": "", "schema": {}, "isolation": "none", "max_turns": 0});
    let rig = Rig::leading(agents([spawn_with("child", blanks)]), done);
    rig.lead();
    assert_eq!(rig.requests_of("child")[0].text(), "child");
    assert_has(result_of(&rig.told_to_lead(), "child"), "status=\"completed\"");
}
