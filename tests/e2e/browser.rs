//! The `window` tool's web pages, in a real browser.

use std::process::Stdio;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use posse_testkit::{PROTOCOLS, Response};
use serde_json::json;

use crate::lent::Lent;
use crate::rig::{Rig, assert_has, eventually, has, step, with_enough_time};
use crate::site::Site;

fn lend(site: &Site) -> (Rig, Lent) {
    let rig = Rig::new(|_| Response::text(""));
    site.admit(&rig);
    let lent = Lent::start(&rig, &[]);
    (rig, lent)
}

/// Its size, and which of red, green and blue it is in the middle.
fn picture(base64: &str) -> (u32, u32, [bool; 3]) {
    let bytes = BASE64_STANDARD.decode(base64.rsplit(',').next().unwrap()).unwrap();
    let image =
        image::load_from_memory_with_format(&bytes, image::ImageFormat::Jpeg).unwrap().into_rgb8();
    (
        image.width(),
        image.height(),
        image.get_pixel(image.width() / 2, image.height() / 2).0.map(|level| level > 128),
    )
}

#[test]
fn an_agent_fills_in_a_form_and_goes_back() {
    let Some(site) = Site::start() else { return };
    let rig = Rig::stepping(
        "window",
        vec![
            json!({"url": site.url("/form")}),
            json!({"fill": {"1": "Zoë \"x\"", "2": 1234, "3": "large", "4": true, "5": "2026-03-08"}}),
            json!({"click": 6}),
            json!({"go": "back"}),
            json!({"go": "history"}),
            json!({"fill": {"1": ""}, "input": "b", "keys": ["Shift-c", "x", "Backspace", "Enter"]}),
        ],
    );
    site.admit(&rig);
    let said = rig.run(&["exec", "--json", "--allow", "window", "go"]).results();
    let outline = "# Order a cake\nName\n[1] text \"Name\" = \"old\" (required)\n[2] password \"PIN\"\nSize\n\
        [3] select \"Size\" = \"Small\" of Small | Large\n[4] checkbox \"Candles\"\nCandles\n[5] date \"Day\"\n\
        [6] button \"Order\"\nSize | Price\nSmall | 3";
    let url = site.url("/form");
    assert_eq!(
        said[0],
        format!(
            "Page: Order http://{url}\n{outline}\n\nTabs:\n1 (current): browser, Order http://{url}"
        )
    );
    assert_has(&said[1], &["Filled [1] \"Name\".", "\"PIN\" (filled)", "= \"Large\"", "(checked)"]);
    assert!(!said[1].contains("1234") && !said[1].contains("Tabs:"));
    assert_has(
        &said[2],
        &[
            "Clicked [6] \"Order\".",
            "Got name=Zo%C3%AB+%22x%22 pin=1234 size=l candles=on day=2026-03-08 from=form",
        ],
    );
    assert_has(&said[3], &["Went back.\nPage: Order"]);
    assert_has(
        &said[4],
        &["latest first:\n- Echo", &format!("\n- Order http://{url} (current)\nPage")],
    );
    assert_has(&said[5], &["Got name=bC pin"]);
    assert_eq!(rig.processes(), []);
    let log = rig.read("~/net.json");
    let asked: Vec<_> =
        log.split("\"url\":\"http").skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
    assert!(
        !asked.is_empty() && asked.iter().all(|url| url.starts_with("://127.0.0.1")),
        "{asked:?}"
    );

    let said = rig.run(&["exec", "--json", "--mode", "auto", "go"]).results();
    assert_has(&said[0], &["needs approval", "--allow 'window'"]);
}

#[test]
fn a_goal_goes_to_the_cheapest_model_which_types_only_what_it_is_given() {
    let Some(site) = Site::start() else { return };
    let calls =
        [json!({"url": site.url("/form"), "goal": "Order a large cake", "values": ["Birthday"]})];
    let rig = Rig::new(move |seen| {
        let steps = [
            r#"{"action": "fill", "control": 1, "value": "made up"}"#,
            "I would rather chat.",
            r#"{"action": "press", "key": "x"}"#,
            "```json\n{\"action\": \"fill\", \"control\": 1, \"value\": \"Birthday\"}\n```",
            r#"{"action": "fill", "control": 3, "value": "Large"}"#,
            r#"{"action": "click", "control": 6}"#,
            r#"{"action": "done", "say": "Ordered."}"#,
        ];
        let taken = seen.task().lines().filter(|line| {
            ["Not done", "Filled", "Clicked"].iter().any(|start| line.starts_with(start))
        });
        match &*seen.model {
            "small" => Response::text(steps[taken.count()]).usage(1000, 10),
            "dither" => Response::text(r#"{"action": "press", "key": "Tab"}"#).usage(1000, 10),
            _ => step("window", &calls, seen).usage(100, 10),
        }
    });
    site.admit(&rig);
    let priced = |id: &str, price: u32| json!({"id": id, "maxTokens": 300, "cost": {"input": price, "output": price}});
    rig.set_models(json!([priced("big", 10), priced("dither", 5), priced("small", 1)]));
    let ran = rig.run(&["exec", "--json", "-y", "-m", "big", "go"]);
    assert_has(
        &ran.results()[0],
        &[
            "only the given values",
            "not one of the actions",
            "cannot be pressed",
            "reached: Ordered.",
            "Got name=Birthday pin= size=l",
        ],
    );
    let usage = ran.completed()["usage"].take();
    assert_eq!(
        (&usage["input_tokens"], (usage["cost_usd"].as_f64().unwrap() * 1e6).round()),
        (&json!(7200), 9270.0)
    );

    rig.write(
        "~/.posse/settings.json",
        json!({"browser": rig.path("~/browser"), "decisionModel": "dither"}).to_string(),
    );
    assert_has(
        &rig.run(&["exec", "--json", "-y", "-m", "big", "go"]).results()[0],
        &["not reached in 15 steps"],
    );
    let ran = rig.run(&["exec", "--json", "-y", "-m", "big", "--token-budget", "14000", "go"]);
    assert_has(
        &ran.ends(3, &[]).stdout,
        &["the decision model gave no reply: the budget of 14000 tokens"],
    );
    assert!(ran.completed()["usage"]["input_tokens"].as_u64().unwrap() < 14_000);
}

#[test]
fn screenshots_reach_the_model_over_every_protocol_and_three_are_kept() {
    let Some(site) = Site::start() else { return };
    let of = |selector: &str| json!({"screenshot": true, "selector": selector});
    for api in PROTOCOLS {
        let rig = Rig::stepping(
            "window",
            vec![
                json!({"url": site.url("/canvas"), "screenshot": true}),
                of("#flat"),
                of("#gl"),
                of("#wide"),
                of("#none"),
            ],
        );
        site.admit(&rig);
        rig.set_models(json!([{"id": "m", "api": api, "input": ["text", "image"]}]));
        let said = rig.run(&["exec", "--json", "-y", "go"]).results();
        assert_has(&said[0], &["(canvas 300x200)", "The screenshot was dropped"]);
        assert_has(&said[4], &["nothing matches the selector #none"]);
        let seen = |turn: usize| {
            rig.server.requests()[turn]
                .images
                .iter()
                .map(|image| picture(image))
                .collect::<Vec<_>>()
        };
        assert_eq!(seen(1), [(1280, 800, [true; 3])], "{api}");
        assert_eq!(
            seen(5),
            [
                (300, 200, [true, false, false]),
                (200, 200, [false, true, false]),
                (1280, 200, [false, false, true])
            ],
            "{api}"
        );
        assert_eq!(rig.server.refusals(), [""; 0], "{api}");
    }
}

#[test]
fn dialogs_errors_frames_and_pop_ups_are_reported() {
    let Some(site) = Site::start() else { return };
    let (_rig, mut lent) = lend(&site);
    let page = lent.works(
        json!({"url": site.url("/tricks")}),
        &["[5] clickable \"Later\"", "[7] button \"Framed\"", "[8] text \"Shadowed\""],
    );
    assert!(!page.contains("Folded"), "{page}");
    lent.works(json!({"click": 1}), &["A dialog (confirm) was accepted: Sure?", "Confirmed: true"]);
    lent.works(
        json!({"click": 4}),
        &["Console error: Broken 7", "Uncaught: TypeError", "404", "/missing"],
    );
    lent.works(json!({"click": 5, "wait_for": "Arrived"}), &["\nArrived"]);
    lent.fails(json!({"click": 6}), &["covered by a <div> \"Veil\""]);
    lent.works(json!({"fill": {"8": "dark"}, "click": 7}), &["\"Pressed\"", "= \"dark\""]);
    lent.works(json!({"click": 9}), &["Folded"]);
    lent.fails(json!({"click": 99}), &["no control 99"]);
    lent.fails(json!({"fill": {"1": "x"}}), &["cannot be filled"]);

    for (script, gives) in [
        ("let a = {b: [1, 'é']}; a", r#"{"b":[1,"é"]}"#),
        ("let a = await Promise.resolve(2); a * 2", "gave: 4\n"),
        ("fetch('/echo?z').then(r => r.text())", "Got z"),
        ("return document.querySelector('a')", "gave: <a href"),
        ("'x'.repeat(1e6)", "[Cut at 20000 bytes"),
        ("innerWidth + 'x' + innerHeight", "gave: 900x700"),
    ] {
        lent.works(json!({"script": script, "size": "900x700"}), &[gives]);
    }
    lent.fails(json!({"script": "missing()"}), &["ReferenceError: missing is not defined"]);

    lent.works(json!({"click": 2}), &["The page opened tab 2.", "1 (current)"]);
    lent.works(json!({"tab": 2, "wait_for": "Got blank"}), &["Got blank\nCookie: seen=yes"]);
    lent.works(json!({"tab": 1, "click": 3}), &["opened tab 8.", "A pop-up was closed"]);
    lent.fails(json!({"tab": "new", "url": site.url("/form")}), &["8 browser tabs are open"]);
    lent.works(
        json!({"tab": 8, "script": "setTimeout(close)", "wait_for": "never"}),
        &["Tab 8 is closed"],
    );
    lent.works(json!({"tab": "new", "url": site.url("/form")}), &["9 (current)"]);
    lent.works(json!({"close": true}), &[]);
    lent.works(json!({"url": site.url("/echo")}), &["no cookie", "1 (current)"]);
    lent.hang_up().ends(0, &[]);
}

#[test]
fn components_scroll_boxes_and_picky_fields_are_reported_as_they_are() {
    let Some(site) = Site::start() else { return };
    let (rig, mut lent) = lend(&site);
    let controls = "[1] button \"Save\"\n[2] checkbox \"Accept terms\"\n[3] button \"Cart\" \"3 items\" (pressed)";
    let page = lent.works(json!({"url": site.url("/app")}), &[controls, "\n| 2 | 3\n  line 0\n"]);
    assert!(!page.contains("Folded"), "{page}");
    assert!(
        !lent
            .works(json!({"click": 1, "wait_for": "Saved it"}), &["Saved it"])
            .contains("did not appear")
    );
    lent.fails(json!({"fill": {"4": "abc"}}), &["takes only a number"]);
    let filled = [
        "\"Accept terms\" (checked)",
        "\nChanged",
        "\"Code\", which changed the text",
        "= \"ab\" (invalid: ",
    ];
    lent.works(json!({"fill": {"2": true, "4": 6, "5": "abc"}, "click": 6}), &filled);
    lent.works(json!({"script": "scrollTo(0, 1e6)"}), &["  line 3999"]);
    lent.works(json!({"script": "scrollTo(0, 0); box.showModal()"}), &["button \"Close\""]);
    lent.hang_up().ends(0, &[]);
    assert_eq!(rig.sh("ls ~/tmp"), "");
}

#[test]
fn the_outline_of_5000_links_is_short_and_follows_the_view() {
    let Some(site) = Site::start() else { return };
    let (_rig, mut lent) = lend(&site);
    let outline = lent.works(
        json!({"url": site.url("/links")}),
        &["[1] link \"Link number 1\" /echo?1", "of 5000 lines are not shown"],
    );
    assert!(outline.len() < 9000, "{}", outline.len());
    assert!(lent.works(json!({"read": true}), &["Link number 1000"]).len() < 51_000);
    let end = lent.works(json!({"script": "scrollTo(0, 1e6)"}), &["…\n", "Link number 5000"]);
    let line = end.lines().find(|line| line.contains("number 5000")).unwrap();
    lent.works(json!({"click": line[1..].split(']').next()}), &["Got 5000"]);
}

#[test]
fn a_page_that_hangs_costs_one_call() {
    let Some(site) = Site::start() else { return };
    let (_rig, mut lent) = lend(&site);
    lent.fails(json!({"url": "file:///etc/hostname"}), &["only http and https"]);

    lent.works(json!({"url": site.url("/form")}), &[]);
    for (mut call, cause) in [
        (json!({"url": site.url("/never")}), "did not load within LIMIT s"),
        (json!({"url": site.url("/busy")}), "and was stopped"),
        (json!({"script": "for (;;) {}"}), "did not finish within LIMIT s"),
        (json!({"script": "new Promise(() => {})"}), "did not finish within LIMIT s"),
        (json!({"script": "for (;;) console.error(Math.random())"}), "more are not shown"),
    ] {
        with_enough_time(cause, 1500, |limit_ms| {
            call["timeout_ms"] = limit_ms.into();
            let said = lent.fails(call.clone(), &["1 (current)"]);
            lent.works(json!({"script": "1 + 1"}), &["gave: 2"]);
            said.contains(&cause.replace("LIMIT", &(limit_ms as f64 / 1000.0).to_string()))
        });
    }
    lent.fails(json!({"script": "'x'.repeat(4e7)", "timeout_ms": 100_000}), &["over 32 MiB"]);
    lent.works(json!({"url": site.url("/slow-image")}), &["Here"]);
    lent.works(json!({"url": site.url("/gone")}), &["404", "Nothing here"]);
    lent.works(
        json!({"script": "location = 'file:///etc/hostname'"}),
        &["Not allowed to load local resource", "Nothing here"],
    );
    lent.hang_up().ends(0, &[]);
}

#[test]
fn a_crashed_browser_is_started_afresh_and_none_outlives_posse() {
    let Some(site) = Site::start() else { return };
    let (rig, mut lent) = lend(&site);
    let kill = |is_chosen: fn(&str) -> bool| {
        let chosen =
            rig.processes().into_iter().filter(|(_, line)| is_chosen(line)).map(|(id, _)| id);
        rig.sh(&format!("kill -9 {}", chosen.collect::<Vec<_>>().join(" ")));
    };
    lent.works(json!({"url": site.url("/form")}), &[]);
    kill(|line| line.contains("--type=renderer"));
    lent.fails(json!({}), &["Tab 1 is closed: its page crashed"]);
    lent.works(json!({"url": site.url("/form")}), &["# Order a cake"]);
    kill(|line| line.contains("--remote-debugging-pipe") && !line.contains("--type="));
    lent.fails(json!({"click": 6}), &["Tab 2 is closed: the browser has crashed"]);
    lent.works(json!({"url": site.url("/form")}), &["# Order a cake"]);

    lent.child.kill().unwrap();
    lent.hang_up();
    eventually("the browser is gone", || rig.processes().is_empty());
    assert!(!rig.sh("ls ~/tmp").contains("posse-"), "{}", rig.sh("ls ~/tmp"));
}

#[test]
fn a_certificate_that_nobody_vouches_for_is_an_error() {
    let Some(site) = Site::start().filter(|_| has("openssl")) else { return };
    let (rig, mut lent) = lend(&site);
    rig.sh("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout server.pem -out cert.pem; cat cert.pem >>server.pem");
    let log = std::fs::File::create(rig.path("log")).unwrap();
    let mut server = rig
        .program("openssl")
        .args(["s_server", "-www", "-accept", "127.0.0.1:0"])
        .stdout(log)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually("it listens", || rig.read("log").contains("ACCEPT 127"));
    let opened = lent.call("window", json!({"url": format!("https://{}", rig.read("log").split("ACCEPT ").last().unwrap().trim())}));
    server.kill().unwrap();
    server.wait().unwrap();
    assert_eq!(opened["isError"], true);
    assert_has(&opened.to_string(), &["ERR_CERT_AUTHORITY_INVALID"]);
}

#[test]
fn with_no_browser_only_terminals_are_offered_and_doctor_says_so() {
    let rig = Rig::calling("window", json!({"url": "localhost"}));
    let run = |arguments: &[&str]| {
        crate::rig::finish(rig.command(arguments).env("PATH", rig.path("")).spawn().unwrap())
    };
    assert_has(&run(&["exec", "-y", "go"]).stdout, &["There is no browser here"]);
    let tools = rig.server.requests()[0].body["tools"].to_string();
    assert!(tools.contains("Terminal tabs") && !tools.contains("screenshot"));
    assert_has(
        &run(&["doctor"]).ends(0, &[]).stdout,
        &["warning browser   `window` has only terminal tabs", "install Chromium"],
    );
}
