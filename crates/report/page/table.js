// This file filters, sorts and draws the table, one page of rows at a time.

const PAGE_SIZE = 50;
const GROUP_ORDER = { failed: 0, open: 1, stopped: 2, passed: 3 };
const NAME_ORDER = new Intl.Collator("en", { numeric: true });
const searchBox = /** @type {HTMLInputElement} */ (byId("search"));

/** @type {Record<string, [label: string, accepts: (row: Row) => boolean]>} */
const FILTERS = {
  all: ["All", () => true],
  failed: ["Failed", (row) => isCounted(row) && row.group === "failed"],
  open: ["Open", (row) => isCounted(row) && row.group === "open"],
  passed: ["Passed", (row) => isCounted(row) && row.group === "passed"],
  unchanged: ["No change", (row) => isCounted(row) && isUnchanged(row)],
};

/**
 * Each comparison puts the smaller row first.
 * @type {Record<string, (a: Row, b: Row) => number>}
 */
const COMPARISONS = {
  name: (a, b) => NAME_ORDER.compare(a.name, b.name),
  phase: (a, b) => phaseIndex(a) - phaseIndex(b),
  status: (a, b) =>
    GROUP_ORDER[a.group] - GROUP_ORDER[b.group] || NAME_ORDER.compare(a.status, b.status),
  changes: (a, b) => changedLines(a) - changedLines(b),
  turns: (a, b) => a.turns - b.turns,
  cost: (a, b) => (isCostKnown ? (a.cost_usd ?? 0) - (b.cost_usd ?? 0) : a.tokens - b.tokens),
  time: (a, b) => a.duration_ms - b.duration_ms,
};

const table = {
  filter: "all",
  cause: /** @type {Report["causes"][number] | null} */ (null),
  phase: /** @type {WorkflowPhase | null} */ (null),
  /** The empty string keeps the report's own order, in which failures come first. */
  sort: "",
  direction: 1,
  page: 0,
  /** The indexes of all rows, in the chosen order. */
  sorted: report.rows.map((_, index) => index),
  /** The part of `sorted` that passes the filter, the cause, the phase and the search. */
  matches: /** @type {number[]} */ ([]),
  /** The panels of the open rows, by index. They stay open when the table is drawn again. */
  panels: /** @type {Map<number, HTMLElement>} */ (new Map()),
  /** The lower-case text of each row. It is made for the first search. */
  searchTexts: /** @type {string[] | null} */ (null),
};

/**
 * The filters take the same rows as `report.counts`, so that their numbers fit the headline.
 * @param {Row} row
 */
function isCounted(row) {
  return (row.kind === "item" || row.kind === "agent") && !row.call?.dropped;
}

/**
 * @param {Row} row
 * @param {WorkflowPhase} phase
 */
function isInPhase(row, phase) {
  return row.map === phase.map && row.call?.phase === phase.title;
}

/**
 * A row with no phase comes after all others.
 * @param {Row} row
 */
function phaseIndex(row) {
  const index = report.phases.findIndex((phase) => isInPhase(row, phase));
  return index < 0 ? report.phases.length : index;
}

/** @param {WorkflowPhase} phase */
function phaseLabel({ map, title }) {
  return shortLabel(map === null ? title : `${map}: ${title}`);
}

/** @param {Row} row */
function isUnchanged(row) {
  return row.group === "passed" && row.files?.length === 0 && (row.call?.merges ?? true);
}

/**
 * @param {Row} row
 * @param {"added" | "removed"} side
 */
function countLines(row, side) {
  return (row.files ?? []).reduce((sum, file) => sum + (file[side] ?? 0), 0);
}

/** @param {Row} row */
function changedLines(row) {
  return countLines(row, "added") + countLines(row, "removed");
}

/** @param {Row} row */
function searchText(row) {
  const paths = (row.files ?? []).map((file) => file.path).join("\n");
  const parts = [row.name, row.call?.phase ?? "", ...(row.workers ?? []), row.summary, paths];
  return parts.join("\n").toLowerCase();
}

/**
 * @param {Row} row
 * @returns {Child[]}
 */
function describeChanges(row) {
  if (row.group === "open" && !row.files?.length) {
    return [];
  }
  if (row.files === null) {
    return ["not tracked"];
  }
  if (row.files.length === 0) {
    return [element("span", isUnchanged(row) ? "unchanged" : "", "no change")];
  }
  const isBinary = row.files.every((file) => file.added === null);
  const counts = lineCounts(countLines(row, "added"), countLines(row, "removed"));
  const fileCount = row.files.length > 1 && `${plural(row.files.length, "file")} `;
  return [fileCount, isBinary ? "binary" : counts];
}

/** @param {Row} row */
function formatCost(row) {
  if (!isCostKnown) {
    return formatTokens(row.tokens);
  }
  return row.cost_usd === null ? "unknown" : formatUsd(row.cost_usd);
}

/** @param {number} index */
function drawPanel(index) {
  const cell = element("td", "", drawDetail(index));
  cell.setAttribute("colspan", "7");
  const panel = element("tr", "panel", cell);
  table.panels.set(index, panel);
  return panel;
}

/** @param {number} index */
function drawRow(index) {
  const row = report.rows[index];
  const hasBegun = row.id !== null;
  const opener = element("button", "open", oneLine(row.name));
  opener.ariaExpanded = String(table.panels.has(index));
  const place = row.workers && `on ${row.workers.join(", then ")}`;
  const allMarks = [row.map, row.call?.phase, row.call?.reused && "reused", place];
  const marks = allMarks.filter(Boolean).join(" · ");
  const node = element(
    "tr",
    "row",
    element("td", "name", opener, marks !== "" && element("small", "", oneLine(marks))),
    element("td", "state", statusLabel(row.group, statusText(row))),
    element("td", "summary", row.group === "failed" ? withoutExitCode(row.summary) : row.summary),
    element("td", "changes", ...describeChanges(row)),
    element("td", "turns", hasBegun && String(row.turns)),
    element("td", isCostKnown ? "cost" : "cost tokens", hasBegun && formatCost(row)),
    element("td", "time", hasBegun && formatDuration(row.duration_ms)),
  );
  node.dataset.index = String(index);
  node.addEventListener("click", (event) => {
    // A drag that selects text is not a request to open the row.
    if (event.target !== opener && getSelection()?.type === "Range") {
      return;
    }
    const panel = table.panels.get(index);
    if (panel) {
      panel.remove();
      table.panels.delete(index);
    } else {
      node.after(drawPanel(index));
    }
    opener.ariaExpanded = String(!panel);
  });
  return node;
}

function drawPage() {
  const total = table.matches.length;
  const start = table.page * PAGE_SIZE;
  const shown = table.matches.slice(start, start + PAGE_SIZE);
  const end = start + shown.length;
  const nodes = shown.flatMap((index) => [drawRow(index), table.panels.get(index) ?? null]);
  fill(byId("rows"), ...nodes);
  const isPaged = total > PAGE_SIZE;
  const range = isPaged ? `${WHOLE_NUMBER.format(start + 1)}–${WHOLE_NUMBER.format(end)} of ` : "";
  fill(byId("range"), total > 0 ? range + plural(total, "row") : "No row matches.");
  byId("previous").hidden = !isPaged;
  byId("previous").toggleAttribute("disabled", start === 0);
  byId("next").hidden = !isPaged;
  byId("next").toggleAttribute("disabled", end === total);
}

/** Finds the matching rows, shows their first page and marks the chosen controls. */
function updateTable() {
  const [, accepts] = FILTERS[table.filter];
  const causeRows = table.cause && new Set(table.cause.rows);
  const terms = searchBox.value.toLowerCase().match(/\S+/g) ?? [];
  if (terms.length > 0) {
    table.searchTexts ??= report.rows.map(searchText);
  }
  table.matches = table.sorted.filter((index) => {
    const isChosen = causeRows ? causeRows.has(index) : accepts(report.rows[index]);
    if (table.phase && !isInPhase(report.rows[index], table.phase)) {
      return false;
    }
    return isChosen && terms.every((term) => table.searchTexts?.[index].includes(term));
  });
  table.page = 0;
  drawPage();
  for (const node of byId("filters").querySelectorAll("button")) {
    node.ariaPressed = String(node.dataset.filter === table.filter);
  }
  byId("chosen-cause").hidden = table.cause === null;
  fill(byId("chosen-cause"), `Cause: ${shortLabel(table.cause?.label ?? "")} (clear)`);
  byId("chosen-phase").hidden = table.phase === null;
  fill(byId("chosen-phase"), table.phase && `Phase: ${phaseLabel(table.phase)} (clear)`);
}

/**
 * @param {string} filter
 * @param {Report["causes"][number] | null} cause
 */
function setFilter(filter, cause = null) {
  table.filter = filter;
  table.cause = cause;
  updateTable();
}

function goToTable() {
  byId("results").scrollIntoView();
  byId("results-title").focus({ preventScroll: true });
}

/**
 * Filters the table for a control in another section. An old search would hide some rows.
 * @param {string} filter
 * @param {Report["causes"][number] | null} cause
 */
function showRows(filter, cause = null) {
  searchBox.value = "";
  table.phase = null;
  setFilter(filter, cause);
  goToTable();
}

/** @param {WorkflowPhase} phase */
function showPhase(phase) {
  searchBox.value = "";
  table.phase = phase;
  setFilter("all");
  goToTable();
}

/**
 * Opens a row and goes to it, whatever the table shows now.
 * @param {number} index
 */
function showRow(index) {
  if (!table.matches.includes(index)) {
    showRows("all");
  }
  if (!table.panels.has(index)) {
    drawPanel(index);
  }
  table.page = Math.floor(table.matches.indexOf(index) / PAGE_SIZE);
  drawPage();
  const node = byId("rows").querySelector(`[data-index="${index}"]`);
  node?.scrollIntoView();
  node?.querySelector("button")?.focus({ preventScroll: true });
}

/** @param {HTMLElement} heading */
function sortBy(heading) {
  const key = heading.dataset.sort ?? "";
  // People look for the largest numbers first.
  const firstDirection = ["name", "phase", "status"].includes(key) ? 1 : -1;
  table.direction = table.sort === key ? -table.direction : firstDirection;
  table.sort = key;
  const compare = COMPARISONS[key];
  table.sorted.sort((a, b) => table.direction * compare(report.rows[a], report.rows[b]) || a - b);
  document.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  const order = table.direction > 0 ? "ascending" : "descending";
  heading.closest("th")?.setAttribute("aria-sort", order);
  updateTable();
}

/** @param {number} step */
function turnPage(step) {
  table.page += step;
  drawPage();
  goToTable();
}

function drawTable() {
  byId("results").hidden = report.rows.length === 0;
  byId("results").classList.toggle("single", report.rows.length === 1);
  const hasItems = report.rows.some((row) => row.kind === "item" && !row.call);
  fill(byId("results-title"), hasItems ? "Items" : "Agents");
  byId("phase-title").hidden = report.phases.length === 0;
  fill(byId("cost-title"), isCostKnown ? "Cost" : "Tokens");
  for (const [name, [label, accepts]] of Object.entries(FILTERS)) {
    const count = element("span", "count", WHOLE_NUMBER.format(report.rows.filter(accepts).length));
    const node = button("control", () => setFilter(name), `${label} `, count);
    node.dataset.filter = name;
    byId("filters").append(node);
  }
  for (const heading of byId("results").querySelectorAll("th button")) {
    heading.addEventListener("click", () => sortBy(/** @type {HTMLElement} */ (heading)));
  }
  searchBox.addEventListener("input", updateTable);
  byId("chosen-cause").addEventListener("click", () => showRows("all"));
  byId("chosen-phase").addEventListener("click", () => showRows("all"));
  byId("previous").addEventListener("click", () => turnPage(-1));
  byId("next").addEventListener("click", () => turnPage(1));
  updateTable();
}
