//! The same delegation over each protocol.

use posse_testkit::{MockServer, PROTOCOLS, Response};
use serde_json::json;

use crate::rig::{Rig, spawn};

#[test]
fn agents_read_edit_and_are_steered_over_every_protocol() {
    for api in PROTOCOLS {
        let rig = Rig::new(|seen| {
            let edit = json!({"path": seen.task().lines().next(), "old_string": "old", "new_string": "new"});
            let reply = match (seen.task(), seen.turn()) {
                ("lead", 0) => ["a", "b", "c", "d", "e"]
                    .iter()
                    .fold(Response::text("Delegating."), |reply, name| {
                        reply.and_call("agents", spawn(name))
                    })
                    .and_call(
                        "agents",
                        json!({"action": "send", "agent": "e", "message": "steered"}),
                    )
                    .and_call("agents", json!({"action": "wait", "all": true})),
                ("lead", _) => Response::text(seen.text()),
                (_, 0) => Response::call("read", json!({"path": edit["path"]})),
                (_, 1) => Response::call("edit", edit),
                _ => Response::text(seen.text()),
            };
            reply.reasoning("Let me think.")
        });
        let mut models = rig.server.models_json();
        models["providers"]["mock"]["models"][0] =
            json!({"id": "m", "api": api, "reasoning": true, "cost": {"input": 1, "output": 2}});
        rig.write("~/.posse/models.json", models.to_string());
        ["a", "b", "c", "d", "e"].iter().for_each(|name| rig.write(name, "old"));

        let ran = rig.run(&["exec", "--json", "--strict", "-y", "--thinking", "high", "lead"]);
        let last = ran.ends(0, &["5 agents"]).completed();
        let answer = last["answer"].as_str().unwrap();
        assert_eq!(answer.matches("status=\"completed\"").count(), 5, "{api}: {answer}");
        assert_eq!((answer.matches("steered").count(), &*rig.read("e")), (1, "new"), "{api}");
        assert_eq!(last["usage"]["output_tokens"], 5 * rig.server.requests().len());
        assert_eq!(rig.server.refusals(), [""; 0], "{api}");
    }
}

#[test]
fn explore_runs_on_the_haiku_of_the_parents_provider() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => {
            Response::call("agents", json!({"action": "spawn", "type": "Explore", "task": "t"}))
        }
        _ => Response::text("ok"),
    });
    let moved = json!({"baseUrl": rig.server.base_url(), "apiKey": MockServer::KEY});
    rig.write(
        "~/.posse/models.json",
        json!({"providers": {"anthropic": moved, "openai": moved}}).to_string(),
    );
    for (parent, child) in [("opus", "claude-haiku-5-5"), ("gpt-6-sol", "gpt-6-sol")] {
        rig.run(&["exec", "-m", parent, "lead"]).ends(0, &[]);
        assert_eq!(
            rig.server.requests().iter().rfind(|seen| seen.task() == "t").unwrap().model,
            child
        );
    }
}

#[test]
fn exec_prints_no_reasoning() {
    let rig = Rig::new(|_| Response::text("Yes.").reasoning("Pondering."));
    for arguments in [&["exec", "go"][..], &["exec", "--json", "go"]] {
        let ran = rig.run(arguments);
        let printed = format!("{}{}", ran.ends(0, &[]).stdout, ran.stderr);
        assert!(printed.contains("Yes.") && !printed.contains("Pondering"), "{printed}");
    }
}
