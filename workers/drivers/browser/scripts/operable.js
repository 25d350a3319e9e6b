// Listing what a person can operate, and nothing else, where the markup alone does not tell.

// The roles of elements that only a script or a style sheet makes into controls.
const UNMARKED = new Set(["clickable", "draggable", "dropzone", "hoverable"]);
// Pages often hide these inputs, and show a label or a button for them.
const STYLED_AWAY = new Set(["checkbox", "radio", "file"]);
const MARKED = "a[href], button, input:not([type=hidden]), select, textarea";

// Adds to `handled` the kinds of event that each element of a document reacts to.
function noteHandlers(page, handled) {
  const view = page.defaultView;
  const note = (event) => handled.set(event.composedPath()[0], event.detail.split(","));
  view.addEventListener("readproof-handles", note, true);
  ask("handlers", null, view);
  view.removeEventListener("readproof-handles", note, true);
  for (const element of hoverMenus(page)) handled.set(element, [...(handled.get(element) ?? []), "menu"]);
}

// The elements under which a style sheet shows something hidden, while the pointer is on them.
function hoverMenus(page) {
  const menus = [];
  for (const [trigger, whole] of [...page.styleSheets].flatMap(hoverRules)) {
    for (const hidden of page.querySelectorAll(whole)) {
      if (!hidden.checkVisibility({ visibilityProperty: true })) menus.push(hidden.parentElement?.closest(trigger));
    }
  }
  return menus;
}

const rulesOfSheets = new WeakMap();

function hoverRules(sheet) {
  try {
    if (rulesOfSheets.get(sheet)?.count !== sheet.cssRules.length) {
      const showing = [...sheet.cssRules].filter((rule) => rule.selectorText?.includes(":hover") && (rule.style.display || rule.style.visibility));
      const matches = showing.flatMap((rule) => rule.selectorText.split(",")).map((part) => /^([^:()]+):hover([ >][^:()]+)$/.exec(part.trim()));
      const rules = matches.filter(Boolean).map(([, trigger, rest]) => [trigger, trigger + rest]);
      rulesOfSheets.set(sheet, { count: sheet.cssRules.length, rules: rules.filter(([trigger]) => CSS.supports(`selector(${trigger})`)) });
    }
    return rulesOfSheets.get(sheet).rules;
  } catch {
    // A sheet of another origin cannot be read.
    return [];
  }
}

// The like items of a list that has one listener, or one pointer, for all of them.
function itemsOf(element) {
  const items = [...(element.tBodies?.[0] ?? element).children];
  const alike = items.every((item) => item.localName === items[0].localName && item.classList[0] === items[0].classList[0]);
  const areItems = items.length > 1 && alike && (items[0].matches("li, tr") || (items[0].matches("div, span") && items[0].classList[0]));
  return areItems && !element.matches("tr, li, [role=row]") && !element.querySelector(MARKED) ? items : [];
}

function unmarkedRole(element, style, inherited, handled, inControl) {
  if (element.matches("html, body, iframe") || element.isContentEditable) return undefined;
  const kinds = handled.get(element) ?? [];
  // A handle that is placed along a track, and moves with the arrow keys.
  if (kinds.includes("keys") && element.tabIndex >= 0 && style.position === "absolute" && element.style.left.endsWith("%") && !textOf(element).trim()) return "slider";
  if (kinds.includes("item")) return "draggable";
  if (!inControl && kinds.includes("press") && kinds.includes("over") && !kinds.includes("click")) {
    // A list whose items can be moved, within it or to another.
    for (const item of element.children) handled.set(item, ["item"]);
    return "dropzone";
  }
  if (kinds.includes("click") || kinds.includes("press") || (!inControl && style.cursor === "pointer" && inherited.cursor !== "pointer")) {
    if (inControl) return tidy(textOf(element), 9) === tidy(textOf(parentOf(element).host ?? parentOf(element)), 9) ? undefined : "clickable";
    const items = itemsOf(element);
    for (const item of items) handled.set(item, [getComputedStyle(item).touchAction === "none" ? "item" : "click"]);
    if (element.matches("[role=listbox], [role=menu], [role=tree], [role=tablist]")) return undefined;
    if (!items.length && !kinds.includes("drop")) return "clickable";
  }
  if (inControl) return undefined;
  if (element.getAttribute("draggable") === "true" || (/^(grab|move)$/.test(style.cursor) && style.cursor !== inherited.cursor)) return "draggable";
  if (kinds.includes("drop")) return "dropzone";
  if (kinds.includes("menu") && !element.querySelector(":scope > :is(a, button)")) return "hoverable";
  return kinds.includes("hover") && !element.querySelector(MARKED) ? "hoverable" : undefined;
}

// A closed drawer, or something that is there only for screen readers. No scrolling brings it into view.
function isPutAway(element, style) {
  if (style.position === "absolute") return Math.min(element.offsetLeft + element.offsetWidth, element.offsetTop + element.offsetHeight) < -500;
  if (style.position !== "fixed" || element.offsetParent || !hasArea(element)) return false;
  const [box, view] = [element.getBoundingClientRect(), element.ownerDocument.defaultView];
  return box.right <= 0 || box.bottom <= 0 || box.left >= view.innerWidth || box.top >= view.innerHeight;
}

// What a person clicks in place of a hidden input.
function standIn(input) {
  return [...(input.labels ?? [])].find((label) => label.checkVisibility({ visibilityProperty: true }) && hasArea(label));
}

function fixedLayerOf(element) {
  for (let node = element; node; node = parentOf(node)) {
    if (node.nodeType === Node.ELEMENT_NODE && getComputedStyle(node).position === "fixed") return node;
  }
  return undefined;
}

// An element that has no part of its own to click, or is a whole region of the page, only listens for what is in it.
function isContainer(element, role, inner) {
  if (role === "dropzone") return inner.length === 1 && inner[0][1] === "button" && tidy(textOf(inner[0][0]), 200) === tidy(textOf(element), 200);
  if (role !== "clickable" && role !== "hoverable") return false;
  if (!inner.length) return element.getBoundingClientRect().height > 0.9 * innerHeight && textOf(element).length > 300;
  const own = inner.reduce((text, [control]) => text.replace(tidy(textOf(control), 2_000), ""), tidy(textOf(element), 2_000));
  return !/[\p{L}\p{N}]/u.test(own) || element.querySelector("form, table, main, nav, h1") || inner.length > 8;
}

function operable(controls) {
  const kept = controls.filter(([element, role], i) => {
    let end = i + 1;
    while (UNMARKED.has(role) && end < controls.length && within(controls[end][0], element)) end++;
    return !isContainer(element, role, controls.slice(i + 1, end));
  });
  // Behind a modal dialog's backdrop, nothing can be reached.
  const corners = [[2, 2], [innerWidth - 3, innerHeight - 3], [2, innerHeight - 3], [innerWidth - 3, 2]];
  const [backdrop, ...others] = corners.map(([x, y]) => fixedLayerOf(topmostAt(document, x, y)));
  if (!backdrop || others.some((other) => other !== backdrop)) return kept;
  const outermost = (element) => (element.ownerDocument === document ? element : outermost(element.ownerDocument.defaultView.frameElement));
  const inReach = kept.map(([element]) => !("cover" in pointOn(standIn(element) ?? element)));
  const layers = [backdrop, ...kept.filter((_, i) => inReach[i]).map(([element]) => fixedLayerOf(outermost(element)) ?? outermost(element).closest("dialog, [role=dialog]"))];
  return kept.filter(([element], i) => inReach[i] || layers.some((layer) => within(outermost(element), layer)));
}
