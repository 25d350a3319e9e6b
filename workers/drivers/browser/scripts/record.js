// Noting what a person does, as the actions that would do the same. Each goes out with the screen that it was done on.
// It runs in the page's own world, since only there does a stack show whether the app's own script sent an event.

const DRAG_PIXELS = 12;
const EDITING_KEYS = /^([acvxyz]|Backspace|Delete|Home|End|Arrow.*|Control|Meta|Shift|Alt)$/i;
const stringify = JSON.stringify;

// The last gesture, the field whose text is still changing, and the controls of the page as it last stood still.
let last = {};
let typing;
let still = [];
let passed = [];
let announced = false;
let pressed;
// Whether a key that was noted is still down. Enter in a field also clicks the form's button.
let commanding = false;

accessibility.kept = true;

function tell(message) {
  window.readproofRecord(stringify(message, (key, value) => (typeof value === "string" ? value.toWellFormed() : value)));
}

// A DevTools client's events are not trusted either, but no file of the app is in their stack.
function isUsers() {
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = 100;
  const stack = new Error().stack;
  Error.stackTraceLimit = limit;
  return !/(https?|blob|webpack):/.test(stack);
}

function controlAt(event, controls = numbered) {
  for (const node of event.composedPath()) {
    const element = [node, node.localName === "label" && node.control].find((one) => controls.includes(one));
    if (element) return element;
  }
  return undefined;
}

function look(event) {
  const { screen } = read({});
  const element = event && controlAt(event);
  const control = numbered.indexOf(element) + 1;
  return { screen, element, control, role: screen.controls[control - 1]?.role, controls: numbered };
}

function note(seen, action, { replaces = 0, ...more } = {}) {
  last = { ...seen, action };
  tell({ type: "Gesture", screen: seen.screen, action: { control: seen.control, ...action }, replaces, ...more });
  standStill();
}

async function standStill() {
  await settle(3_000);
  if (!pressed && !typing) [still, passed] = [look().controls, []];
}

function takesText(element, role) {
  const typed = element.matches("input, textarea") && !["button", "checkbox", "radio", "file"].includes(role);
  return typed || element.isContentEditable || role === "textbox";
}

function flush() {
  if (!typing) return;
  const { element, role } = typing;
  const text = element.matches("input, textarea") ? element.value : valueOf(element, "textbox").replace(/\n+/g, "\n");
  const again = last.element === element && ["type", "click", "double_click"].includes(last.action.do);
  if (text !== typing.text) note(typing, { do: "type", text }, { replaces: Number(again) });
  typing.text = text;
}

function endTyping() {
  flush();
  // What comes next, such as Bold, may be meant for all of an editor's text.
  const selected = typing?.element.isContentEditable && String(typing.element.ownerDocument.getSelection());
  if (selected && tidy(selected, Infinity) === tidy(typing.text, Infinity)) note({ ...typing, control: undefined }, { do: "press", key: "Control+a" });
  typing = undefined;
}

function onEdit(event) {
  if (commanding || !isUsers()) return;
  const field = event.composedPath()[0];
  if (field.localName === "select" || ["checkbox", "radio", "file"].includes(field.type)) return;
  if (!typing || !event.composedPath().includes(typing.element)) {
    endTyping();
    const seen = look(event);
    if (seen.element && takesText(seen.element, seen.role)) typing = seen;
  }
  // An editor changes its text after the event, and need not send another.
  queueMicrotask(() => event.type === "input" && flush());
  if (event.type !== "input") setTimeout(flush, 50);
}

// A control that was not there when the page last stood still has come out under the pointer.
function noteHover(seen) {
  if (!still.length || still.includes(seen.element)) return;
  const holds = (one) => one.isConnected && within(seen.element, roleOf(one) ? parentOf(one) : one);
  const opener = passed.findLast(holds) ?? passed.findLast((one) => one.isConnected && !roleOf(one));
  if (!opener || opener === last.element) return;
  const control = { ...describeControl(opener, roleOf(opener) ?? "hoverable", seen.screen.controls.length + 1) };
  const index = seen.controls.indexOf(opener) + 1;
  const screen = index ? seen.screen : { ...seen.screen, controls: [...seen.screen.controls, control] };
  note({ screen, element: opener, control: index || control.index }, { do: "hover" });
}

function noteClick(event, verb = "click") {
  endTyping();
  const seen = look(event);
  // A dropdown and a file field are noted once something has been chosen.
  if (!seen.element || (verb === "click" && (seen.element.localName === "select" || seen.role === "file"))) return undefined;
  noteHover(seen);
  note(seen, { do: verb });
  return seen;
}

function onRelease(event) {
  const from = pressed;
  // The click that follows belongs to this press.
  setTimeout(() => pressed === from && (pressed = undefined));
  if (!from?.element || last.element !== from.element || takesText(from.element, from.role)) return;
  if (event.type !== "drop" && Math.hypot(event.clientX - from.x, event.clientY - from.y) < DRAG_PIXELS) return;
  const under = event.target.ownerDocument.elementsFromPoint(event.clientX, event.clientY);
  const targets = under.map((hit) => from.controls.findLast((one) => within(hit, one)));
  const target = targets.find((one) => one && one !== from.element) ?? from.crossed;
  if (target) note(from, { do: "drag", to: from.controls.indexOf(target) + 1 }, { replaces: 1 });
}

function onKey(event) {
  commanding = false;
  const field = event.composedPath()[0];
  const chord = event.ctrlKey || event.metaKey;
  const isText = field.matches?.("textarea") || field.isContentEditable;
  const isLine = field.matches?.("input:not([type=checkbox], [type=radio], [type=submit], [type=button], [type=file])");
  const isNative = field.matches?.("a[href], button, summary, select, input") && !isLine;
  const suggests = field.matches?.("[role=combobox], [aria-autocomplete], [autocomplete=off]");
  const isCommand = chord
    ? !EDITING_KEYS.test(event.key) && !event.altKey && !/^[lrtwfn+=0-]$/i.test(event.key)
    : event.key === "Escape" || (!isText && !isNative && (event.key === "Enter" || (/^Arrow(Up|Down)$/.test(event.key) && (suggests || !isLine) && field.localName !== "body")));
  if (!isCommand || event.isComposing) return isText && (event.key.length === 1 || /Enter|Backspace|Delete/.test(event.key)) && onEdit(event);
  endTyping();
  const key = [chord && "Control", event.shiftKey && "Shift", event.key].filter(Boolean).join("+");
  note({ ...look(), control: undefined }, { do: "press", key });
  commanding = true;
  return undefined;
}

const choices = new WeakMap();

async function onChange(event) {
  const field = event.composedPath()[0];
  if (!isUsers() || (field.localName !== "select" && field.type !== "file")) return;
  endTyping();
  const seen = look(event);
  if (field.type === "file") {
    const files = [...field.files];
    // A hidden field is given its file through the control that was clicked to open it.
    const opener = !seen.element && last.action?.do === "click" ? last : undefined;
    files.forEach((file, i) => (seen.element || opener) && note(opener ?? seen, { do: "upload", file: file.name }, { replaces: Number(Boolean(opener) && !i) }));
    for (const file of files) {
      const reader = Object.assign(new FileReader(), { onload: () => tell({ type: "File", name: file.name, content: reader.result.split(",").at(-1) }) });
      reader.readAsDataURL(file);
    }
  } else if (seen.element) {
    const before = choices.get(field) ?? [...field.options].filter((option) => option.defaultSelected);
    choices.set(field, [...field.selectedOptions]);
    const again = !field.multiple && last.element === field;
    for (const [option, words] of optionsOf(field)) {
      if (field.multiple ? option.selected !== before.includes(option) : option.selected) note(seen, { do: "select", option: words }, { replaces: Number(again) });
    }
  }
}

const LISTENERS = {
  pointerdown(event) {
    if (!event.isTrusted || event.button === 1 || event.button > 2) return;
    pressed = {};
    pressed = { ...noteClick(event, event.button ? "right_click" : "click"), x: event.clientX, y: event.clientY };
  },
  // With no press before it, it comes from the keyboard or from a DevTools client.
  click(event) {
    if (pressed || commanding || !isUsers() || event.detail) return;
    const own = (pressed = {});
    noteClick(event);
    setTimeout(() => pressed === own && (pressed = undefined));
  },
  dblclick(event) {
    if (last.action?.do === "click" && event.composedPath().includes(last.element) && !takesText(last.element, last.role)) note(last, { do: "double_click" }, { replaces: 2 });
  },
  pointerover(event) {
    const element = controlAt(event, pressed?.controls ?? still);
    if (pressed?.controls && element !== pressed.element) pressed.crossed = element ?? pressed.crossed;
    else if (element) passed.push(element);
  },
  pointerup: onRelease,
  drop: onRelease,
  dragend: () => (pressed = undefined),
  keydown: onKey,
  keyup: () => (commanding = false),
  beforeinput: onEdit,
  input: onEdit,
  paste: onEdit,
  // Before the app acts on it, and perhaps leaves the page.
  change: onChange,
  blur: () => listen(window),
};

// A frame of the same origin is part of this screen. One that rewrites its document loses its listeners, hence again.
function listen(view) {
  try {
    for (const [type, listener] of Object.entries(LISTENERS)) view.addEventListener(type, listener, true);
    for (let i = 0; i < view.length; i++) listen(view[i]);
  } catch {
    // A frame of another origin has a recorder of its own.
  }
}

function noteDialog(kind) {
  window[kind] = new Proxy(window[kind], {
    apply(original, self, values) {
      const answer = original.apply(window, values);
      const text = kind === "prompt" ? answer : null;
      tell({ type: "Answer", kind, message: String(values[0] ?? ""), accepted: kind === "alert" || (answer !== false && answer !== null), text });
      last = {};
      return answer;
    },
  });
}

// Only a move that the page did not start is the person's own: going back, reloading, or typing an address.
function noteMoves() {
  for (const name of ["back", "forward", "go"]) {
    History.prototype[name] = new Proxy(History.prototype[name], { apply: (original, self, values) => ((announced = true), original.apply(self, values)) });
  }
  navigation.addEventListener("navigate", (event) => {
    const own = event.navigationType === "traverse" && event.userInitiated;
    if (own && event.destination.sameDocument) note({ ...look(), control: undefined }, { do: "back" });
    announced = !own && !event.destination.sameDocument && event.downloadRequest === null;
  });
  addEventListener("beforeunload", () => {
    endTyping();
    if (announced) return;
    const { screen, controls } = look();
    tell({ type: "Left", screen, links: Object.fromEntries(controls.flatMap((one, i) => (one.localName === "a" ? [[one.href, i + 1]] : [])).reverse()) });
  });
  tell({ type: "Arrived", how: performance.getEntriesByType("navigation")[0]?.type ?? "navigate" });
}

["alert", "confirm", "prompt"].forEach(noteDialog);
if (window === top) noteMoves();
if (window.frameElement) {
  parent[Symbol.for("readproof.listen")]?.(window);
  window[Symbol.for("readproof.listen")] = parent[Symbol.for("readproof.listen")];
} else {
  window[Symbol.for("readproof.listen")] = listen;
  listen(window);
  addEventListener("load", () => (listen(window), standStill()));
}
