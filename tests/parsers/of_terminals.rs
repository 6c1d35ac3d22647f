//! What must hold for anything that a user types, and that a command prints for a terminal.

#[path = "../../crates/tui/src/history.rs"]
#[allow(dead_code, reason = "only the reading and the writing are tested")]
mod history;

use std::collections::HashSet;

use posse_core::TerminalText;
use posse_core::text::shell_word;

use self::history::History;
use super::pieces_of;

/// How a terminal's bytes are split changes no key and no paste.
pub fn keys(bytes: &[u8]) {
    let whole = posse_tui::read_recorded_keys(&[bytes]);
    assert_eq!(posse_tui::read_recorded_keys(&pieces_of(bytes)), whole);
}

/// A mention names only what was typed, and a dropped path survives the terminal's quotes.
pub fn mentions(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    for path in posse_protocol::mentions_in(&text) {
        assert!(text.contains(&format!("@{path}")) || text.contains(&format!("@\"{path}\"")));
        let readings = posse_protocol::readings_of(&path);
        assert!(readings.iter().all(|name| !name.is_empty() && path.starts_with(name)));
    }
    if let Some(words) = posse_tui::shell_words(&text) {
        let quoted = Vec::from_iter(words.iter().map(|word| shell_word(word)));
        assert_eq!(posse_tui::shell_words(&quoted.join(" ")), Some(words));
    }
}

/// No code is left in a command's output, and how a pipe splits it makes no difference.
pub fn command_output(bytes: &[u8]) {
    let whole = TerminalText::of(bytes);
    assert!(!whole.iter().any(|byte| b"\x1b\r\x08".contains(byte)));
    let mut terminal = TerminalText::default();
    let settled: Vec<u8> = pieces_of(bytes).iter().flat_map(|piece| terminal.push(piece)).collect();
    // Where a long output settles depends on its pieces, and so does the width of a broken character.
    if settled.is_empty() && str::from_utf8(bytes).is_ok() {
        assert_eq!(terminal.finish(), whole);
    }
}

/// The arguments of an MCP server's prompt get all that was typed, except quotes and white space.
pub fn prompt_arguments(bytes: &[u8]) {
    let typed = String::from_utf8_lossy(bytes);
    let values = posse_mcp::assign_recorded_arguments(&["first", "second", "rest"], &typed);
    let given: String = values.values().map(|value| value.as_str().unwrap()).collect();
    let bare = |text: &str| text.replace(|c: char| c.is_whitespace() || "\"'".contains(c), "");
    assert_eq!(bare(&given), bare(&typed));
}

/// Whatever the file holds, each prompt is offered once. A prompt that is saved after it comes back
/// as the newest, and costs no earlier one.
pub fn prompt_history(bytes: &[u8]) {
    thread_local!(static FOLDER: tempfile::TempDir = tempfile::tempdir().unwrap());
    let file = FOLDER.with(|folder| folder.path().join("history"));
    let read = || History::in_file(file.clone()).prompts().to_vec();
    std::fs::write(&file, bytes).unwrap();
    let mut prompts = read();
    assert_eq!(HashSet::<&Vec<String>>::from_iter(&prompts).len(), prompts.len());

    let parts = Vec::from_iter(String::from_utf8_lossy(bytes).split(',').map(str::to_owned));
    History::in_file(file.clone()).save(&parts).unwrap();
    prompts.push(parts);
    assert_eq!(read(), prompts);
}
