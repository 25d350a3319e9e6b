// Getting an action ready. The click and the keys themselves come from outside, as a person's would.

const PICKED_TYPES = new Set(["date", "time", "datetime-local", "month", "week", "color", "range"]);

// Its message goes on from the name of the control, if the action has one.
class Refusal extends Error {}

// The dropdown that is being chosen from, and the controls that there were before it opened.
let opening;

function usable(index) {
  const element = numbered[index - 1];
  if (!element?.isConnected) throw new Refusal("is no longer on the page");
  if (stateOf(element).includes("disabled")) throw new Refusal("is disabled");
  return element;
}

function topmostAt(root, x, y) {
  const hit = root.elementFromPoint(x, y);
  const inner = hit?.shadowRoot?.elementFromPoint(x, y);
  return inner && inner !== hit ? topmostAt(hit.shadowRoot, x, y) : hit;
}

// The middle of a clickable row may be a button of its own, which nobody asked to press.
function landsOn(hit, element) {
  for (let node = hit; node; node = parentOf(node)) {
    if (node === element || node.control === element) return true;
    if (numbered.includes(node) && !within(element, node) && node !== element.control) return false;
  }
  return Boolean(hit) && hit === element.getRootNode().host;
}

// A point of a frame as a point of our own window, or else what is in the way.
function throughFrame(frame, { x, y }) {
  if (!frame) return { x, y };
  const [edge, style] = [frame.getBoundingClientRect(), getComputedStyle(frame)];
  x += edge.left + frame.clientLeft + parseFloat(style.paddingLeft);
  y += edge.top + frame.clientTop + parseFloat(style.paddingTop);
  const hit = topmostAt(frame.ownerDocument, x, y);
  return hit === frame ? throughFrame(frame.ownerDocument.defaultView.frameElement, { x, y }) : { cover: hit };
}

// A point on the screen where a click lands on the element, or else what is in the way.
function pointOn(element) {
  let cover;
  const view = element.ownerDocument.defaultView;
  const boxes = [...element.getClientRects(), ...[...element.children].map((child) => child.getBoundingClientRect())];
  for (const box of boxes) {
    // A tall element, such as an editor, can have its middle out of view.
    const [top, bottom] = [Math.max(box.top, 0), Math.min(box.bottom, view.innerHeight)];
    for (const [across, down] of top < bottom ? [[0.5, 0.5], [0.25, 0.5], [0.75, 0.5], [0.05, 0.5], [0.5, 0.05], [0.5, 0.95]] : []) {
      const [x, y] = [box.left + box.width * across, top + (bottom - top) * down];
      const hit = topmostAt(view.document, x, y);
      const point = landsOn(hit, element) ? throughFrame(view.frameElement, { x, y }) : { cover: hit };
      if (!("cover" in point)) return point;
      cover ??= point.cover;
    }
  }
  return { cover };
}

function reached(point, near) {
  if (!("cover" in point)) return point;
  const what = point.cover && (tidy(textOf(point.cover), 80) || `a ${point.cover.localName}`);
  throw Object.assign(new Refusal(what ? `is covered by: ${what}` : "is off the screen"), { near });
}

function reach(index, { scroll = false } = {}) {
  const element = usable(index);
  let point;
  for (const target of [element, standIn(element)].filter(Boolean)) {
    point = pointOn(target);
    if (scroll || "cover" in point) {
      target.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
      point = pointOn(target);
    }
    if (!("cover" in point)) return point;
  }
  // A row's own buttons often come into view only when the pointer is on the row.
  const row = element.closest("tr, li, [role=row]");
  const near = row && pointOn(row);
  return reached(point, near && !("cover" in near) ? near : undefined);
}

function announce(element) {
  for (const type of ["input", "change"]) element.dispatchEvent(new Event(type, { bubbles: true, composed: true }));
}

function scrollsIn(element, sign) {
  const room = sign > 0 ? element.scrollHeight - element.clientHeight - element.scrollTop : element.scrollTop;
  return room > 1 && (element === document.scrollingElement || /auto|scroll/.test(getComputedStyle(element).overflowY));
}

function chosen(select, label) {
  const options = [...optionsOf(select)];
  const wanted = tidy(label, MAX_NAME + 1);
  for (const fold of [(text) => text, (text) => text.toLowerCase()]) {
    for (const wordsOf of [([, words]) => words, ([option]) => tidy(option.label, MAX_NAME)]) {
      const found = options.filter((one) => fold(wordsOf(one)) === fold(wanted) && !one[0].matches(":disabled"));
      if (found.some(([option]) => option.value !== found[0][0].value) && wanted) {
        const choices = found.slice(0, 5).map(([, words]) => `"${words}"`).join(" or ");
        throw new Refusal(`has ${found.length} options "${tidy(label, 80)}"; choose ${choices}`);
      }
      if (found.length) return found[0][0];
    }
  }
  throw new Refusal(`does not offer "${tidy(label, 80)}"`);
}

const commands = {
  observe: async (milliseconds) => read(await settle(milliseconds)),

  readWithTree(news) {
    accessibility.kept = true;
    return read(news);
  },

  reach,

  through: (frame, x, y) => reached(throughFrame(foreignFrames[frame], { x, y })),

  click(index, options) {
    if (usable(index).localName === "select") throw new Refusal("is a dropdown; select an option");
    return reach(index, options);
  },

  // A file field may be out of sight behind the button that stands for it.
  choose(index, options) {
    const element = usable(index);
    if (element.type !== "file") return commands.click(index, options);
    element.click();
    return { done: true };
  },

  type(index, text) {
    const element = usable(index);
    const isInput = element.localName === "textarea" || (element.localName === "input" && !["button", "checkbox", "radio", "file"].includes(INPUT_ROLES[element.type]));
    if (!isInput && !element.isContentEditable && !hiddenInputs.has(element)) throw new Refusal("does not take text");
    if (element.readOnly) throw new Refusal("is read-only");
    reach(index);
    (hiddenInputs.get(element) ?? element).focus();
    if (PICKED_TYPES.has(element.type)) {
      const earlier = element.value;
      element.value = text;
      if (text && !element.value) {
        element.value = earlier;
        throw new Refusal(`takes a ${element.type} in ISO form, such as 2031-12-31 or 23:59`);
      }
      announce(element);
      return { done: true };
    }
    if (isInput) element.select();
    const isCode = hiddenInputs.has(element) || /mono/.test(getComputedStyle(element).fontFamily);
    return { field: isInput ? element.localName : isCode ? "code" : "editor", hears_keys: ask("keys", null, element.ownerDocument.defaultView) };
  },

  // Done only if the page takes it, since this event does nothing by itself.
  paste(index, text) {
    const element = usable(index);
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", text);
    const event = new ClipboardEvent("paste", { clipboardData, bubbles: true, cancelable: true, composed: true });
    return { done: !(hiddenInputs.get(element) ?? element).dispatchEvent(event) };
  },

  // Selects the text of the field that searches an open dropdown, if it has one.
  search() {
    const fields = numbered.filter((element) => element.matches("input:read-write"));
    const field = fields.find((element) => !opening.others.includes(element) || opening.dropdown.contains(element)) ?? fields.find((element) => element.matches(":focus"));
    field?.focus();
    field?.select();
    return { done: Boolean(field) };
  },

  select(index, label) {
    const element = usable(index);
    if (element.localName !== "select") {
      if (roleOf(element) !== "combobox") throw new Refusal("is not a dropdown; click it");
      opening = { dropdown: element, others: numbered };
      return {};
    }
    reach(index);
    const option = chosen(element, label);
    element.focus();
    option.selected = !(element.multiple && option.selected);
    announce(element);
    return { done: true };
  },

  async scroll(direction) {
    const sign = direction === "down" ? 1 : -1;
    const area = (element) => element.clientWidth * element.clientHeight;
    const [pane] = [...document.querySelectorAll("*")].filter((element) => scrollsIn(element, sign)).sort((a, b) => area(b) - area(a));
    if (!pane) throw new Refusal(`the page does not scroll ${direction} any further`);
    // All that the last screen showed has been read, however much of it was in view.
    const last = numbered.findLast((element) => pane.contains(element));
    const seen = sign > 0 && last ? last.getBoundingClientRect().top - Math.max(0, pane.getBoundingClientRect().top) : 0;
    pane.scrollBy({ top: sign * Math.max(0.9 * pane.clientHeight, paged ? seen : 0), behavior: "instant" });
    // Scroll handlers and intersection observers run with the next frame.
    await new Promise((resolve) => {
      requestAnimationFrame(() => requestAnimationFrame(resolve));
      setTimeout(resolve, 1_000);
    });
    return {};
  },

  wait() {
    return new Promise((resolve) => {
      const observer = new MutationObserver(() => {
        observer.disconnect();
        resolve({});
      });
      observer.observe(document, { subtree: true, childList: true, attributes: true, characterData: true });
    });
  },
};

async function call(name, values) {
  let reply;
  try {
    if (name !== "observe") ask("afresh");
    texts = new Map();
    reply = await commands[name](...values);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    reply = { error: error.message, near: error.near };
  }
  // A lone surrogate cannot be written as UTF-8.
  return JSON.stringify(reply, (key, value) => (typeof value === "string" ? value.toWellFormed() : value));
}

globalThis.readproofDriver = Object.assign(call, { frame: (number) => foreignFrames[number] });
