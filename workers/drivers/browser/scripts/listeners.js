// Which elements the page's own scripts listen to. Nothing in the document shows that.

const EVENTS = {
  click: ["Click", "DoubleClick", "DblClick", "ContextMenu"],
  press: ["MouseDown", "MouseUp", "PointerDown", "PointerUp"],
  drop: ["Drop"],
  over: ["DragOver"],
  hover: ["MouseEnter", "MouseOver"],
  keys: ["KeyDown", "KeyPress", "KeyUp"],
};
const KINDS = new Map(Object.entries(EVENTS).flatMap(([kind, names]) => names.map((name) => [name.toLowerCase(), kind])));
const listened = new WeakMap();

wrap(EventTarget.prototype, "addEventListener", (original, self, values) => {
  const target = self ?? window;
  if (KINDS.has(values[0])) listened.set(target, (listened.get(target) ?? new Set()).add(KINDS.get(values[0])));
  return original.apply(target, values);
});
// A person can use what is in a closed shadow root, so it must be readable.
wrap(Element.prototype, "attachShadow", (original, self, [init]) => original.call(self, { ...init, mode: "open" }));

function kindsHeardBy(target) {
  const kinds = new Set(listened.get(target));
  for (const [type, kind] of KINDS) if (typeof target[`on${type}`] === "function") kinds.add(kind);
  return kinds;
}

// React listens to everything at its root, and keeps each element's handlers in a property of that element.
function kindsHandledBy(element) {
  const keys = Object.keys(element);
  if (keys.some((key) => /^_+react(Container|RootContainer|Listening)/.test(key))) return [];
  const props = element[keys.find((key) => key.startsWith("__reactProps$"))];
  const byReact = props ? Object.keys(EVENTS).filter((kind) => EVENTS[kind].some((name) => props[`on${name}`])) : [];
  return [...kindsHeardBy(element), ...byReact];
}

function announceHandlers(root) {
  for (const element of root.querySelectorAll("*:not(form, html, body, input, select, textarea, button, a[href])")) {
    const kinds = kindsHandledBy(element);
    if (kinds.length) element.dispatchEvent(new PageEvent("readproof-handles", { composed: true, detail: kinds.join() }));
    if (element.shadowRoot) announceHandlers(element.shadowRoot);
  }
}

answer("handlers", () => announceHandlers(document));
answer("keys", () => {
  let node = document.activeElement;
  while (node?.shadowRoot?.activeElement) node = node.shadowRoot.activeElement;
  while (node && node !== document && !kindsHeardBy(node).has("keys")) node = node.parentNode ?? node.host;
  return [node, window].some((target) => target && kindsHeardBy(target).has("keys"));
});
