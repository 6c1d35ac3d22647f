// An editor for tests. It drives `posse acp` with the official SDK's client, and checks each line
// that posse writes against the protocol's schema.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { client } from "@agentclientprotocol/sdk";
import Ajv from "ajv/dist/2020.js";

const schema = createRequire(import.meta.url)("@agentclientprotocol/sdk/schema/v1/schema.json");
const ajv = new Ajv({ strict: false, validateFormats: false, validateSchema: false, code: { optimize: false } });
ajv.addSchema({ $defs: schema.$defs }, "acp");

function conform(name, value) {
  const validate = ajv.getSchema(`acp#/$defs/${name}`);
  assert(validate(value), `not a valid ${name}: ${JSON.stringify(value)}\n${ajv.errorsText(validate.errors)}`);
}

function definitionOf(method, kind) {
  const fits = ([name, definition]) => definition["x-method"] === method && name.endsWith(kind);
  return Object.entries(schema.$defs).find(fits)?.[0] ?? assert.fail(`${method} has no ${kind}`);
}

/** Checks a message against its method's own definition. `asked` has the method of each request by its id. */
export function check(message, asked) {
  assert.equal(message.jsonrpc, "2.0");
  if ("id" in message) conform("RequestId", message.id);
  if ("method" in message) {
    return conform(definitionOf(message.method, "id" in message ? "Request" : "Notification"), message.params);
  }
  assert("id" in message && "error" in message !== "result" in message, "not a response");
  if ("error" in message) conform("Error", message.error);
  else conform(definitionOf(asked.get(message.id), "Response"), message.result);
  assert(message.id === null || asked.delete(message.id), "the response answers no open request");
}

export async function eventually(what, holds) {
  for (const deadline = Date.now() + 180_000; !holds(); await sleep(10)) {
    assert(Date.now() < deadline, `never happened: ${what}`);
  }
}

export const choose = (kind) => (request) => {
  const { optionId } = request.options.find((option) => option.kind === kind);
  return { outcome: { outcome: "selected", optionId } };
};

export class Editor {
  static all = [];
  /** Everything that posse has written. */
  messages = [];
  asked = new Map();
  /** The text of open files, by their paths. */
  buffers = new Map();
  answer = () => assert.fail("nothing should ask");

  static async start(flags = [], clientCapabilities = {}) {
    const editor = new Editor(flags);
    editor.greeting = await editor.request("initialize", { protocolVersion: 1, clientCapabilities });
    return editor;
  }

  constructor(flags) {
    Editor.all.push(this);
    this.child = spawn(process.argv[2], ["acp", ...flags], { stdio: ["pipe", "pipe", "inherit"] });
    this.ended = once(this.child, "close");
    const lines = createInterface({ input: this.child.stdout });
    const readable = new ReadableStream({
      start: (stream) => {
        lines.on("close", () => stream.close());
        lines.on("line", (line) => {
          const message = JSON.parse(line);
          this.messages.push(message);
          check(message, this.asked);
          // The client knows nothing of what `write` sent past it.
          if (message.id !== null && !String(message.id).startsWith("raw")) stream.enqueue(message);
        });
      },
    });
    const writable = new WritableStream({
      write: (message) => {
        if (message.method && "id" in message) this.asked.set(message.id, message.method);
        this.write(JSON.stringify(message));
      },
    });
    this.agent = new Promise((resolve) => {
      client({ name: "test" })
        .onNotification("session/update", () => {})
        .onRequest("session/request_permission", ({ params }) => this.answer(params))
        .onRequest("fs/read_text_file", ({ params }) => ({
          content: this.buffers.get(params.path) ?? assert.fail("the file is not open"),
        }))
        .connectWith({ readable, writable }, (agent) => {
          resolve(agent);
          return this.ended;
        })
        // A request that is open when posse ends fails by itself.
        .catch(() => {});
    });
  }

  write(line) {
    if (this.child.stdin.writable) this.child.stdin.write(`${line}\n`);
  }

  async request(method, params) {
    return (await this.agent).request(method, params);
  }

  async cancel(sessionId) {
    return (await this.agent).notify("session/cancel", { sessionId });
  }

  async open(mcpServers = []) {
    return (await this.request("session/new", { cwd: process.cwd(), mcpServers })).sessionId;
  }

  load(sessionId) {
    return this.request("session/load", { sessionId, cwd: process.cwd(), mcpServers: [] });
  }

  /** Gives the reason why the work stopped. */
  async prompt(sessionId, text, ...blocks) {
    const prompt = [{ type: "text", text: String(text) }, ...blocks];
    return (await this.request("session/prompt", { sessionId, prompt })).stopReason;
  }

  /** The parameters of posse's requests and notifications of one method. */
  received(method) {
    return this.messages.filter((message) => message.method === method).map(({ params }) => params);
  }

  updates(session, ...kinds) {
    const own = this.received("session/update").filter(({ sessionId }) => sessionId === session);
    return own.map(({ update }) => update).filter((update) => kinds.includes(update.sessionUpdate));
  }

  text(session, kind = "agent_message_chunk") {
    return this.updates(session, kind).map(({ content }) => content.text).join("");
  }

  /** The tool calls, as the editor now shows them. */
  cards(session) {
    const cards = new Map();
    for (const update of this.updates(session, "tool_call", "tool_call_update")) {
      const earlier = cards.get(update.toolCallId);
      assert.equal(update.sessionUpdate, earlier ? "tool_call_update" : "tool_call");
      cards.set(update.toolCallId, { ...earlier, ...update });
    }
    return [...cards.values()];
  }

  /** Whether posse has stopped waiting for the text of a buffer, as it may on a busy machine. */
  wasTooSlow() {
    const givenUp = this.received("$/cancel_request").map(({ requestId }) => requestId);
    return this.messages.some(({ id, method }) => method === "fs/read_text_file" && givenUp.includes(id));
  }

  /** Closes posse's input, and gives its exit code. */
  async leave() {
    this.child.stdin.end();
    return (await this.ended)[0];
  }
}
