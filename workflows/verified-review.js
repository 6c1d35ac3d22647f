// args: { base?: string, focus?: string[] }
//   base   The commit or branch to compare with. Without it, the uncommitted changes are reviewed.
//   focus  What to look for. Each entry gets reviewers of its own.
export const meta = {
  name: "verified-review",
  description: "Review a diff, and report only the findings that a second agent could not refute",
  phases: [{ title: "Scope" }, { title: "Review" }, { title: "Verify" }],
};

const FILES_A_REVIEWER = 6;
const SEVERITIES = ["high", "medium", "low"];
const change = args?.base
  ? `the change from the merge base with ${args.base} to the working tree`
  : "the uncommitted changes, untracked files included";
const focus = args?.focus ?? ["wrong behaviour and unhandled cases", "security and loss of data"];

const object = (properties) => ({ type: "object", properties, required: Object.keys(properties) });
const text = { type: "string" };

phase("Scope");
const scope = await agent(`Use git to list the files of ${change}. Leave out generated files and lock files.`, {
  label: "scope",
  agentType: "Explore",
  schema: object({ files: { type: "array", items: text } }),
});
if (!scope) throw new Error("the changed files could not be listed");

const assignments = [];
for (let start = 0; start < scope.files.length; start += FILES_A_REVIEWER) {
  const files = scope.files.slice(start, start + FILES_A_REVIEWER);
  assignments.push(...focus.map((topic) => ({ files, topic })));
}

// Two reviewers often find the same thing, so all reviews must be in before any is verified.
phase("Review");
const finding = object({ file: text, line: { type: "integer" }, severity: { enum: SEVERITIES }, claim: text });
const reviews = await parallel(
  assignments.map(({ files, topic }) => () =>
    agent(
      `Review ${change}, in these files: ${files.join(", ")}. Look only for ${topic}. ` +
        "Read the code around each change. Report what the change itself gets wrong, with the input " +
        "that shows it. Leave out style. No finding is a good answer.",
      {
        label: `review ${files[0]}: ${topic}`,
        agentType: "Explore",
        schema: object({ findings: { type: "array", items: finding } }),
      },
    ),
  ),
);
const byPlace = Map.groupBy(
  reviews.flatMap((review) => review?.findings ?? []),
  ({ file, line }) => `${file}:${line}`,
);

phase("Verify");
const verdicts = await parallel(
  [...byPlace].map(([place, claims]) => async () => {
    const verdict = await agent(
      `A reviewer of ${change} says this about ${place}:\n\n${claims.map(({ claim }) => claim).join("\n\n")}\n\n` +
        "Try to prove that wrong. Read the code and its callers, and run it if you can. " +
        "It holds only if you can name an input that goes wrong. Give your evidence.",
      {
        label: `verify ${place}`,
        agentType: "Explore",
        schema: object({ holds: { type: "boolean" }, evidence: text }),
      },
    );
    const severity = SEVERITIES.find((level) => claims.some((claim) => claim.severity === level));
    return { place, severity, claims: claims.map(({ claim }) => claim), ...verdict };
  }),
);

const rank = ({ severity }) => SEVERITIES.indexOf(severity);
return {
  confirmed: verdicts.filter(({ holds }) => holds === true).sort((one, other) => rank(one) - rank(other)),
  refuted: verdicts.filter(({ holds }) => holds === false).length,
  // An agent that failed has cleared nothing.
  notVerified: verdicts.filter(({ holds }) => holds === undefined),
  notReviewed: assignments.filter((_, index) => !reviews[index]),
};
