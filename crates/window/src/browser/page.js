// Calls the helper `name`. It runs in an isolated world, whose globals last as long as the document.
function (name, argument) {
  const known = (globalThis.known ??= { numbers: new WeakMap(), controls: [] });
  const MOST_NODES = 200000;
  const ROLES = /^(button|link|checkbox|radio|switch|tab|menuitem\w*|option|textbox|searchbox|combobox|slider|treeitem)$/;
  const UNTYPED = /^(date|time|datetime-local|month|week|color|range)$/;
  const UNSEEN = /^(script|style|noscript|template|head|option|datalist)$/;

  const squeeze = (text, most) => {
    const line = (text ?? "").replace(/\s+/g, " ").trim();
    return line.length > most ? line.slice(0, most - 1) + "…" : line;
  };
  const isToggle = (element) => element.localName == "input" && /^(checkbox|radio)$/.test(element.type);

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
        return null;
    }
    if (element.isContentEditable) return "editor";
    // Listeners cannot be seen from here, but what has one mostly shows a hand.
    const looksClickable = element.hasAttribute("onclick") || (style.cursor == "pointer" && parentStyle?.cursor != "pointer");
    const holdsMore = () => element.closest("label") || element.querySelector("a, button, input, select, textarea");
    return looksClickable && element.localName != "body" && !holdsMore() ? "clickable" : null;
  }

  function nameOf(element) {
    const byId = (id) => element.getRootNode().getElementById?.(id)?.textContent ?? "";
    const isField = /^(input|select|textarea)$/.test(element.localName);
    const ownWords = (label) => [...label.childNodes].filter((node) => !node.contains(element)).map((node) => node.textContent).join(" ");
    const names = [
      element.getAttribute("aria-label"),
      element.getAttribute("aria-labelledby")?.split(/\s+/).map(byId).join(" "),
      isField ? [...(element.labels ?? [])].map(ownWords).join(" ") : element.innerText ?? element.textContent,
      /^(submit|button|reset)$/.test(element.type) ? element.value : "",
      element.querySelector("img[alt]")?.alt,
      ...["placeholder", "title", "alt", "name"].map((key) => element.getAttribute(key)),
    ];
    return JSON.stringify(squeeze(names.find((text) => text?.trim()), 100));
  }

  function stateOf(element, kind) {
    const parts = [];
    if (kind == "link") parts.push(squeeze(element.getAttribute("href"), 80));
    else if (element.localName == "select") {
      const options = [...element.options].map((option) => squeeze(option.label, 40));
      parts.push("= " + JSON.stringify(squeeze([...element.selectedOptions].map((option) => option.label).join(", "), 80)));
      parts.push("of " + options.slice(0, 15).join(" | ") + (options.length > 15 ? ` | ${options.length - 15} more` : ""));
    } else if (typeof element.value == "string" && element.value && kind != "button" && !isToggle(element)) {
      parts.push(element.type == "password" ? "(filled)" : "= " + JSON.stringify(squeeze(element.value, 200)));
    }
    for (const flag of ["checked", "disabled", "selected", "expanded", "required"]) {
      if (element[flag] === true || element.getAttribute("aria-" + flag) == "true") parts.push(`(${flag})`);
    }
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

  // The page as lines, each with the element that says where it is. A control's is written only if it is shown.
  function linesOfPage() {
    const lines = [];
    let words = "", holder = null, prefix = "", nodes = 0;
    const flush = () => {
      const text = words.replace(/[ \t]+/g, " ").replace(/ ?\n\s*/g, "\n").replace(/^[\s|]+|\s+$/g, "");
      for (const part of text.match(/[^\n]{1,400}\S{0,40}/gu) ?? []) {
        const line = prefix + part.trim();
        lines.push({ element: holder, write: () => line });
      }
      if (text) prefix = "";
      words = "";
    };
    const add = (element, write) => {
      flush();
      lines.push({ element, write });
    };
    const visit = (node, parent, parentStyle) => {
      if (++nodes > MOST_NODES) return;
      if (node.nodeType == Node.TEXT_NODE && parentStyle.visibility == "visible") {
        if (!words.trim()) holder = parent;
        words += parentStyle.whiteSpaceCollapse == "collapse" ? node.data.replace(/\s+/g, " ") : node.data;
      }
      if (node.nodeType != Node.ELEMENT_NODE || UNSEEN.test(node.localName)) return;
      const style = getComputedStyle(node);
      if (style.display != "contents" && !node.checkVisibility()) return;
      const kind = style.visibility == "visible" && kindOf(node, style, parentStyle);
      if (kind) {
        add(node, () => [`[${numberOf(node)}]`, kind, nameOf(node), ...stateOf(node, kind)].join(" "));
        // Its name has all of a short text.
        if (!(node.innerText?.length > 100) || /^(select|textarea)$/.test(node.localName)) return;
      }
      if (node.localName == "canvas") return add(node, () => `(canvas ${node.width}x${node.height})`);
      if (node.localName == "img" && node.alt) return add(node, () => `(image: ${squeeze(node.alt, 100)})`);
      if (node.localName == "iframe" && !node.contentDocument) return add(node, () => `(frame from ${squeeze(node.src, 200)})`);
      const isCell = style.display == "table-cell";
      const isBlock = node.localName == "br" || !(isCell || /^(inline|contents|ruby)/.test(style.display));
      if (isBlock) flush();
      if (isCell) words += " | ";
      if (/^h[1-6]$/.test(node.localName)) prefix = "#".repeat(node.localName[1]) + " ";
      const assigned = node.assignedNodes?.({ flatten: true });
      const isShut = node.localName == "details" && !node.open;
      const children = assigned ?? (isShut ? node.children : (node.contentDocument ?? node.shadowRoot ?? node).childNodes);
      for (const child of children) visit(child, node, style);
      if (isBlock) flush();
      if (/^h[1-6]$/.test(node.localName)) prefix = "";
    };
    if (document.documentElement) visit(document.documentElement);
    flush();
    return lines;
  }

  const helpers = {
    // What is in view comes first, then what follows it, then what precedes it.
    outline(room) {
      const lines = linesOfPage(), encoder = new TextEncoder(), shown = new Map();
      const places = lines.map(({ element }) => {
        const box = boxOf(element);
        return box.bottom < 0 ? 2 : box.top > innerHeight ? 1 : 0;
      });
      const inPlace = (place) => [...lines.keys()].filter((index) => places[index] == place);
      const order = [...inPlace(0), ...inPlace(1), ...inPlace(2).reverse()];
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
      if (missing) text.push(`[${missing} of ${lines.length} lines are not shown. Use \`read\`, or scroll with \`keys\` or \`script\`: what is in view comes first.]`);
      return { title: document.title.slice(0, 200), url: location.href.slice(0, 400), text: text.join("\n") || "[The page is empty.]" };
    },

    shows: (text) => squeeze(document.documentElement.innerText, Infinity).includes(squeeze(text, Infinity)),

    aim(number) {
      const element = control(number);
      element.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
      const whole = element.getBoundingClientRect(), box = boxOf(element);
      let cover;
      for (const part of element.getClientRects()) {
        const [x, y] = [part.x + part.width / 2, part.y + part.height / 2];
        cover = element.getRootNode().elementFromPoint(x, y);
        if (element.contains(cover) || element.shadowRoot?.contains(cover) || cover?.closest("label")?.control == element) {
          return { x: x + box.x - whole.x, y: y + box.y - whole.y, name: `[${number}] ${nameOf(element)}` };
        }
      }
      // A toggle is often hidden behind a picture of one, and worked by its label.
      const label = [...(element.labels ?? [])].find((label) => label.checkVisibility());
      if (label) return { ...helpers.aim(numberOf(label)), name: `[${number}] ${nameOf(element)}` };
      throw `control ${number} ` + (cover ? `is covered by a <${cover.localName}> ${nameOf(cover)}` : "is not on the screen");
    },

    isChoice: (number) => control(number).localName == "select" || isToggle(control(number)),

    fill({ number, value }) {
      const element = control(number), name = `[${number}] ${nameOf(element)}`;
      const announce = () => ["input", "change"].forEach((type) => element.dispatchEvent(new Event(type, { bubbles: true })));
      const isText = element.localName == "textarea" || (element.localName == "input" && kindOf(element, {}) != "button");
      if (isToggle(element)) {
        if (element.checked == /^(false|off|no|0|unchecked|)$/i.test(value)) element.click();
      } else if (element.localName == "select") {
        const options = [...element.options], wanted = value.trim().toLowerCase();
        const option = options.find((option) => option.label.trim().toLowerCase() == wanted) ?? options.find((option) => option.value == value);
        if (!option) throw `${name} has no option ${JSON.stringify(squeeze(value, 80))}`;
        option.selected = true;
        announce();
      } else if (element.readOnly || element.type == "file" || !(isText || element.isContentEditable)) {
        throw `${name} cannot be filled`;
      } else if (UNTYPED.test(element.type)) {
        element.value = value;
        if (value && !element.value) throw `${name} does not take that; write it as in 2026-03-08T14:30`;
        announce();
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
