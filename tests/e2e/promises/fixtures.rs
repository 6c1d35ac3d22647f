//! What earlier releases left on disk. `fixtures/README.md` says what each fixture holds.

use std::fs;
use std::path::{Path, PathBuf};

use posse_core::stored::{
    Approval, Detail, Direction, Note, OnCollision, Patch, RecordedAnswer, RecordedCall,
    RecordedQuestion, Rewind, WorkflowChange,
};
use posse_core::{
    AgentSpec, Arguments, Budget, CallStatus, Hitch, Image, JobEnd, JobSpec, MapSpec, Outcome,
    Receipt, Record, Reply, Role, Setback, Stance, Step, StopReason, ToolResult, Usage, When,
};
use posse_testkit::Response;
use serde::de::{self, DeserializeOwned, Deserializer, Visitor};
use serde_json::{Value, json};

use crate::pty::{IDLE, Tty, UP};
use crate::rig::{Rig, assert_has};

/// The folder in which each archive's `user` and `project` were made.
const OLD_ROOT: &str = "/tmp/posse-fixture";

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures")
}

/// The stored name of each variant of `T`. serde lists them when it meets an unknown one.
fn kinds_of<T: DeserializeOwned>() -> Vec<String> {
    let error = serde_json::from_value::<T>(json!("?")).err().unwrap().to_string();
    let kinds = Vec::from_iter(error.split('`').skip(3).step_by(2).map(str::to_owned));
    assert!(kinds.len() > 1, "{error}");
    kinds
}

/// A deserializer that only notes which fields a struct asks it for.
struct FieldNames<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for FieldNames<'_> {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("there is no value"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

/// The stored name of each field of `T`.
fn fields_of<T: DeserializeOwned>() -> &'static [&'static str] {
    let mut fields: &[&str] = &[];
    let _ = T::deserialize(FieldNames(&mut fields));
    assert!(!fields.is_empty(), "{} is not stored as a struct", std::any::type_name::<T>());
    fields
}

/// The entries of all exports.
fn all_entries() -> Vec<Value> {
    let mut entries: Vec<Value> = Vec::new();
    for file in fixtures().read_dir().unwrap().map(|file| file.unwrap().path()) {
        if file.extension() == Some("jsonl".as_ref()) {
            let text = fs::read_to_string(file).unwrap();
            entries.extend(text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
        }
    }
    entries
}

/// What `entries` have at `place`, which is a JSON pointer in which `*` is each member of a list.
fn values_at<'a>(entries: &'a [Value], place: &str) -> Vec<&'a Value> {
    let Some((list, rest)) = place.split_once("/*") else {
        return entries.iter().filter_map(|entry| entry.pointer(place)).collect();
    };
    let lists = values_at(entries, list).into_iter().filter_map(Value::as_array);
    lists.flat_map(|members| values_at(members, rest)).collect()
}

#[test]
fn each_kind_of_record_is_in_a_fixture() {
    let entries = all_entries();
    let mut missing = Vec::new();
    for (place, kinds) in [
        ("/record", kinds_of::<Record>()),
        ("/record/stepped", kinds_of::<Step>()),
        ("/record/stepped/sent_back", kinds_of::<Setback>()),
        ("/record/served/receipt", kinds_of::<Receipt>()),
        ("/record/noted", kinds_of::<Note>()),
        ("/record/asked", kinds_of::<RecordedQuestion>()),
        ("/record/answered/answer", kinds_of::<RecordedAnswer>()),
        ("/record/restoring/direction", kinds_of::<Direction>()),
        ("/record/restoring/on_collision", kinds_of::<OnCollision>()),
        ("/record/workflow", kinds_of::<WorkflowChange>()),
        ("/record/asked/approval/detail", kinds_of::<Detail>()),
        ("/record/created/spec/role/permissions/*/stance", kinds_of::<Stance>()),
        ("/record/ended/hitch", kinds_of::<Hitch>()),
        ("/record/job_ended/ending/event", kinds_of::<JobEnd>()),
        ("/record/job_started/spec", kinds_of::<JobSpec>()),
        ("/record/job_started/spec/schedule/0/when", kinds_of::<When>()),
        ("/record/stepped/replied/calls/*/arguments", kinds_of::<Arguments>()),
        ("/record/stepped/replied/stop", kinds_of::<StopReason>()),
        ("/record/stepped/returned/result/status", kinds_of::<CallStatus>()),
    ] {
        for kind in kinds {
            let mut values = values_at(&entries, place).into_iter();
            if !values.any(|value| *value == kind || value.get(&kind).is_some()) {
                missing.push(format!("{place}/{kind}"));
            }
        }
    }
    assert!(missing.is_empty(), "add a fixture that has {missing:?}");
}

#[test]
fn each_optional_field_has_a_value_in_a_fixture() {
    let entries = all_entries();
    let mut missing = Vec::new();
    for (place, fields) in [
        // The type of a run's setup is private.
        ("/record/opened", &["thinking", "workers", "other_folder"][..]),
        ("/record/asked/approval", fields_of::<Approval>()),
        ("/record/budget_set", fields_of::<Budget>()),
        ("/record/created/spec", fields_of::<AgentSpec>()),
        ("/record/created/spec/role", fields_of::<Role>()),
        ("/record/ended", fields_of::<Outcome>()),
        ("/record/ended/usage", fields_of::<Usage>()),
        ("/record/mapped", fields_of::<MapSpec>()),
        ("/record/noted/worked/patch", fields_of::<Patch>()),
        ("/record/rewound", fields_of::<Rewind>()),
        ("/record/stepped/replied", fields_of::<Reply>()),
        ("/record/stepped/returned/result", fields_of::<ToolResult>()),
        ("/record/stepped/returned/result/images/*", fields_of::<Image>()),
        ("/record/workflow/called/*", fields_of::<RecordedCall>()),
    ] {
        for field in fields {
            if values_at(&entries, place).iter().all(|value| value[field].is_null()) {
                missing.push(format!("{place}/{field}"));
            }
        }
    }
    // An item's agent is described by its map, and never by a record of its own.
    assert_eq!(missing, ["/record/created/spec/item"], "add a fixture that has the others");
}

/// Gives the rig the store `name`, and checks that its session is read whole.
#[track_caller]
fn open_store(rig: &Rig, name: &str) {
    let file = |ending| fs::read(fixtures().join(format!("{name}.{ending}"))).unwrap();
    rig.write("~/.posse/sessions/sessions.db", file("db"));
    let exported = rig.run(&["sessions", "export", "fixture"]).stdout;
    assert!(exported.as_bytes() == file("jsonl"), "{exported}");
}

/// The texts in a home that depend on where `root` is. A release that names its files in another
/// way would not find the old ones, so the hashes are worked out here and not by posse's code.
fn names_below(rig: &Rig, root: &str) -> [String; 4] {
    let sha256 = |text: String| {
        rig.write("~/hashed", text);
        rig.sh("sha256sum ~/hashed 2>/dev/null || shasum -a 256 ~/hashed")[..16].to_owned()
    };
    let project = format!("{root}/project");
    let fnv = project.bytes().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    });
    let reported_rule = format!("{project}/.claude/settings.local.json\ndeny Bash(A=1 make)");
    [root.to_owned(), format!("{fnv:016x}"), sha256(reported_rule), sha256(project)]
}

/// Unpacks the archive `name` as if it had been made in the rig's folders.
fn unpack(rig: &Rig, name: &str) {
    let root = rig.path("..").canonicalize().unwrap();
    rig.write("~/fixture.tar.gz", fs::read(fixtures().join(format!("{name}.tar.gz"))).unwrap());
    rig.sh("tar -xzf ~/fixture.tar.gz -C ..");
    let new_names = names_below(rig, root.to_str().unwrap());
    let renamings = Vec::from_iter(names_below(rig, OLD_ROOT).into_iter().zip(new_names));
    // Some records hold a path as a list of bytes.
    let as_bytes = |text: &str| Vec::from_iter(text.bytes().map(|byte| byte.to_string())).join(",");
    relocate(&root, &|text| {
        renamings.iter().fold(text.to_owned(), |text, (old, new)| {
            text.replace(old, new).replace(&as_bytes(old), &as_bytes(new))
        })
    });
}

/// Applies `rename` to the name of everything below `folder`, and to each file of text.
fn relocate(folder: &Path, rename: &dyn Fn(&str) -> String) {
    for entry in Vec::from_iter(folder.read_dir().unwrap().map(Result::unwrap)) {
        let path = folder.join(rename(entry.file_name().to_str().unwrap()));
        fs::rename(entry.path(), &path).unwrap();
        if path.is_dir() {
            relocate(&path, rename);
        } else if let Ok(text) = fs::read_to_string(&path)
            && rename(&text) != text
        {
            fs::write(path, rename(&text)).unwrap();
        }
    }
}

#[test]
fn a_terminal_session_of_format_4_finishes_its_undo_and_keeps_its_rewind_and_its_picture() {
    let rig = Rig::new(|_| Response::text("OK"));
    rig.set_models(json!([{"id": "coder", "input": ["text", "image"]}]));
    unpack(&rig, "format-4-terminal");
    open_store(&rig, "format-4-terminal");
    rig.run(&["exec", "--resume", "fixture", "-C", ".", "--mode", "default", "go"]).ends(0, &[]);
    assert_eq!(rig.sh("ls -A; cat notes"), "notes\none\nshot.png\nthree\ntwo\nold\n");
    let seen = rig.server.requests().pop().unwrap();
    assert_has(&seen.text(), &["blue", "Helped.", "They are gone. Read"]);
    assert!(!seen.text().contains("touch forgotten"), "{}", seen.text());
    assert_eq!(seen.images.len(), 1);

    // `posse undo` would look in the folder that the session was made in.
    let tty = Tty::start(&rig.command(&["resume", "fixture", "-C", "."]), 120, 200);
    tty.sees(IDLE).say("/redo").sees("Redone: 4 files");
    assert_eq!(rig.sh("cat folder/a folder/b notes; readlink link"), "a\nb\nnew\nnotes\n");
    // The rewind has undone this file, and the fixture remembers that.
    tty.say("/redo").sees("Redone: 1 file");
    assert!(rig.path("forgotten").exists());
}

#[test]
fn the_prompts_that_release_0_2_0_kept_are_recalled() {
    let rig = Rig::new(|_| Response::text("OK"));
    unpack(&rig, "format-4-terminal");
    let tty = Tty::start(&rig.command(&[]), 100, 30);
    tty.sees(IDLE).press(UP).sees("look again at @shot.png now");
}

#[test]
fn a_killed_isolated_map_of_format_4_goes_on_in_its_worktrees() {
    let rig = Rig::new(|_| Response::text("OK"));
    unpack(&rig, "format-4-isolated");
    open_store(&rig, "format-4-isolated");
    rig.run(&["map", "-y", "--resume", "fixture", "-C", "."]).ends(0, &["4 passed"]);
    assert_eq!(rig.sh("sort shared; cat W L"), "base\nfirst\nsecond\nbegun\nlate\n");
    assert_eq!(rig.server.requests().len(), 2);
    assert_eq!(rig.sh("git worktree list | wc -l; git for-each-ref refs/posse"), "1\n");
}

#[test]
fn a_map_of_format_4_names_its_worker() {
    let rig = Rig::new(|_| Response::text("OK"));
    open_store(&rig, "format-4-workers");
    assert_has(&rig.run(&["sessions", "show", "fixture", "one"]).stdout, &["on builder"]);
}

#[test]
fn a_session_of_format_4_that_was_resumed_in_another_folder_remembers_that_folder() {
    let rig = Rig::new(|_| Response::text("OK"));
    open_store(&rig, "format-4-moved");
    let mut state = posse::State::default();
    for line in rig.run(&["sessions", "export", "fixture"]).stdout.lines() {
        state.apply(&serde_json::from_str(line).unwrap()).unwrap();
    }
    assert_eq!(posse::undo::other_folder(&state), Some(Path::new(OLD_ROOT).join("elsewhere")));

    rig.set_models(json!([{"id": "coder", "cost": {"input": 1, "output": 2}}]));
    rig.run(&["exec", "--resume", "fixture", "-C", ".", "go"]).ends(0, &[]);
    assert_has(&rig.server.requests()[0].text(), &["Answer 1.", "Answer 2.", "Answer 4."]);
}

#[test]
fn a_map_of_format_4_whose_final_check_sent_items_back_has_each_result() {
    let rig = Rig::new(|_| Response::text("OK"));
    open_store(&rig, "format-4-final-check");
    assert_has(&rig.run(&["sessions"]).stdout, &["4/4 passed"]);
    assert_has(&rig.run(&["sessions", "show", "fixture", "later"]).stdout, &["mended"]);
}

#[test]
fn a_session_of_format_4_with_each_kind_of_agent_and_job_goes_on() {
    let rig = Rig::new(|_| Response::text("OK"));
    let cost = json!({"input": 1, "output": 2});
    rig.set_models(json!([{"id": "coder", "input": ["text", "image"], "cost": cost}]));
    open_store(&rig, "format-4-agents");
    rig.run(&["exec", "--resume", "fixture", "-C", ".", "--mode", "default", "go"]).ends(0, &[]);
    let seen = rig.server.requests().pop().unwrap();
    assert_has(&seen.text(), &["Responded.", "Not this.", "Written.", "It has expired."]);
    assert!(!seen.text().contains("do forgotten"), "{}", seen.text());
    assert_eq!(seen.images.len(), 1);
}

#[test]
fn the_imports_and_the_trust_of_release_0_2_0_hold() {
    let rig = Rig::stepping("bash", vec![json!({"command": "touch personal"})]);
    unpack(&rig, "settings-0.2.0");
    let ran = rig.run(&["exec", "-y", "--agent", "guarded", "go"]);
    // There would be one for the rule that was left out, if the import were forgotten.
    assert!(!ran.ends(0, &[]).stderr.contains("warning"), "{ran:#?}");
    assert!(rig.path("hooked").exists() && !rig.path("personal").exists());
    assert_has(&rig.server.requests()[0].system, &["The outside rule."]);
}

#[test]
fn a_home_of_release_0_1_0_has_its_extension_its_key_and_its_killed_map() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        ("note", 0) => Response::call("notes__keep", json!({"text": "new"})),
        _ => Response::text(seen.last()),
    });
    unpack(&rig, "format-1-home");
    open_store(&rig, "format-1-home");
    let resume = ["map", "-y", "--resume", "fixture", "-C", "."];
    rig.run(&resume).ends(1, &["3 passed and 1 failed"]);
    assert_eq!(rig.sh("cat shared W L"), "base\nfirst\nbegun\nlate\n");
    assert_eq!(rig.sh("git show posse/second-a3-h2i1gr:shared"), "base\nsecond\n");
    assert_eq!(rig.run(&["exec", "note"]).ends(0, &[]).stdout, "new+old\n");
    assert_has(&rig.run(&["models"]).stdout, &["openai/"]);
}
