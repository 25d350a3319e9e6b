// The document as a person sees it: its tree through frames, slots and shadow roots, and the words in an element.

const UNREAD = new Set(["script", "style", "template", "noscript", "select", "textarea", "head"]);

// For one reading of the page.
let texts = new Map();

function tidy(text, limit) {
  // Icon fonts draw their icons for characters of the private use area.
  const line = (text ?? "").replace(/[\s\ue000-\uf8ff]+/g, " ").trim();
  return line.length > limit ? line.slice(0, limit + 1).replace(/ \S*$/, "") + " …" : line;
}

// A form's fields shadow its properties by name, as one called "children" does, so it is asked nothing directly.
function isForm(node) {
  return Reflect.get(Node.prototype, "nodeName", node) === "FORM";
}

function parentOf(node) {
  return isForm(node) ? Reflect.get(Node.prototype, "parentNode", node) : (node.assignedSlot ?? node.parentNode ?? node.host ?? node.defaultView?.frameElement);
}

function childrenOf(element) {
  if (isForm(element)) return Reflect.get(Node.prototype, "childNodes", element);
  if (element.matches("iframe, frame")) return element.contentDocument?.childNodes ?? [];
  if (element.localName === "slot" && element.assignedNodes().length) return element.assignedNodes();
  if (element.matches("details:not([open])")) return element.querySelectorAll(":scope > summary");
  return (element.shadowRoot ?? element).childNodes;
}

function within(node, ancestor) {
  while (node && node !== ancestor) node = parentOf(node);
  return Boolean(node);
}

function hasArea(element) {
  const box = Element.prototype.getBoundingClientRect.call(element);
  return box.width > 1 && box.height > 1;
}

// The usual way to keep something for screen readers, or for a form, while a widget stands in its place.
function isClipped(style) {
  return /^rect\(([01]px,? ?){4}\)$/.test(style.clip) || /^inset\((50|100)%\)$/.test(style.clipPath);
}

function isInSight(element) {
  return element.checkVisibility({ visibilityProperty: true }) && hasArea(element) && !isClipped(getComputedStyle(element));
}

// Inline elements with nothing between them, such as a menu's links, are kept apart by their margins alone.
function gapBefore(element, style) {
  const before = element.previousSibling;
  if (before?.nodeType !== Node.ELEMENT_NODE) return "";
  const theirs = getComputedStyle(before);
  const room = [style.marginLeft, style.paddingLeft, theirs.marginRight, theirs.paddingRight];
  return (element.localName === "a" && before.localName === "a") || room.some((size) => parseFloat(size) > 1) ? " " : "";
}

// Without the words of a dropdown or a field inside it.
function textOf(element) {
  if (!texts.has(element)) {
    const style = getComputedStyle(element);
    let text = "";
    for (const node of style.display === "none" || UNREAD.has(element.localName) ? [] : childrenOf(element)) {
      if (text.length > 2_000) break;
      if (isForm(node) || node.nodeType === Node.ELEMENT_NODE) text += textOf(node);
      else if (node.nodeType === Node.TEXT_NODE && style.visibility === "visible") text += node.data.replace(/\s+/g, " ");
    }
    const inline = /^(inline|contents|none)$/.test(style.display) && element.localName !== "br";
    texts.set(element, inline ? gapBefore(element, style) + text : ` ${text} `);
  }
  return texts.get(element);
}
