// args: { find: string, check: string, files?: string[], where?: string }
//   find   What is wrong, such as "files that are opened and never closed".
//   check  A command that each fix must pass before it is merged. {item} in it is the file.
//   files  The files to audit. Without them, an agent lists those that `where` describes.
export const meta = {
  name: "audit-and-fix",
  description: "Audit each file for one kind of fault, then fix those that have it, each behind a check",
  phases: [{ title: "List" }, { title: "Audit" }, { title: "Fix" }],
};

if (!args?.find || !args?.check) {
  throw new Error('give args such as {"find": "files that are never closed", "check": "pytest -q"}');
}

const NO_CHANGE = "No finding is real";
const object = (properties) => ({ type: "object", properties, required: Object.keys(properties) });
const text = { type: "string" };

async function listFiles() {
  const listed = await agent(
    `List the files in ${args.where ?? "the project's own source code"} that could have this fault: ` +
      `${args.find}. Search widely, as each file is then read closely. Give paths from the workspace.`,
    { label: "list", phase: "List", agentType: "Explore", schema: object({ files: { type: "array", items: text } }) },
  );
  if (!listed) throw new Error("the files could not be listed");
  return listed.files;
}

const files = [...new Set(args.files ?? (await listFiles()))];
log(`auditing ${files.length} files`);

const results = await pipeline(
  files,
  (file) =>
    agent(`Read ${file}, and report each place that has this fault: ${args.find}. Report nothing else.`, {
      label: `audit ${file}`,
      phase: "Audit",
      agentType: "Explore",
      schema: object({ findings: { type: "array", items: object({ line: { type: "integer" }, problem: text }) } }),
    }),
  async (audit, file) => {
    if (!audit) return { file, state: "notAudited" };
    const { findings } = audit;
    if (findings.length === 0) return { file, state: "clean" };
    const listed = findings.map(({ line, problem }) => `- line ${line}: ${problem}`).join("\n");
    const answer = await agent(
      `An audit of ${file} for "${args.find}" found:\n${listed}\n\n` +
        "Check each finding, and fix the real ones with the smallest change. Change only that file, " +
        `and weaken no test. Begin your answer with one line that says what you changed, or with "${NO_CHANGE}".`,
      // The label is what {item} stands for in the check.
      { label: file, phase: "Fix", gate: args.check, merge: true },
    );
    if (answer === null) return { file, state: "notFixed", findings };
    return { file, state: answer.startsWith(NO_CHANGE) ? "rejected" : "fixed", answer };
  },
);

const inState = (wanted) => results.filter(({ state }) => state === wanted);
return {
  fixed: inState("fixed").map(({ file, answer }) => ({ file, answer })),
  rejected: inState("rejected").map(({ file, answer }) => ({ file, answer })),
  notFixed: inState("notFixed").map(({ file, findings }) => ({ file, findings })),
  notAudited: inState("notAudited").map(({ file }) => file),
  clean: inState("clean").length,
};
