// Stands between posse and one extension. It only shapes the API: every cap and permission is
// checked on the other side of `native`, since an extension can tamper with all that is here.
(native) => {
  const { parse, stringify } = JSON, { defineProperty } = Object;
  const waiting = new Map(), timers = new Map(), listeners = new Map();
  let module, version;

  function toJson(value) {
    const json = stringify(value) ?? "null";
    // Half of a surrogate pair would be no text to posse.
    return json.includes("\\ud") ? stringify(value, (_, part) => (typeof part == "string" ? part.toWellFormed() : part)) : json;
  }

  function unwrap({ value, error }) {
    if (error !== undefined) throw new Error(error);
    return value;
  }

  // A `call` is its id and the id of its agent.
  const SESSION = [0, "main"];
  const send = ([call, agent], name, argument) => parse(native(call, name, toJson(argument), agent));
  const now = (call, name, argument) => unwrap(send(call, name, argument));

  async function ask(call, name, argument = {}) {
    const answer = send(call, name, argument);
    return unwrap(answer.later ? await new Promise((resolve) => waiting.set(answer.later, resolve)) : answer);
  }

  function describe(error) {
    const line = /\.m?js:(\d+)/.exec(error?.stack ?? "")?.[1];
    // With no memory left for an error, the engine throws null.
    return (line ? `line ${line}: ` : "") + (error === null ? "out of memory" : String(error));
  }

  function fail(call, error) {
    try {
      native(call, "throw", toJson(describe(error)));
    } catch {
      native(call, "throw", '"out of memory, or it threw what has no text"');
    }
  }

  // Promises would be a third of the cost of a hook that needs none.
  function settle(call, work) {
    try {
      const returned = work();
      if (typeof returned?.then == "function") settleLater(call, returned);
      else native(call, "return", toJson(returned));
    } catch (error) {
      fail(call, error);
    }
  }

  async function settleLater(call, promise) {
    try {
      native(call, "return", toJson(await promise));
    } catch (error) {
      fail(call, error);
    }
  }

  function startTimer(work, delay, handle) {
    const answer = send(SESSION, "setTimeout", Number(delay));
    unwrap(answer);
    timers.set((handle ??= answer.later), answer.later);
    waiting.set(answer.later, () => {
      timers.delete(handle);
      settle(0, async () => void (await work(handle)));
    });
    return handle;
  }

  function clearTimer(handle) {
    now(SESSION, "clearTimeout", timers.get(handle));
    waiting.delete(timers.get(handle));
    timers.delete(handle);
  }

  const say = (...parts) => void ask(SESSION, "log", parts.map((part) => (typeof part == "object" && !(part instanceof Error) ? stringify(part) : String(part))).join(" ")).catch(() => {});
  Object.assign(globalThis, {
    console: { log: say, info: say, warn: say, error: say, debug: say },
    setTimeout: (work, delay, ...rest) => startTimer(() => work(...rest), delay),
    setInterval(work, delay, ...rest) {
      const again = (handle) => (startTimer(again, delay, handle), work(...rest));
      return startTimer(again, delay);
    },
    clearTimeout: clearTimer,
    clearInterval: clearTimer,
  });

  function runtimeFor(call, persona) {
    const of = (name) => (argument) => ask(call, name, argument);
    const callTool = (name, args = {}) => ask(call, "callTool", { name, arguments: args });
    async function orThrow(name, args) {
      const result = await callTool(name, args);
      if (result.failed) throw new Error(result.output);
      return result;
    }
    const textOf = async (name, args) => (await orThrow(name, args)).output;
    const runtime = { tools: { call: callTool } };
    if (version < 3) return runtime;

    const steer = (agent, message) => ask(call, "steer", { agent, message });
    const tell = (text, steers, silent = false) => ask(call, "say", { text, steers, silent });
    Object.assign(runtime, {
      emitPromptInstruction: (given) => void now(call, "instruct", typeof given == "string" ? { text: given } : given),
      variables: {
        get: async (name, options) => (await ask(call, "getVariable", { ...options, name }))[0],
        set: (name, value = null, options) => ask(call, "setVariable", { ...options, name, value }),
        delete: (name, options) => ask(call, "deleteVariable", { ...options, name }),
        list: of("listVariables"),
      },
      memories: {
        add: (text, options) => ask(call, "addMemory", { ...options, text }),
        search: (query, options) => ask(call, "searchMemories", { ...options, query }),
        list: of("listMemories"),
        delete: (id) => ask(call, "deleteMemory", { id }),
      },
      chat: { messages: of("messages") },
      persona: { get: async () => ({ name: persona }) },
      media: {
        async read(path) {
          const [image] = (await orThrow("read", { path })).images;
          if (!image) throw new Error(`${path} is no image`);
          return image;
        },
        attach: of("attach"),
      },
      artifacts: { save: of("saveArtifact"), show: (artifact) => ask(call, "showArtifact", { name: artifact?.name ?? artifact }) },
      llm: { complete: (given) => ask(call, "complete", typeof given == "string" ? { prompt: given } : given) },
      events: {
        on(name, listener) {
          now(call, "listen", { name });
          const entry = { listener };
          listeners.set(name, (listeners.get(name) ?? new Set()).add(entry));
          return () => void listeners.get(name).delete(entry);
        },
        emit: (name, data = null) => ask(call, "emit", { name, data }),
      },
      agents: {
        prompt: (text) => tell(text, false),
        interrupt: () => ask(call, "stop", { agent: "main" }),
        spawn: of("spawn"),
        steer,
        resume: steer,
        stop: (agent) => ask(call, "stop", { agent }),
        get: (agent) => ask(call, "get", { agent }),
        list: () => ask(call, "list"),
        wait: (agent) => ask(call, "wait", { agent }),
        waitAll: () => ask(call, "waitAll"),
        merge: (agent) => textOf("agents", { action: "merge", agent }),
        monitor: ({ timeoutMs, ...rest }) => textOf("jobs", { ...rest, timeout_ms: timeoutMs, action: "monitor" }),
        schedule: (options) => textOf("jobs", { ...options, action: "schedule" }),
        jobs: () => ask(call, "jobs"),
        stopJob: (job) => ask(call, "stopJob", { job }),
      },
    });
    if (version >= 5) runtime.emergencyStop = () => ask(call, "emergencyStop");
    if (version >= 6) {
      runtime.chat.sendMessage = (text) => tell(text, true);
      runtime.chat.runTurn = (given, options) => {
        const { text = "Go on.", silent } = typeof given == "string" ? { ...options, text: given } : given ?? {};
        return tell(text, false, silent);
      };
      runtime.ui = { toast: (text) => ask(call, "toast", String(text)) };
    }
    return runtime;
  }

  function run(name, call, ctx) {
    const { agent, tool } = ctx;
    let runtime;
    // Most calls of a hook never look at it.
    const get = () => (runtime ??= runtimeFor([call, agent.id], agent.persona));
    defineProperty(ctx, "runtime", { get, enumerable: true, configurable: true });
    delete ctx.tool;
    if (name == "executeTool") return module.executeTool(tool.name, tool.arguments, ctx);
    return name == "promptState" && typeof module[name] != "function" ? module[name] : module[name](ctx);
  }

  return (entry, id, input) => {
    if (entry == "load") {
      module = input;
      version = module.manifest?.apiVersion;
      return toJson({ manifest: module.manifest, exports: Object.keys(module).filter((name) => module[name] != null) });
    }
    input = parse(input);
    if (entry == "reply") {
      waiting.get(id)?.(input);
      waiting.delete(id);
    } else if (entry == "event") {
      for (const { listener } of [...(listeners.get(input.name) ?? [])]) settle(0, async () => void (await listener(input.data, input.from)));
    } else {
      settle(id, () => (module[entry] == null ? null : run(entry, id, input ?? now(SESSION, "context", {}))));
    }
  };
}
