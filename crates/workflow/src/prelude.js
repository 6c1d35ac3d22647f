// The globals of a workflow's script. `load` compiles another script, and is the only way out.
(function (load, preludeFile) {
  "use strict";

  const MAX_LINES_A_STEP = 1000;
  const MAX_LINE_LENGTH = 2000;
  const MAX_RESULT_LENGTH = 16 << 20;
  const { parse, stringify } = JSON;

  let step = newStep();
  let tokens = { total: null, spent: 0 };
  let callCount = 0;
  let thrownItemCount = 0;
  const openCalls = new Map();
  const loadedScripts = new Map();

  /** A mistake in the script itself. It would fail every item alike, so no item swallows it. */
  class UsageError extends Error {
    name = "UsageError";
  }

  function newStep() {
    return { calls: [], lines: [], end: null };
  }

  /** Cutting a string can leave half a character, which JSON cannot carry to posse. */
  function wellFormed(_key, value) {
    return typeof value === "string" ? value.toWellFormed() : value;
  }

  function show(value) {
    if (typeof value === "string" || value instanceof Error) return String(value);
    try {
      return stringify(value) ?? String(value);
    } catch {
      return String(value);
    }
  }

  function say(kind, ...values) {
    if (step.lines.length < MAX_LINES_A_STEP) {
      step.lines.push({ [kind]: values.map(show).join(" ").slice(0, MAX_LINE_LENGTH) });
    } else if (step.lines.length === MAX_LINES_A_STEP) {
      step.lines.push({ warning: `after ${MAX_LINES_A_STEP} lines at once, the rest are left out` });
    }
  }

  /** Puts the script's file and line before an error's message. */
  function describe(error) {
    // With no memory left for an error, QuickJS throws `null`.
    if (error === null) return "InternalError: out of memory";
    const frames = typeof error?.stack === "string" ? error.stack.split("\n") : [];
    const places = frames.map((frame) => /^\s*at (?:.*? \()?(.+:\d+):\d+\)?$/.exec(frame)?.[1]);
    const place = places.find((place) => place && !place.startsWith(preludeFile));
    return (place ? `${place}: ` : "") + show(error).slice(0, MAX_LINE_LENGTH);
  }

  /** What an item of `parallel` or `pipeline` gives when it has thrown. */
  function nullUnlessFatal(error, what) {
    if (error === null || error instanceof UsageError || error instanceof InternalError) throw error;
    thrownItemCount++;
    say("warning", `${what} gives null, as it threw: ${describe(error)}`);
    return null;
  }

  function listOf(values, what) {
    if (typeof values === "string" || typeof values?.[Symbol.iterator] !== "function") {
      throw new TypeError(`${what} must be an array, but is ${show(values).slice(0, 80)}`);
    }
    return Array.from(values);
  }

  function requireFunctions(values, message) {
    if (!values.every((value) => typeof value === "function")) throw new UsageError(message);
  }

  function parallel(thunks) {
    const all = listOf(thunks, "the argument of parallel()");
    requireFunctions(all, "parallel() takes functions, such as () => agent(prompt)");
    return Promise.all(
      all.map(async (thunk, index) => {
        try {
          return await thunk();
        } catch (error) {
          return nullUnlessFatal(error, `item ${index} of parallel()`);
        }
      }),
    );
  }

  function pipeline(items, ...stages) {
    requireFunctions(stages, "each stage of pipeline() must be a function");
    return Promise.all(
      listOf(items, "the first argument of pipeline()").map(async (item, index) => {
        try {
          let previous = item;
          for (const stage of stages) previous = await stage(previous, item, index);
          return previous;
        } catch (error) {
          return nullUnlessFatal(error, `item ${index} of pipeline()`);
        }
      }),
    );
  }

  function callAgent(prompt, options, phase) {
    if (typeof prompt !== "string" || prompt.trim() === "") {
      throw new TypeError(`the prompt of agent() must be text, but is ${stringify(prompt)?.slice(0, 80)}`);
    }
    // The options are copied now, as the script may change them for its next call.
    const copied = parse(stringify(options ?? {}) ?? "null");
    const id = callCount++;
    step.calls.push({ id, prompt, options: copied, phase });
    // This is made now, while the stack still has the script's line.
    const misuse = new UsageError();
    return new Promise((resolve, reject) => openCalls.set(id, { resolve, reject, misuse }));
  }

  function loadOnce(reference) {
    const isPath = typeof reference !== "string";
    const name = isPath ? reference?.scriptPath : reference;
    if (typeof name !== "string") throw new UsageError("workflow() takes a name or {scriptPath}");
    const key = `${isPath} ${name}`;
    if (!loadedScripts.has(key)) {
      try {
        loadedScripts.set(key, load(name.toWellFormed(), isPath));
      } catch (error) {
        throw new UsageError(error instanceof SyntaxError ? describe(error) : error.message);
      }
    }
    return loadedScripts.get(key);
  }

  function asJson(value) {
    return stringify(value, wellFormed) ?? "null";
  }

  /** Runs a script. One that another script has called starts in its caller's phase. */
  function run(script, args, callersPhase, isNested) {
    let current = callersPhase;
    const agent = (prompt, options) => callAgent(prompt, options, current);
    const phase = (title) => {
      current = String(title);
      say("phase", current);
    };
    const workflow = async (reference, inner) => {
      if (isNested) throw new UsageError("a workflow that another has called cannot call a third");
      const given = inner === undefined ? undefined : parse(asJson(inner));
      return parse(asJson(await run(loadOnce(reference), given, current, true)));
    };
    return script(agent, workflow, phase, args);
  }

  async function runToEnd(work) {
    try {
      const returned = asJson(await work());
      if (returned.length > MAX_RESULT_LENGTH) throw new RangeError("the result is over 16 MiB");
      if (thrownItemCount > 1) step.lines.push({ warning: `${thrownItemCount} items threw, and gave null` });
      step.end = { returned };
    } catch (error) {
      step.end = { threw: describe(error) };
    }
  }

  function forbidden(name) {
    return function () {
      throw new UsageError(`${name} would differ in a resume. Pass such a value in args`);
    };
  }

  const noClock = forbidden("The time");
  Date.now = noClock;
  globalThis.Date = Date.prototype.constructor = new Proxy(Date, {
    apply: noClock,
    construct: (date, given, made) => (given.length ? Reflect.construct(date, given, made) : noClock()),
  });
  Math.random = forbidden("Math.random()");
  for (const name of ["performance", "WeakRef", "FinalizationRegistry", "SharedArrayBuffer", "Atomics"]) {
    delete globalThis[name];
  }

  const log = (...values) => say("log", ...values);
  Object.assign(globalThis, {
    parallel,
    pipeline,
    log,
    console: { log, info: log, warn: log, error: log, debug: log },
    budget: Object.freeze({
      get total() {
        return tokens.total;
      },
      spent: () => tokens.spent,
      remaining: () => (tokens.total === null ? Infinity : Math.max(0, tokens.total - tokens.spent)),
    }),
  });

  return {
    inspect(script) {
      runToEnd(script);
    },
    start(script, args, budget) {
      tokens = parse(budget);
      runToEnd(() => run(script, args === undefined ? undefined : parse(args), undefined, false));
    },
    settle(settlements) {
      for (const { id, kind, value, budget } of parse(settlements)) {
        const { resolve, reject, misuse } = openCalls.get(id);
        openCalls.delete(id);
        tokens = budget;
        if (kind === "misuse") reject(Object.assign(misuse, { message: value }));
        else resolve(kind === "json" ? parse(value) : (value ?? null));
      }
    },
    takeStep() {
      const taken = step;
      step = newStep();
      return stringify(taken, wellFormed);
    },
  };
});
