// What kind of control an element is, what it holds, and where it stands.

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

// A code editor draws its own text, and takes keys through a field that is out of sight. This pairs the two, both ways.
let hiddenInputs = new Map();

function noteCodeEditors(page) {
  for (const input of page.querySelectorAll("textarea:not([readonly], [disabled])")) {
    const style = getComputedStyle(input);
    if (style.position !== "absolute" || !input.checkVisibility({ visibilityProperty: true })) continue;
    const box = input.parentElement.children.length === 1 ? input.parentElement : input;
    const editor = box.parentElement;
    const hidden = style.opacity === "0" || !hasArea(box);
    if (hidden && editor && !isForm(editor) && !editor.matches("html, body") && hasArea(editor) && ![...editor.querySelectorAll(MARKED)].some((other) => other !== input && other.type === "textarea")) {
      hiddenInputs.set(input, editor).set(editor, input);
    }
  }
}

// Its lines, without their numbers.
function drawnText(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeType === Node.TEXT_NODE ? node.data.replaceAll("\u200b", "").replaceAll("\u00a0", " ") : "";
  const style = getComputedStyle(node);
  if (UNREAD.has(node.localName) || style.display === "none" || style.visibility !== "visible" || /gutter|margin/i.test(node.getAttribute("class"))) return "";
  const text = [...node.childNodes].map(drawnText).join("");
  return style.display.startsWith("inline") || text.endsWith("\n") || !node.textContent ? text : `${text}\n`;
}

function roleOf(element) {
  if (hiddenInputs.has(element)) return element.localName === "textarea" ? undefined : "textbox";
  const tag = element.localName;
  if (tag === "input" && (element.type === "password" || /password/.test(element.autocomplete))) {
    passwords.add(element);
  }
  if (passwords.has(element)) return "password";
  const declared = element.getAttribute("role");
  // It only shows the choice of the dropdown around it.
  if (declared === "textbox" && !element.matches(FIELDS) && element.closest("[role=combobox]")) return undefined;
  if (ARIA_ROLES.has(declared)) return declared;
  // The browser knows which of several roles holds, and the one that a custom element has given itself.
  if (declared?.includes(" ") || (tag.includes("-") && element.tabIndex >= 0)) {
    const computed = fromBrowser(element, "computedRole");
    if (ARIA_ROLES.has(computed)) return computed;
  }
  if (tag === "input") return INPUT_ROLES[element.type] ?? "textbox";
  if (element.isContentEditable && tag !== "html" && (tag === "body" || !element.parentElement?.isContentEditable)) return "textbox";
  if (tag === "a" && element.hasAttribute("href") && !element.isContentEditable) return "link";
  if (tag === "button" || tag === "summary") return "button";
  if (tag === "select") return element.multiple ? "listbox" : "combobox";
  if (tag === "textarea") return "textbox";
  return undefined;
}

// Each option with the words that show it. Namesakes are numbered, unless their groups tell them apart.
function optionsOf(select) {
  const grouped = (option) => [option.closest("optgroup")?.label, option.label].filter(Boolean).join(" > ");
  const options = [...select.options].filter((option) => !option.hidden || option.selected);
  const namesakes = Map.groupBy(options, (option) => tidy(grouped(option), MAX_NAME));
  const shown = new Map();
  for (const [words, twins] of namesakes) {
    // A common choice is often repeated at the top.
    const differ = words && twins.some((twin) => twin.value !== twins[0].value);
    twins.forEach((option, i) => shown.set(option, differ ? `${words} (${i + 1})` : words));
  }
  return new Map(options.map((option) => [option, shown.get(option)]));
}

function valueOf(element, role) {
  if (role === "password") return element.value ? MASK : "";
  if (element.localName === "select") return [...optionsOf(element)].flatMap(([option, words]) => (option.selected ? [words] : [])).join(", ");
  if (element.type === "file") return [...element.files].map((file) => file.name).join(", ");
  if (["button", "checkbox", "radio", "switch"].includes(role)) return "";
  if (element.matches("input, textarea")) return element.value;
  if (role === "combobox") return tidy(textOf(element), MAX_NAME);
  if (hiddenInputs.has(element)) return drawnText(element).trim();
  if (role !== "textbox") return element.getAttribute("aria-valuenow") ?? (role === "slider" ? element.style.left : "");
  // One line for each paragraph, as it is typed.
  return (element.querySelector("p") ? element.innerText.replaceAll("\n\n", "\n") : element.innerText).trim();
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
    draggable: element.getAttribute("draggable") === "true",
    invalid: element.matches(":user-invalid") || aria("invalid") === "true",
  };
  return Object.keys(states).filter((name) => states[name]);
}

function contextOf(element, name) {
  const group = element.closest("tr, [role=row], li, [role=listitem], article, fieldset, [role=radiogroup]");
  if (!group) return "";
  let text = textOf(group);
  if (group.matches("fieldset, [role=radiogroup]")) {
    text = group.getAttribute("aria-label") ?? [...group.querySelectorAll("legend")].map(textOf)[0];
  } else if (group.matches("tr, [role=row]")) {
    text = [...group.children].map((cell) => tidy(textOf(cell), 200)).filter(Boolean).join(" | ");
  }
  text = tidy(text, 300);
  return text === name ? "" : text;
}

function describeControl(element, role, index) {
  const { name, alias } = namesOf(element, role);
  const options = element.localName === "select" ? [...optionsOf(element).values()] : [];
  if (options.length > 200) options.splice(200, Infinity, `… and ${options.length - 200} more`);
  const value = valueOf(element, role).slice(0, 2_000);
  return { index, role, name, alias, value, state: stateOf(element), options, context: contextOf(element, name) };
}

// Namesakes outside any table or list are told apart by the largest block that holds just one of them.
function describeControls(controls) {
  const described = controls.map(([element, role], i) => describeControl(element, role, i + 1));
  const namesakes = Object.groupBy(described, (control) => `${control.role} ${control.name}`);
  for (const group of Object.values(namesakes).filter((group) => group.length > 1)) {
    const elements = group.map((control) => controls[control.index - 1][0]);
    group.forEach((control, i) => {
      if (control.context || elements[i].matches("html, body")) return;
      const neighbours = [elements[i - 1], elements[i + 1]].filter(Boolean);
      const alone = (node) => node && !neighbours.some((other) => Node.prototype.contains.call(node, other));
      let block = elements[i];
      while (alone(block.parentElement)) block = block.parentElement;
      const text = tidy(textOf(block), 300);
      control.context = text === control.name ? "" : text;
    });
  }
  return described;
}
