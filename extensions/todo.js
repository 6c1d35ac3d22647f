// @ts-check
// A task list that the model keeps, and that you see under the editor. `/extensions todo` edits it.

/** @typedef {import("./posse").Extension} Extension */
/** @typedef {import("./posse").Context} Context */
/** @typedef {{text: string, done: boolean}} Task */

/** @type {Extension["manifest"]} */
export const manifest = {
  apiVersion: 7,
  key: "todo",
  name: "Todo",
  version: "1.0.0",
  description: "A task list for each project",
  chatFooter: true,
  overlay: true,
};

/** @type {(ctx: Context) => Promise<Task[]>} */
const load = async (ctx) => (await ctx.runtime.variables.get(ctx.workspace)) ?? [];

/** @type {(ctx: Context, tasks: Task[]) => Promise<unknown>} */
const save = (ctx, tasks) => (tasks.length ? ctx.runtime.variables.set(ctx.workspace, tasks) : ctx.runtime.variables.delete(ctx.workspace));

/** @type {(task: Task, index: number) => string} */
const line = (task, index) => `${index + 1}. [${task.done ? "x" : " "}] ${task.text}`;

/** @type {Extension["getTools"]} */
export const getTools = () => [
  {
    name: "add",
    description: "Add tasks to the list that the user sees. Use it to plan work of three steps or more.",
    parameters: { type: "object", properties: { tasks: { type: "array", items: { type: "string" } } }, required: ["tasks"] },
    displayLabels: { pending: "Planning", success: "Planned", error: "Could not plan" },
  },
  {
    name: "done",
    description: "Tick off a task, by its number.",
    parameters: { type: "object", properties: { number: { type: "integer" } }, required: ["number"] },
    displayLabels: { pending: "Ticking off", success: "Ticked off", error: "Could not tick off" },
  },
];

/** @type {Extension["executeTool"]} */
export async function executeTool(name, args, ctx) {
  let tasks = await load(ctx);
  if (name == "add") {
    if (!Array.isArray(args.tasks)) throw new Error("`tasks` must be a list of texts");
    if (tasks.every((task) => task.done)) tasks = [];
    tasks.push(...args.tasks.map((text) => ({ text: String(text), done: false })));
  } else if (tasks[args.number - 1]) {
    tasks[args.number - 1].done = true;
  } else {
    throw new Error(`there is no task ${args.number}`);
  }
  await save(ctx, tasks);
  return tasks.map(line).join("\n");
}

/** @type {(ctx: Context) => Promise<import("./posse").PromptState | undefined>} */
export async function promptState(ctx) {
  const tasks = await load(ctx);
  if (tasks.some((task) => !task.done)) return { resources: `The task list:\n${tasks.map(line).join("\n")}` };
}

/** @type {Extension["FooterComponent"]} */
export async function FooterComponent(ctx) {
  const tasks = await load(ctx);
  const next = tasks.find((task) => !task.done);
  const count = `${tasks.filter((task) => task.done).length}/${tasks.length}`;
  return next && [[{ text: count, color: "green", bold: true }, { text: " next: ", dim: true }, next.text]];
}

let cursor = 0;

/** @type {Extension["OverlayComponent"]} */
export async function OverlayComponent(ctx) {
  const tasks = await load(ctx);
  if (ctx.key == "q") return { close: true };
  if (tasks[cursor] && (ctx.key == " " || ctx.key == "d")) {
    if (ctx.key == "d") tasks.splice(cursor, 1);
    else tasks[cursor].done = !tasks[cursor].done;
    await save(ctx, tasks);
  }
  cursor = Math.max(0, Math.min(tasks.length - 1, cursor + Number(ctx.key == "Down") - Number(ctx.key == "Up")));
  const rows = tasks.map((task, index) => ({ text: line(task, index), inverse: index == cursor }));
  return [{ text: "Space ticks, d deletes, q closes", dim: true }, ...rows.slice(Math.max(0, cursor + 2 - ctx.height))];
}
