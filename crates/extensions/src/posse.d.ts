// The API of posse's extensions. `posse extensions types` prints this file.
// "Since" is the `apiVersion` that brought a part; what has none is there from 1.

export type Json = null | boolean | number | string | Json[] | { [name: string]: Json };
type Maybe<T> = T | undefined | null | void | Promise<T | undefined | null | void>;

export interface Manifest {
  apiVersion: 1 | 2 | 3 | 4 | 5 | 6 | 7;
  /** Up to 32 letters, digits, `-` and `_`. It names the file and the tools. */
  key: string;
  name: string;
  version: string;
  description: string;
  category?: string;
  icon?: string;
  /** The tools that `tools.call` may call, such as `bash` or `mcp__files`. */
  permissions?: string[];
  /** Whether a failing `onAfterToolCall` blocks the call. */
  failClosed?: boolean;
  /** Since 4. */
  chatFooter?: boolean | object;
  /** Since 6. */
  overlay?: boolean | object;
  /** Since 7. Accepted, and not read. */
  supportsPatterns?: unknown;
  /** Since 7. Accepted, and not read. */
  patternCapabilities?: unknown;
}

/** What a module can export. All but `manifest` is optional, and any function may be async. */
export interface Extension {
  manifest: Manifest;
  /** Runs once, when a session opens. */
  useExtension(ctx: Context): Maybe<unknown>;
  /** Runs once, after that. */
  getTools(ctx: Context): Maybe<Tool[]>;
  /** Gives the result: text, or anything that JSON can hold. To fail, throw. */
  executeTool(name: string, args: Record<string, any>, ctx: Context): Maybe<unknown>;
  /** Since 2. */
  promptState: PromptState | ((ctx: Context) => Maybe<PromptState>);
  /** Since 3, as are the hooks that follow. */
  onBeforeUserMessageSend(ctx: Context & { text: string }): Maybe<{ text: string } | { block: true; alert?: string }>;
  getPromptContributions(ctx: Context): Maybe<Contribution[]>;
  /** A turn's rounds are counted from 1. */
  onBeforeLLMRequest(ctx: Context & { round: number }): Maybe<{ promptContributions: Contribution[] }>;
  onAfterAssistantChunk(ctx: Context & { chunk: string }): Maybe<unknown>;
  onAfterToolCall(ctx: Context & { call: PlannedCall }): Maybe<{ block: boolean; reason?: string }>;
  onAfterToolResult(ctx: Context & { call: Call; result: Result }): Maybe<unknown>;
  onAfterAssistantMessage(ctx: Context & { text: string }): Maybe<unknown>;
  onEmergencyStop(ctx: Context): Maybe<unknown>;
  /** Since 4. Up to 5 lines under the editor, drawn again whenever other code of the extension has run. */
  FooterComponent(ctx: Context & { width: number }): Maybe<Lines>;
  /** Since 6. Drawn again then too, and for each key: a character, or a name such as `Enter`, `Up` or `Ctrl-x`. */
  OverlayComponent(ctx: Context & { width: number; height: number; key: string | null }): Maybe<Lines | { close: true }>;
  /** Since 7. Accepted, and not read. */
  getPatternSink: unknown;
}

export interface Context {
  /** Whom the call is for. Outside a task, that is the main agent. */
  agent: { id: string; persona: string };
  /** That agent's folder. */
  workspace: string;
  runtime: Runtime;
}

export interface Tool {
  /** The model sees it as `KEY__name`. */
  name: string;
  description: string;
  /** The JSON Schema of an object. */
  parameters?: object;
  displayLabels?: { pending?: string; success?: string; error?: string };
}

/** Text stays as it is. A list or an object becomes a line an entry. */
export interface PromptState {
  resources?: Json;
  user?: Json;
}

export interface Contribution {
  placement: "system_pre" | "persona_post" | "tool_guidance" | "system_post";
  text: string;
  /** Lower ones come first. The default is 0. */
  priority?: number;
}

export interface Call {
  id: string;
  name: string;
  arguments: Record<string, any>;
}

/** A call with what it would do, whichever tool it is to. Paths are absolute, with links resolved. */
export interface PlannedCall extends Call {
  edits: string[];
  reads: string[];
  /** A command line, or what is typed into a terminal. */
  command: string | null;
}

export interface Result {
  output: string;
  /** A command that ran to its end has not failed. Its output ends with any exit code but 0. */
  failed: boolean;
  refused: boolean;
}

export interface Span {
  text: string;
  color?: "red" | "green" | "yellow" | "blue" | "magenta" | "cyan";
  bold?: boolean;
  dim?: boolean;
  italic?: boolean;
  underline?: boolean;
  inverse?: boolean;
}
export type Lines = string | (string | Span | (string | Span)[])[];

export interface Image {
  mediaType?: string;
  base64: string;
}

export interface Memory {
  id: number;
  text: string;
  tags: string[];
}

export interface Message {
  role: "user" | "assistant" | "tool";
  text: string;
  calls?: Call[];
}

export interface Agent {
  id: string;
  name: string;
  agent_type: string;
  status: "queued" | "running" | Outcome["status"];
  turns: number;
}

export interface Outcome {
  status: "completed" | "wrapped_up" | "aborted" | "stopped" | "error";
  result: string;
  error: string | null;
}

/** The default is `user`. */
type Scope = { scope?: "user" | "persona" };

/** What is refused rejects its promise, or throws if it gives none. */
export interface Runtime {
  tools: {
    /** Passes other extensions' hooks and the gate, as a call of `ctx.agent`'s would. */
    call(name: string, args?: object): Promise<Result & { images: Image[] }>;
  };
  /** Since 3, as is all that follows. It ends this turn's next request, and is not kept. */
  emitPromptInstruction(instruction: string | { text: string; priority?: number; placement?: string }): void;
  variables: {
    get<T = Json>(name: string, options?: Scope): Promise<T | undefined>;
    set(name: string, value: unknown, options?: Scope): Promise<void>;
    delete(name: string, options?: Scope): Promise<boolean>;
    list(options?: Scope): Promise<Record<string, Json>>;
  };
  memories: {
    add(text: string, options?: { tags?: string[] }): Promise<Memory>;
    /** Those with most of the query's words come first. The default limit is 10. */
    search(query: string, options?: { limit?: number }): Promise<Memory[]>;
    list(): Promise<Memory[]>;
    delete(id: number): Promise<boolean>;
  };
  chat: {
    /** The end of `ctx.agent`'s conversation. The default limit is 100. */
    messages(options?: { limit?: number }): Promise<Message[]>;
    /** Since 6. Steers the main agent's task, or starts one. */
    sendMessage(text: string): Promise<void>;
    /** Since 6. Queues a turn for the main agent. A silent one is not shown, and begins at step 3. */
    runTurn(turn?: string | { text?: string; silent?: boolean }, options?: { silent?: boolean }): Promise<void>;
  };
  persona: { get(): Promise<{ name: string }> };
  media: {
    /** Needs the permission `read`. */
    read(path: string): Promise<Image>;
    /** Adds it to the result of the call, in `executeTool` or `onAfterToolResult`. */
    attach(image: Image): Promise<void>;
  };
  artifacts: {
    save(artifact: { name: string } & ({ text: string } | { base64: string })): Promise<{ name: string; path: string }>;
    /** Tells the user where it is. */
    show(artifact: string | { name: string }): Promise<void>;
  };
  llm: {
    /** One request, within the budget. A `model` must be of the main agent's provider. */
    complete(request: string | { prompt: string; system?: string; model?: string }): Promise<string>;
  };
  events: {
    /** `name` is one that an extension emits, whose key is then `from`, or a `type` of `posse exec --json` but `run:started`, `run:completed` and `map:item`. */
    on(name: string, listener: (data: any, from: string | null) => unknown): () => void;
    emit(name: string, data?: unknown): Promise<void>;
  };
  /** An `agent` is an id or a name. The results of what is spawned here go to no other agent. */
  agents: {
    prompt(text: string): Promise<void>;
    interrupt(): Promise<void>;
    spawn(request: { task: string; name?: string; type?: string; model?: string; maxTurns?: number; isolation?: "none" | "worktree"; schema?: object }): Promise<Agent>;
    steer(agent: string, message: string): Promise<void>;
    resume(agent: string, message: string): Promise<void>;
    stop(agent: string): Promise<void>;
    get(agent: string): Promise<Agent & { outcome: Outcome | null }>;
    list(): Promise<Agent[]>;
    wait(agent: string): Promise<Outcome>;
    waitAll(): Promise<Agent[]>;
    /** Needs the permission `agents`. */
    merge(agent: string): Promise<string>;
    /** Needs the permission `jobs`, as does `schedule`. */
    monitor(monitor: { command: string; name?: string; pattern?: string; timeoutMs?: number }): Promise<string>;
    schedule(schedule: { prompt: string; name?: string; in?: string; cron?: string; recurring?: boolean; type?: string }): Promise<string>;
    jobs(): Promise<{ id: string; name: string; kind: "monitor" | "schedule"; text: string }[]>;
    stopJob(job: string): Promise<void>;
  };
  /** Since 5. The same as `/stop`. */
  emergencyStop(): Promise<void>;
  /** Since 6. */
  ui: { toast(text: string): Promise<void> };
}

declare global {
  const console: Record<"log" | "info" | "warn" | "error" | "debug", (...parts: unknown[]) => void>;
  function setTimeout(work: (...args: any[]) => unknown, delayMs?: number, ...args: unknown[]): number;
  function setInterval(work: (...args: any[]) => unknown, delayMs?: number, ...args: unknown[]): number;
  function clearTimeout(timer: number | undefined): void;
  function clearInterval(timer: number | undefined): void;
}
