// This file holds the data, the formats and the small elements that all sections share.
// Text from the data enters the page only through `fill`, which keeps it as text.
"use strict";

/** @typedef {Node | string | null | false} Child */

/** @type {Report} */
const report = JSON.parse(byId("report").textContent);
const isCostKnown = report.usage.cost_usd !== null;

const GROUP_SIGNS = { passed: "✓", failed: "✕", open: "○", stopped: "–" };
const WHOLE_NUMBER = new Intl.NumberFormat("en");
const SHORT_NUMBER = new Intl.NumberFormat("en", {
  notation: "compact",
  maximumSignificantDigits: 3,
});

// Joiners are allowed after a character outside ASCII, because emoji and some scripts need them.
const INVISIBLE = /(?![\n\t]|(?<=[^\0-\x7f])[\u200c\u200d])[\p{Cc}\p{Cf}\u2028\u2029\u3164]/gu;

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Spells out the characters that could hide or reorder the text around them.
 * @param {string} text
 */
function visible(text) {
  return text.replace(INVISIBLE, (character) => {
    const code = character.codePointAt(0) ?? 0;
    return `‹U+${code.toString(16).toUpperCase().padStart(4, "0")}›`;
  });
}

/**
 * Spells out line breaks, so that one name cannot pass for two.
 * @param {string} text
 */
function oneLine(text) {
  return text.replaceAll("\n", "‹U+000A›");
}

/**
 * Cuts a label that would push the rest of the page away.
 * @param {string} text
 */
function shortLabel(text) {
  return text.length > 200 ? `${text.slice(0, 200)}…` : text;
}

/**
 * Replaces the children of an element.
 * @param {Element} parent
 * @param {...Child} children
 */
function fill(parent, ...children) {
  const present = children.filter((child) => child !== null && child !== false);
  const safe = present.map((child) => (typeof child === "string" ? visible(child) : child));
  parent.replaceChildren(...safe);
}

/**
 * @param {keyof HTMLElementTagNameMap} tag
 * @param {string} className
 * @param {...Child} children
 * @returns {HTMLElement}
 */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) {
    node.className = className;
  }
  fill(node, ...children);
  return node;
}

/**
 * @param {string} className
 * @param {() => void} onClick
 * @param {...Child} children
 */
function button(className, onClick, ...children) {
  const node = element("button", className, ...children);
  node.addEventListener("click", onClick);
  return node;
}

/**
 * @param {number} count
 * @param {string} noun
 */
function plural(count, noun) {
  return `${WHOLE_NUMBER.format(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} usd */
function formatUsd(usd) {
  if (usd >= 1000) {
    return `$${WHOLE_NUMBER.format(Math.round(usd))}`;
  }
  if (usd > 0 && usd < 0.001) {
    return "<$0.001";
  }
  return `$${usd.toFixed(usd > 0 && usd < 0.1 ? 3 : 2)}`;
}

/** @param {number} tokens */
function formatTokens(tokens) {
  return SHORT_NUMBER.format(tokens);
}

/** @param {number} ms */
function formatDuration(ms) {
  const seconds = Math.round(ms / 1000);
  if (seconds < 60) {
    return `${seconds < 10 ? Number((ms / 1000).toFixed(ms < 1000 ? 2 : 1)) : seconds}s`;
  }
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) {
    return seconds % 60 ? `${minutes}m ${seconds % 60}s` : `${minutes}m`;
  }
  const hours = Math.floor(minutes / 60);
  return minutes % 60 ? `${hours}h ${minutes % 60}m` : `${hours}h`;
}

/** @param {number} ms */
function formatDate(ms) {
  return new Date(ms).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
}

/** @param {Row} row */
function statusText(row) {
  return shortLabel(row.status).replaceAll("_", " ");
}

/**
 * Shows a status as a sign and words, so that it does not depend on colour.
 * @param {Row["group"]} group
 * @param {string} text
 */
function statusLabel(group, text) {
  const sign = element("span", "sign", GROUP_SIGNS[group]);
  sign.ariaHidden = "true";
  return element("span", `status ${group}`, sign, element("span", "", text));
}

/**
 * @param {number} added
 * @param {number} removed
 */
function lineCounts(added, removed) {
  const plus = element("span", "plus", `+${WHOLE_NUMBER.format(added)}`);
  const minus = element("span", "minus", `−${WHOLE_NUMBER.format(removed)}`);
  return element("span", "line-counts", plus, " ", minus);
}

/**
 * Shows a text with Markdown's code and bold. Links and HTML stay as they were written.
 * @param {string} text
 */
function prose(text) {
  const node = element("div", "prose");
  // Bold must begin a word, so that a pattern such as src/**/a/**/b keeps its stars.
  const parts = text.split(/(^```\w*\n[^]*?\n```$\n?|`[^`\n]+`|(?<!\S)\*\*\w[^*\n]*\*\*)/m);
  for (const [index, part] of parts.entries()) {
    if (index % 2 === 0) {
      node.append(visible(part));
    } else if (part.startsWith("```")) {
      node.append(element("pre", "", part.trimEnd().slice(part.indexOf("\n") + 1, -4)));
    } else if (part.startsWith("`")) {
      node.append(element("code", "", part.slice(1, -1)));
    } else {
      node.append(element("b", "", part.slice(2, -2)));
    }
  }
  return node;
}

/**
 * Shows a program's output without the terminal's colour codes.
 * @param {string} text
 */
function output(text) {
  return element("pre", "", text.replace(/\x1b\[[\d;]*m/g, ""));
}

/**
 * Shows about `lineLimit` lines of a text, and a button for the rest.
 * @param {string} source
 * @param {number} lineLimit
 * @param {(text: string) => HTMLElement} draw
 * @param {"start" | "end"} keep
 */
function folded(source, lineLimit, draw, keep = "start") {
  const text = source.replaceAll("\r\n", "\n").trimEnd();
  const sizeLimit = lineLimit * 110;
  const short =
    keep === "start"
      ? `${text.slice(0, sizeLimit).split("\n").slice(0, lineLimit).join("\n").trimEnd()} …`
      : `… ${text.slice(-sizeLimit).split("\n").slice(-lineLimit).join("\n")}`;
  // A button is not worth its line if it hides only a few words.
  if (text.length - short.length < 40) {
    return draw(text);
  }
  let isWhole = false;
  let shown = draw(short);
  const toggle = button("link", () => {
    isWhole = !isWhole;
    const next = draw(isWhole ? text : short);
    shown.replaceWith(next);
    shown = next;
    fill(toggle, isWhole ? "Show less" : "Show all");
  });
  fill(toggle, "Show all");
  return element("div", "folded", shown, toggle);
}

/**
 * Appends a long list one batch at a time, because drawing all of it would freeze the page.
 * @template T
 * @param {HTMLElement} parent
 * @param {T[]} items
 * @param {number} batchSize
 * @param {(item: T) => HTMLElement} draw
 */
function appendInBatches(parent, items, batchSize, draw) {
  const nodes = items.slice(0, batchSize).map(draw);
  parent.append(...nodes);
  const rest = items.slice(batchSize);
  if (rest.length > 0) {
    const more = button("link more", () => {
      more.remove();
      const [first] = appendInBatches(parent, rest, Math.max(batchSize, 50), draw);
      // The keyboard goes on from the place where the button was.
      first.tabIndex = Math.max(first.tabIndex, -1);
      first.focus({ preventScroll: true });
    });
    fill(more, `Show more (${WHOLE_NUMBER.format(rest.length)} left)`);
    parent.append(more);
  }
  return nodes;
}

/** @param {string} command */
function commandBox(command) {
  const code = element("code", "", command);
  const copy = button("control", async () => {
    try {
      await navigator.clipboard.writeText(command);
      fill(copy, "Copied");
    } catch {
      // A preview in a frame may have no clipboard. The user can still copy a selection.
      getSelection()?.selectAllChildren(code);
      fill(copy, "Selected");
    }
    setTimeout(() => fill(copy, "Copy"), 1500);
  });
  fill(copy, "Copy");
  copy.ariaLive = "polite";
  return element("div", "command", code, copy);
}

/**
 * Starts a failed check's cause with what the check printed, as a narrow column has no room for more.
 * @param {string} cause
 */
function withoutExitCode(cause) {
  return cause.replace(/^its check exited with [^:]+: (?=.)/, "");
}
