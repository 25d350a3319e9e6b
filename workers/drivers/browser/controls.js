// What a control is called, what it holds, and where it stands.

const MASK = "••••••••";
const INPUT_ROLES = {
  button: "button", submit: "button", reset: "button", image: "button",
  checkbox: "checkbox", radio: "radio", range: "slider", number: "spinbutton", search: "searchbox",
  date: "date", time: "time", "datetime-local": "datetime", month: "month", week: "week",
  color: "color", file: "file",
};
const ARIA_ROLES = new Set([
  "button", "link", "checkbox", "radio", "switch", "tab", "menuitem", "menuitemcheckbox", "menuitemradio",
  "option", "combobox", "textbox", "searchbox", "slider", "spinbutton", "treeitem",
]);
// A "show password" button changes the field's type, so a field stays a password once it has been one.
const passwords = new WeakSet();

function tidy(text, limit) {
  const line = (text ?? "").replace(/\s+/g, " ").trim();
  return line.length > limit ? line.slice(0, limit + 1).replace(/ \S*$/, "") + " …" : line;
}

function roleOf(element) {
  const tag = element.localName;
  if (tag === "input" && (element.type === "password" || /password/.test(element.autocomplete))) {
    passwords.add(element);
  }
  if (passwords.has(element)) return "password";
  const declared = element.getAttribute("role");
  if (ARIA_ROLES.has(declared)) return declared;
  if (tag === "input") return INPUT_ROLES[element.type] ?? "textbox";
  if (tag === "a" && element.hasAttribute("href")) return "link";
  if (tag === "button" || tag === "summary") return "button";
  if (tag === "select") return element.multiple ? "listbox" : "combobox";
  if (tag === "textarea") return "textbox";
  if (element.isContentEditable && !element.parentElement?.isContentEditable) return "textbox";
  return undefined;
}

// A label's own words, without those of a dropdown or field inside it.
function labelText(label) {
  return [...label.childNodes]
    .filter((node) => !node.matches?.("select, textarea, input"))
    .map((node) => node.innerText ?? node.textContent)
    .join(" ");
}

function nameOf(element, role) {
  const root = element.getRootNode();
  const isField = element.matches("input, select, textarea") || role === "textbox";
  const sources = [
    () => element.getAttribute("aria-labelledby")?.split(/\s+/).map((id) => root.getElementById(id)?.textContent).join(" "),
    () => element.getAttribute("aria-label"),
    () => [...(element.labels ?? [])].map(labelText).join(" "),
    () => (element.localName === "input" && role === "button" ? element.value || element.alt || element.type : ""),
    () => (isField ? "" : (element.innerText ?? element.textContent)),
    () => element.querySelector("img[alt]")?.alt ?? element.getAttribute("alt"),
    () => element.getAttribute("title"),
    () => element.getAttribute("placeholder"),
    () => element.getAttribute("name"),
  ];
  for (const source of sources) {
    const name = tidy(source(), 200);
    if (name) return name;
  }
  return "";
}

function valueOf(element, role) {
  if (role === "password") return element.value ? MASK : "";
  if (element.localName === "select") return [...element.selectedOptions].map((option) => option.label).join(", ");
  if (["button", "checkbox", "radio", "switch"].includes(role)) return "";
  if (element.matches("input, textarea")) return element.value;
  return role === "textbox" ? element.innerText : (element.getAttribute("aria-valuenow") ?? "");
}

function stateOf(element) {
  const aria = (name) => element.getAttribute(`aria-${name}`);
  const states = {
    checked: element.checked === true || aria("checked") === "true",
    selected: aria("selected") === "true",
    pressed: aria("pressed") === "true",
    expanded: aria("expanded") === "true" || element.matches("details[open] > summary"),
    collapsed: aria("expanded") === "false" || element.matches("details:not([open]) > summary"),
    disabled: element.matches(":disabled") || aria("disabled") === "true",
    readonly: element.readOnly === true || aria("readonly") === "true",
    required: element.required === true || aria("required") === "true",
    invalid: element.matches(":user-invalid") || aria("invalid") === "true",
  };
  return Object.keys(states).filter((name) => states[name]);
}

function contextOf(element, name) {
  const group = element.closest("tr, [role=row], li, [role=listitem], article, fieldset, [role=radiogroup]");
  if (!group) return "";
  let text = group.innerText;
  if (group.matches("fieldset, [role=radiogroup]")) {
    text = group.getAttribute("aria-label") ?? group.querySelector("legend")?.innerText;
  } else if (group.matches("tr, [role=row]")) {
    text = [...group.children].map((cell) => tidy(cell.innerText, 200)).filter(Boolean).join(" | ");
  }
  text = tidy(text, 300);
  return text === name ? "" : text;
}

function describeControl(element, role, index) {
  const name = nameOf(element, role);
  const options = element.localName === "select" ? [...element.options].map((option) => tidy(option.label, 200)) : [];
  if (options.length > 200) options.splice(200, Infinity, `… and ${options.length - 200} more`);
  const value = valueOf(element, role).slice(0, 2_000);
  return { index, role, name, value, state: stateOf(element), options, context: contextOf(element, name) };
}

// Namesakes outside any table or list are told apart by the largest block that holds just one of them.
function describeControls(controls) {
  const described = controls.map(([element, role], i) => describeControl(element, role, i + 1));
  const namesakes = Object.groupBy(described, (control) => `${control.role} ${control.name}`);
  for (const group of Object.values(namesakes).filter((group) => group.length > 1)) {
    const elements = group.map((control) => controls[control.index - 1][0]);
    group.forEach((control, i) => {
      if (control.context) return;
      const neighbours = [elements[i - 1], elements[i + 1]].filter(Boolean);
      const alone = (node) => node && !neighbours.some((other) => Node.prototype.contains.call(node, other));
      let block = elements[i];
      while (alone(block.parentElement)) block = block.parentElement;
      const text = tidy(block.innerText, 300);
      control.context = text === control.name ? "" : text;
    });
  }
  return described;
}
