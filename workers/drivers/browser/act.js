// Getting an action ready. The click and the keys themselves come from outside, as a person's would.

const WAIT_MS = 3_000;
const PICKED_TYPES = new Set(["date", "time", "datetime-local", "month", "week", "color", "range"]);

class Refusal extends Error {}

function usable(index) {
  const element = numbered[index - 1];
  if (!element) throw new Refusal(`there is no control ${index} on this screen`);
  if (!element.isConnected) throw new Refusal(`control ${index} is no longer on the page`);
  if (stateOf(element).includes("disabled")) throw new Refusal(`control ${index} is disabled`);
  return element;
}

function within(node, ancestor) {
  while (node && node !== ancestor) node = node.assignedSlot ?? node.parentNode ?? node.host;
  return Boolean(node);
}

function topmostAt(root, x, y) {
  const hit = root.elementFromPoint(x, y);
  const inner = hit?.shadowRoot?.elementFromPoint(x, y);
  return inner && inner !== hit ? topmostAt(hit.shadowRoot, x, y) : hit;
}

// The middle of a clickable row may be a button of its own, which nobody asked to press.
function landsOn(hit, element) {
  for (let node = hit; node; node = node.assignedSlot ?? node.parentNode ?? node.host) {
    if (node === element || node.control === element) return true;
    if (numbered.includes(node) && !within(element, node) && node !== element.control) return false;
  }
  return Boolean(hit) && hit === element.getRootNode().host;
}

// A point on the screen where a click lands on the element, or else what is in the way.
function pointOn(element) {
  let cover;
  const boxes = [...element.getClientRects(), ...[...element.children].map((child) => child.getBoundingClientRect())];
  for (const [box, across] of boxes.flatMap((box) => [0.5, 0.25, 0.75, 0.05].map((across) => [box, across]))) {
    let [x, y] = [box.left + box.width * across, box.top + box.height / 2];
    let view = element.ownerDocument.defaultView;
    let hit = topmostAt(view.document, x, y);
    let reached = landsOn(hit, element);
    for (; reached && view.frameElement; view = view.parent) {
      const frame = view.frameElement;
      const edge = frame.getBoundingClientRect();
      const style = getComputedStyle(frame);
      x += edge.left + frame.clientLeft + parseFloat(style.paddingLeft);
      y += edge.top + frame.clientTop + parseFloat(style.paddingTop);
      hit = topmostAt(view.parent.document, x, y);
      reached = hit === frame;
    }
    if (reached) return { x, y };
    cover ??= hit;
  }
  return { cover };
}

function reach(index) {
  const element = usable(index);
  const target = (hasArea(element) && element) || visibleLabel(element) || element;
  let point = pointOn(target);
  if ("cover" in point) {
    target.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
    point = pointOn(target);
  }
  if (!("cover" in point)) return point;
  const what = point.cover && (tidy(point.cover.innerText, 80) || `a ${point.cover.localName}`);
  throw new Refusal(what ? `control ${index} is covered by: ${what}` : `control ${index} is off the screen`);
}

function announce(element) {
  for (const type of ["input", "change"]) element.dispatchEvent(new Event(type, { bubbles: true, composed: true }));
}

function scrollsIn(element, sign) {
  const room = sign > 0 ? element.scrollHeight - element.clientHeight - element.scrollTop : element.scrollTop;
  return room > 1 && (element === document.scrollingElement || /auto|scroll/.test(getComputedStyle(element).overflowY));
}

const commands = {
  observe,

  click(index) {
    if (usable(index).localName === "select") throw new Refusal(`control ${index} is a dropdown; select an option`);
    return reach(index);
  },

  type(index, text) {
    const element = usable(index);
    const isField = element.localName === "textarea" || (element.localName === "input" && !["button", "checkbox", "radio", "file"].includes(INPUT_ROLES[element.type]));
    if (!isField && !element.isContentEditable) throw new Refusal(`control ${index} does not take text`);
    if (element.readOnly) throw new Refusal(`control ${index} is read-only`);
    reach(index);
    element.focus();
    if (PICKED_TYPES.has(element.type)) {
      const earlier = element.value;
      element.value = text;
      if (text && !element.value) {
        element.value = earlier;
        throw new Refusal(`control ${index} takes a ${element.type} in ISO form, such as 2031-12-31 or 23:59`);
      }
      announce(element);
      return {};
    }
    if (isField) element.select();
    else element.ownerDocument.getSelection().selectAllChildren(element);
    // The text arrives in one piece, which raises no key event. Some fields search or validate on those.
    const key = (type) => element.dispatchEvent(new KeyboardEvent(type, { key: text.at(-1), bubbles: true, composed: true }));
    if (text) {
      key("keydown");
      element.addEventListener("input", () => setTimeout(key, 0, "keyup"), { once: true });
    }
    return { keyboard: true };
  },

  select(index, label) {
    const element = usable(index);
    if (element.localName !== "select") throw new Refusal(`control ${index} is not a dropdown; click it`);
    reach(index);
    const labelled = (fold) => [...element.options].find((option) => fold(tidy(option.label, 200)) === fold(tidy(label, 201)));
    const option = labelled((text) => text) ?? labelled((text) => text.toLowerCase());
    if (!option || option.matches(":disabled")) throw new Refusal(`control ${index} does not offer "${tidy(label, 80)}"`);
    element.focus();
    option.selected = !(element.multiple && option.selected);
    announce(element);
    return {};
  },

  async scroll(direction) {
    const sign = direction === "down" ? 1 : -1;
    const area = (element) => element.clientWidth * element.clientHeight;
    const [pane] = [...document.querySelectorAll("*")].filter((element) => scrollsIn(element, sign)).sort((a, b) => area(b) - area(a));
    if (!pane) throw new Refusal(`the page does not scroll ${direction} any further`);
    // All that the last screen showed has been read, however much of it was in view.
    const last = numbered.findLast((element) => pane.contains(element));
    const read = sign > 0 && last ? last.getBoundingClientRect().top - Math.max(0, pane.getBoundingClientRect().top) : 0;
    pane.scrollBy({ top: sign * Math.max(0.9 * pane.clientHeight, numbered.length === MAX_CONTROLS ? read : 0), behavior: "instant" });
    // Scroll handlers and intersection observers run with the next frame.
    await new Promise((resolve) => {
      requestAnimationFrame(() => requestAnimationFrame(resolve));
      later(resolve, SHORT_MS);
    });
    depth = 0;
    return {};
  },

  back() {
    if (!visits.canGoBack) throw new Refusal("there is no earlier page");
    return {};
  },

  wait() {
    return new Promise((resolve) => {
      const end = () => {
        observer.disconnect();
        resolve({});
      };
      const observer = new MutationObserver(end);
      observer.observe(document, EVERYTHING);
      later(end, WAIT_MS);
    });
  },
};

const stringify = JSON.stringify;

async function call(name, values) {
  let reply;
  try {
    if (name !== "observe") startAfresh();
    reply = await commands[name](...values);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    reply = { error: error.message };
  }
  // A lone surrogate cannot be written as UTF-8.
  return stringify(reply, (key, value) => (typeof value === "string" ? value.toWellFormed() : value));
}

Object.defineProperty(window, KEY, { value: Object.assign(call, { hold, noteNewTab }) });
