// @ts-check
// Blocks edits and merges that touch protected paths. To bind sub-agents too, enable it with --agent '*'.
// It does not look into commands: only the sandbox can hold those.

/** @typedef {import("./posse").Extension} Extension */

/** @type {Extension["manifest"]} */
export const manifest = {
  apiVersion: 7,
  key: "protect",
  name: "Protect",
  version: "1.0.0",
  description: "Blocks edits to secrets, lock files, workflows and migrations",
  failClosed: true,
};

// Each is tried on the path from the workspace on. Change them, and add the extension again.
/** @type {[RegExp, string][]} */
const PROTECTED = [
  [/(^|\/)\.env(\.(?!example$)[^/]*)?$|\.(pem|key)$/i, "holds secrets"],
  [/(^|\/)([^/]*\.lock|package-lock\.json|pnpm-lock\.yaml|go\.sum)$/i, "is a lock file, which only its package manager should write"],
  [/^\.github\/workflows\//i, "runs with the repository's credentials"],
  [/(^|\/)migrations\//i, "is among migrations that may have been applied"],
];

/** @type {Extension["onAfterToolCall"]} */
export function onAfterToolCall({ call, workspace }) {
  for (const whole of call.edits) {
    const path = whole.startsWith(workspace + "/") ? whole.slice(workspace.length + 1) : whole;
    const found = PROTECTED.find(([pattern]) => pattern.test(path));
    if (found) return { block: true, reason: `${path} ${found[1]}. Tell the user what you would change there.` };
  }
}
