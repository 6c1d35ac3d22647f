//! Sessions that release 0.1.0 stored are shown with what they recorded.

use super::*;
use crate::chromium::Page;

fn with_store(store: &[u8]) -> Rig {
    let rig = Rig::new(|_| Response::text(""));
    rig.write("~/.posse/sessions/sessions.db", store);
    rig
}

#[test]
fn an_old_map_is_listed_and_shown_with_its_counts_and_transcripts() {
    let rig = with_store(include_bytes!("../../fixtures/format-1-map.db"));
    // It was killed while it retried its failed item.
    assert_has(&rig.run(&["sessions"]).stdout, &["unfinished", "1/4 passed, 0 failed"]);
    assert_has(&line_with(&show(&rig, &["fixture"]), "slow"), &["interrupted"]);
    assert_has(&show(&rig, &["fixture", "bad"]), &["got 'bad'", "exited with 1"]);
    assert_has(&show(&rig, &["fixture", "good"]), &["got 'good'"]);
}

#[test]
fn what_an_old_release_changed_is_unknown_and_not_none() {
    let rig = with_store(include_bytes!("../../fixtures/format-1-worktrees.db"));
    assert_has(&line_with(&show(&rig, &["fixture"]), "merging"), &["not tracked"]);
    rig.run(&["sessions", "show", "fixture", "--diff"]).ends(0, &["release 0.1.0"]);
}

#[test]
fn each_old_session_has_a_page_whose_rows_open() {
    let stores: [&[u8]; 3] = [
        include_bytes!("../../fixtures/format-1.db"),
        include_bytes!("../../fixtures/format-1-map.db"),
        include_bytes!("../../fixtures/format-1-worktrees.db"),
    ];
    for store in stores {
        let rig = with_store(store);
        rig.run(&["report", "fixture", "-o", "page.html"]).ends(0, &[]);
        let Some(mut page) = Page::start(&rig) else { return };
        page.open(&rig.path("page.html"));
        page.activate(".row button.open");
        page.activate("[data-tab=transcript]");
        assert!(!page.texts(".transcript").concat().is_empty());
        assert_eq!(page.troubles, [] as [Value; 0]);
    }
}
