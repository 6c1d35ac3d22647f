// This file draws the panel of an open row.

const ROLE_NAMES = {
  user: "User",
  assistant: "Agent",
  call: "Call",
  result: "Result",
  note: "Note",
};

/** @type {string[] | null} */
let detailLines = null;

/**
 * @param {number} index
 * @returns {Detail}
 */
function readDetail(index) {
  // The details can be tens of megabytes, so they are not touched until a row is opened.
  detailLines ??= byId("details").textContent.split("\n");
  return JSON.parse(detailLines[index]);
}

/** @param {Detail["checks"]} checks */
function drawChecks(checks) {
  const node = element("div", "checks stack");
  appendInBatches(node, checks, 50, (check) => {
    const group = check.failure === null ? "passed" : "failed";
    const result = statusLabel(group, check.failure ?? "passed");
    const time = element("span", "muted", formatDuration(check.duration_ms));
    const title = element("div", "title", element("code", "", check.command), result, time);
    // A test runner says what went wrong at the end of its output.
    const text = check.output !== "" && folded(check.output, 24, output, "end");
    return element("div", "box", title, text);
  });
  return node;
}

/** @param {NonNullable<Detail["transcript"]>} messages */
function drawTranscript(messages) {
  const node = element("div", "transcript");
  appendInBatches(node, messages, 200, (message) => {
    const isTool = message.role === "call" || message.role === "result";
    const role = message.failed ? statusLabel("failed", "Failed") : ROLE_NAMES[message.role];
    const tool = message.role === "call" && element("code", "tool", oneLine(message.tool ?? ""));
    const text = isTool ? folded(message.text, 6, output) : folded(message.text, 14, prose);
    const body = element("div", "body", tool, text);
    return element("div", `message ${message.role}`, element("div", "role", role), body);
  });
  return node;
}

/**
 * Lists the changed files of a row that has no diff to show.
 * @param {NonNullable<Row["files"]>} files
 */
function drawFileList(files) {
  const node = element("div", "box");
  appendInBatches(node, files, 20, (file) => {
    const counts = file.added === null ? "binary" : lineCounts(file.added, file.removed ?? 0);
    return element("div", "title", element("code", "", oneLine(file.path)), counts);
  });
  return node;
}

/** @param {Detail} detail */
function drawTabs(detail) {
  const bar = element("div", "tabs");
  const content = element("div", "");
  /**
   * @param {string} name
   * @param {string} label
   * @param {() => HTMLElement} draw
   */
  const addTab = (name, label, draw) => {
    /** @type {HTMLElement | null} */
    let panel = null;
    const select = () => {
      for (const other of bar.children) {
        other.ariaPressed = String(other === tab);
      }
      panel ??= draw();
      fill(content, panel);
    };
    const tab = button("", select, label);
    tab.dataset.tab = name;
    tab.ariaPressed = "false";
    bar.append(tab);
    if (bar.children.length === 1) {
      select();
    }
  };
  const { checks, transcript } = detail;
  if (detail.patch) {
    addTab("diff", "Diff", () => drawDiff(detail));
  }
  if (checks.length > 0) {
    addTab("checks", `Checks (${checks.length})`, () => drawChecks(checks));
  }
  if (transcript?.length) {
    addTab("transcript", "Transcript", () => drawTranscript(transcript));
  }
  return bar.children.length > 0 && element("div", "", bar, content);
}

/** @param {number} index */
function drawDetail(index) {
  const row = report.rows[index];
  const detail = readDetail(index);
  const facts = [
    row.id !== null && `Agent ${row.id}`,
    row.map !== null && `${row.call ? "Workflow" : "Map"} ${row.map}`,
    row.call?.reused && "Its result is reused from an earlier run.",
    row.call?.dropped && "The script no longer makes this call.",
    row.tries > 1 && `${row.tries} tries`,
    row.tokens > 0 && plural(row.tokens, "token"),
    // git's counts follow, which the diff shows better.
    detail.changes?.replace(/(, not yet merged):[^]*?changed.*/, "$1."),
    row.id === null && `This ${row.call ? "agent" : "item"} has not begun.`,
    row.id !== null && detail.transcript === null && "The transcript is left out.",
    detail.is_patch_cut && !detail.patch && "The diff is left out.",
  ];
  const isErrorAmongChecks = row.status === "check_failed" && Boolean(detail.checks.at(-1)?.failure);
  const commands = detail.commands.map(({ label, command }) => {
    return element("div", "action", element("span", "muted", label), commandBox(command));
  });
  return element(
    "div",
    "detail stack",
    // The row has room for only three lines of a name.
    row.name.length > 60 && folded(row.name, 3, (name) => element("pre", "", name)),
    detail.error !== null &&
      !isErrorAmongChecks &&
      element("div", "error", folded(detail.error, 10, output)),
    detail.answer !== "" && folded(detail.answer, 10, prose),
    element("p", "facts", ...facts.map((fact) => (fact ? element("span", "", fact) : null))),
    commands.length > 0 && element("div", "actions", ...commands),
    !detail.patch && row.files?.length ? drawFileList(row.files) : null,
    drawTabs(detail),
  );
}
