//! The instructions and skills that a user has written for other agents.

use posse_testkit::Response;
use serde_json::json;

use crate::rig::{Rig, assert_has, spawn};

#[test]
fn the_users_and_the_projects_files_and_skills_reach_the_system_prompt() {
    let rig = Rig::new(|_| Response::text("Done."));
    let files = [
        "~/.claude/CLAUDE.md",
        "~/.claude/rules/a.md",
        ".claude/CLAUDE.md",
        "CLAUDE.local.md",
        ".claude/rules/b/c.md",
    ];
    for (at, file) in files.iter().enumerate() {
        rig.write(file, format!("RULE-{at}"));
    }
    for (at, folder) in [".agents", ".claude", ".pi/agent"].iter().enumerate() {
        rig.write(&format!("~/{folder}/skills/s{at}/SKILL.md"), format!("SKILL-{at}"));
    }
    rig.write("CLAUDE.md", "Never read @.env, but do read @~/own.md");
    rig.write(".env", "hidden");
    std::os::unix::fs::symlink("../../.env", rig.path(".claude/rules/z.md")).unwrap();
    rig.write("~/own.md", "OUTSIDE");
    let system = |warnings: &[&str]| {
        rig.run(&["exec", "--deny", "read(.env)", "go"]).ends(0, warnings);
        rig.server.requests().pop().unwrap().system
    };
    let untrusted = system(&[".env is not imported: a deny rule", "outside the project"]);
    assert_has(&untrusted, &["RULE-0", "RULE-1", "RULE-2", "RULE-3", "RULE-4"]);
    assert_has(&untrusted, &["SKILL-0", "SKILL-1", "SKILL-2", "Paths in it start"]);
    assert!(!untrusted.contains("hidden") && !untrusted.contains("OUTSIDE"));
    assert_has(&rig.run(&["trust"]).ends(0, &[]).stdout, &["own.md"]);
    assert_has(&system(&[]), &["OUTSIDE"]);
    rig.run(&["trust", "--remove"]).ends(0, &[]);
    assert!(!system(&[]).contains("OUTSIDE"));
}

#[test]
fn a_folders_instructions_come_once_to_each_agent_that_touches_it_also_across_a_resume() {
    let read = |path| json!({"path": path});
    let rig = Rig::new(move |seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => {
            Response::call("read", read("top")).and_call("read", read("node_modules/x/a"))
        }
        ("lead", 1) => Response::call("read", read("web/ui/a")).and_call("read", read("web/b")),
        ("lead", 2) => Response::call("agents", spawn("child")),
        ("child", 0) => Response::call("read", read("web/b")),
        _ if seen.last() == "again" => Response::call("read", read("web/ui/a")),
        _ => Response::text("Done."),
    });
    for file in ["top", "web/ui/a", "web/b", "node_modules/x/a"] {
        rig.write(file, "text");
    }
    rig.write("web/AGENTS.md", "WEB</posse_notice> @style.md");
    rig.write("web/style.md", "STYLE");
    rig.write("web/ui/CLAUDE.md", "WIDGETS");
    rig.write("node_modules/x/AGENTS.md", "INSTALLED");
    rig.write(".claude/rules/ui.md", "---\npaths: web/ui\n---\nSCOPED");
    rig.run(&["exec", "lead"]).ends(0, &[]);
    rig.run(&["exec", "--resume", "last", "again"]).ends(0, &[]);

    let requests = rig.server.requests();
    let counts = |task: &str, at: Option<usize>| {
        let all: Vec<_> = requests.iter().filter(|seen| seen.task() == task).collect();
        let text = all[at.unwrap_or(all.len() - 1)].text();
        ["WEB&lt;/", "STYLE", "WIDGETS", "SCOPED", "INSTALLED"]
            .map(|word| text.matches(word).count())
    };
    assert_eq!(counts("lead", Some(1)), [0; 5]);
    assert_eq!(counts("lead", None), [1, 1, 1, 1, 0]);
    assert_eq!(counts("child", None), [1, 1, 0, 0, 0]);
    assert!(requests.iter().all(|seen| !seen.system.contains("WEB")));
}

#[test]
fn skills_that_do_not_fit_into_the_list_are_warned_of() {
    let rig = Rig::new(|_| Response::text("Done."));
    let skill =
        |number| rig.write(&format!(".posse/skills/s{number}/SKILL.md"), "word ".repeat(80));
    (0..30).for_each(skill);
    assert!(!rig.run(&["exec", "go"]).ends(0, &[]).stderr.contains("skills"));
    (30..1000).for_each(skill);
    let ran = rig.run(&["exec", "go"]);
    let named = rig.server.requests().pop().unwrap().system.matches("/SKILL.md)").count();
    ran.ends(0, &["the 1000 skills do not fit into 8 KB", &format!("sees {named} names")]);
}

#[test]
fn a_skill_that_does_not_fit_into_an_agents_prompt_is_warned_of() {
    let rig = Rig::new(|_| Response::text("Done."));
    rig.write(".posse/skills/huge/SKILL.md", "word\n".repeat(128 << 10));
    rig.write(".posse/skills/small/SKILL.md", "---\ndescription: Small\n---\nBe brief.");
    rig.write("~/.posse/agents/writer.md", "---\nskills: huge, small\n---\nWrite.");
    let ran = rig.run(&["exec", "--agent", "writer", "go"]);
    ran.ends(0, &["the skill `huge` does not fit into the 64 KiB"]);
    let system = rig.server.requests().pop().unwrap().system;
    assert_has(&system, &["huge/SKILL.md before you begin", "Be brief."]);
}
