//! `ctx.runtime`.

use posse_testkit::Response;
use serde_json::json;

use crate::rig::{Rig, assert_has, step};

/// Has the model call a tool that runs `body`, in which `r` is the runtime, and gives its result.
fn evaluate(rig: &Rig, more: &str, body: &str, flags: &[&str]) -> String {
    let code = format!(
        "export const getTools = () => [{{ name: 'run', description: 'd' }}];\nexport async function executeTool(_, args, {{ runtime: r }}) {{ {body} }}"
    );
    rig.extend("a", more, &code);
    rig.run(&[&["exec", "--json", "--allow", "a", "go"], flags].concat()).results().remove(0)
}

fn rig() -> Rig {
    Rig::new(|seen| match seen.task() {
        "go" => step("a__run", &[json!({})], seen).usage(100, 10),
        task => Response::text(format!("re: {task}")).usage(1000, 10),
    })
}

#[test]
fn variables_and_memories_last() {
    let rig = rig();
    let stored = r#"
        await r.variables.set("a", { b: [1, "é\ud83d"] });
        await r.variables.set("a", null, { scope: "persona" });
        r.variables.set("gone", 1);
        for (const text of ["The cat sleeps", "A dog barks at the cat", "Rain"]) await r.memories.add(text, { tags: ["t"] });
        return [await r.variables.delete("gone"), await r.memories.delete(3), await r.memories.delete(3)];
    "#;
    assert_eq!(evaluate(&rig, "", stored, &[]), "[true,true,false]");
    let read = r#"
        const full = await r.variables.set("big", "x".repeat(2 << 20)).catch((error) => error.message.includes("larger than 1024 KiB"));
        const found = (await r.memories.search("DOG, cat")).map((memory) => memory.id);
        return [await r.variables.list(), await r.variables.get("a", { scope: "persona" }), typeof await r.variables.get("b"), found, full];
    "#;
    assert_eq!(
        evaluate(&rig, "", read, &[]),
        "[{\"a\":{\"b\":[1,\"é\u{fffd}\"]}},null,\"undefined\",[2,1],true]"
    );

    rig.write(
        "~/.posse/extensions/data/a.json",
        include_str!("../../fixtures/extension-data-1.json"),
    );
    let all = "return [await r.variables.list(), await r.variables.list({ scope: 'persona' }), await r.memories.add('new'), await r.memories.list()].flat()";
    let new = r#"{"id":3,"text":"new","tags":[]}"#;
    assert_eq!(
        evaluate(&rig, "", all, &[]),
        format!(r#"[{{"u":1}},{{"p":2}},{new},{{"id":2,"text":"kept","tags":["t"]}},{new}]"#)
    );
}

#[test]
fn images_reach_the_model_and_artifacts_go_with_the_session() {
    let rig = rig();
    rig.set_models(json!([{"id": "m", "input": ["text", "image"]}]));
    image::RgbImage::new(4, 4).save(rig.path("a.png")).unwrap();
    let body = r#"
        const image = await r.media.read("a.png");
        await r.media.attach(image);
        const saved = await r.artifacts.save({ name: "copy.png", base64: image.base64 });
        await r.artifacts.show(saved);
        const refusals = [r.artifacts.save({ name: "../x", text: "" }), r.media.attach({ base64: "AAAA" }), r.media.read(".")];
        return (await Promise.allSettled(refusals)).every((one) => one.reason) && saved.path;
    "#;
    let path = evaluate(&rig, "permissions: ['read']", body, &[]);
    assert_eq!(
        (image::open(&path).unwrap().width(), rig.server.requests()[1].images.len()),
        (4, 1)
    );
    rig.run(&["sessions", "delete", "last"]).ends(0, &[]);
    assert!(!std::path::Path::new(&path).exists());
    rig.run(&["exec", "-y", "go"]).ends(0, &["a: /", "/copy.png"]);
}

#[test]
fn it_reads_the_chat_asks_a_model_within_the_budget_and_runs_agents() {
    let rig = rig();
    rig.set_models(json!([{"id": "m", "maxTokens": 300}]));
    let body = r#"
        const heard = new Promise((resolve) => r.events.on("subagents:completed", resolve));
        const echo = new Promise((resolve) => r.events.on("ping", (data, from) => resolve(data + from)));
        await r.events.emit("ping", "from ");
        const { id } = await r.agents.spawn({ name: "w", task: "work" });
        const { result } = await r.agents.wait(id);
        const chat = (await r.chat.messages()).map((message) => message.role + (message.calls?.[0].name ?? message.text));
        return [await echo, result, (await heard).name, (await r.agents.get("w")).status, chat, await r.llm.complete("hi")].join("|");
    "#;
    assert_eq!(
        evaluate(&rig, "", body, &[]),
        "from a|re: work|w|completed|usergo,assistanta__run|re: hi"
    );

    evaluate(&rig, "", "", &[]);
    rig.extend("b", "", "export async function onAfterToolResult({ runtime }) { for (;;) await runtime.llm.complete('more') }");
    let ran = rig.run(&["exec", "--json", "-y", "--token-budget", "20000", "go"]);
    assert_has(
        &ran.ends(3, &[]).stdout,
        &["onAfterToolResult failed", "the budget of 20000 tokens"],
    );
    assert!((15_000..20_000).contains(&ran.completed()["usage"]["input_tokens"].as_u64().unwrap()));
}

#[test]
fn its_calls_need_a_permission_and_pass_the_gate_and_others_hooks() {
    let rig = rig();
    rig.extend("guard", "", "export const onAfterToolCall = ({ call }) => ({ block: call.command == 'touch N', reason: 'not N' });");
    let body = r#"
        const tried = [r.tools.call("read", { path: "." }), r.agents.monitor({ command: "touch O" }), r.tools.call("window", { command: "touch P" })];
        const said = (await Promise.allSettled(tried)).map((one) => one.reason.message);
        for (const name of "MN") said.push((await r.tools.call("bash", { command: "touch " + name })).output);
        return said.join("\n");
    }
    export function onAfterToolCall({ call }) {
        if (call.name == "bash") return { block: true };
    "#;
    let said = evaluate(&rig, "permissions: ['bash']", body, &[]);
    assert_has(
        &said,
        &[
            "`read` is not among the `permissions`",
            "`jobs` is not among",
            "`window` is not among",
            "needs approval",
            "`guard` forbids this call: not N",
        ],
    );
    assert!(!rig.path("M").exists());
    evaluate(&rig, "permissions: ['bash']", body, &["-y"]);
    assert_eq!(
        ["M", "N", "O", "P"].map(|name| rig.path(name).exists()),
        [true, false, false, false]
    );
    assert_has(
        &rig.run(&["exec", "--json", "--mode", "auto", "go"]).results()[0],
        &["--allow 'a__run'"],
    );
}

#[test]
fn the_turns_that_it_may_start_are_capped() {
    let rig = Rig::new(|_| Response::text("done"));
    rig.extend("a", "", "export const onAfterAssistantMessage = (ctx) => ctx.runtime.chat.runTurn({ text: 'again', silent: true });");
    rig.run(&["exec", "go"]).ends(0, &["an extension gets 20 tasks"]);
    assert_eq!(rig.server.requests().len(), 21);
    assert_has(
        rig.server.requests()[1].last(),
        &["again\n\n<posse_notice>This comes from the user's extension `a`."],
    );
}
