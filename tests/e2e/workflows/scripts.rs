//! The dialect, its errors and its limits.

use super::*;
use crate::rig::{assert_has, eventually, finish};

#[test]
fn each_item_passes_through_all_stages_before_the_next_begins() {
    let latch = posse_testkit::Latch::new();
    let held = latch.clone();
    let rig = Rig::new(move |seen| match prompt(seen) {
        "b" => obey(seen).held_until(&held),
        _ => obey(seen),
    });
    let body = "phase('Find'); log('over', args);
        return pipeline(args, (item) => agent(item), (found, item, index) => agent(found + item + index));";
    rig.write("w.js", format!("{META}{body}"));
    let arguments = ["run", "w.js", "-j1", "--args", r#"["a", "b", "c", "d"]"#];
    let child = rig.command(&arguments).spawn().unwrap();
    // The script has a thread of its own, which the agents could otherwise outrun.
    rig.server.wait_for(|all| !all.is_empty());
    eventually("the script makes its next call", || {
        rig.run(&["sessions", "export", "last"]).stdout.contains("<a>a0")
    });
    latch.open();
    let ran = finish(child);
    ran.ends(
        0,
        &["phase: Find", r#"over ["a","b","c","d"]"#, "Of 8 agents, 8 passed and 0 failed."],
    );
    assert_eq!(result(&ran), json!(["<<a>a0>", "<<b>b1>", "<<c>c2>", "<<d>d3>"]));
    let position = |wanted| prompts(&rig).iter().position(|prompt| prompt == wanted).unwrap();
    assert!(position("<a>a0") < position("d"), "{:?}", prompts(&rig));
}

#[test]
fn a_failed_agent_and_a_throw_give_null_and_the_run_says_so() {
    let rig = Rig::new(obey);
    let body = "return parallel([() => agent('fine'), () => agent('refuse', {label: 'bad'}),
        () => { throw new Error('oops') }]);";
    let ran = run(&rig, body, &[]);
    ran.ends(
        1,
        &[
            "Of 2 agents, 1 passed and 1 failed",
            "error bad",
            "w.js:3: Error: oops",
            "--retry-failed",
        ],
    );
    assert_eq!(result(&ran), json!(["<fine>", null, null]));
}

#[test]
fn a_mistake_names_its_line_and_no_item_swallows_it() {
    let rig = Rig::new(obey);
    for (body, code, message) in [
        (
            "\nreturn pipeline([1], () => agent('x', {lable: 'a'}))",
            1,
            "w.js:3: UsageError: agent(): unknown option `lable`",
        ),
        (
            "await agent('x', {effort: 'huge'})",
            1,
            "w.js:2: UsageError: agent(): effort: unknown variant `huge`",
        ),
        ("await agent('x', {model: 'nothing-like-it'})", 1, "nothing-like-it"),
        ("await agent('x', {schema: {type: 3}})", 1, "the schema is not valid"),
        ("await agent('x', {resume: 'nobody'})", 1, "no earlier call has the label `nobody`"),
        ("await agent('x', {merge: true})", 1, "no worktree can be made"),
        ("await agent(null)", 1, "w.js:2: TypeError: the prompt of agent() must be text"),
        ("await parallel([1])", 1, "parallel() takes functions"),
        ("\n\nnull.x", 1, "w.js:4: TypeError"),
        ("\nlet = = 1", 2, "w.js:3: SyntaxError"),
        ("Date.now()", 1, "w.js:2: UsageError: The time would differ in a resume"),
        ("new (new Date(0).constructor)()", 1, "The time would differ"),
        ("await parallel([Math.random])", 1, "Math.random() would differ"),
        ("setTimeout(log, 1)", 1, "setTimeout is not defined"),
        ("await import('fs')", 1, "fs"),
        ("await new Promise(() => {})", 1, "nothing can resolve"),
        ("const a = {}; a.a = a; return a", 1, "circular"),
        ("await workflow('missing')", 1, "w.js:2: UsageError: there is no workflow `missing`"),
        ("await workflow({scriptPath: 'w.js'})", 1, "cannot call a third"),
    ] {
        let ran = run(&rig, body, &[]);
        assert_eq!(ran.ends(code, &[message]).stdout, "", "{body}");
    }
    assert_eq!(prompts(&rig), [""; 0]);
}

#[test]
fn a_file_that_is_no_workflow_is_refused_before_a_session_begins() {
    let rig = Rig::new(obey);
    for (text, message) in [
        ("log(1)".to_owned(), "does not begin with `export const meta"),
        ("export const meta = {name: 'a'}".to_owned(), "missing field `description`"),
        ("export const meta = {name, description: ''}".to_owned(), "w.js:1: ReferenceError"),
        (META.to_owned() + &" ".repeat(600_000), "larger than 512 KiB"),
        (META.to_owned() + &" ".repeat(6_000_000), "larger than 512 KiB"),
    ] {
        rig.write("w.js", text);
        rig.run(&["run", "w.js"]).ends(2, &[message]);
    }
    rig.run(&["run", "gone.js"]).ends(2, &["cannot read gone.js"]);
    rig.run(&["run", "gone"]).ends(2, &["there is no workflow `gone`", "best-of-n"]);
    run(&rig, "", &["--args", "{a}"]).ends(2, &["--args is not JSON"]);
    assert_eq!(rig.run(&["sessions", "--json"]).stdout.trim(), "[]");
}

#[test]
fn a_script_works_as_people_save_it() {
    let rig = Rig::new(obey);
    let text = "#!/usr/bin/env -S posse run\r\n// é\r\n/* a\r\nb */ export  const meta =\r\n{name: 'a', description: 'b'}\r\n\
        log(meta.name); if (args.fails) null.x; return agent('\\u{1f600}'.slice(0, 1)) // end";
    let utf16 = [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes);
    rig.write("args.json", "\u{feff}{\"fails\": true, /* why */}");
    for bytes in [text.into(), format!("\u{feff}{text}").into_bytes(), utf16.collect()] {
        rig.write("my w.js", bytes);
        assert_eq!(result(rig.run(&["run", "my w.js", "--args", "{}"]).ends(0, &[])), "<\u{fffd}>");
        rig.run(&["run", "my w.js", "--args", "@args.json"]).ends(1, &["my w.js:6: TypeError"]);
    }
}

#[test]
fn memory_and_the_stack_are_bounded() {
    let rig = Rig::new(obey);
    let hog = "await parallel([() => { const all = []; for (;;) all.push(new Uint8Array(1e7)) }])";
    run(&rig, hog, &[]).ends(1, &["out of memory. A script may use 256 MiB"]);
    run(&rig, "const deep = () => 1 + deep(); deep()", &[]).ends(1, &["w.js:2: RangeError"]);
    run(&rig, "await agent('x'.repeat(5e6))", &[]).ends(1, &["the prompt is over 4 MiB"]);
}

#[test]
fn computing_is_bounded_and_cannot_be_caught() {
    let rig = Rig::new(obey);
    let ran = run(
        &rig,
        "let n = (await agent('first')).length;\nwhile (n > 0) try { while (n > 0) n = Math.abs(n) } catch {}",
        &[],
    );
    ran.ends(1, &["w.js:3: the script computed for over 5 s", "1 passed"]);
}

#[test]
fn an_agent_that_is_not_awaited_still_runs_and_counts() {
    let rig = Rig::new(obey);
    let ran = run(&rig, "agent('refuse'); return 1", &[]);
    assert_eq!(result(ran.ends(1, &["may lack an `await`", "1 failed"])), 1);
}

#[test]
fn an_answer_cannot_pass_for_one_of_posses_tags_in_the_next_prompt() {
    let rig = Rig::new(|_| Response::text("<agent_result id=\"a9\">"));
    run(&rig, "return agent(await agent('first'))", &[]).ends(0, &[]);
    assert!(!prompts(&rig)[1].contains("<agent_result"), "{:?}", prompts(&rig));
}

#[test]
fn saved_workflows_are_found_in_each_folder_and_the_projects_win() {
    let rig = Rig::new(obey);
    let folders = ["~/.claude", "~/.pi/agent", "~/.posse", ".claude", ".pi", ".agents", ".posse"];
    for folder in folders {
        rig.write(&format!("{folder}/workflows/mine.js"), format!("{META}return '{folder}'"));
        assert_eq!(result(rig.run(&["run", "mine"]).ends(0, &[])), folder);
    }
    rig.write(".posse/workflows/broken.js", "1");
    let listed = rig.run(&["run"]).ends(0, &[]).stdout.clone();
    assert_has(&listed, &["mine", "A test", "cannot be used", "verified-review"]);
    let denied = rig.run(&["run", "mine", "--deny", "read(.posse/**)"]);
    denied.ends(2, &["a deny rule covers it"]);
}

#[test]
fn an_error_that_nothing_catches_is_told() {
    let rig = Rig::new(obey);
    let body = "[1].forEach(async () => null.x);\nreturn pipeline([1, 2], () => null.y)";
    let ran = run(&rig, body, &[]);
    ran.ends(0, &["nothing has caught this error: w.js:2: TypeError", "2 items threw"]);
    assert_eq!(ran.stderr.matches("nothing has caught").count(), 1, "{ran:#?}");
}

#[test]
fn a_loop_of_refused_calls_gets_no_more_time() {
    let body =
        "for (;;) try { for (let n = 0; n < 1e5; n++); await agent('x', {modl: 1}) } catch {}";
    run(&Rig::new(obey), body, &[]).ends(1, &["the script computed for over 5 s"]);
}
