//! Finished work is never paid for twice.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;
use crate::rig::eventually;

fn statuses(ran: &Ran) -> Vec<(String, bool)> {
    let calls = ran.events().into_iter().filter(|event| event["type"] == "map:item");
    calls.map(|call| (call["item"].as_str().unwrap().to_owned(), call["reused"] == true)).collect()
}

#[test]
fn an_edited_script_reuses_every_call_that_did_not_change() {
    let rig = Rig::new(obey);
    let script = |first: &str, more: &str| {
        format!("return [await agent('{first}'), await agent('same'), await agent('same'), {more}]")
    };
    run(&rig, &script("old", "await agent('refuse')"), &[]).ends(1, &[]);
    let ran = run(&rig, &script("new", ""), &["--resume", "last", "--json"]);
    let expected = [("same", true), ("same", true), ("new", false)];
    assert_eq!(
        statuses(ran.ends(0, &[])),
        expected.map(|(name, reused)| (name.to_owned(), reused))
    );
    assert_eq!(prompts(&rig), ["old", "same", "same", "refuse", "new"]);

    // The edit is stored, and a call that was dropped can be made again.
    std::fs::remove_file(rig.path("w.js")).unwrap();
    let again = rig.run(&["run", "--resume", "last"]);
    assert_eq!(result(again.ends(0, &["3 reused"])), json!(["<new>", "<same>", "<same>"]));
    assert_eq!(result(&run(&rig, &script("old", ""), &["--resume", "last"]))[0], "<old>");
    assert_eq!(prompts(&rig).len(), 5);
}

#[test]
fn a_script_that_threw_loses_no_agent_that_was_at_work() {
    let rig = Rig::new(obey);
    let slow = "const slow = agent('$ until test -e go; do sleep 0.01; done; echo slow');";
    let ran = run(&rig, &format!("{slow} await agent('$ touch go'); null.x"), &["-y"]);
    ran.ends(1, &["2 passed", "once the script is fixed"]);
    let ran = run(&rig, &format!("{slow} return slow"), &["-y", "--resume", "last"]);
    assert_eq!(result(ran.ends(0, &["1 reused"])), "slow");
    assert_eq!(prompts(&rig).len(), 4);
}

#[test]
fn only_retry_failed_gives_a_failed_call_another_agent() {
    let is_fixed = Arc::new(AtomicBool::new(false));
    let seen_fixed = is_fixed.clone();
    let rig = Rig::new(move |seen| match seen_fixed.load(Ordering::Relaxed) {
        true => Response::text("fixed"),
        false => obey(seen),
    });
    let body = "return [await agent('refuse'), await agent('later')]";
    run(&rig, body, &[]).ends(1, &[]);
    is_fixed.store(true, Ordering::Relaxed);
    assert_eq!(
        result(rig.run(&["run", "--resume", "last"]).ends(1, &[])),
        json!([null, "<later>"])
    );
    let ran = rig.run(&["run", "--resume", "last", "--retry-failed"]);
    assert_eq!(result(ran.ends(0, &["2 passed"])), json!(["fixed", "<later>"]));
    assert_eq!(prompts(&rig).len(), 3);
    rig.run(&["map", "--resume", "last"]).ends(2, &["is no map", "posse run --resume"]);
}

#[test]
fn an_outage_suspends_the_script_which_never_sees_a_null() {
    for (status, count) in [(401, 6), (503, 6), (503, 1)] {
        let is_down = Arc::new(AtomicBool::new(true));
        let seen_down = is_down.clone();
        let rig = Rig::new(move |seen| match seen_down.load(Ordering::Relaxed) {
            true if prompt(seen) != "first" => Response::status(status, "It is down."),
            _ => obey(seen),
        });
        rig.write("~/.posse/settings.json", r#"{"retry": {"attempts": 1}}"#);
        let body = format!(
            "await agent('first');
            return pipeline([...Array({count}).keys()], (n) => agent(`n${{n}}`), (answer) => answer ?? log('NULL'))"
        );
        let ran = run(&rig, &body, &["--wait", "0s"]);
        assert!(!ran.ends(1, &["It is down", "The task is kept"]).stderr.contains("NULL"));
        assert_eq!(ran.stdout, "");
        is_down.store(false, Ordering::Relaxed);
        let expected: Vec<_> = (0..count).map(|number| format!("<n{number}>")).collect();
        assert_eq!(result(rig.run(&["run", "--resume", "last"]).ends(0, &[])), json!(expected));
        assert_eq!(prompts(&rig).iter().filter(|prompt| *prompt == "first").count(), 1);
    }
}

#[test]
fn a_spent_budget_suspends_the_script_and_its_readings_replay() {
    let rig = Rig::new(obey);
    let body = "const seen = [];
        for (let n = 0; n < 6; n++) seen.push([await agent(`n${n} ${budget.spent()}`), budget.total]);
        return seen";
    let ran = run(&rig, body, &["--max-turns", "3", "--token-budget", "900000"]);
    assert_eq!(ran.ends(3, &["3 passed and 0 failed", "with a larger budget"]).stdout, "");
    let ran = rig.run(&["run", "--resume", "last", "--max-turns", "9", "--token-budget", "950000"]);
    let seen = result(ran.ends(0, &["6 passed", "3 reused"]));
    let totals: Vec<_> =
        seen.as_array().unwrap().iter().map(|pair| pair[1].as_u64().unwrap()).collect();
    assert_eq!(totals, [900_000, 900_000, 900_000, 950_000, 950_000, 950_000]);
    assert_eq!(prompts(&rig).len(), 6);
    assert!(seen[0][0] == "<n0 0>" && seen[1][0] != "<n1 0>", "{seen}");

    let unlimited = run(&rig, "return [budget.total, budget.remaining() === Infinity]", &[]);
    assert_eq!(result(&unlimited), json!([null, true]));
}

#[test]
fn a_resume_stops_an_interrupted_agent_whose_call_was_edited_away() {
    let rig = Rig::new(obey);
    let held =
        |name: &str| format!("agent('$ touch {name}; until test -e go; do sleep 0.01; done')");
    rig.write("w.js", format!("{META}await Promise.all([{}, {}])", held("kept"), held("cut")));
    let mut child = rig.command(&["run", "-y", "w.js"]).spawn().unwrap();
    eventually("both work", || rig.path("kept").exists() && rig.path("cut").exists());
    child.kill().unwrap();
    child.wait().unwrap();
    let ran = run(&rig, &format!("await {}", held("kept")), &["-y", "--resume", "last"]);
    ran.ends(0, &["Of 1 agent, 1 passed and 0 failed"]);
    assert_eq!(prompts(&rig).iter().filter(|prompt| prompt.contains("cut")).count(), 1);
}

/// The script notes the order of its results, and later prompts depend on that order.
#[test]
fn kills_at_any_moment_change_no_result_and_repeat_no_finished_agent() {
    const ITEMS: usize = 40;
    let body = format!(
        "const order = [];
        const answers = await pipeline([...Array({ITEMS}).keys()],
            (n) => agent(`$ echo ${{n}} >>ran`, {{label: `first ${{n}}`}}).then(() => order.push(n)),
            (place, n) => agent(`second ${{n}} came ${{place}}`));
        await agent('last', {{gate: 'until test -e end; do sleep 0.01; done'}});
        return {{order, answers}}"
    );
    for seed in 0..3 {
        let mut random = fastrand::Rng::with_seed(seed);
        let rig = Rig::new(obey);
        rig.write("w.js", format!("{META}{body}"));
        let mut arguments = ["run", "-y", "-j4", "--session-id", "s", "w.js"].to_vec();
        for _ in 0..6 {
            let until = rig.server.requests().len() + random.usize(1..25);
            let mut child = rig.command(&arguments).spawn().unwrap();
            rig.server.wait_for(|all| {
                all.len() >= until || all.iter().any(|seen| prompt(seen) == "last")
            });
            child.kill().unwrap();
            child.wait().unwrap();
            eventually("its commands end", || rig.processes().is_empty());
            arguments = ["run", "-y", "--resume", "s"].to_vec();
        }
        rig.write("end", "");
        let finished = result(rig.run(&arguments).ends(0, &["Of 81 agents, 81 passed"]));
        for (place, n) in (1..).zip(finished["order"].as_array().unwrap()) {
            let answer = &finished["answers"][n.as_u64().unwrap() as usize];
            assert_eq!(*answer, format!("<second {n} came {place}>"), "seed {seed}");
        }
        let ran = rig.read("ran");
        let distinct: std::collections::HashSet<_> = ran.lines().collect();
        assert_eq!(distinct.len(), ran.lines().count(), "seed {seed}: {ran}");
        let journal = rig.run(&["sessions", "export", "s"]).ends(0, &[]).stdout.clone();
        assert_eq!(journal.matches("\"item_begun\"").count(), 2 * ITEMS + 1, "seed {seed}");

        let requests = rig.server.requests().len();
        assert_eq!(result(rig.run(&arguments).ends(0, &["81 reused"])), finished);
        assert_eq!(rig.server.requests().len(), requests);
    }
}
