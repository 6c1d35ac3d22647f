//! What a report of 10,000 items takes to write and to open: `cargo bench --bench report`.
//!
//! A number after `--` chooses another count.

#![allow(clippy::unwrap_used, clippy::disallowed_methods, reason = "a benchmark starts programs")]
#![allow(dead_code, reason = "the rig is shared with the end-to-end tests")]

#[path = "../e2e/chromium.rs"]
mod chromium;
#[path = "../e2e/rig.rs"]
mod rig;

use std::time::{Duration, Instant};

use posse_store::Store;
use posse_testkit::Response;
use serde_json::json;

use chromium::Page;
use rig::Rig;

const RUNS: usize = 5;

fn median(mut run: impl FnMut() -> Duration) -> Duration {
    let mut times = [(); RUNS].map(|()| run());
    times.sort();
    times[RUNS / 2]
}

fn timed(work: impl FnOnce()) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

/// Each item reads 2 KB, writes a file of 20 lines, and is checked. Every 50th fails its check.
fn run_map(count: usize) -> Rig {
    let rig = Rig::new(|seen| {
        let item = seen.task();
        let content =
            format!("def handler_{item}(request: Request) -> None:\n    pass\n").repeat(10);
        match seen.turn() {
            0 => Response::call("read", json!({"path": "guide"})),
            1 => Response::call(
                "edit",
                json!({"path": format!("out/{item}.py"), "old_string": "", "new_string": content}),
            ),
            _ => Response::text("I added the handlers that the guide asks for. ".repeat(4)),
        }
    });
    rig.set_models(json!([{"id": "coder", "cost": {"input": 3, "output": 15}}]));
    rig.write("guide", "Each handler takes a request, and returns nothing.\n".repeat(40));
    let items: String = (0..count).map(|number| format!("{number}\n")).collect();
    let check = "echo checked; test $(({item} % 50)) != 7";
    rig.pipe(
        items.as_bytes(),
        &["map", "-y", "-j16", "--session-id", "s", "--check", check, "{item}"],
    )
    .ends(1, &[]);
    rig
}

fn main() {
    let count = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(10_000);
    let rig = run_map(count);
    let mut entries = 0;
    let reading = median(|| {
        entries = 0;
        timed(|| {
            let store = Store::open(&rig.path("~/.posse/sessions")).unwrap();
            let session = store.find("s", &rig.path("")).unwrap();
            store.visit_entries(&session, None, |_| entries += 1).unwrap();
        })
    });
    let writing =
        median(|| timed(|| _ = rig.run(&["report", "s", "-o", "page.html"]).ends(0, &[])));
    let megabytes = rig.path("page.html").metadata().unwrap().len() >> 20;
    println!("{count} items: reading {entries} entries takes {reading:.0?}");
    let ratio = writing.div_duration_f64(reading);
    println!("writing a page of {megabytes} MB takes {writing:.0?}, or {ratio:.1} times that");

    let usable = median(|| {
        let mut page = Page::start(&rig).unwrap();
        timed(|| {
            page.open(&rig.path("page.html"));
            page.activate(".row button.open");
            page.until("document.querySelector('.diff .added') !== null");
        })
    });
    println!("opening it in Chromium, and then a row's diff, takes {usable:.2?}");
}
