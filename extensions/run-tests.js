// @ts-check
// Runs the project's tests when an agent that has edited files finishes. If they fail, it gets the
// output and goes on, twice at most. The command passes the gate like any other.

/** @typedef {import("./posse").Extension} Extension */

/** @type {Extension["manifest"]} */
export const manifest = {
  apiVersion: 7,
  key: "run-tests",
  name: "Run tests",
  version: "1.0.0",
  description: "Runs the tests after an agent's edits, and reports back",
  permissions: ["bash", "ls"],
};

const COMMANDS = {
  Makefile: "make test",
  "Cargo.toml": "cargo test",
  "package.json": "npm test",
  "go.mod": "go test ./...",
  "pyproject.toml": "python3 -m pytest",
};
const MOST_REPAIRS = 2;

/** The agents that have edits that no test has seen. */
const untested = new Set();
/** @type {Map<string, number>} */
const repairs = new Map();

/** @type {Extension["onAfterToolCall"]} */
export function onAfterToolCall({ agent, call }) {
  if (call.edits.length) untested.add(agent.id);
}

/** @type {Extension["onAfterAssistantMessage"]} */
export async function onAfterAssistantMessage({ agent, runtime }) {
  if (!untested.delete(agent.id)) return;
  const names = (await runtime.tools.call("ls")).output.split("\n");
  const command = Object.entries(COMMANDS).find(([file]) => names.includes(file))?.[1];
  if (!command) return;
  const { output, failed, refused } = await runtime.tools.call("bash", { command, timeout: 600 });
  const tried = repairs.get(agent.id) ?? 0;
  repairs.delete(agent.id);
  if (refused) return runtime.ui.toast(`\`${command}\` was not allowed`);
  if (!failed && !/^\[(Exit code|Ended by signal) \d+\.\]$/m.test(output)) return runtime.ui.toast(`\`${command}\` passes`);
  if (tried == MOST_REPAIRS) return runtime.ui.toast(`\`${command}\` still fails`);
  repairs.set(agent.id, tried + 1);
  await runtime.agents.steer(agent.id, `\`${command}\` fails after your edits. Mend that, or say why it cannot be mended.\n\n${output.slice(-6000)}`);
}
