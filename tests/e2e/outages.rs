//! Runs against a provider that limits them, goes down or caches.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use posse::StopReason;
use posse_testkit::{MockServer, PROTOCOLS, Response, Seen};
use serde_json::{Value, json};

use crate::pty::Tty;
use crate::rig::{Ran, Rig, assert_has};

fn overloaded() -> Response {
    Response::status(503, r#"{"error": {"message": "overloaded"}}"#).header("retry-after-ms", 10)
}

fn look() -> Response {
    Response::call("read", json!({"path": "notes"}))
}

fn of_type(ran: &Ran, kind: &str) -> Vec<Value> {
    ran.events().into_iter().filter(|event| event["type"] == kind).collect()
}

/// Lists `first/coder` at $1 and `second/spare` at $10 for a million tokens, on the rig's server.
fn list_two_providers(rig: &Rig, first_api: &str, second_api: &str) {
    let provider = |api, id, price| {
        let cost = json!({"input": price, "output": price});
        json!({
            "baseUrl": rig.server.base_url(), "api": api, "apiKey": MockServer::KEY,
            "models": [{"id": id, "cost": cost, "reasoning": true}],
        })
    };
    let providers = json!({
        "first": provider(first_api, "coder", 1),
        "second": provider(second_api, "spare", 10),
    });
    rig.write("~/.posse/models.json", json!({"providers": providers}).to_string());
    rig.write("~/.posse/settings.json", r#"{"model": "first/coder"}"#);
}

#[test]
fn a_fallback_of_any_protocol_goes_on_with_the_conversation_at_its_own_price() {
    for (first_api, second_api) in PROTOCOLS.into_iter().flat_map(|a| PROTOCOLS.map(|b| (a, b))) {
        let rig = Rig::new(|seen| match (seen.model.as_str(), seen.turn()) {
            ("coder", 0) => look().reasoning("Let me look.").usage(900, 100),
            ("coder", _) => overloaded(),
            _ => Response::text(seen.last()).usage(900, 100),
        });
        rig.write("notes", "a secret");
        list_two_providers(&rig, first_api, second_api);
        let ran = rig.run(&["exec", "--json", "--fallback", "spare", "--budget", "1", "go"]);
        let end = ran.ends(0, &[]).completed();
        assert_has(end["answer"].as_str().unwrap(), &["a secret"]);
        assert!((end["usage"]["cost_usd"].as_f64().unwrap() - 0.011).abs() < 1e-9, "{end}");
        let switch = &of_type(&ran, "provider:switched")[0];
        assert_eq!([&switch["from"], &switch["to"]], ["first/coder", "second/spare"]);
        assert_has(switch["error"].as_str().unwrap(), &["overloaded"]);
        assert_eq!(rig.server.refusals(), [""; 0], "{first_api} to {second_api}");
        assert_has(&rig.run(&["sessions", "export", "last"]).stdout, &["switched"]);
    }
}

#[test]
fn fallbacks_come_from_the_settings_and_from_the_run_that_is_resumed() {
    let rig = Rig::new(|seen| match seen.model.as_str() {
        "coder" => Response::status(429, r#"{"error": {"code": "insufficient_quota"}}"#),
        _ => Response::text("spared"),
    });
    list_two_providers(&rig, PROTOCOLS[0], PROTOCOLS[1]);
    rig.run(&["exec", "--fallback", "nowhere", "go"]).ends(2, &["a fallback", "nowhere"]);
    rig.run(&["exec", "go"]).ends(1, &["The task is kept"]);
    rig.run(&["exec", "--resume", "last", "--fallback", "spare"]).ends(0, &["second/spare"]);
    assert_eq!(rig.run(&["exec", "--resume", "last", "again"]).ends(0, &[]).stdout, "spared\n");
    rig.write("~/.posse/settings.json", r#"{"model": "coder", "fallbackModels": ["spare"]}"#);
    assert_eq!(rig.run(&["exec", "go"]).ends(0, &[]).stdout, "spared\n");
}

/// Serves the first request, and then fails so many.
fn failing_after_a_turn(failures: usize) -> Rig {
    let requests = AtomicUsize::new(0);
    Rig::new(move |_| match requests.fetch_add(1, Ordering::Relaxed) {
        0 => look(),
        number if number <= failures => overloaded(),
        _ => Response::text("back"),
    })
}

#[test]
fn an_outage_is_announced_and_waited_out() {
    let ran = failing_after_a_turn(4).run(&["exec", "--json", "--wait", "6h", "go"]);
    assert_eq!(ran.ends(0, &[]).completed()["answer"], "back");
    let wait = &of_type(&ran, "provider:waiting")[0];
    assert_eq!(wait["model"], "mock/coder");
    let patience = wait["deadline_ms"].as_u64().unwrap() - wait["until_ms"].as_u64().unwrap();
    assert_eq!(patience.div_ceil(3_600_000), 6);
    assert_eq!(of_type(&ran, "provider:serving").len(), 1);
}

#[test]
fn the_flag_and_the_settings_end_the_wait() {
    for (flags, settings, cause) in [
        (&["--wait", "300ms"][..], r#"{"retry": {"waitMinutes": 600}}"#, "waiting 300ms"),
        (&[], r#"{"retry": {"waitMinutes": 0.005}}"#, "waiting 300ms"),
        (&["--wait", "6h"], r#"{"retry": {"attempts": 4}}"#, "after attempt 4"),
    ] {
        let rig = failing_after_a_turn(usize::MAX);
        rig.write("~/.posse/settings.json", settings);
        rig.run(&[&["exec", "go"], flags].concat()).ends(1, &[cause, "The task is kept"]);
    }
    failing_after_a_turn(0).run(&["exec", "--wait", "soon", "go"]).ends(2, &["--wait"]);
}

#[test]
fn not_even_a_lone_item_fails_for_a_server_that_cannot_be_reached() {
    let rig = Rig::new(|_| Response::text("done"));
    list_two_providers(&rig, PROTOCOLS[0], PROTOCOLS[1]);
    let listed = std::fs::read_to_string(rig.path("~/.posse/models.json")).unwrap();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let moved = listed.replace(&rig.server.base_url(), &format!("http://{closed}/v1"));
    rig.write("~/.posse/models.json", moved);
    rig.run(&["map", "{item}", "one"]).ends(1, &["cannot be reached", "The task is kept"]);
    rig.run(&["map", "--resume", "last"]).ends(1, &["cannot be reached", "The task is kept"]);
    rig.write("~/.posse/models.json", listed);
    assert_eq!(rig.run(&["map", "--resume", "last"]).ends(0, &[]).stdout, "completed\tone\tdone\n");
}

#[test]
fn a_lone_item_fails_only_for_an_error_that_may_be_its_own() {
    for (status, is_kept) in [(503, true), (529, true), (500, false)] {
        let rig = Rig::new(move |_| Response::status(status, "no").header("retry-after-ms", 10));
        let ran = rig.run(&["map", "{item}", "one"]);
        assert_eq!(ran.stdout.starts_with("queued"), is_kept, "{ran:?}");
    }
}

#[test]
fn a_reply_that_the_credit_cuts_off_suspends_the_run_and_is_no_answer() {
    let is_paid = Arc::new(AtomicBool::new(false));
    let has_credit = is_paid.clone();
    let rig = Rig::new(move |seen| {
        if has_credit.load(Ordering::Relaxed) {
            Response::text("the whole")
        } else if seen.body["max_tokens"] == 300 || seen.body["max_completion_tokens"] == 300 {
            Response::text("the wh").finish(StopReason::Length)
        } else {
            Response::status(402, r#"{"error": {"message": "You can only afford 300."}}"#)
        }
    });
    rig.run(&["map", "{item}", "one"]).ends(1, &["can only afford 300", "The task is kept"]);
    is_paid.store(true, Ordering::Relaxed);
    let resumed = rig.run(&["map", "--resume", "last"]);
    assert_eq!(resumed.ends(0, &[]).stdout, "completed\tone\tthe whole\n");
}

#[test]
fn the_bar_and_the_widget_say_what_is_awaited() {
    for (arguments, sign) in [(&["map", "{item}", "a"][..], "0/1"), (&["go"], "◷")] {
        let rig = Rig::new(|seen| match seen.turn() {
            0 => look(),
            _ => Response::status(429, "spent").header("retry-after", 600),
        });
        let tty = Tty::start(rig.command(arguments).env("TERM", "xterm"), 160, 40);
        tty.until("a row that names the wait", |screen| {
            screen
                .lines()
                .any(|row| row.contains(sign) && row.contains("waiting for mock/coder until"))
        });
    }
}

#[test]
fn money_that_is_only_assumed_is_shown_apart() {
    let is_first = AtomicBool::new(true);
    let rig = Rig::new(move |_| match is_first.swap(false, Ordering::Relaxed) {
        true => Response::text("half a reply").cut(),
        false => Response::text("whole").usage(4000, 1000),
    });
    let cost = json!({"input": 0, "output": 100});
    rig.set_models(json!([{"id": "coder", "maxTokens": 5000, "cost": cost}]));
    let apart = "$0.1000 + $0.5000 unconfirmed";
    rig.run(&["exec", "--budget", "5", "go"]).ends(0, &[apart]);
    assert_has(&rig.run(&["sessions"]).stdout, &[apart]);
    let usage = rig.run(&["exec", "--json", "--resume", "last"]).completed()["usage"].clone();
    assert_eq!([&usage["cost_usd"], &usage["unconfirmed_usd"]], [0.6, 0.5]);
    let tty = Tty::start(&rig.command(&["resume", "last"]), 120, 40);
    tty.sees("mock/coder").say("/cost").sees("out  $0.10 + $0.50 unconfirmed");
}

#[test]
fn the_items_of_a_map_read_their_shared_start_from_the_cache() {
    let rules = "Keep each function short, and give it a plain name.\n".repeat(200);
    let reply = |_: &Seen| Response::text("done").after(Duration::from_millis(50));
    let rig = Rig::with(MockServer::builder().prompt_cache().start(reply));
    let mut models = rig.server.models_json();
    models["providers"]["mock"]["api"] = "anthropic-messages".into();
    rig.write("~/.posse/models.json", models.to_string());
    rig.write("AGENTS.md", &rules);
    rig.sh("git init -q; git add .; git commit -qm Files");
    let items: String = (0..200).map(|number| format!("{number}\n")).collect();
    rig.pipe(items.as_bytes(), &["map", "-j", "32", "--isolate", "{item}"]).ends(0, &[]);

    let start = |seen: &Seen| format!("{}{}", seen.body["tools"], seen.body["system"]);
    let starts: BTreeSet<_> = rig.server.requests().iter().map(start).collect();
    assert_eq!(starts.len(), 1);
    let uses = rig.server.cache_uses();
    let hits = uses.iter().filter(|billed| billed.read >= rules.len() as u64 / 4).count();
    assert_eq!(uses.len(), 200);
    assert!(hits >= 190, "{hits}");
}

#[test]
fn a_map_wider_than_the_limit_passes_whole() {
    let held = Mutex::new(Vec::new());
    let length = Duration::from_millis(100);
    // The first replies end only after a refusal, so that a slow posse meets the limit too.
    let refusal = posse_testkit::Latch::new();
    let has_refused = AtomicBool::new(false);
    let rig = Rig::new(move |_| {
        let mut held = held.lock().unwrap();
        if has_refused.load(Ordering::Relaxed) {
            held.retain(|began: &Instant| began.elapsed() < length);
        }
        if held.len() == 16 {
            has_refused.store(true, Ordering::Relaxed);
            refusal.open();
            return Response::status(429, "too many at once");
        }
        held.push(Instant::now());
        Response::text("done").after(length).last_chunk_held_until(&refusal)
    });
    let items: String = (0..100).map(|number| format!("{number}\n")).collect();
    rig.pipe(items.as_bytes(), &["map", "-j", "64", "{item}"])
        .ends(0, &["100 passed and 0 failed"]);
    assert!(rig.server.requests().len() > 100);
}
