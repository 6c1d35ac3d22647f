use std::collections::BTreeMap;
use std::path::Path;

use posse_config::read_json;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Scratch, saved_forms};

fn read(path: &Path) -> Option<Value> {
    read_json(path, &mut Vec::new()).unwrap()
}

fn error(scratch: &Scratch, path: &Path) -> String {
    scratch.short(read_json::<Value>(path, &mut Vec::new()).unwrap_err())
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let scratch = Scratch::new();
    let text = "// top\n{\n\t\"url\": \"http://é/*x*/\", /* why */\n  \"list\": [1, 2,],\n}\n";
    for form in saved_forms(text) {
        let value = read(&scratch.write("a.json", form));
        assert_eq!(value, Some(json!({"url": "http://é/*x*/", "list": [1, 2]})));
    }
}

#[test]
fn a_file_without_a_value_is_as_missing() {
    let scratch = Scratch::new();
    for form in ["", " \n", "// later\n/* {} */"].into_iter().flat_map(saved_forms) {
        assert_eq!(read(&scratch.write("a.json", form)), None);
    }
    assert_eq!(read(&scratch.path("missing.json")), None);
    assert_eq!(read(&scratch.path("a.json").join("below.json")), None);
}

#[test]
fn bad_syntax_is_placed_by_line_and_column() {
    let scratch = Scratch::new();
    for (text, expected) in [
        ("{\n  \"é\": sk-secret\n}", "line 2, column 8: Unexpected word"),
        ("{\n  \"a\": 1\n  \"b\": 2}", "line 2, column 9: Expected comma"),
        ("{}\n{}", "line 2, column 1: Text cannot contain more than one JSON value"),
        (
            "{\"p\": {\"deny\": [\"bash\"],\n \"deny\": []}}",
            "line 2, column 2: `deny` appears a second time. Merge the two",
        ),
    ] {
        for form in saved_forms(text) {
            let path = scratch.write("a.json", form);
            assert_eq!(error(&scratch, &path), format!("a.json, {expected}"));
        }
    }
}

#[test]
fn a_legacy_encoding_matters_only_in_a_value() {
    let scratch = Scratch::new();
    assert_eq!(read(&scratch.write("a.json", b"// caf\xe9\n[1]")), Some(json!([1])));
    assert_eq!(
        error(&scratch, &scratch.write("a.json", b"[\"edit(caf\xe9/**)\"]")),
        "a.json, line 1, column 2: this text is not UTF-8. Save the file as UTF-8"
    );
}

#[test]
fn what_is_no_small_file_is_refused() {
    let scratch = Scratch::new();
    scratch.write("folder/x", "");
    for (path, cause) in [
        (scratch.path("folder"), "it is a folder"),
        (scratch.pipe("pipe"), "it is a pipe"),
        (scratch.link("dangling", "nowhere"), "it is a link to nothing"),
        (scratch.write("large", " ".repeat((4 << 20) + 1)), "larger than 4 MiB"),
        (scratch.write("deep", "[".repeat(100_000)), "nesting depth"),
    ] {
        let message = error(&scratch, &path);
        assert!(message.contains(cause), "{message}");
    }
}

#[derive(Debug, Deserialize)]
#[expect(dead_code, reason = "only its errors are looked at")]
struct Provider {
    headers: Option<BTreeMap<String, String>>,
    key: Option<String>,
    api: Option<Api>,
    models: Option<Vec<Provider>>,
}

#[derive(Debug, Deserialize)]
enum Api {
    Chat,
}

#[test]
fn a_bad_value_is_placed_but_not_quoted() {
    let scratch = Scratch::new();
    for (text, expected) in [
        (r#"{"headers": "sk-1, expected x"}"#, "headers: expected an object, but found a string"),
        (r#"{"models": [{"key": 123}]}"#, "models[0].key: expected a string, but found a number"),
        (r#"{"api": "sk-1"}"#, "api: expected `Chat`, but found something else"),
        (r#""sk-1""#, "the top level: expected an object, but found a string"),
    ] {
        let result = read_json::<Provider>(&scratch.write("a.json", text), &mut Vec::new());
        assert_eq!(scratch.short(result.unwrap_err()), format!("a.json: {expected}"));
    }
}

#[test]
fn unknown_keys_get_a_bounded_number_of_harmless_warnings() {
    let scratch = Scratch::new();
    let more: String = (0..30).map(|n| format!("\"k{n}\": 0,")).collect();
    let text = format!(r#"{{"models": [{{"\u001b[2J": "sk-1"}}], {more}}}"#);
    let mut warnings = Vec::new();
    read_json::<Provider>(&scratch.write("a.json", text), &mut warnings).unwrap();
    assert_eq!(warnings.len(), 21);
    assert_eq!(scratch.short(&warnings[0]), "a.json: unknown key `models[0].␛[2J` is ignored");
    assert_eq!(scratch.short(&warnings[20]), "a.json: 11 more unknown keys are ignored");
}
