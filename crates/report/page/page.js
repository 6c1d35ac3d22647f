// This file draws the first screen and starts the page. It must come after the other files.

/** @type {Record<Report["state"], Row["group"]>} */
const STATE_GROUPS = { passed: "passed", failed: "failed", running: "open", unfinished: "stopped" };

/**
 * Draws parts of a whole as a bar. The words beside it say the same.
 * @param {number} total
 * @param {[className: string, amount: number][]} parts
 */
function meter(total, parts) {
  const node = element("span", "meter");
  for (const [className, amount] of parts) {
    if (amount > 0) {
      const part = element("span", className);
      part.style.width = `${Math.min(100, (100 * amount) / total)}%`;
      node.append(part);
    }
  }
  return node;
}

/**
 * @param {string} title
 * @param {Child} value
 * @param {Child} bar
 * @param {...(string | false)} notes
 */
function figure(title, value, bar, ...notes) {
  const lines = notes.map((note) => note !== false && element("span", "", note));
  const below = element("dd", "", bar, element("span", "facts", ...lines));
  return element("div", "", element("dt", "", title), element("dd", "value", value), below);
}

function resultFigure() {
  const { total, passed, failed, open, unchanged } = report.counts;
  if (total === 0) {
    return null;
  }
  const stopped = total - passed - failed - open;
  const bar = meter(total, [
    ["passed", passed - unchanged],
    ["idle", unchanged],
    ["failed", failed],
  ]);
  return figure(
    "Passed",
    `${WHOLE_NUMBER.format(passed)} of ${WHOLE_NUMBER.format(total)}`,
    bar,
    unchanged > 0 && `${WHOLE_NUMBER.format(unchanged)} with no change`,
    failed > 0 && `${WHOLE_NUMBER.format(failed)} failed`,
    open > 0 && `${WHOLE_NUMBER.format(open)} open`,
    stopped > 0 && `${WHOLE_NUMBER.format(stopped)} stopped`,
  );
}

function costFigure() {
  const { usage, budget } = report;
  const tokens = usage.input_tokens + usage.output_tokens;
  const tokenText = `${formatTokens(tokens)} tokens`;
  const shares = [];
  const notes = [];
  if (usage.cost_usd === null) {
    notes.push("The price is unknown");
  } else if (budget.usd) {
    shares.push(usage.cost_usd / budget.usd);
    notes.push(`${Math.round(100 * shares[0])}% of the ${formatUsd(budget.usd)} budget`);
  }
  if (budget.tokens) {
    const share = tokens / budget.tokens;
    shares.push(share);
    notes.push(`${Math.round(100 * share)}% of the ${formatTokens(budget.tokens)} token budget`);
  }
  if (isCostKnown && usage.unconfirmed_usd > 0) {
    notes.push(`includes ${formatUsd(usage.unconfirmed_usd)} unconfirmed`);
  }
  if (isCostKnown && !budget.tokens) {
    notes.push(tokenText);
  }
  const value = usage.cost_usd === null ? tokenText : formatUsd(usage.cost_usd);
  const bar = shares.length > 0 && meter(1, [["spent", Math.max(...shares)]]);
  return figure("Cost", value, bar, ...notes);
}

function changesFigure() {
  if (report.changes === null) {
    return null;
  }
  const { files, added, removed, may_be_more } = report.changes;
  if (files === 0) {
    return figure("Changes", "No change", null);
  }
  const where = `in ${plural(files, "file")}${may_be_more ? ", and maybe more that is not tracked" : ""}`;
  return figure("Changes", lineCounts(added, removed), null, where);
}

function drawHeader() {
  fill(byId("headline"), statusLabel(STATE_GROUPS[report.state], shortLabel(report.headline)));
  fill(byId("task"), folded(report.task, 3, prose));
  const facts = [report.workspace, report.model, `session ${report.session}`];
  const isRunning = report.state === "running";
  const running = `Still running on ${formatDate(report.written_ms)}`;
  fill(
    byId("facts"),
    isRunning && element("span", "badge", running),
    report.state === "unfinished" && element("span", "badge", "Not finished"),
    ...facts.map((fact) => fact && element("span", "", shortLabel(fact))),
  );
  const time = figure(
    isRunning ? "Time so far" : "Time",
    formatDuration(report.duration_ms),
    null,
    `began ${formatDate(report.began_ms)}`,
  );
  fill(byId("figures"), resultFigure(), costFigure(), changesFigure(), time);
}

function drawAttention() {
  byId("attention").hidden = report.attention.length === 0;
  appendInBatches(byId("attention-list"), report.attention, 20, ({ text, command, filter }) => {
    const show = filter !== null && button("link", () => showRows(filter), "Show rows");
    const message = element("div", "need", folded(text, 3, prose), show);
    return element("li", "", message, command !== null && commandBox(command));
  });
}

function drawPhases() {
  byId("phases").hidden = report.phases.length === 0;
  appendInBatches(byId("phase-list"), report.phases, 12, (phase) => {
    const { total, passed, failed, reused = 0 } = phase;
    const counts = [
      total > 0 ? `${WHOLE_NUMBER.format(passed)} of ${WHOLE_NUMBER.format(total)} passed` : "no agents",
      failed > 0 && `${WHOLE_NUMBER.format(failed)} failed`,
      reused > 0 && `${WHOLE_NUMBER.format(reused)} reused`,
    ];
    return button(
      "phase",
      () => showPhase(phase),
      element("span", "label", phaseLabel(phase)),
      meter(total, [
        ["passed", passed],
        ["failed", failed],
      ]),
      element("span", "muted", counts.filter(Boolean).join(", ")),
    );
  });
}

function drawScriptEnding() {
  const text = report.script?.error ?? report.script?.result;
  if (text) {
    fill(byId("answer-title"), report.script?.error ? "The script's error" : "Result");
    byId("answer").append(element("div", "card", folded(text, 12, output)));
    byId("answer").hidden = false;
  }
}

function drawAnswer() {
  if (report.answer) {
    byId("answer").append(element("div", "card", folded(report.answer, 12, prose)));
    byId("answer").hidden = false;
  }
}

function drawCauses() {
  byId("causes").hidden = report.causes.length === 0;
  appendInBatches(byId("cause-list"), report.causes, 5, (cause) => {
    return button(
      "cause",
      () => showRows("failed", cause),
      element("span", "label", withoutExitCode(cause.label)),
      meter(report.causes[0].rows.length, [["failed", cause.rows.length]]),
      element("b", "", WHOLE_NUMBER.format(cause.rows.length)),
    );
  });
}

function drawFooter() {
  const { usage } = report;
  const input = plural(usage.input_tokens, "input token");
  const cached = `${WHOLE_NUMBER.format(usage.cached_tokens)} cached`;
  const lines = [
    `The session used ${input} (${cached}) and ${plural(usage.output_tokens, "output token")}.`,
    `Written by posse ${report.version} on ${formatDate(report.written_ms)}.`,
  ];
  fill(byId("footer"), ...lines.map((line) => element("p", "", line)));
}

function drawNotices() {
  // The notices say what the rows leave out, so they stand before the rows.
  byId("results-title").after(...report.notices.map((notice) => element("p", "note", notice)));
}

function addThemeSwitch() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (root.dataset.theme ? root.dataset.theme === "dark" : system.matches);
  const drawLabel = () => fill(byId("theme"), isDark() ? "Light theme" : "Dark theme");
  byId("theme").addEventListener("click", () => {
    root.dataset.theme = isDark() ? "light" : "dark";
    drawLabel();
  });
  system.addEventListener("change", drawLabel);
  drawLabel();
}

function showRowInFragment() {
  const id = location.hash.slice(1);
  const index = report.rows.findIndex((row) => row.id === id);
  if (index >= 0) {
    showRow(index);
  }
}

/** @param {KeyboardEvent} event */
function focusSearchOnSlash(event) {
  if (event.key === "/" && event.target !== searchBox && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    searchBox.focus();
  }
}

drawHeader();
drawAttention();
drawPhases();
drawAnswer();
drawScriptEnding();
drawTimeline();
drawSpending();
drawCauses();
drawTable();
drawNotices();
drawFooter();
addThemeSwitch();
byId("page").hidden = false;
addEventListener("keydown", focusSearchOnSlash);
addEventListener("hashchange", showRowInFragment);
showRowInFragment();
document.documentElement.dataset.ready = "true";
