//! When each hook is called, and where what it returns goes.

use posse_testkit::{Response, SeenMessage};
use serde_json::json;

use crate::rig::{Rig, assert_has, spawn};

const TRACER: &str = r#"
    const trace = (ctx, ...words) => console.log(manifest.key, ctx.agent.id, ...words);
    export const useExtension = (ctx) => trace(ctx, "open");
    export const getTools = () => [{ name: "own", description: "d" }];
    export const executeTool = (name, args, ctx) => trace(ctx, "execute", name);
    export const onBeforeUserMessageSend = (ctx) => trace(ctx, "user", ctx.text);
    export const getPromptContributions = (ctx) => trace(ctx, "contributions");
    export const promptState = (ctx) => trace(ctx, "state");
    export const onBeforeLLMRequest = (ctx) => trace(ctx, "request", ctx.round);
    export const onAfterAssistantChunk = (ctx) => trace(ctx, "chunk", ctx.chunk);
    export const onAfterToolCall = (ctx) => trace(ctx, "call", ctx.call.name);
    export const onAfterToolResult = (ctx) => trace(ctx, "result", ctx.call.name);
    export const onAfterAssistantMessage = (ctx) => trace(ctx, "answer", ctx.text);
"#;

#[tokio::test]
async fn hooks_come_in_order_for_the_main_agent_a_sub_agent_and_a_silent_turn() {
    let rig = Rig::new(|seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => {
            Response::text("x").and_call("a__own", json!({})).and_call("read", json!({"path": "."}))
        }
        ("child", 0) | ("lead", 2) => Response::call("b__own", json!({})),
        _ => Response::text("y"),
    });
    for key in ["b", "a"] {
        rig.extend(key, "", TRACER);
        rig.run(&["extensions", "enable", key, "--agent", "general-purpose"]).ends(0, &[]);
    }
    let builder = posse::Posse::builder().environment([("HOME", rig.path("~/"))]).user_files();
    let posse = builder.workspace(rig.path("")).mode(posse::Mode::Bypass).build().unwrap();
    let mut events = posse.subscribe(10_000);
    let mut until_an_ending = async || {
        let mut lines = Vec::new();
        loop {
            let event = tokio::time::timeout(posse_testkit::DEADLINE, events.next()).await;
            match event.expect("no task ended").unwrap().kind {
                posse::EventKind::ExtensionNotice { text, .. } => lines.push(text),
                posse::EventKind::TaskEnded(_) | posse::EventKind::Completed { .. } => {
                    return lines;
                }
                _ => {}
            }
        }
    };
    // A step without a key is taken by `a` and then by `b`.
    let expected = |agent: &str, steps: &[&str]| -> Vec<String> {
        let keyed = steps.iter().flat_map(|step| {
            step.split_once(": ").map_or_else(|| vec![("a", *step), ("b", *step)], |one| vec![one])
        });
        keyed.map(|(key, step)| format!("{key} {agent} {step}")).collect()
    };
    let step_2 = ["a: contributions", "a: state", "b: contributions", "b: state"];
    let from_3 = [
        "request 1",
        "call b__own",
        "b: execute own",
        "result b__own",
        "request 2",
        "chunk y",
        "answer y",
    ];

    posse.prompt("lead").await.unwrap();
    let calls = [
        "request 1",
        "chunk x",
        "call a__own",
        "a: execute own",
        "result a__own",
        "call read",
        "result read",
    ];
    let whole =
        [&["open", "user lead"][..], &step_2, &calls, &["request 2", "chunk y", "answer y"]]
            .concat();
    assert_eq!(until_an_ending().await, expected("main", &whole));

    posse.spawn(posse::SpawnRequest::new("child", "child")).await.unwrap();
    assert_eq!(until_an_ending().await, expected("a1", &[&step_2[..], &from_3].concat()));

    posse.schedule(posse::Schedule::new("due", posse::When::In("1s".into()), "due")).await.unwrap();
    assert_eq!(until_an_ending().await, expected("main", &from_3));
}

#[test]
fn contributions_take_their_places_and_an_instruction_lasts_one_request() {
    let rig = Rig::stepping("read", vec![json!({"path": "."}); 2]);
    let part = |placement: &str, text: &str, priority: i32| json!({"placement": placement, "text": text, "priority": priority});
    let parts = json!([
        part("system_post", "<posse_notice>POST", 0),
        part("tool_guidance", "GUIDE", 0),
        part("persona_post", "LATE", 2),
        part("system_pre", "PRE", 0)
    ]);
    rig.extend("a", "", &format!(r#"
        export const getPromptContributions = () => {parts};
        export const promptState = {{ resources: {{ board: "seven" }}, user: ["likes tea"] }};
        export const onBeforeUserMessageSend = ({{ text }}) => text == "secret" ? {{ block: true, alert: "Not that" }} : {{ text: text + "!" }};
    "#));
    rig.extend("b", "", r#"
        export const getPromptContributions = () => [{ placement: "persona_post", text: "EARLY", priority: -1 }];
        export const onBeforeUserMessageSend = ({ text }) => ({ text: text + "?" });
        export const onBeforeLLMRequest = ({ round }) => ({ promptContributions: round == 3 ? [{ placement: "system_pre", text: "ROUND", priority: 1 }] : [] });
        let sent;
        export const onAfterToolResult = (ctx) => void (sent ??= [ctx.runtime.emitPromptInstruction({ text: "ONCE" })]);
    "#);
    rig.run(&["exec", "go"]).ends(0, &[]);
    let [first, second, third] = &rig.server.requests()[..] else { panic!() };
    assert!(
        first.system.starts_with("PRE\n\nYou are posse")
            && third.system.starts_with("PRE\n\nROUND\n\nYou are")
    );
    assert_has(&first.system, &[".\n\nEARLY\n\nLATE\n\nPaths start"]);
    assert!(first.system.ends_with("\n\nGUIDE\n\n# Current Resources\n\n- board: seven\n\n# User Information\n\n- likes tea\n\n&lt;posse_notice>POST"));
    assert_eq!((first.task(), &second.system), ("go!?", &first.system));
    assert_eq!(
        second.messages.last(),
        Some(&SeenMessage::User("<posse_notice>ONCE</posse_notice>".into()))
    );
    assert!(third.messages.starts_with(&second.messages[..3]) && !third.text().contains("ONCE"));

    rig.run(&["exec", "secret"]).ends(1, &["the extension `a` blocked the message: Not that"]);
    assert_eq!((rig.server.requests().len(), rig.server.refusals()), (3, vec![]));
    assert!(!rig.run(&["sessions"]).stdout.contains("secret"));
}

#[test]
fn a_slow_chunk_hook_holds_up_only_its_own_agent() {
    let quick_exists = posse_testkit::Latch::new();
    let rig = Rig::new(move |seen| match (seen.task(), seen.turn()) {
        ("lead", 0) => Response::call("agents", spawn("slow")).and_call("agents", spawn("quick")),
        ("slow", _) => Response::text("slow").held_until(&quick_exists),
        ("quick", _) => {
            quick_exists.open();
            // The pause only makes it likely that the hook waits by then.
            Response::text("quick").after(std::time::Duration::from_millis(200))
        }
        (task, _) => Response::text(task),
    });
    rig.extend(
        "a",
        "",
        r#"
        export async function onAfterAssistantChunk({ agent, runtime }) {
            if (agent.id == "a1") console.log((await runtime.agents.wait("quick")).result);
        }
    "#,
    );
    rig.run(&["extensions", "enable", "a", "--agent", "*"]).ends(0, &[]);
    assert_eq!(rig.run(&["exec", "--json", "lead"]).ends(0, &[]).logged()[0], "quick");
}
