// What a control is called.

const MAX_NAME = 200;
const CAPTIONS = "label, legend, th, dt, h1, h2, h3, h4, h5, h6";
const FIELDS = "input:not([type=hidden], [type=submit], [type=button]), select, textarea, [contenteditable]:not([contenteditable=false])";

// Unless the driver has had the browser keep its accessibility tree, each question would build that tree anew.
const accessibility = { kept: false, wanted: false };

function fromBrowser(element, property) {
  accessibility.wanted = true;
  return accessibility.kept ? (element[property] ?? "") : "";
}

function isField(element, role) {
  return (element.matches("input, select, textarea") && role !== "button") || ["textbox", "combobox", "searchbox", "slider", "spinbutton"].includes(role);
}

// The words that a person reads as a field's label, though nothing in the page ties them to it.
function labelNear(field, role) {
  const sides = ["checkbox", "radio"].includes(role) ? ["nextSibling", "previousSibling"] : ["previousSibling"];
  const isOther = (other) => other !== field && !field.contains(other) && isInSight(other);
  const holdsField = (node) => [node, ...node.querySelectorAll(FIELDS)].some((one) => one.matches(FIELDS) && isOther(one));
  for (let node = field, level = 0; level < 12 && node.localName !== "body"; level++) {
    for (const side of level ? ["previousSibling"] : sides) {
      for (let near = node[side]; near && !isForm(near); near = near[side]) {
        const isElement = near.nodeType === Node.ELEMENT_NODE;
        if (isElement && holdsField(near)) break;
        const caption = isElement && (near.matches(CAPTIONS) ? near : near.querySelector(CAPTIONS));
        if (caption?.control && isOther(caption.control)) break;
        // Further out, beside a toolbar and against a placeholder, only what is marked as a caption counts.
        const plain = level < 2 && !field.placeholder && !(isElement && (near.matches("a, button") || near.querySelector("a, button")));
        const words = caption ? textOf(caption) : !plain ? "" : isElement ? textOf(near) : near.nodeType === Node.TEXT_NODE && near.data;
        const text = tidy(words || "", MAX_NAME);
        if (/\p{L}/u.test(text) && text.length <= 80) return text;
      }
    }
    node = parentOf(node);
    if (node?.nodeType === Node.DOCUMENT_FRAGMENT_NODE) node = node.host;
    if (!node || isForm(node) || node.nodeType !== Node.ELEMENT_NODE || holdsField(node)) break;
  }
  return "";
}

// A rich editor or dropdown is put right after the plain field that it hides, and that field keeps the label.
function labelOfReplaced(widget) {
  for (let node = widget, level = 0; node && !isForm(node) && level < 7; node = node.parentElement, level++) {
    const plain = node.previousElementSibling;
    if (plain && !isForm(plain) && plain.matches("select, textarea, input[type=text]") && !isInSight(plain) && !hiddenInputs.has(plain)) {
      return [...plain.labels].map(textOf).join(" ");
    }
  }
  return "";
}

// The field that searches an open dropdown may be anywhere in the page. The two point at one list.
function nameOfSearched(field) {
  const list = field.getAttribute("aria-controls");
  const dropdown = list && numbered.find((other) => other !== field && other.matches("[role=combobox]:not(input)") && ["aria-owns", "aria-controls"].some((name) => other.getAttribute(name) === list));
  return dropdown && field.localName === "input" ? namesOf(dropdown, "combobox").name : "";
}

function firstOf(...sources) {
  for (const source of sources) {
    const name = tidy(source(), MAX_NAME);
    if (name) return name;
  }
  return "";
}

// The name, and the other one that a script may use: a field's placeholder or `name`, or a control's visible words.
function namesOf(element, role) {
  const attribute = (name) => () => element.getAttribute(name);
  const field = isField(element, role);
  const words = () => (field ? "" : textOf(element));
  // An editor may be the whole body of a frame.
  const frame = element.matches("html, body") && element.ownerDocument.defaultView.frameElement;
  // A dropdown often gives its present choice as its label.
  const labels = () => element.getAttribute("aria-labelledby")?.split(/\s+/).map((id) => element.getRootNode().getElementById(id));
  const labelled = () => labels()?.map((label) => (field && element.contains(label) ? "" : label?.textContent)).join(" ");
  const rich = () => element.hasAttribute("aria-labelledby") || element.shadowRoot || element.querySelector("img, svg, slot, [aria-label], [aria-hidden]");
  const declared = firstOf(
    () => (field || !rich() || element.hasAttribute("aria-label") ? "" : fromBrowser(element, "computedName")),
    labelled,
    attribute("aria-label"),
    () => [...(element.labels ?? [])].map(textOf).join(" "),
    () => (element.localName === "input" && role === "button" ? element.value || element.alt || element.type : ""),
    words,
    () => (field ? "" : fromBrowser(element, "computedName")),
    () => (field ? "" : (element.querySelector("img[alt]")?.alt ?? element.getAttribute("alt"))),
  );
  const hint = firstOf(attribute("title"), attribute("placeholder"), attribute("aria-placeholder"), () => frame?.title, attribute("name"));
  const replaced = field && !(declared && element.matches("input, select, textarea")) && tidy(labelOfReplaced(frame || element), MAX_NAME);
  // A small control with no words is an icon, and the words before it are not its name.
  const isRegion = UNMARKED.has(role) && !element.hasAttribute("aria-label") && (role === "dropzone" || (!declared && element.clientWidth > 100));
  const caption = isRegion && (!declared || [...element.children].some((child) => numbered.includes(child))) && labelNear(element, role);
  const name = replaced || caption || declared || (field && (nameOfSearched(element) || labelNear(frame || element, role) || hiddenInputs.get(element)?.ariaLabel)) || hint;
  const alias = replaced ? declared || hint : field ? (declared ? "" : hint) : caption ? "" : tidy(words(), MAX_NAME);
  return { name, alias: alias === name ? "" : alias };
}
