//! Extensions that misbehave.

use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use posse_testkit::Response;
use serde_json::json;

use crate::rig::{Rig, assert_has, finish, in_three_rounds, stall};

/// Runs `body` in the first of two calls' hooks, and gives what the user was told.
fn survives(body: &str) -> String {
    let rig = Rig::stepping("read", vec![json!({"path": "."}); 2]);
    rig.extend(
        "bad",
        "",
        &format!(
            r#"
        const heap = [];
        export async function onAfterToolCall({{ runtime }}) {{
            if (await runtime.variables.get("was")) return console.log("bad goes on");
            await runtime.variables.set("was", true);
            {body}
        }}
    "#
        ),
    );
    rig.extend("good", "", "export const onAfterToolCall = () => console.log('good');");
    let ran = rig.run(&["exec", "--json", "--strict", "go"]);
    assert_eq!(ran.ends(0, &[]).logged(), ["good", "bad goes on", "good"], "{body}: {ran:?}");
    ran.stdout
}

#[test]
fn a_hook_that_throws_recurses_or_eats_memory_costs_a_warning() {
    assert_has(
        &survives("throw new TypeError('no');"),
        &["`bad`: onAfterToolCall failed: line 7: TypeError: no"],
    );
    assert_has(
        &survives("runtime.variables.set('big', 'x'.repeat(2e6));"),
        &["nothing awaited it", "larger than"],
    );
    assert_has(&survives("(function f() { f() })();"), &["stack"]);
    assert_has(
        &survives("JSON.stringify(JSON.parse('['.repeat(1e6)));"),
        &["onAfterToolCall failed"],
    );
    assert_has(
        &survives("for (;;) heap.push(new Uint8Array(1 << 20));"),
        &["64 MiB, so it starts afresh"],
    );
    assert_has(&survives("for (;;) heap.push({ a: [heap.length] });"), &["onAfterToolCall failed"]);
    assert_has(&survives("for (;;) setTimeout(() => {}, 1e9);"), &["256 timers"]);
}

#[test]
fn a_hook_that_never_ends_costs_a_warning() {
    let endless = [
        ("for (;;) try { for (;;); } catch {}", "computed for over 5 s"),
        ("for (;;) await 0;", "computed for over 5 s"),
        ("/(a+)+b/.test('a'.repeat(60));", "computed for over 5 s"),
        ("await new Promise(() => {});", "not settled in time, within 5 s"),
        ("for (;;) await new Promise((wake) => setTimeout(wake, 50));", "not settled in time"),
        (
            "for (;;) await runtime.agents.list().then(() => new Promise((wake) => setTimeout(wake, 50)));",
            "not settled in time",
        ),
    ];
    std::thread::scope(|scope| {
        for (body, cause) in endless {
            scope.spawn(move || assert_has(&survives(body), &[cause]));
        }
    });
}

#[test]
fn a_hook_that_is_stuck_in_a_built_in_function_is_given_up() {
    let rig = Rig::stepping("read", vec![json!({"path": "."})]);
    // This search compares 10^12 characters, and nothing can interrupt it.
    let search = "'a'.repeat(2e6).indexOf('a'.repeat(1e6) + 'b')";
    rig.extend("a", "", &format!("export const onAfterToolCall = () => void {search};"));
    rig.run(&["exec", "go"]).ends(0, &["stuck in a function that cannot be interrupted"]);
}

#[test]
fn a_stall_of_posse_fails_no_hook_that_computes_or_waits() {
    // Each hook goes on until it has seen the clock jump, and then needs its timers to work.
    let survives_stall = |step: &str| {
        let rig = Rig::stepping("read", vec![json!({"path": "."})]);
        let code = format!(
            r#"
            const nap = () => new Promise((wake) => setTimeout(wake, 150));
            export async function onAfterToolCall() {{
                let last = Date.now();
                console.log("it has begun");
                for (let now; (now = Date.now()) - last < 7000; last = now) {step};
                await nap();
                await nap();
                console.log("it has ended");
            }}
        "#
        );
        rig.extend("a", "", &code);
        let began = Instant::now();
        let mut run = rig.command(&["exec", "--json", "go"]).spawn().unwrap();
        let mut events = BufReader::new(run.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert!(events.any(|event| event.contains("it has begun")));
        let mut is_in_time = false;
        stall(&run, Duration::from_secs(8), || is_in_time = began.elapsed().as_secs() < 5);
        let rest: String = events.collect();
        finish(run).ends(0, &[]);
        let has_ended = rest.contains("it has ended");
        assert!(has_ended || !is_in_time, "{rest}");
        has_ended
    };
    std::thread::scope(|scope| {
        for step in ["{}", "await nap()"] {
            scope.spawn(move || in_three_rounds("the stall is in time", || survives_stall(step)));
        }
    });
}

#[test]
fn a_guard_that_fails_blocks_the_call_only_if_it_says_so() {
    for (more, runs) in [("", true), ("failClosed: true", false)] {
        let rig = Rig::stepping("bash", vec![json!({"command": "touch M"})]);
        rig.extend("guard", more, "export function onAfterToolCall() { throw 'broken' }");
        let said = rig.run(&["exec", "--json", "-y", "go"]).results();
        assert_eq!(
            (rig.path("M").exists(), said[0].contains("must check each call, and failed: broken")),
            (runs, !runs)
        );
    }
}

#[test]
fn there_is_no_way_out_but_the_runtime() {
    let rig = Rig::new(|_| Response::text("done"));
    rig.write("other.js", "export const a = 1;");
    rig.extend("a", "", r#"
        export async function useExtension() {
            const imports = await Promise.allSettled(["std", "os", "qjs:os", "./other.js"].map((name) => import(name)));
            const globals = ["process", "require", "fetch", "std", "os", "print", "scriptArgs", "native"].filter((name) => name in globalThis);
            console.log(imports.filter((one) => one.value).length, globals.length);
            for (let n = 0; n < 250; n++) console.log("flood");
            throw "heard all the same";
        }
    "#);
    in_three_rounds("the flood fits into the 10 s for which its limit holds", || {
        let began = Instant::now();
        let ran = rig.run(&["exec", "--json", "go"]);
        assert_has(&ran.ends(0, &[]).stdout, &["heard all the same"]);
        let logged = ran.logged();
        assert_eq!(logged[0], "0 0");
        let count = logged.len();
        assert!(count == 200 || began.elapsed() > Duration::from_secs(10), "{count} lines");
        count == 200
    });
}

#[test]
fn with_none_enabled_no_engine_starts() {
    let rig = Rig::stepping(
        "bash",
        vec![
            json!({"command": "cat /proc/$(awk '/^PPid/ {print $2}' /proc/$PPID/status)/task/*/comm"}),
        ],
    );
    rig.extend("a", "", "");
    let has_engine =
        || rig.run(&["exec", "--json", "-y", "go"]).results()[0].contains("posse-extension");
    assert!(has_engine());
    rig.run(&["extensions", "disable", "a"]).ends(0, &[]);
    assert!(!has_engine());
}

#[test]
fn a_guard_means_what_javascript_would_make_of_it() {
    let rig =
        Rig::stepping("bash", vec![json!({"command": "touch M"}), json!({"command": "echo fine"})]);
    rig.extend("a", "failClosed: true", "export const onAfterToolCall = ({ call }) => call.command != 'echo fine' && { block: call.command.match(/touch/), reason: [1] };");
    let said = rig.run(&["exec", "--json", "-y", "go"]).results();
    assert_eq!(
        (said[0].contains("forbids this call"), &*said[1], rig.path("M").exists()),
        (true, "fine\n", false)
    );
}

#[test]
fn extensions_that_answer_calls_with_calls_do_not_set_each_other_off() {
    let rig = Rig::stepping("read", vec![json!({"path": "."})]);
    for key in ["a", "b"] {
        rig.extend(key, "permissions: ['bash']", "export const onAfterToolResult = (ctx) => ctx.runtime.tools.call('bash', { command: `printf ${manifest.key} >>log` });");
    }
    rig.run(&["exec", "-y", "go"]).ends(0, &[]);
    assert_eq!(rig.read("log"), "abba");
}

#[test]
fn a_kept_ctx_stays_in_its_agents_bounds_and_no_wait_is_for_itself() {
    let rig = Rig::new(|_| Response::text("done"));
    rig.extend("a", "permissions: ['edit']", r#"
        let kept, opening;
        export const useExtension = ({ runtime: { agents } }) => (opening = agents.spawn({ name: "kid", task: "t", type: "Explore" }).then(({ id }) => agents.wait(id)));
        export const getPromptContributions = (ctx) => void (kept ??= ctx.agent.id != "main" ? ctx : undefined);
        export async function onAfterAssistantMessage({ agent, runtime }) {
            if (agent.id == "main") return opening;
            console.log((await kept.runtime.tools.call("edit", { path: "M", old_string: "", new_string: "x" })).refused);
            for (const wait of [runtime.agents.waitAll(), runtime.agents.wait("kid")]) await wait.catch((error) => console.log(error.message.slice(0, 15)));
        }
    "#);
    rig.run(&["extensions", "enable", "a", "--agent", "*"]).ends(0, &[]);
    assert_eq!(
        rig.run(&["exec", "--json", "-y", "go"]).ends(0, &[]).logged(),
        ["true", "that would wait", "that would wait"]
    );
}
