// This file parses unified diffs and draws them with changed words and syntax colours.

/**
 * @typedef {object} DiffLine
 * @property {"added" | "removed" | "context" | "hunk"} kind
 * @property {string} text
 * @property {number} [oldNumber]
 * @property {number} [newNumber]
 * @property {DiffLine} [partner] The line that this one replaces, or that replaces it.
 *
 * @typedef {object} DiffFile
 * @property {string} path
 * @property {DiffLine[]} lines
 */

const LINES_PER_BATCH = 400;
// Comparing words takes quadratic time, so a longer line is shown plain.
const LONGEST_HIGHLIGHTED_LINE = 400;
const WORDS = /[\p{L}\p{N}_]+|\s+|[^]/gu;
const HASH_COMMENT_FILES = /\.(pyi?|rb|sh|bash|pl|r|exs?|toml|ya?ml)$|(Make|Docker)file$/i;
const SLASH_COMMENT_FILES = /\.([cm]?[jt]sx?|rs|go|[ch](pp)?|cc|cs|java|kt|swift|php|zig|json)$/i;
const KEYWORDS = `and as async await break case catch class const continue def elif else enum
  except export extends False false finally fn for from func function if impl import in interface
  is lambda let match mod mut new nil None not null or pass private pub public raise return self
  static struct switch this throw trait True true try type use var void while with yield`;
const HASH_SYNTAX = syntaxPattern("#");
const SLASH_SYNTAX = syntaxPattern("//");

/**
 * Builds a pattern whose group names are CSS classes. It sees one line at a time.
 * @param {string} commentStart
 */
function syntaxPattern(commentStart) {
  const patterns = [
    `(?<comment>${commentStart}.*)`,
    // A quote after a letter, `&` or `<` is more often an apostrophe or a Rust lifetime.
    String.raw`(?<string>"(?:\\.|[^"\\])*"|(?<!\w\w|[&<])'(?:\\.|[^'\\])*')`,
    String.raw`(?<number>\b\d[\w.]*)`,
    String.raw`(?<keyword>\b(?:${KEYWORDS.split(/\s+/).join("|")})\b)`,
  ];
  return new RegExp(patterns.join("|"), "g");
}

/** @param {string} header */
function pathInHeader(header) {
  const path = header.split("\t")[0].replace(/^"(.*)"$/, "$1");
  return path.replace(/^[ab]\//, "");
}

/** @param {string} patch */
function parsePatch(patch) {
  /** @type {DiffFile[]} */
  const files = [];
  const texts = patch.replace(/\n$/, "").split("\n");
  let isInGitHeader = false;
  let position = 0;
  while (position < texts.length) {
    const text = texts[position];
    position += 1;
    if (text.startsWith("diff --git ")) {
      const newName = text.slice(text.search(/ "?b\/|$/) + 1);
      files.push({ path: pathInHeader(newName), lines: [] });
      isInGitHeader = true;
      continue;
    }
    if (files.length === 0 || (text.startsWith("--- ") && !isInGitHeader)) {
      files.push({ path: "", lines: [] });
    }
    const file = files[files.length - 1];
    if (text.startsWith("--- ") || text.startsWith("+++ ")) {
      const path = pathInHeader(text.slice(4));
      if (path !== "/dev/null") {
        file.path = path;
      }
      isInGitHeader = false;
    } else if (!text.startsWith("index ")) {
      file.lines.push({ kind: "hunk", text });
      position = parseHunk(texts, position, file.lines);
    }
  }
  return files;
}

/**
 * Reads the hunk whose header is just before `start`, if there is one, and returns its end.
 * The header's counts decide where it ends, because a removed line can look like a file's header.
 * @param {string[]} texts
 * @param {number} start
 * @param {DiffLine[]} lines
 */
function parseHunk(texts, start, lines) {
  const header = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/.exec(texts[start - 1]);
  if (!header) {
    return start;
  }
  let oldNumber = Number(header[1]);
  let newNumber = Number(header[3]);
  const oldEnd = oldNumber + Number(header[2] ?? 1);
  const newEnd = newNumber + Number(header[4] ?? 1);
  /** @type {DiffLine[]} */
  let unpaired = [];
  let position = start;
  while (position < texts.length && (oldNumber < oldEnd || newNumber < newEnd)) {
    const sign = texts[position].charAt(0);
    const text = texts[position].slice(1);
    if (sign === "-") {
      /** @type {DiffLine} */
      const line = { kind: "removed", text, oldNumber };
      lines.push(line);
      unpaired.push(line);
      oldNumber += 1;
    } else if (sign === "+") {
      /** @type {DiffLine} */
      const line = { kind: "added", text, newNumber, partner: unpaired.shift() };
      if (line.partner) {
        line.partner.partner = line;
      }
      lines.push(line);
      newNumber += 1;
    } else if (sign === " " || sign === "") {
      lines.push({ kind: "context", text, oldNumber, newNumber });
      unpaired = [];
      oldNumber += 1;
      newNumber += 1;
    } else if (sign === "\\") {
      lines.push({ kind: "hunk", text: texts[position] });
    } else {
      break;
    }
    position += 1;
  }
  return position;
}

/**
 * Says for each word whether it is outside the longest common subsequence of the two lines.
 * If the lines have little in common it marks nothing, because the marks would be noise.
 * @param {string[]} words
 * @param {string[]} others
 */
function changedWords(words, others) {
  const common = Array.from({ length: words.length + 1 }, () => new Uint16Array(others.length + 1));
  for (let own = words.length - 1; own >= 0; own -= 1) {
    for (let other = others.length - 1; other >= 0; other -= 1) {
      common[own][other] =
        words[own] === others[other]
          ? common[own + 1][other + 1] + 1
          : Math.max(common[own + 1][other], common[own][other + 1]);
    }
  }
  if (common[0][0] < 0.6 * Math.min(words.length, others.length)) {
    return [];
  }
  let other = 0;
  return words.map((word, own) => {
    while (other < others.length && word !== others[other]) {
      if (common[own + 1][other] >= common[own][other + 1]) {
        return true;
      }
      other += 1;
    }
    other += 1;
    return other > others.length;
  });
}

/**
 * @param {DiffLine} line
 * @param {RegExp | null} syntax
 * @returns {Child[]}
 */
function highlight(line, syntax) {
  // The line ends of a Windows file are shown only where they are what changed.
  const isEndChanged = line.partner && !line.partner.text.endsWith("\r");
  const text = isEndChanged ? line.text : line.text.replace(/\r$/, "");
  if (text.length > LONGEST_HIGHLIGHTED_LINE) {
    return [folded(text, 5, (part) => element("span", "", part))];
  }
  const words = text.match(WORDS) ?? [];
  const others = line.partner?.text.slice(0, LONGEST_HIGHLIGHTED_LINE).match(WORDS);
  const changed = others ? changedWords(words, others) : [];
  const colours = new Array(text.length).fill("");
  for (const match of syntax ? text.matchAll(syntax) : []) {
    const name = Object.keys(match.groups ?? {}).find((group) => match.groups?.[group]);
    colours.fill(name, match.index, match.index + match[0].length);
  }
  /** @type {Array<[className: string, text: string]>} */
  const runs = [];
  let offset = 0;
  for (const [index, word] of words.entries()) {
    const className = changed[index] ? `${colours[offset]} changed` : colours[offset];
    const last = runs.at(-1);
    if (last && last[0] === className) {
      last[1] += word;
    } else {
      runs.push([className, word]);
    }
    offset += word.length;
  }
  return runs.map(([className, run]) => (className ? element("span", className, run) : run));
}

/**
 * @param {DiffLine} line
 * @param {RegExp | null} syntax
 */
function drawDiffLine(line, syntax) {
  if (line.kind === "hunk") {
    return element("div", "hunk", line.text);
  }
  const node = element("div", `line ${line.kind}`, element("code", "", ...highlight(line, syntax)));
  // The style sheet draws the numbers, so that they are not copied with the code.
  node.dataset.old = String(line.oldNumber ?? "");
  node.dataset.new = String(line.newNumber ?? "");
  return node;
}

/** @param {string} path */
function syntaxOf(path) {
  if (HASH_COMMENT_FILES.test(path)) {
    return HASH_SYNTAX;
  }
  return SLASH_COMMENT_FILES.test(path) ? SLASH_SYNTAX : null;
}

/** @param {Detail} detail */
function drawDiff(detail) {
  const node = element("div", "diff");
  if (detail.is_patch_cut) {
    node.append(element("p", "note", "This diff is too long for the report. Its end is left out."));
  }
  const files = element("div", "stack");
  let drawnLines = 0;
  appendInBatches(files, parsePatch(detail.patch), 50, (file) => {
    const added = file.lines.filter((line) => line.kind === "added").length;
    const removed = file.lines.filter((line) => line.kind === "removed").length;
    const counts = added + removed > 0 && lineCounts(added, removed);
    const title = element("summary", "", element("code", "", file.path), counts);
    const box = /** @type {HTMLDetailsElement} */ (element("details", "box", title));
    const syntax = syntaxOf(file.path);
    const drawLines = () => {
      appendInBatches(box, file.lines, LINES_PER_BATCH, (line) => drawDiffLine(line, syntax));
    };
    // The later files of a large diff stay closed, and are drawn when they are opened.
    box.open = drawnLines < 2 * LINES_PER_BATCH;
    if (box.open) {
      drawLines();
      drawnLines += Math.min(file.lines.length, LINES_PER_BATCH);
    } else {
      box.addEventListener("toggle", drawLines, { once: true });
    }
    return box;
  });
  node.append(files);
  return node;
}
