// The globals of a workflow's script. `posse run --types` prints this file.

type Json = null | boolean | number | string | Json[] | { [key: string]: Json };

/** What a script exports as `meta`, in its first statement. */
interface WorkflowMeta {
  name: string;
  description: string;
  phases?: (string | { title: string; detail?: string })[];
}

interface AgentOptions {
  /** The agent's name in lists. `resume` finds it by this, and `{item}` in `gate` stands for it. */
  label?: string;
  /** The agent's group. The default is the title that `phase()` was last given. */
  phase?: string;
  /** A JSON Schema. The call then gives the matching value, and not text. */
  schema?: object;
  /** `PROVIDER/ID`, or a part of a model's name. */
  model?: string;
  effort?: "off" | "minimal" | "low" | "medium" | "high" | "xhigh" | "max";
  agentType?: string;
  /** With `worktree`, the agent works in a copy of the project, and its changes stay on a branch. */
  isolation?: "worktree" | "none";
  /** A shell command that must pass after the answer. The agent gets two more tries. */
  gate?: string;
  /** The label of a call that has ended, whose conversation and files this call goes on with. */
  resume?: string;
  /** Isolates the agent, and merges its changes once they have passed. */
  merge?: boolean;
}

/** Runs one agent. It gives `null` if the agent failed, but never for an outage or a spent budget. */
declare function agent<T = any>(prompt: string, options: AgentOptions & { schema: object }): Promise<T | null>;
declare function agent(prompt: string, options?: AgentOptions): Promise<string | null>;

/** Waits for all. One that throws gives `null`. */
declare function parallel<T>(thunks: Iterable<() => T | Promise<T>>): Promise<(T | null)[]>;

type Stage<Previous, Item, Next> = (previous: Previous, item: Item, index: number) => Next | Promise<Next>;

/** Takes each item through the stages at its own pace. A throw makes that item `null`. */
declare function pipeline<I, A>(items: Iterable<I>, first: Stage<I, I, A>): Promise<(A | null)[]>;
declare function pipeline<I, A, B>(
  items: Iterable<I>,
  first: Stage<I, I, A>,
  second: Stage<A, I, B>,
): Promise<(B | null)[]>;
declare function pipeline<I>(items: Iterable<I>, ...stages: Stage<any, I, any>[]): Promise<any[]>;

/** Runs another workflow and gives its result. That one can call no third. */
declare function workflow<T = any>(script: string | { scriptPath: string }, args?: Json): Promise<T>;

/** Puts the calls that follow into a group. */
declare function phase(title: string): void;

/** Shows a line to the user. */
declare function log(...values: unknown[]): void;

/** The script's input, or `undefined` if it was given none. */
declare const args: any;

/** The session's tokens, as of the last result that the script has had. */
declare const budget: {
  /** This is `null` if there is no token budget. */
  readonly total: number | null;
  spent(): number;
  /** This is `Infinity` if there is no token budget. */
  remaining(): number;
};
