// The visible text and the numbered controls of a page, with its frames and open shadow roots.

const MAX_TEXT = 20_000;
const MAX_CONTROLS = 300;
const [FRAME, ROW_END, CELL_END] = ["\u001d", "\u001e", "\u001f"];
const STILL_LOADING = "The page is still loading; wait to see more.";

// The element behind each number of the last screen, and the frames of other origins on it, which we cannot look into.
let numbered = [];
let foreignFrames = [];
// Whether that screen ended because it had no room for more controls.
let paged = false;

// Asks the scripts in the page's own world. False if the answer is no, or if they do not run there.
function ask(question, detail, view = window) {
  return !view.performance.dispatchEvent(new CustomEvent(`readproof-${question}`, { detail, cancelable: true }));
}

function settle(milliseconds) {
  return new Promise((resolve) => {
    performance.addEventListener("readproof-settled", (event) => resolve(JSON.parse(event.detail)), { once: true });
    if (!ask("settle", milliseconds)) resolve({ loading: document.readyState !== "complete" });
  });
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
  const page = { text: "", controls: [], frames: [], full: false, skipped: false };
  const passed = (element) => fromViewport && hasArea(element) && element.getBoundingClientRect().bottom < 0;
  const handled = new Map();
  hiddenInputs = new Map();
  const stack = [{ node: document, style: {} }];
  while (stack.length && !page.full) {
    const { node, style: inherited, inControl, inert, faded, closing } = stack.pop();
    if (closing) {
      page.text += closing;
    } else if (node.nodeType === Node.TEXT_NODE) {
      if (faded || inherited.visibility !== "visible") continue;
      const start = fromViewport && node.length > 2_000 ? firstInView(node) : 0;
      const text = node.data.slice(start, start + 3 * MAX_TEXT).replaceAll(FRAME, "");
      page.skipped ||= start > 0;
      page.text += inherited.whiteSpaceCollapse === "collapse" ? text.replace(/\s+/g, " ") : text;
    } else if (isForm(node)) {
      const style = getComputedStyle(node);
      if (style.display === "none") continue;
      page.text += "\n";
      stack.push({ closing: "\n" });
      const inner = { style, inControl, inert: inert || style.interactivity === "inert", faded: faded || style.opacity === "0" };
      for (const child of [...childrenOf(node)].reverse()) stack.push({ node: child, ...inner });
    } else if (node.nodeType === Node.DOCUMENT_NODE) {
      noteHandlers(node, handled);
      noteCodeEditors(node);
      if (node.documentElement) stack.push({ node: node.documentElement, style: inherited, inert });
    } else if (node.nodeType === Node.ELEMENT_NODE) {
      const style = getComputedStyle(node);
      const shown = style.display !== "none" && style.visibility === "visible";
      let role = roleOf(node);
      if (style.display === "none" && !role) continue;
      if (passed(node)) {
        page.skipped = true;
        continue;
      }
      const forField = node.localName === "label" && node.control;
      if (!role && !forField) role = unmarkedRole(node, style, inherited, handled, inControl);
      const away = isPutAway(node, style);
      const reachable = shown && !away && !(role && isClipped(style)) && (hasArea(node) || [...node.children].some(hasArea));
      const isInert = inert || node.inert;
      if (role && !isInert && (reachable || (STYLED_AWAY.has(role) && standIn(node)))) page.controls.push([node, role]);
      if (away) continue;
      if (reachable && node.matches("iframe, frame") && !node.contentDocument) {
        page.frames.push(node);
        page.text += `\n${FRAME}\n`;
      }
      if (UNREAD.has(node.localName) || !showsItsContent(node, style)) continue;

      const inline = /^(inline|contents|ruby)/.test(style.display) && node.localName !== "br";
      const edge = style.display === "table-cell" ? CELL_END : !inline ? "\n" : style.display === "inline" ? "" : " ";
      if (style.display !== "table-cell") page.text += edge || gapBefore(node, style);
      if (node.localName === "img" && node.alt && shown) page.text += ` ${node.alt} `;
      if (edge) stack.push({ closing: style.display === "table-row" ? ROW_END : edge });
      const children = childrenOf(node);
      // Transparent text cannot be read. A transparent control stays, since many appear under the pointer.
      const inner = { style, inControl: inControl || Boolean(forField || (role && !UNMARKED.has(role))), inert: isInert, faded: faded || style.opacity === "0" };
      for (let i = children.length - 1; i >= 0; i--) stack.push({ node: children[i], ...inner });
    }
    page.full = page.text.length > 2 * MAX_TEXT || page.controls.length > MAX_CONTROLS;
  }
  page.text = page.text
    .replace(/[^\S\n]+/g, " ")
    .replace(/ ?\n\s*/g, "\n")
    .replace(/[\s\u001f]*\u001e\s*/g, ROW_END)
    .replace(/\s*\u001f\s*/g, " | ")
    .replace(/\u001e ?/g, "\n")
    .trim();
  page.full ||= page.text.length > MAX_TEXT;
  return page;
}

function read(news) {
  texts = new Map();
  let page = readPage(false);
  if (page.full) page = readPage(true);
  const controls = operable(page.controls.slice(0, MAX_CONTROLS));
  numbered = controls.map(([element]) => element);
  foreignFrames = page.frames;
  const notes = [
    news.loading && STILL_LOADING,
    page.skipped && "There is more above; scroll up to see it.",
    page.full && "There is more below; scroll down to see it.",
  ];
  const screen = {
    url: tidy(location.href, 500),
    title: tidy(Reflect.get(Document.prototype, "title", document), 200),
    text: page.text.slice(0, MAX_TEXT),
    controls: describeControls(controls),
    note: notes.filter(Boolean).join(" "),
  };
  paged = page.controls.length >= MAX_CONTROLS;
  return { screen, news, frames: foreignFrames.length, wants_tree: accessibility.wanted && !accessibility.kept };
}
