// Calls the helper `name`. It runs in an isolated world, whose globals last as long as the document.
function (name, argument) {
  const known = (globalThis.known ??= { numbers: new WeakMap(), controls: [] });
  const MOST_NODES = 200000;
  const ROLES = /^(button|link|checkbox|radio|switch|tab|menuitem\w*|option|textbox|searchbox|combobox|slider|treeitem)$/;
  const CONTROLS = "a[href], button, input, select, textarea";
  const UNTYPED = /^(date|time|datetime-local|month|week|color|range)$/;
  const UNSEEN = /^(script|style|noscript|template|head|option|datalist)$/;

  const squeeze = (text, most) => {
    const line = (text ?? "").replace(/\s+/g, " ").trim();
    return line.length > most ? line.slice(0, most - 1) + "…" : line;
  };
  const isToggle = (element) => element.localName == "input" && /^(checkbox|radio)$/.test(element.type);

  const isSeen = (element) => element.checkVisibility({ visibilityProperty: true });

  // As they are drawn: with shadow trees, slots and frames.
  function childrenOf(node) {
    if (node.localName == "details" && !node.open) return node.children;
    return node.assignedNodes?.({ flatten: true }) ?? (node.contentDocument ?? node.shadowRoot ?? node).childNodes;
  }

  function textOf(node) {
    if (node.nodeType == Node.TEXT_NODE) return node.data;
    if (node.nodeType != Node.ELEMENT_NODE || UNSEEN.test(node.localName)) return "";
    const isComposed = node.shadowRoot || node.localName == "slot" || node.querySelector("slot");
    return isComposed ? [...childrenOf(node)].map(textOf).join(" ") : node.innerText ?? node.textContent;
  }

  function kindOf(element, style, parentStyle) {
    const role = element.getAttribute("role");
    if (ROLES.test(role)) return role;
    switch (element.localName) {
      case "a":
        if (element.hasAttribute("href")) return "link";
        break;
      case "input":
        return /^(submit|button|reset|image)$/.test(element.type) ? "button" : element.type;
      case "button":
      case "select":
      case "textarea":
        return element.localName;
      case "summary":
        return "button";
      case "label":
        return element.control && !isSeen(element.control) ? element.control.type : null;
    }
    if (element.isContentEditable) return "editor";
    // Listeners cannot be seen from here, but what has one mostly shows a hand.
    const looksClickable = element.hasAttribute("onclick") || (style.cursor == "pointer" && parentStyle?.cursor != "pointer");
    if (!looksClickable || element.localName == "body" || element.closest("label")) return null;
    const inner = element.querySelector(CONTROLS);
    return inner && squeeze(textOf(inner), 200) == squeeze(textOf(element), 200) ? null : "clickable";
  }

  function nameOf(element) {
    const byId = (id) => element.getRootNode().getElementById?.(id)?.textContent ?? "";
    const isField = /^(input|select|textarea)$/.test(element.localName);
    const ownWords = (label) => [...label.childNodes].filter((node) => !node.contains(element)).map((node) => node.textContent).join(" ");
    const names = [
      element.getAttribute("aria-label"),
      element.getAttribute("aria-labelledby")?.split(/\s+/).map(byId).join(" "),
      isField ? [...(element.labels ?? [])].map(ownWords).join(" ") : textOf(element),
      /^(submit|button|reset)$/.test(element.type) ? element.value : "",
      element.querySelector("img[alt]")?.alt,
      ...["placeholder", "title", "alt", "name"].map((key) => element.getAttribute(key)),
    ];
    return JSON.stringify(squeeze(names.find((text) => text?.trim()), 100));
  }

  function stateOf(element, kind) {
    const parts = [], text = squeeze(textOf(element), 100);
    if (element.localName == "label") element = element.control;
    else if (text && !/^(select|textarea)$/.test(element.localName) && JSON.stringify(text) != nameOf(element)) parts.push(JSON.stringify(text));
    if (element.hasAttribute("aria-valuenow")) parts.push("= " + squeeze(element.getAttribute("aria-valuenow"), 20));
    if (kind == "link") parts.push(squeeze(element.getAttribute("href"), 80));
    else if (element.localName == "select") {
      const options = [...element.options].map((option) => squeeze(option.label, 40));
      parts.push("= " + JSON.stringify(squeeze([...element.selectedOptions].map((option) => option.label).join(", "), 80)));
      parts.push("of " + options.slice(0, 15).join(" | ") + (options.length > 15 ? ` | ${options.length - 15} more` : ""));
    } else if (typeof element.value == "string" && element.value && kind != "button" && !isToggle(element)) {
      parts.push(element.type == "password" ? "(filled)" : "= " + JSON.stringify(squeeze(element.value, 200)));
    }
    for (const flag of ["checked", "disabled", "selected", "expanded", "pressed", "required"]) {
      if (element[flag] === true || element.getAttribute("aria-" + flag) == "true") parts.push(`(${flag})`);
    }
    if (element.matches(":user-invalid")) parts.push(`(invalid: ${squeeze(element.validationMessage, 100)})`);
    return parts;
  }

  function numberOf(element) {
    if (!known.numbers.has(element)) known.numbers.set(element, known.controls.push(new WeakRef(element)));
    return known.numbers.get(element);
  }

  function control(number) {
    const element = known.controls[number - 1]?.deref();
    if (!element?.isConnected) throw `the page has no control ${number} now; look at it again`;
    if (element.disabled) throw `control ${number} is disabled`;
    return element;
  }

  const field = (number) => (control(number).localName == "label" ? control(number).control : control(number));
  const announce = (element, type) => element.dispatchEvent(new Event(type, { bubbles: true }));
  const isTypedInto = (element) => element.localName == "textarea" || (element.localName == "input" && !isToggle(element) && kindOf(element, {}) != "button");

  // The element's box in the top window.
  function boxOf(element) {
    const box = DOMRect.fromRect(element.getBoundingClientRect());
    for (let frame = element; (frame = frame.ownerDocument.defaultView.frameElement); ) {
      const outer = frame.getBoundingClientRect();
      box.x += outer.x + frame.clientLeft;
      box.y += outer.y + frame.clientTop;
    }
    return box;
  }

  // The page as lines. Each knows whether it is in view (0), after that (1) or before it (2). A
  // control gets its number only when its line is written.
  function linesOfPage() {
    const lines = [], view = { top: 0, bottom: innerHeight };
    const modal = [...document.querySelectorAll("dialog:modal, [aria-modal=true]")].findLast(isSeen);
    let words = "", holder = null, prefix = "", nodes = 0;
    const push = ({ element, clip, isModal }, text, write = () => text, share = 0, shares = 1) => {
      const box = boxOf(element), height = box.height / shares, top = box.top + height * share;
      const place = top + height < clip.top ? 2 : top > clip.bottom ? 1 : 0;
      lines.push({ text, write, place: isModal && !place ? -1 : place });
    };
    const flush = () => {
      const text = holder?.keepsSpaces ? words : words.replace(/ +/g, " ").replace(/^ ?\| /, "").trim();
      const parts = text.match(/[^\n]{1,400}\S{0,40}/gu)?.filter((part) => part.trim()) ?? [];
      const start = (holder?.isTransparent ? "(transparent) " : "") + prefix;
      if (holder) parts.forEach((part, index) => push(holder, start + part.trimEnd(), undefined, index, parts.length));
      if (holder) prefix = "";
      [words, holder] = ["", null];
    };
    const visit = (node, parent) => {
      if (++nodes > MOST_NODES) return;
      if (node.nodeType == Node.TEXT_NODE && parent.isShown) {
        if (node.data.trim()) holder ??= parent;
        words += parent.keepsSpaces ? node.data : node.data.replace(/\s+/g, " ");
      }
      if (node.nodeType != Node.ELEMENT_NODE || UNSEEN.test(node.localName)) return;
      const style = getComputedStyle(node);
      if (style.display != "contents" && !node.checkVisibility()) return;
      const around = /^(fixed|absolute)$/.test(style.position) ? { clip: view } : parent;
      const here = {
        element: style.display == "contents" ? parent.element ?? node : node,
        style,
        clip: around.clip,
        isFolded: around.isFolded,
        isShown: style.visibility == "visible" && !around.isFolded,
        isModal: parent.isModal || node == modal,
        isTransparent: parent.isTransparent || style.opacity == "0",
        keepsSpaces: style.whiteSpaceCollapse != "collapse",
      };
      const add = (text, write) => {
        flush();
        if (here.isShown) push(here, text, write);
      };
      const kind = here.isShown && kindOf(node, style, parent.style);
      if (kind) {
        const text = textOf(node);
        add(text, () => [`[${numberOf(node)}]`, kind, nameOf(node), ...stateOf(node, kind)].join(" "));
        // Its line has all of a short text.
        if (/^(select|textarea)$/.test(node.localName) || (text.length <= 100 && !node.querySelector(CONTROLS))) return;
      }
      if (node.localName == "canvas") return add(`(canvas ${node.width}x${node.height})`);
      if (node.localName == "img" && node.alt) return add(`(image: ${squeeze(node.alt, 100)})`);
      if (node.localName == "iframe" && !node.contentDocument) return add(`(frame from ${squeeze(node.src, 200)})`);
      const isCell = style.display == "table-cell", isInline = /^(inline|contents|ruby)/.test(style.display);
      const isBlock = node.localName == "br" || !(isCell || isInline), isHeading = /^h[1-6]$/.test(node.localName);
      let inside = here;
      if (style.overflowY != "visible" && !isInline && !/^(html|body)$/.test(node.localName)) {
        const { top, bottom, height } = boxOf(node), isFolded = here.isFolded || height == 0;
        const clip = { top: Math.max(top, here.clip.top), bottom: Math.min(bottom, here.clip.bottom) };
        inside = { ...here, clip, isFolded, isShown: here.isShown && !isFolded };
      }
      if (isBlock) flush();
      if (isCell) words += " | ";
      if (isHeading) prefix = "#".repeat(node.localName[1]) + " ";
      for (const child of childrenOf(node)) visit(child, inside);
      if (isBlock) flush();
      if (isHeading) prefix = "";
    };
    if (document.documentElement) visit(document.documentElement, { clip: view });
    flush();
    return lines;
  }

  const helpers = {
    // An open dialog comes first, then what is in view, then what follows it, then what precedes it.
    outline(room) {
      const lines = linesOfPage(), encoder = new TextEncoder(), shown = new Map();
      const inPlace = (place) => [...lines.keys()].filter((index) => lines[index].place == place);
      const order = [...inPlace(-1), ...inPlace(0), ...inPlace(1), ...inPlace(2).reverse()];
      for (const index of order) {
        const line = lines[index].write().toWellFormed();
        if ((room -= encoder.encode(line).length + 1) < 0) break;
        shown.set(index, line);
      }
      const text = [];
      for (const index of lines.keys()) {
        if (shown.has(index)) text.push(shown.get(index));
        else if (text.at(-1) != "…") text.push("…");
      }
      const missing = lines.length - shown.size;
      if (missing) text.push(`[${missing} of ${lines.length} lines are not shown. What is in view comes first: scroll with \`keys\` or \`script\`.]`);
      return { title: document.title.slice(0, 200), url: location.href.slice(0, 400), text: text.join("\n") || "[The page is empty.]" };
    },

    shows(text) {
      const plain = (words) => squeeze(words, Infinity).toLowerCase();
      return plain(linesOfPage().map((line) => line.text).join(" ")).includes(plain(text));
    },

    aim(number) {
      const element = control(number);
      element.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
      const whole = element.getBoundingClientRect(), box = boxOf(element);
      let cover;
      for (const part of element.getClientRects()) {
        const [x, y] = [part.x + part.width / 2, part.y + part.height / 2];
        cover = element.getRootNode().elementFromPoint(x, y);
        // What is slotted into a component belongs to that component's host.
        const isSlotted = element.querySelector("slot") && element.getRootNode().host?.contains(cover);
        if (element.contains(cover) || isSlotted || cover?.closest("label")?.control == element) {
          return { x: x + box.x - whole.x, y: y + box.y - whole.y, name: `[${number}] ${nameOf(element)}` };
        }
      }
      // A toggle is often hidden behind a picture of one, and worked by its label.
      const label = [...(element.labels ?? [])].find((label) => label.checkVisibility());
      if (label) return { ...helpers.aim(numberOf(label)), name: `[${number}] ${nameOf(element)}` };
      throw `control ${number} ` + (cover ? `is covered by a <${cover.localName}> ${nameOf(cover)}` : "is not on the screen");
    },

    isChoice: (number) => field(number).localName == "select" || isToggle(field(number)),

    fill({ number, value }) {
      const element = field(number), name = `[${number}] ${nameOf(element)}`, isText = isTypedInto(element);
      if (isToggle(element)) {
        const wanted = !/^(false|off|no|0|unchecked|)$/i.test(value);
        if (element.checked != wanted) element.click();
        if (element.checked != wanted) throw `${name} stays as it was` + (element.type == "radio" ? "; choose another of its group" : "");
      } else if (element.localName == "select") {
        const options = [...element.options].filter((option) => !option.matches(":disabled")), wanted = value.trim().toLowerCase();
        const option = options.find((option) => option.label.trim().toLowerCase() == wanted) ?? options.find((option) => option.value == value);
        if (!option) throw `${name} has no option ${JSON.stringify(squeeze(value, 80))} that can be chosen`;
        option.selected = true;
        ["input", "change"].forEach((type) => announce(element, type));
      } else if (element.readOnly || element.type == "file" || !(isText || element.isContentEditable)) {
        throw `${name} cannot be filled`;
      } else if (element.type == "number" && isNaN(value)) {
        throw `${name} takes only a number`;
      } else if (UNTYPED.test(element.type)) {
        element.value = value;
        if (value && !element.value) throw `${name} does not take that; write it as in 2026-03-08T14:30`;
        ["input", "change"].forEach((type) => announce(element, type));
      } else {
        element.focus();
        // What is typed would go to whatever else has the focus.
        if (element.getRootNode().activeElement != element) throw `${name} does not take the focus`;
        if (isText) element.select();
        else element.ownerDocument.getSelection().selectAllChildren(element);
        return { name, isToBeTyped: true };
      }
      return { name };
    },

    // Says so if a field did not keep what was typed.
    endFilling({ number, value }) {
      const element = field(number);
      if (!isTypedInto(element) || UNTYPED.test(element.type)) return "";
      announce(element, "change");
      return element.value == value ? "" : ", which changed the text";
    },

    // The part of the document to capture.
    area(selector) {
      let box = new DOMRect(0, 0, innerWidth, innerHeight);
      if (selector) {
        const element = document.querySelector(selector);
        if (!element) throw `nothing matches the selector ${squeeze(selector, 80)}`;
        element.scrollIntoView({ block: "nearest", inline: "nearest", behavior: "instant" });
        box = element.getBoundingClientRect();
        if (box.width < 1 || box.height < 1) throw "the selector's element has no size";
      }
      const isInView = box.x >= 0 && box.y >= 0 && box.right <= innerWidth && box.bottom <= innerHeight;
      const [width, height] = [box.width, box.height].map((side) => Math.min(Math.floor(side), 16000));
      return { x: box.x + scrollX, y: box.y + scrollY, width, height, ratio: devicePixelRatio, isInView };
    },
  };
  return helpers[name](argument);
}
