// The visible text and the numbered controls of a page, with its frames and open shadow roots.

const MAX_TEXT = 20_000;
const MAX_CONTROLS = 300;
const [ROW_END, CELL_END] = ["\u001e", "\u001f"];
const UNREAD = new Set(["script", "style", "template", "noscript", "select", "textarea", "head"]);

// The element behind each number of the last screen.
let numbered = [];

function childrenOf(element) {
  if (element.contentDocument) return element.contentDocument.childNodes;
  if (element.localName === "iframe") return [];
  if (element.localName === "slot" && element.assignedNodes().length) return element.assignedNodes();
  if (element.matches("details:not([open])")) return element.querySelectorAll(":scope > summary");
  return (element.shadowRoot ?? element).childNodes;
}

function hasArea(element) {
  const box = element.getBoundingClientRect();
  return box.width > 1 && box.height > 1;
}

// Styled checkboxes and radios often hide the input and show only its label.
function visibleLabel(element) {
  return [...(element.labels ?? [])].find((label) => label.checkVisibility() && hasArea(label));
}

function showsItsContent(element, style) {
  if (style.display === "none" || style.contentVisibility === "hidden") return false;
  const clips = style.overflow !== "visible" && style.display !== "inline" && !element.matches("html, body");
  return !clips || (element.clientHeight > 0 && element.clientWidth > 0);
}

// Where a long text node, such as a log, first comes into view.
function firstInView(node) {
  const range = node.ownerDocument.createRange();
  let [low, high] = [0, node.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    range.setStart(node, 0);
    range.setEnd(node, middle);
    if (range.getBoundingClientRect().bottom < 0) low = middle;
    else high = middle;
  }
  return low;
}

// With `fromViewport`, what has been scrolled past is left out, so that scrolling pages through the rest.
function readPage(fromViewport) {
  const page = { text: "", controls: [], full: false, skipped: false };
  const passed = (element) => fromViewport && hasArea(element) && element.getBoundingClientRect().bottom < 0;
  const stack = [{ node: document, style: {}, inControl: false }];
  while (stack.length && !page.full) {
    const { node, style: inherited, inControl, faded, closing } = stack.pop();
    if (closing) {
      page.text += closing;
    } else if (node.nodeType === Node.TEXT_NODE) {
      if (faded || inherited.visibility !== "visible") continue;
      const start = fromViewport && node.length > 2_000 ? firstInView(node) : 0;
      const text = node.data.slice(start, start + 3 * MAX_TEXT);
      page.skipped ||= start > 0;
      page.text += inherited.whiteSpaceCollapse === "collapse" ? text.replace(/\s+/g, " ") : text;
    } else if (node.localName === "form") {
      // A form's fields shadow its properties by name, as one called "children" does, so it is asked nothing.
      const style = getComputedStyle(node);
      if (style.display === "none") continue;
      page.text += "\n";
      stack.push({ closing: "\n" });
      for (let child = Reflect.get(Node.prototype, "lastChild", node); child; child = Reflect.get(Node.prototype, "previousSibling", child)) {
        stack.push({ node: child, style, inControl, faded: faded || style.opacity === "0" });
      }
    } else if (node.nodeType === Node.DOCUMENT_NODE) {
      if (node.documentElement) stack.push({ node: node.documentElement, style: inherited, inControl });
    } else if (node.nodeType === Node.ELEMENT_NODE) {
      const style = getComputedStyle(node);
      const shown = style.display !== "none" && style.visibility === "visible";
      let role = roleOf(node);
      if (style.display === "none" && !role) continue;
      if (passed(node)) {
        page.skipped = true;
        continue;
      }
      const pointer = style.cursor === "pointer" && inherited.cursor !== "pointer";
      const forField = node.localName === "label" && node.control;
      if (!role && !inControl && !forField && (pointer || node.onclick) && node !== document.body) role = "clickable";
      const toggle = role === "checkbox" || role === "radio";
      const reachable = shown && (hasArea(node) || [...node.children].some(hasArea));
      if (role && (reachable || (toggle && visibleLabel(node)))) page.controls.push([node, role]);
      if (UNREAD.has(node.localName) || !showsItsContent(node, style)) continue;

      const inline = /^(inline|contents|ruby)/.test(style.display) && node.localName !== "br";
      const edge = style.display === "table-cell" ? CELL_END : !inline ? "\n" : style.display === "inline" ? "" : " ";
      if (style.display !== "table-cell") page.text += edge;
      if (node.localName === "img" && node.alt && shown) page.text += ` ${node.alt} `;
      if (edge) stack.push({ closing: style.display === "table-row" ? ROW_END : edge });
      const children = childrenOf(node);
      // Transparent text cannot be read. A transparent control stays, since many appear under the pointer.
      const inner = { style, inControl: inControl || Boolean(role || forField), faded: faded || style.opacity === "0" };
      for (let i = children.length - 1; i >= 0; i--) stack.push({ node: children[i], ...inner });
    }
    page.full = page.text.length > 2 * MAX_TEXT || page.controls.length > MAX_CONTROLS;
  }
  page.text = page.text
    .replace(/[^\S\n]+/g, " ")
    .replace(/ ?\n\s*/g, "\n")
    .replace(/[\s\u001f]*\u001e\s*/g, "\n")
    .replace(/\s*\u001f\s*/g, " | ")
    .trim();
  page.full ||= page.text.length > MAX_TEXT;
  return page;
}

async function observe() {
  const settled = await settle();
  let page = readPage(false);
  if (page.full) page = readPage(true);
  const controls = page.controls.slice(0, MAX_CONTROLS);
  numbered = controls.map(([element]) => element);
  const notes = [
    !settled && "The page is still loading; wait to see more.",
    page.skipped && "There is more above; scroll up to see it.",
    page.full && "There is more below; scroll down to see it.",
  ];
  const screen = {
    url: tidy(location.href.replace(location.origin, ""), 500),
    title: tidy(Reflect.get(Document.prototype, "title", document), 200),
    text: page.text.slice(0, MAX_TEXT),
    controls: describeControls(controls),
    note: notes.filter(Boolean).join(" "),
  };
  const seen = { screen, opened_tab: openedTab, leaving };
  openedTab = leaving = false;
  startAfresh();
  return seen;
}
