//! The page of `posse report`, in a real browser.

use std::path::PathBuf;

use super::*;
use crate::chromium::Page;

const NAMES: &str = ".row button.open";

fn report(rig: &Rig, flags: &[&str]) -> PathBuf {
    let ran = rig.run(&[&["report", "last"], flags].concat());
    ran.ends(0, &[]).stdout.trim_end().into()
}

/// The page has asked for nothing but itself and its own icon, and has broken no rule of its policy.
#[track_caller]
fn assert_is_self_contained(page: &mut Page) {
    page.eval("1");
    page.requests.retain(|address| !address.starts_with("data:"));
    assert!(matches!(&page.requests[..], [own] if own.starts_with("file:")), "{:?}", page.requests);
    assert_eq!(page.troubles, [] as [Value; 0]);
}

#[test]
fn by_keyboard_alone_it_filters_sorts_searches_and_opens_a_diff() {
    let rig = reviewed();
    let Some(mut page) = Page::start(&rig) else { return };
    page.open(&report(&rig, &[]));
    assert_has(
        &page.texts("body").concat(),
        &["3 of 4 items passed", "$0.26", "ValueError: it is bad"],
    );
    assert_eq!(page.texts(NAMES), ["bad", "idle", "one", "two"]);
    for (filter, names) in
        [("failed", &["bad"][..]), ("unchanged", &["idle"]), ("passed", &["idle", "one", "two"])]
    {
        page.activate(&format!("button[data-filter={filter}]"));
        assert_eq!(page.texts(NAMES), names, "{filter}");
    }
    page.activate("button[data-filter=all]");
    page.activate("[data-sort=changes]");
    assert_eq!(page.texts(NAMES)[0], "two");
    page.activate("[data-sort=changes]");
    assert_eq!(page.texts(NAMES)[0], "idle");

    for key in ["/", "n", "e", "w"] {
        page.press(key, key);
    }
    page.until("document.querySelectorAll('.row').length === 1");
    page.activate(NAMES);
    let ends = |lines: Vec<String>, ends: &[&str]| {
        lines.iter().zip(ends).filter(|(line, end)| line.ends_with(**end)).count()
    };
    assert_eq!(ends(page.texts(".diff .added"), &["a", "b", "nine"]), 3);
    assert_eq!(ends(page.texts(".diff .removed"), &["9"]), 1);
    page.activate("[data-tab=checks]");
    assert_has(&page.texts(".checks").concat(), &["checking two"]);
    page.activate("[data-tab=transcript]");
    assert_has(&page.texts(".transcript").concat(), &["sed -i s/9/nine/", "Did two."]);

    page.resize(360);
    assert_eq!(page.eval("document.documentElement.scrollWidth <= innerWidth"), true);
    assert_is_self_contained(&mut page);
}

#[test]
fn hostile_text_in_an_item_a_file_name_a_diff_and_an_answer_runs_nothing() {
    const HOSTILE: &str = "\"'><img src=x onerror=window.ran=1>{{script}}<!--<script>";
    let closing = format!("</script><script>window.ran=1</script>{HOSTILE}");
    let answer = format!("[x](javascript:window.ran=1) {closing}");
    let edit = json!({"path": HOSTILE, "old_string": "", "new_string": closing});
    let rig = project_with(move |seen| match seen.turn() {
        0 => Response::call("edit", edit.clone()),
        _ => Response::text(&answer),
    });
    let task = format!("{closing} {{item}}");
    rig.run(&["map", "-y", "--isolate", "--check", "cat ./*; false", &task, &closing]).ends(1, &[]);
    let file = report(&rig, &[]);
    // The policy would hide a fault in the escaping, so the page is tried without it too.
    for bypasses_policy in [false, true] {
        let Some(mut page) = Page::start(&rig) else { return };
        page.call("Page.setBypassCSP", json!({"enabled": bypasses_policy}));
        page.open(&file);
        assert_eq!(page.texts(NAMES), std::slice::from_ref(&closing));
        page.activate(NAMES);
        for tab in ["diff", "checks", "transcript"] {
            page.activate(&format!("[data-tab={tab}]"));
            assert_has(&page.texts(&format!(".{tab}")).concat(), &[&closing]);
            let made = "document.querySelectorAll('img, a[href^=j], script:not([type])').length";
            assert_eq!(page.eval(&format!("[window.ran, {made}]")), json!([null, 1]));
        }
        assert_is_self_contained(&mut page);
    }
}

#[test]
fn transcripts_can_be_left_out_and_past_their_limit_are_shortened_and_the_page_says_so() {
    let rig = project_with(|seen| match seen.turn() {
        turn @ 0..6 => {
            Response::text(format!("{}{}", ["SECRET", ""][turn.min(1)], "x".repeat(31_000)))
                .and_call("read", json!({"path": "notes", "offset": turn + 1}))
        }
        _ => Response::text("Done."),
    });
    rig.set_models(json!([{"id": "coder", "contextWindow": 1_000_000}]));
    let items: String = (0..100).map(|number| format!("{number}\n")).collect();
    rig.pipe(items.as_bytes(), &["map", "{item}"]).ends(0, &[]);
    let whole = std::fs::read_to_string(report(&rig, &[])).unwrap();
    assert!(
        whole.contains("SECRET")
            && whole.contains("Transcripts are shortened")
            && whole.len() < 17 << 20
    );
    let file = report(&rig, &["--no-transcripts"]);
    assert!(!std::fs::read_to_string(&file).unwrap().contains("SECRET"));
    let Some(mut page) = Page::start(&rig) else { return };
    page.open(&file);
    assert_has(&page.eval("document.body.innerText").to_string(), &["Transcripts are left out."]);
}

#[cfg(target_os = "linux")]
#[test]
fn on_a_desktop_the_page_is_opened_and_a_file_that_cannot_be_written_is_named() {
    let rig = reviewed();
    rig.write("~/bin/xdg-open", "#!/bin/sh\necho \"$1\" >>~/opening; mv ~/opening ~/opened");
    rig.sh("chmod +x ~/bin/xdg-open");
    let mut command = rig.command(&["report", "s", "-o", "../page.html"]);
    command
        .env("DISPLAY", ":99")
        .env("PATH", format!("{}:/usr/bin:/bin", rig.path("~/bin").display()));
    let printed = crate::rig::finish(command.spawn().unwrap()).ends(0, &[]).stdout.clone();
    crate::rig::eventually("it is opened", || rig.path("~/opened").exists());
    assert_eq!(rig.read("~/opened"), printed);
    rig.run(&["report", "s", "-o", "nowhere/page.html"])
        .ends(1, &["cannot write", "nowhere/page.html"]);
}

#[test]
fn the_timeline_has_the_waits_for_a_slot_and_for_the_provider_and_the_checks() {
    let refused = std::sync::atomic::AtomicBool::new(false);
    let rig =
        project_with(move |seen| match refused.swap(true, std::sync::atomic::Ordering::Relaxed) {
            false => Response::status(429, "slow down").header("retry-after", 1),
            true => work(seen),
        });
    rig.run(&["map", "-y", "-j1", "--check", "sleep 0.1", "{item}", "first", "second"])
        .ends(0, &[]);
    let html = std::fs::read_to_string(report(&rig, &[])).unwrap();
    let data = html.split(r#"id="report">"#).nth(1).unwrap().split("</script>").next().unwrap();
    let data: Value = serde_json::from_str(data).unwrap();
    let time_in = |row: usize, phase: u64| -> u64 {
        let spans =
            data["rows"][row]["spans"].as_array().unwrap().iter().filter(|span| span[0] == phase);
        spans.map(|span| span[2].as_u64().unwrap() - span[1].as_u64().unwrap()).sum()
    };
    let [queued, working, waiting, checking] = [0, 1, 2, 3];
    assert!(time_in(0, waiting) >= 250 && time_in(0, checking) >= 90, "{data}");
    assert!(time_in(1, queued) >= time_in(0, working) && time_in(0, working) >= 1000, "{data}");
    assert_eq!(data["spending"].as_array().unwrap().last().unwrap()[1], data["usage"]["cost_usd"]);
}
