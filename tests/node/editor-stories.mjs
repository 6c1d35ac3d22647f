// What editors do with `posse acp`. `tests/e2e/editors.rs` runs one story at a time, in a scratch
// home and project, as `node editor-stories.mjs POSSE STORY`.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { Editor, check, choose, eventually } from "./editor.mjs";

const { equal, deepEqual, rejects } = assert;
const CODER = ["-m", "mock/coder"];
const BYPASS = [...CODER, "-y"];
const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

const read = (file) => (fs.existsSync(file) ? fs.readFileSync(file, "utf8") : "");
const call = (tool, input) => ({ tool, input });
const bash = (command) => call("bash", { command });
const statuses = (cards) => cards.map((card) => card.status);

function has(value, ...parts) {
  const text = typeof value === "string" ? value : JSON.stringify(value);
  for (const part of parts) assert(text?.includes(part), `no \`${part}\` in:\n${text}`);
}

let scripts = 0;
/** The model's replies to a message that has this as text. `seen` gives the latest request. */
function script(...replies) {
  const file = path.join(process.env.TMPDIR, `replies-${++scripts}.json`);
  fs.writeFileSync(file, JSON.stringify(replies));
  const toJSON = () => `script:${file}`;
  return { toJSON, toString: toJSON, seen: () => JSON.parse(read(`${file}.seen`).trim().split("\n").pop()) };
}

let repeatsLeft = 2;

/** Starts the story again, with another editor. */
async function again(editor) {
  equal(repeatsLeft-- > 0, true, "posse gave up on the editor in every round");
  await editor.leave();
  return stories[process.argv[3]]();
}

async function opened(flags = CODER, capabilities = {}) {
  const editor = await Editor.start(flags, capabilities);
  return [editor, await editor.open()];
}

/** A command that runs until it is ended. */
const SLEEP = bash("touch began; sleep 987");
function isSleeping() {
  return fs.readdirSync("/proc").some((id) => {
    try {
      return read(`/proc/${id}/cmdline`) === "sleep\x00987\0" && fs.readlinkSync(`/proc/${id}/cwd`) === process.cwd();
    } catch {
      return false;
    }
  });
}

async function goesOn(editor, session) {
  const next = script({ text: `Next ${scripts}.` });
  equal(await editor.prompt(session, next), "end_turn");
  has(editor.text(session), `Next ${scripts - 1}.`);
  return next.seen();
}

async function delegate(capabilities) {
  const [editor, session] = await opened(CODER, capabilities);
  editor.answer = choose("allow_once");
  const task = script(bash("echo made >made"), { text: "It is made." });
  const lead = script(call("agents", { action: "spawn", name: "maker", task }));
  equal(await editor.prompt(session, lead), "end_turn");
  equal(read("made"), "made\n");
  has(lead.seen().text, "It is made.");
  const [question, ...others] = editor.received("session/request_permission");
  deepEqual(others, []);
  has(question.toolCall.title, "maker", "echo made >made");
  const cards = editor.cards(session);
  has(cards.find((card) => card.title === "[maker]").content, "It is made.");
  deepEqual(new Set(statuses(cards)), new Set(["completed"]));
  return { editor, session, question };
}

/** Runs `input`, whose agents wait for the file `go`, and gives the card that shows them all. */
async function fanOut(input, progress) {
  const [editor, session] = await opened(BYPASS, { subagents: {} });
  const task = script(bash("until [ -e go ]; do sleep 0.05; done"));
  const working = editor.prompt(session, script(call("agents", input(task))));
  const own = () => editor.cards(session).filter((card) => card.name !== "agents");
  await eventually("progress", () => progress.test(JSON.stringify(own()[0]?.content ?? "")));
  equal(own()[0].status, "in_progress");
  fs.writeFileSync("go", "");
  equal(await working, "end_turn");
  deepEqual(statuses(own()), ["completed"]);
  return own()[0];
}

const stories = {
  the_schema_check_rejects_bad_messages() {
    const answer = (result) => check({ jsonrpc: "2.0", id: 1, result }, new Map([[1, "session/prompt"]]));
    answer({ stopReason: "end_turn" });
    assert.throws(() => answer({ stopReason: 7 }), /not a valid PromptResponse/);
    assert.throws(() => answer({ sessionId: "valid for another method" }), /not a valid PromptResponse/);
    const params = { sessionId: "s", update: { sessionUpdate: "tool_call", title: "It has no id" } };
    assert.throws(() => check({ jsonrpc: "2.0", method: "session/update", params }), /not a valid SessionNot/);
  },

  async a_sub_agent_asks_under_its_name() {
    const { editor, session, question } = await delegate({});
    equal(question.sessionId, session);
    deepEqual(editor.updates(session, "subagent_update"), []);
    assert(editor.received("session/update").every(({ sessionId }) => sessionId === session));
  },

  async a_sub_agent_is_a_session_if_the_editor_knows_those() {
    const { editor, session, question } = await delegate({ subagents: {} });
    const [began, ended] = editor.updates(session, "subagent_update");
    has(began, "maker", "running", `"${question.sessionId}"`);
    has(ended, "idle", "end_turn");
    assert.notEqual(question.sessionId, session);
    equal(editor.text(question.sessionId), "It is made.");
    deepEqual(statuses(editor.cards(question.sessionId)), ["completed"]);
  },

  async a_refused_call_does_not_run() {
    const [editor, session] = await opened();
    editor.answer = choose("reject_once");
    equal(await editor.prompt(session, script(bash("touch made"))), "end_turn");
    equal(editor.received("session/request_permission").length, 1);
    assert(!fs.existsSync("made"));
    deepEqual(statuses(editor.cards(session)), ["failed"]);

    const spawn = call("agents", { action: "spawn", name: "maker", task: script(bash("touch made")) });
    equal(await editor.prompt(session, script(spawn)), "end_turn");
    equal(editor.cards(session).findLast((card) => card.title.includes("touch made")).status, "failed");
  },

  async typing_during_a_question_is_not_overwritten() {
    fs.writeFileSync("notes", "one\n");
    const [editor, session] = await opened(CODER, { fs: { readTextFile: true } });
    editor.buffers.set(path.resolve("notes"), "one\n");
    editor.answer = (request) => {
      editor.buffers.set(path.resolve("notes"), "one typed\n");
      return choose("allow_once")(request);
    };
    const replies = script(call("edit", { path: "notes", old_string: "one", new_string: "two" }));
    equal(await editor.prompt(session, replies), "end_turn");
    if (editor.wasTooSlow()) return again(editor);
    has(replies.seen().text, "has unsaved changes");
    deepEqual([read("notes"), editor.received("session/request_permission").length], ["one\n", 1]);
  },

  async a_load_keeps_an_unused_session_and_names_a_new_folder() {
    const [editor, session] = await opened();
    await editor.load(session);
    await goesOn(editor, session);
    await editor.request("session/load", { sessionId: session, cwd: process.env.TMPDIR, mcpServers: [] });
    await eventually("the warning", () => editor.text(session).includes(`began in ${process.cwd()}`));
  },

  async a_task_from_another_client_is_announced() {
    const [editor, session] = await opened();
    await goesOn(editor, session);
    assert(!editor.text(session).includes("another client"));
    execFileSync(process.argv[2], ["send", session, String(script({ text: "Unasked." }))]);
    await eventually("the reply", () => /another client.*Unasked/s.test(editor.text(session)));
  },

  async text_reasoning_calls_usage_and_commands_are_shown() {
    fs.writeFileSync("notes", "old\n");
    fs.mkdirSync(`${process.env.HOME}/.posse/commands`);
    fs.writeFileSync(`${process.env.HOME}/.posse/commands/tidy.md`, "Be tidy with $ARGUMENTS");
    const [editor, session] = await opened();
    editor.answer = choose("allow_once");
    const replies = script(
      { ...call("read", { path: "notes" }), reasoning: "I should look." },
      call("edit", { path: "notes", old_string: "old", new_string: "new" }),
      { text: "It is changed." },
    );
    equal(await editor.prompt(session, `/tidy ${replies}`), "end_turn");
    has(replies.seen().text, "Be tidy with");
    has(editor.updates(session, "available_commands_update"), '"tidy"', '"compact"');
    equal(editor.text(session), "It is changed.");
    equal(editor.text(session, "agent_thought_chunk"), "I should look.");
    const file = path.resolve("notes");
    const cards = editor.cards(session);
    deepEqual(
      cards.map((card) => [card.kind, card.status, card.locations[0].path]),
      [["read", "completed", file], ["edit", "completed", file]],
    );
    const diff = [{ type: "diff", path: file, oldText: "old\n", newText: "new\n" }];
    deepEqual(editor.received("session/request_permission")[0].toolCall.content, diff);
    deepEqual(cards[1].content, diff);
    const { used, size, cost } = editor.updates(session, "usage_update").pop();
    deepEqual([used, size > used, cost.amount.toFixed(4)], [1100, true, "0.0033"]);
  },

  async a_cancel_ends_a_command() {
    const [editor, session] = await opened(BYPASS);
    const working = editor.prompt(session, script(SLEEP));
    await eventually("the command", isSleeping);
    await editor.cancel(session);
    equal(await working, "cancelled");
    deepEqual(statuses(editor.cards(session)), ["failed"]);
    await eventually("the command's end", () => !isSleeping());
    await goesOn(editor, session);
  },

  async a_cancel_ends_one_sub_agent_or_all() {
    const [editor, session] = await opened(BYPASS, { subagents: {} });
    for (const [name, reason] of [["one", "end_turn"], ["all", "cancelled"]]) {
      const working = editor.prompt(session, script(call("agents", { action: "spawn", name, task: script(SLEEP) })));
      const latest = () => editor.updates(session, "subagent_update").at(-1);
      await eventually("the command", () => isSleeping() && latest()?.title === name);
      await editor.cancel(name === "one" ? latest().sessionId : session);
      equal(await working, reason);
      has(latest(), "idle", "cancelled");
      await eventually("the command's end", () => !isSleeping());
    }
    await goesOn(editor, session);
  },

  async a_cancel_withdraws_a_question() {
    const [editor, session] = await opened();
    const answers = [
      // The protocol asks for this answer.
      () => ({ outcome: { outcome: "cancelled" } }),
      () => new Promise(() => {}),
    ];
    for (const answer of answers) {
      editor.answer = () => editor.cancel(session).then(answer);
      equal(await editor.prompt(session, script(SLEEP, { hangs: true })), "cancelled");
    }
    deepEqual(statuses(editor.cards(session)), ["failed", "failed"]);
    const { id } = editor.messages.findLast(({ method }) => method === "session/request_permission");
    await eventually("the withdrawal", () => editor.received("$/cancel_request").at(-1)?.requestId === id);
    await goesOn(editor, session);
    assert(!fs.existsSync("began"));
  },

  async a_cancel_can_follow_its_prompt_at_once() {
    const [editor, session] = await opened(BYPASS);
    for (let round = 0; round < 10; round++) {
      const working = editor.prompt(session, script(SLEEP));
      if (round % 2) await new Promise((resolve) => setTimeout(resolve, round));
      await editor.cancel(session);
      equal(await working, "cancelled");
      await goesOn(editor, session);
    }

    // A prompt that comes with the cancel is not cancelled too.
    const working = editor.prompt(session, script(SLEEP));
    await eventually("the command", isSleeping);
    editor.child.stdin.cork();
    await editor.cancel(session);
    const next = goesOn(editor, session);
    await eventually("the next prompt", () => editor.asked.size === 2);
    editor.child.stdin.uncork();
    await next;
    equal(await working, "cancelled");
    await eventually("the commands' end", () => !isSleeping());
  },

  async a_killed_session_is_listed_and_loaded() {
    const [first, session] = await opened(BYPASS);
    const replies = script(bash("echo once >>count"), SLEEP);
    const working = rejects(first.prompt(session, `Count. ${replies}`));
    await eventually("the command", isSleeping);
    first.child.kill("SIGKILL");
    await working;

    const editor = await Editor.start(BYPASS);
    const { sessions } = await editor.request("session/list", { cwd: process.cwd() });
    deepEqual(sessions.map(({ sessionId, cwd }) => [sessionId, cwd]), [[session, process.cwd()]]);
    has(sessions[0].title, "Count.");
    deepEqual((await editor.request("session/list", { cwd: process.env.TMPDIR })).sessions, []);
    await editor.load(session);
    equal(editor.text(session, "user_message_chunk"), `Count. ${replies}`);
    deepEqual(statuses(editor.cards(session)), ["completed", "failed"]);
    has((await goesOn(editor, session)).text, "Count.");
    deepEqual(statuses(editor.cards(session)), ["completed", "failed"]);
    equal(read("count"), "once\n");
    await eventually("the command's end", () => !isSleeping());
  },

  async an_editor_that_goes_away_leaves_only_the_session() {
    const [first, session] = await opened(BYPASS);
    const working = rejects(first.prompt(session, `Sleep. ${script(SLEEP)}`));
    await eventually("the command", isSleeping);
    equal(await first.leave(), 0);
    assert(!isSleeping());
    await working;

    const editor = await Editor.start(BYPASS);
    await editor.load(session);
    has((await goesOn(editor, session)).text, "Sleep.");
    has(editor.text(session), "was interrupted");
  },

  async bad_messages_end_nothing_else() {
    const [editor, session] = await opened(BYPASS);
    const working = editor.prompt(session, script(bash("until [ -e go ]; do sleep 0.05; done")));
    const request = (id, method, params) => {
      editor.asked.set(id, method);
      return JSON.stringify({ jsonrpc: "2.0", id, method, params });
    };
    editor.write('{"jsonrpc":"2.0","method":"no/such_notification"}\n\n{"jsonrpc":"2.0","id":99,"result":{}}');
    const errors = () => editor.messages.filter((message) => message.error);
    for (const [line, id, code] of [
      ["{not json", null, -32700],
      ["7", null, -32600],
      ["{}", null, -32600],
      [request("raw1", "no/such_method", {}), "raw1", -32601],
      [request("raw2", "session/prompt", { sessionId: session }), "raw2", -32602],
      [request("raw3", "session/prompt", { sessionId: session, prompt: [] }), "raw3", -32602],
      [request("raw4", "session/prompt", { sessionId: "none", prompt: [] }), "raw4", -32002],
      [request("raw5", "session/new", { cwd: "relative", mcpServers: [] }), "raw5", -32602],
      [request("raw6", "session/load", { sessionId: "none", cwd: process.cwd(), mcpServers: [] }), "raw6", -32002],
      [request("raw7", "session/prompt", { text: "x".repeat(33 << 20) }), "raw7", -32600],
    ]) {
      const count = errors().length;
      editor.write(line);
      await eventually(`an error for ${line.slice(0, 80)}`, () => errors().length > count);
      deepEqual(errors().slice(count).map((message) => [message.id, message.error.code]), [[id, code]]);
    }
    fs.writeFileSync("go", "");
    equal(await working, "end_turn");
  },

  async without_a_model_the_user_is_told_to_log_in() {
    const models = `${process.env.HOME}/.posse/models.json`;
    fs.renameSync(models, `${models}.away`);
    const editor = await Editor.start([], { auth: { terminal: true } });
    const [method] = editor.greeting.authMethods;
    deepEqual([method.type, method.args], ["terminal", ["--login"]]);
    const mustLogIn = { code: -32000, message: /posse login/ };
    await rejects(editor.open(), mustLogIn);
    await rejects(editor.request("authenticate", { methodId: method.id }), mustLogIn);
    fs.renameSync(`${models}.away`, models);
    await editor.request("authenticate", { methodId: method.id });
    // To log in again would not help with a choice between models.
    await rejects(editor.open(), { code: -32603, message: /^choose a model/ });
    fs.writeFileSync(`${process.env.HOME}/.posse/settings.json`, JSON.stringify({ model: "mock/coder" }));
    await goesOn(editor, await editor.open());
  },

  async two_sessions_have_their_own_modes_and_models() {
    const [editor, first] = await opened();
    const second = await editor.open();
    await editor.request("session/set_mode", { sessionId: first, modeId: "bypass" });
    has(editor.updates(first, "current_mode_update"), "bypass");
    await rejects(editor.request("session/set_mode", { sessionId: first, modeId: "odd" }), { code: -32602 });
    const setModel = (value) => editor.request("session/set_config_option", { sessionId: second, configId: "model", value });
    const { configOptions } = await setModel("mock/blind");
    deepEqual(configOptions.map((option) => option.currentValue), ["default", "mock/blind"]);
    await rejects(setModel("no-such-model"), { code: -32602 });

    editor.answer = choose("allow_once");
    const waits = script(bash("touch began; until [ -e go ]; do sleep 0.05; done"));
    const releases = script(bash("touch go"));
    const working = editor.prompt(first, waits);
    await eventually("the first command", () => fs.existsSync("began"));
    deepEqual([await editor.prompt(second, releases), await working], ["end_turn", "end_turn"]);
    deepEqual(editor.received("session/request_permission").map(({ sessionId }) => sessionId), [second]);
    deepEqual([waits.seen().model, releases.seen().model], ["coder", "blind"]);
    await editor.request("session/close", { sessionId: first });
    await rejects(editor.prompt(first, "Hello"), { code: -32002 });
    await goesOn(editor, second);
  },

  async rules_and_budgets_apply() {
    const [editor, session] = await opened([...BYPASS, "--deny", "bash(touch *)"]);
    equal(await editor.prompt(session, script(bash("touch made"))), "end_turn");
    assert(!fs.existsSync("made"));
    deepEqual(statuses(editor.cards(session)), ["failed"]);

    const [thrifty, limited] = await opened([...BYPASS, "--budget", "0.01"]);
    const many = Array.from({ length: 20 }, (_, number) => bash(`echo ${number}`));
    equal(await thrifty.prompt(limited, script(...many)), "max_turn_requests");
    has(thrifty.text(limited), "cut short", "budget");
    assert(thrifty.updates(limited, "usage_update").every(({ cost }) => cost.amount <= 0.01));
  },

  async prompts_carry_images_links_and_resources() {
    fs.writeFileSync("a file", "On disk.\n");
    const [editor, session] = await opened();
    const image = { type: "image", mimeType: "image/png", data: PIXEL };
    const link = { type: "resource_link", name: "a file", uri: pathToFileURL("a file").href };
    const resource = { type: "resource", resource: { uri: `${pathToFileURL("part")}#L1-2`, text: "Embedded." } };
    const replies = script();
    equal(await editor.prompt(session, replies, image, link, resource), "end_turn");
    has(replies.seen().text, "a file", "On disk.", "part#L1-2", "Embedded.");
    equal(replies.seen().images, 1);
    await rejects(editor.prompt(session, replies, { ...image, data: "AAAA" }), { code: -32602 });
    await editor.request("session/set_config_option", { sessionId: session, configId: "model", value: "mock/blind" });
    await rejects(editor.prompt(session, replies, image), { message: /takes no images/ });
  },

  async the_editor_names_an_mcp_server() {
    const editor = await Editor.start(BYPASS);
    const command = fileURLToPath(new URL("node_modules/.bin/mcp-server-everything", import.meta.url));
    const session = await editor.open([
      { name: "t", command, args: [], env: [{ name: "MARK", value: "from the ${EDITOR}" }] },
      { name: "old", type: "sse", url: "unused", headers: [] },
    ]);
    const replies = script(call("mcp__t__get-env", {}));
    equal(await editor.prompt(session, replies), "end_turn");
    has(replies.seen().text, "from the ${EDITOR}");
    has(editor.text(session), "neither stdio nor HTTP");
  },

  async unsaved_text_is_read_and_not_overwritten() {
    fs.writeFileSync("notes", "one saved\n");
    const [editor, session] = await opened(BYPASS, { fs: { readTextFile: true } });
    editor.buffers.set(path.resolve("notes"), "one typed\n");
    const steps = [call("read", { path: "notes" }), call("edit", { path: "notes", old_string: "one", new_string: "two" })];
    const replies = script(...steps, call("write", { path: "notes", content: "other" }));
    equal(await editor.prompt(session, replies), "end_turn");
    if (editor.wasTooSlow()) return again(editor);
    has(replies.seen().text, "one typed", "has unsaved changes");
    deepEqual(statuses(editor.cards(session)), ["completed", "failed", "failed"]);
    equal(read("notes"), "one saved\n");

    fs.writeFileSync("notes", "one typed\n");
    equal(await editor.prompt(session, script(...steps)), "end_turn");
    equal(read("notes"), "two typed\n");
  },

  async a_map_is_one_call_with_progress() {
    const input = (task) => ({ action: "map", name: "many", task: `{item} ${task}`, items: ["a", "b", "c"] });
    has(await fanOut(input, /0\/3 passed/), "[many]", "3 passed");
  },

  async a_workflow_is_one_call_with_progress() {
    const input = (task) => ({
      action: "workflow",
      script: `export const meta = { name: 'flow', description: 'A test' };
        phase('Survey'); log('Under way'); await agent('${task}'); return 'All surveyed';`,
    });
    has((await fanOut(input, /Survey.*Under way/)).content, "All surveyed");
  },
};

process.on("exit", (code) => {
  for (const editor of code ? Editor.all : []) {
    editor.child.kill();
    console.error(editor.messages.slice(-30).map((message) => JSON.stringify(message).slice(0, 600)).join("\n"));
  }
});
setTimeout(() => assert.fail("the story never ended"), 600_000).unref();
await stories[process.argv[3]]();
for (const editor of Editor.all.filter(({ child }) => !child.killed)) equal(await editor.leave(), 0);
