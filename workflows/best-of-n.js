// args: { task: string, check: string, n?: number }
//   task   What to do.
//   check  The command that decides whether an attempt counts, such as "cargo test".
//   n      How many attempts to make. The default is 3.
export const meta = {
  name: "best-of-n",
  description: "Make several attempts at one task, and merge the best of those that pass the tests",
  phases: [{ title: "Attempt" }, { title: "Judge" }, { title: "Merge" }],
};

const count = args?.n ?? 3;
if (!args?.task || !args?.check || !Number.isInteger(count) || count < 1) {
  throw new Error('give args such as {"task": "Fix the parser", "check": "pytest -q", "n": 3}');
}

const APPROACHES = [
  "Make the smallest change that is right.",
  "Find the root cause first, and fix it there.",
  "Begin with a test that fails, and think about the edge cases.",
];
const object = (properties) => ({ type: "object", properties, required: Object.keys(properties) });
const text = { type: "string" };

phase("Attempt");
const attempts = await parallel(
  Array.from({ length: count }, (_, index) => async () => {
    const label = `attempt ${index + 1}`;
    const summary = await agent(
      `${args.task}\n\n${APPROACHES[index % APPROACHES.length]} Weaken no test. Answer with a short summary.`,
      { label, isolation: "worktree", gate: args.check },
    );
    return summary !== null && { label, summary };
  }),
);
const passed = attempts.filter(Boolean);
log(`${passed.length} of ${count} attempts pass`);
if (passed.length === 0) return { merged: null, passed: [] };

// Even a lone attempt is judged, as it may have passed by changing the tests.
phase("Judge");
const labels = passed.map(({ label }) => label);
const shown = passed.map(({ label, summary }) => `## ${label}\n${summary}`);
const verdict = await agent(
  `The task was: ${args.task}\n\nEach of these attempts passes \`${args.check}\`. Choose the one that is ` +
    "most correct, and then the simplest. Choose none if all of them weaken a test or miss the task. " +
    "Judge the real changes, and not the summaries. Those of attempt N are on the newest branch " +
    "posse/attempt-N-*, and for a branch posse/NAME, `git diff refs/posse/NAME/base posse/NAME` shows them.\n\n" +
    shown.join("\n\n"),
  { label: "judge", agentType: "Explore", schema: object({ best: { enum: [...labels, "none"] }, why: text }) },
);
if (!verdict || verdict.best === "none") return { merged: null, passed: labels, why: verdict?.why };

// The winner's check runs again, on the files as they are now. After --retry-failed the judge may
// choose anew, and the fixed label makes posse refuse to merge a second winner.
phase("Merge");
const answer = await agent(
  "Your attempt was chosen. Change nothing more, except to resolve conflicts or to take out another " +
    "solution of the same task. Say in one line what your attempt does.",
  { resume: verdict.best, merge: true, label: "winner", gate: args.check },
);
log("the other attempts stay on the branches posse/attempt-*, which `posse clean --force` removes");
return { merged: answer === null ? null : verdict.best, answer, why: verdict.why, passed: labels };
