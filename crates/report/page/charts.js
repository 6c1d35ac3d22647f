// This file draws the timeline and the spending. A chart has one path for each colour, so that
// the number of its nodes does not grow with the number of rows.

/**
 * @typedef {object} Bar
 * @property {number} index The index of the bar's row.
 * @property {number} start
 * @property {number} end
 */

const MOST_LABELLED_ROWS = 24;
const LANE_HEIGHT = 22;
const TALLEST_TRACK = 260;
const PHASE_CLASSES = ["queued", "working", "waiting", "checking"];
/** The layers of the timeline, from the lowest. Their heights differ as well as their colours. */
const LAYERS = [
  { name: "queued", label: "queued", height: 0.12 },
  { name: "working", label: "working", height: 0.72 },
  { name: "failing", label: "failed", height: 0.72 },
  { name: "waiting", label: "waiting for the provider", height: 0.2 },
  { name: "checking", label: "checking", height: 0.44 },
];
const axisEnd = Math.max(report.duration_ms, 1);

/**
 * Makes a chart that draws itself again when its width changes.
 * @param {string} label
 * @param {number} height
 * @param {(width: number) => Record<string, string>} draw It returns path data by CSS class.
 */
function chart(label, height, draw) {
  const namespace = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(namespace, "svg");
  svg.setAttribute("height", String(height));
  // A printed page is narrower, and gets no new drawing.
  svg.setAttribute("preserveAspectRatio", "none");
  const node = element("div", "plot", svg);
  svg.role = "img";
  svg.ariaLabel = visible(label);
  const observer = new ResizeObserver(() => {
    const width = node.clientWidth;
    const grid = timeTicks().map((time) => `M${(time / axisEnd) * width} 0v${height}`);
    const paths = Object.entries({ grid: grid.join(""), ...draw(width) }).map(([name, data]) => {
      const path = document.createElementNS(namespace, "path");
      path.setAttribute("class", name);
      path.setAttribute("d", data);
      return path;
    });
    svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    fill(svg, ...paths);
  });
  observer.observe(node);
  return node;
}

/** Returns a few round times. None is so near the end that its label would stick out. */
function timeTicks() {
  const seconds = [0.01, 0.05, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800];
  const round = seconds.find((step) => step * 5000 >= axisEnd);
  const step = round ? round * 1000 : Math.ceil(axisEnd / 5 / 3_600_000) * 3_600_000;
  return [0, 1, 2, 3, 4].map((count) => count * step).filter((time) => time < 0.95 * axisEnd);
}

function timeAxis() {
  const labels = timeTicks().map((time) => {
    const label = element("span", "", formatDuration(time));
    label.style.left = `${(100 * time) / axisEnd}%`;
    return label;
  });
  return element("div", "axis", ...labels);
}

/**
 * Returns the time under the pointer, and its height in the chart from 0 to 1.
 * @param {HTMLElement} plot
 * @param {MouseEvent} event
 */
function pointedAt(plot, event) {
  const box = plot.getBoundingClientRect();
  const time = ((event.clientX - box.left) / box.width) * axisEnd;
  return { time, depth: (event.clientY - box.top) / box.height };
}

/**
 * @param {HTMLElement} plot
 * @param {(event: MouseEvent) => Child[]} describe
 */
function addTooltip(plot, describe) {
  const tooltip = byId("tooltip");
  plot.addEventListener("pointermove", (event) => {
    const content = describe(event);
    fill(tooltip, ...content);
    tooltip.hidden = content.length === 0;
    const rightmost = document.documentElement.clientWidth - tooltip.offsetWidth - 8;
    tooltip.style.left = `${Math.min(event.clientX + 12, rightmost)}px`;
    tooltip.style.top = `${Math.max(event.clientY - tooltip.offsetHeight - 10, 0)}px`;
  });
  for (const type of ["pointerleave", "click"]) {
    plot.addEventListener(type, () => {
      tooltip.hidden = true;
    });
  }
}

/**
 * Returns a bar for each span of one phase, in the order of their starts.
 * @param {number[]} indexes
 * @param {number} wantedPhase
 */
function barsOf(indexes, wantedPhase) {
  /** @type {Bar[]} */
  const bars = [];
  for (const index of indexes) {
    for (const [phase, start, end] of report.rows[index].spans) {
      if (phase === wantedPhase) {
        bars.push({ index, start, end });
      }
    }
  }
  return bars.sort((a, b) => a.start - b.start);
}

/**
 * Puts each time of work into the first free lane, as an agent takes the first free slot.
 * @param {number[]} indexes
 */
function packLanes(indexes) {
  /** @type {Bar[][]} */
  const lanes = [];
  for (const bar of barsOf(indexes, 1)) {
    const free = lanes.find((lane) => lane[lane.length - 1].end <= bar.start);
    if (free) {
      free.push(bar);
    } else {
      lanes.push([bar]);
    }
  }
  return lanes;
}

/**
 * @param {Bar[][]} lanes
 * @param {number} laneHeight
 * @param {number} width
 */
function lanePaths(lanes, laneHeight, width) {
  const paths = Object.fromEntries(LAYERS.map((layer) => [layer.name, ""]));
  paths.cross = "";
  const scale = width / axisEnd;
  for (const [laneNumber, lane] of lanes.entries()) {
    const middle = (laneNumber + 0.5) * laneHeight;
    /** @type {Record<string, [left: number, right: number][]>} */
    const pieces = Object.fromEntries(LAYERS.map((layer) => [layer.name, []]));
    for (const bar of lane) {
      const row = report.rows[bar.index];
      const hasFailed = row.group === "failed";
      for (const [phase, start, end] of row.spans) {
        // A row that ran twice has two bars, and each draws only its own part.
        const left = Math.max(start, bar.start) * scale;
        const right = Math.min(end, bar.end) * scale;
        if (left < right || (left === right && start === end)) {
          const name = phase === 1 && hasFailed ? "failing" : PHASE_CLASSES[phase];
          addPiece(pieces[name], left, right, name);
        }
      }
    }
    for (const [left, right] of pieces.failing) {
      if (laneHeight >= 10 && right - left >= 10) {
        paths.cross += `M${left + 3} ${middle - 2.5}l5 5m0-5l-5 5`;
      }
    }
    for (const layer of LAYERS) {
      const height = layer.height * laneHeight;
      for (const [left, right] of pieces[layer.name]) {
        paths[layer.name] += `M${left} ${middle - height / 2}H${right}v${height}H${left}z`;
      }
    }
  }
  return paths;
}

/**
 * Adds a piece of a bar, in pixels. Pieces that are too small to tell apart become one.
 * @param {[left: number, right: number][]} pieces
 * @param {number} left
 * @param {number} right
 * @param {string} layerName
 */
function addPiece(pieces, left, right, layerName) {
  const last = pieces.at(-1);
  if (right - left >= 4) {
    // A gap of one pixel shows where the next agent begins.
    pieces.push([left, right - 1]);
  } else if (last && left >= last[0] && left - last[1] < 0.5) {
    last[1] = Math.max(last[1], right);
  } else if (layerName === "failing" || layerName === "working") {
    // The shortest run must still be seen, above all if it failed.
    pieces.push([left, Math.max(right, left + 1)]);
  } else if (right - left >= 1.5) {
    pieces.push([left, right]);
  }
}

/**
 * @param {string} label
 * @param {Bar[][]} lanes
 */
function laneChart(label, lanes) {
  const laneHeight = Math.min(LANE_HEIGHT, TALLEST_TRACK / lanes.length);
  const height = laneHeight * lanes.length;
  const plot = chart(label, height, (width) => lanePaths(lanes, laneHeight, width));
  /** @param {MouseEvent} event */
  const barAt = (event) => {
    const { time, depth } = pointedAt(plot, event);
    const lane = lanes[Math.floor(depth * lanes.length)] ?? [];
    const reach = (2 * axisEnd) / plot.clientWidth;
    const near = lane.filter((bar) => bar.start - reach <= time && time <= bar.end + reach);
    const under = near.find((bar) => bar.start <= time && time <= bar.end);
    // A failure is drawn wider than it is, so it wins among bars that are thinner than a pixel.
    const failed = near.find((bar) => report.rows[bar.index].group === "failed");
    return under && under.end - under.start > reach ? under : (failed ?? under ?? near.at(0));
  };
  addTooltip(plot, (event) => {
    const bar = barAt(event);
    plot.classList.toggle("on-bar", bar !== undefined);
    if (!bar) {
      return [];
    }
    const row = report.rows[bar.index];
    const facts = `${statusText(row)} · ${formatDuration(row.duration_ms)} · ${formatCost(row)}`;
    return [element("b", "", shortLabel(row.name)), statusLabel(row.group, facts)];
  });
  plot.addEventListener("click", (event) => {
    const bar = barAt(event);
    if (bar) {
      showRow(bar.index);
    }
  });
  return plot;
}

/**
 * Returns the label and the chart of a row that has a lane to itself.
 * @param {number} index
 */
function labelledTrack(index) {
  const row = report.rows[index];
  const start = row.spans.reduce((earliest, span) => Math.min(earliest, span[1]), axisEnd);
  const end = row.spans.reduce((latest, span) => Math.max(latest, span[2]), 0);
  const name = button("", () => showRow(index), statusLabel(row.group, oneLine(row.name)));
  return [name, laneChart(statusText(row), [[{ index, start, end }]])];
}

/**
 * Returns the label and the chart of the queue's length, or nothing if no row waited.
 * @param {number[]} indexes
 */
function queueTrack(indexes) {
  const steps = 500;
  const height = 40;
  const differences = new Array(steps + 1).fill(0);
  /** @param {number} time */
  const stepOf = (time) => Math.min(Math.ceil((time / axisEnd) * steps), steps);
  for (const bar of barsOf(indexes, 0)) {
    differences[stepOf(bar.start)] += 1;
    differences[stepOf(bar.end)] -= 1;
  }
  const lengths = [differences[0]];
  for (let step = 1; step < steps; step += 1) {
    lengths.push(lengths[step - 1] + differences[step]);
  }
  const peak = Math.max(...lengths);
  if (peak === 0) {
    return [];
  }
  const label = `Queue, up to ${WHOLE_NUMBER.format(peak)}`;
  const plot = chart(label, height, (width) => {
    const outline = lengths.map((length) => `V${height - (34 * length) / peak}h${width / steps}`);
    return { queue: `M0 ${height}${outline.join("")}V${height}z` };
  });
  addTooltip(plot, (event) => {
    const time = Math.max(pointedAt(plot, event).time, 0);
    const length = lengths[Math.min(stepOf(time), steps - 1)];
    return [`${WHOLE_NUMBER.format(length)} queued at ${formatDuration(time)}`];
  });
  return [element("span", "", label), plot];
}

function drawTimeline() {
  const rows = report.rows;
  const indexes = [...rows.keys()].filter((index) => rows[index].spans.length > 0);
  if (indexes.length === 0) {
    return;
  }
  const isPacked = indexes.length > MOST_LABELLED_ROWS;
  const leaders = indexes.filter((index) => !isCounted(rows[index]));
  const labelled = isPacked ? leaders.slice(0, MOST_LABELLED_ROWS) : indexes;
  /** @param {number} index */
  const beganAt = (index) => (rows[index].kind === "main" ? -1 : barsOf([index], 1)[0]?.start);
  labelled.sort((a, b) => (beganAt(a) ?? axisEnd) - (beganAt(b) ?? axisEnd));
  const nodes = labelled.flatMap(labelledTrack);
  if (isPacked) {
    const workers = indexes.filter((index) => isCounted(rows[index]));
    const lanes = packLanes(workers);
    if (lanes.length > 0) {
      const label = plural(lanes.length, "slot");
      nodes.push(element("span", "", label), laneChart(`The work in ${label} over time`, lanes));
    }
    nodes.push(...queueTrack(workers));
  }
  fill(byId("tracks"), ...nodes, timeAxis());
  const legend = LAYERS.filter((layer) => {
    const phase = PHASE_CLASSES.indexOf(layer.name);
    /** @param {Row} row */
    const hasPhase = (row) => row.spans.some((span) => span[0] === phase && span[2] > span[1]);
    return rows.some(layer.name === "failing" ? (row) => row.group === "failed" : hasPhase);
  });
  const keys = legend.map((layer) => element("span", `key ${layer.name}`, layer.label));
  fill(byId("legend"), ...keys);
  byId("timeline").hidden = false;
}

function drawSpending() {
  // The chart uses the unit of the budget, if it can.
  const isInUsd = isCostKnown && (report.budget.usd !== null || report.budget.tokens === null);
  const format = isInUsd ? formatUsd : formatTokens;
  const budget = isInUsd ? report.budget.usd : report.budget.tokens;
  const points = report.spending.map(([time, usd, tokens]) => {
    return { time, amount: isInUsd ? (usd ?? 0) : tokens };
  });
  const spent = Math.max(0, ...points.map((point) => point.amount));
  if (points.length < 2 || spent === 0) {
    return;
  }
  // A budget far above the spending would press the curve flat.
  const isBudgetDrawn = budget !== null && budget <= 5 * spent;
  const top = isBudgetDrawn ? Math.max(budget, spent) : spent;
  const height = 150;
  /** @param {number} amount */
  const yOf = (amount) => height - ((height - 8) * amount) / top;
  const title = isInUsd ? "Cost over time" : "Tokens over time";
  const plot = chart(`${title}, rising to ${format(spent)}`, height, (width) => {
    const steps = points.map((point) => `H${(point.time / axisEnd) * width}V${yOf(point.amount)}`);
    const curve = `M0 ${height}${steps.join("")}H${width}`;
    const limit = isBudgetDrawn ? `M0 ${yOf(budget)}H${width}` : "";
    return { area: `${curve}V${height}z`, curve, limit };
  });
  addTooltip(plot, (event) => {
    const time = Math.max(pointedAt(plot, event).time, 0);
    const amount = points.findLast((point) => point.time <= time)?.amount ?? 0;
    return [`${format(amount)} after ${formatDuration(time)}`];
  });
  const scale = [top, top / 2, 0].map((amount) => element("span", "", format(amount)));
  fill(byId("spending-title"), title);
  fill(byId("spending-chart"), element("div", "scale", ...scale), plot, timeAxis());
  if (budget !== null) {
    const note = `budget ${format(budget)}${isBudgetDrawn ? "" : ", above this chart"}`;
    fill(byId("spending-note"), element("span", isBudgetDrawn ? "key limit" : "", note));
  }
  byId("spending").hidden = false;
}
