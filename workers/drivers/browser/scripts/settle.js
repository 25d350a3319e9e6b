// Knowing when a page has finished reacting: loaded, with no request, short timer or transition open.
// This and listeners.js run in the page's own world, since they watch its calls. The others run in an isolated one.

const KEY = Symbol.for("readproof");
const SHORT_MS = 1_000;
const REPLY_MS = 3_000;
// A page that polls or animates for ever would never settle, so chains of timers are followed only this far.
const CHAIN = 3;
const MOST_TURNS = 100;

const later = window.setTimeout.bind(window);
const forget = window.clearTimeout.bind(window);
// Taken before the page runs, since it may use the name for something of its own.
const visits = window.navigation;
const Channel = window.MessageChannel;
const holds = new Set();
let wake = () => {};
let depth = 0;
let turns = 0;
let openedTab = false;
let leaving = false;
let downloading = false;
let choosing = false;
let unanswered = false;

// Undefined at the top, and in a frame of another origin than its parent's.
function outer() {
  try {
    return parent === window ? undefined : parent[KEY];
  } catch {
    return undefined;
  }
}

// Returns the function that ends the wait, and says if it was still on. A frame's waits count towards its page.
function hold() {
  if (outer()) return outer().hold();
  const token = {};
  holds.add(token);
  return () => {
    wake();
    return holds.delete(token);
  };
}

function noteNewTab() {
  if (outer()) outer().noteNewTab();
  else openedTab = true;
}

// Waits briefly for one of these events, which may never come. The screen says if that was in vain.
function awaitEvent(target, types, then) {
  const release = hold();
  const timer = later(() => (unanswered = release() || unanswered), REPLY_MS);
  const end = () => {
    for (const type of types) target.removeEventListener(type, end);
    forget(timer);
    then?.();
    // After the page's own listeners, which may start more.
    later(release);
  };
  for (const type of types) target.addEventListener(type, end);
}

// No message says whether it will be answered.
function trackMessages(prototype, send) {
  wrap(prototype, send, (original, self, values) => {
    const result = original.apply(self, values);
    const own = depth + 1;
    if (own <= CHAIN) awaitEvent(self, ["message", "error", "close"], () => (depth = Math.max(depth, own)));
    return result;
  });
}

// React and others put their work off by sending a message to themselves.
function trackChannels() {
  const otherEnds = new WeakMap();
  window.MessageChannel = new Proxy(Channel, {
    construct(...values) {
      const channel = Reflect.construct(...values);
      otherEnds.set(channel.port1, channel.port2).set(channel.port2, channel.port1);
      return channel;
    },
  });
  wrap(MessagePort.prototype, "postMessage", (original, self, values) => {
    const result = original.apply(self, values);
    if (otherEnds.get(self)?.onmessage && ++turns <= MOST_TURNS) awaitEvent(otherEnds.get(self), ["message"]);
    return result;
  });
}

// A single-page app fetches each part of its code when that is first needed.
function trackAddedCode() {
  const code = "script[src]:is(:not([type]), [type=module], [type$=javascript]):not([nomodule]), link[rel=stylesheet][href]:not([disabled])";
  const observer = new MutationObserver((changes) => {
    // One that was only moved does not load again.
    const moved = new Set(changes.flatMap((change) => [...change.removedNodes]));
    for (const node of changes.flatMap((change) => [...change.addedNodes])) {
      if (/^(SCRIPT|LINK)$/.test(node.nodeName) && node.isConnected && !moved.has(node) && node.matches(code)) awaitEvent(node, ["load", "error"]);
    }
  });
  for (const parent of [document.head, document.body]) if (parent) observer.observe(parent, { childList: true });
}

function wrap(owner, name, around) {
  owner[name] = new Proxy(owner[name], { apply: around });
}

function trackTimer(start, cancel) {
  const waiting = new Map();
  wrap(window, start, (original, self, [callback, ...rest]) => {
    if (typeof callback !== "function") return original.call(window, callback, ...rest);
    const own = depth + 1;
    const release = own <= CHAIN && !(rest[0] > SHORT_MS) ? hold() : undefined;
    const fire = function (...values) {
      waiting.delete(id);
      depth = own;
      try {
        return callback.apply(this, values);
      } finally {
        depth = Math.max(depth, own);
        release?.();
      }
    };
    const id = original.call(window, fire, ...rest);
    if (release) waiting.set(id, release);
    return id;
  });
  wrap(window, cancel, (original, self, [id]) => {
    waiting.get(id)?.();
    waiting.delete(id);
    return original.call(window, id);
  });
}

function trackPromise(original, self, values) {
  return original.apply(self, values).finally(hold());
}

trackTimer("setTimeout", "clearTimeout");
trackTimer("requestAnimationFrame", "cancelAnimationFrame");
wrap(window, "fetch", trackPromise);
for (const name of ["json", "text", "blob", "arrayBuffer"]) wrap(Response.prototype, name, trackPromise);
wrap(XMLHttpRequest.prototype, "send", (original, self, values) => {
  self.addEventListener("loadend", hold(), { once: true });
  return original.apply(self, values);
});
window.WebSocket = new Proxy(WebSocket, {
  construct(...values) {
    const socket = Reflect.construct(...values);
    if (depth < CHAIN) awaitEvent(socket, ["open", "error", "close"]);
    return socket;
  },
});
trackMessages(WebSocket.prototype, "send");
trackMessages(Worker.prototype, "postMessage");
trackChannels();
// Until then, the page's own load waits for them.
addEventListener("load", trackAddedCode, { once: true });
wrap(window, "open", (original, self, values) => {
  if (opensTab(values[1] || "_blank")) noteNewTab();
  return original.apply(window, values);
});

// An older chain of timers can fire between the start of an action and its event. The action's own chain starts here.
for (const type of ["pointerdown", "pointerup", "click", "keydown", "keyup", "beforeinput", "input", "change"]) {
  // Playwright hands a file over with events that it makes itself.
  addEventListener(type, (event) => (event.isTrusted || event.composedPath()[0].type === "file") && (depth = 0), true);
}

function opensTab(target) {
  if (!target || ["_self", "_top", "_parent"].includes(target)) return false;
  return target === "_blank" || !document.querySelector(`:is(iframe, frame)[name="${CSS.escape(target)}"]`);
}

addEventListener("click", (event) => {
  const link = event.composedPath().find((node) => node.localName === "a" && node.href);
  choosing ||= event.composedPath()[0].type === "file";
  if (event.defaultPrevented || !link) return;
  if (link.hasAttribute("download")) downloading = true;
  else if (opensTab(link.target)) noteNewTab();
});
addEventListener("submit", (event) => {
  if (!event.defaultPrevented && opensTab(event.target.getAttribute("target"))) noteNewTab();
});

if (document.readyState !== "complete" && location.href !== "about:blank") {
  const release = hold();
  addEventListener("load", release, { once: true });
  addEventListener("pagehide", release, { once: true });
}

visits?.addEventListener("navigate", (event) => {
  downloading ||= event.downloadRequest !== null;
  if (event.destination.sameDocument || event.downloadRequest !== null) return;
  const release = hold();
  event.signal.addEventListener("abort", release);
  visits.addEventListener("navigatesuccess", release, { once: true });
  if (outer()) return addEventListener("pagehide", release, { once: true });
  // A page is not told when its navigation ends in a download or an empty answer. The browser knows, and
  // holds back calls until a navigation is over, so the driver is asked to call again.
  later(() => {
    leaving = true;
    release();
  }, SHORT_MS);
});

function nextTask() {
  return new Promise((resolve) => {
    const channel = new Channel();
    channel.port1.onmessage = resolve;
    channel.port2.postMessage(0);
  });
}

// The documents of frames that are being waited for, or were in vain. A script may never close one that it has opened.
const awaited = new WeakSet();

// An editor writes its own frame's document, which then loads styles and scripts with no navigation to show for it.
function awaitFrames() {
  for (const frame of Document.prototype.querySelectorAll.call(document, "iframe")) {
    const inner = frame.contentDocument;
    if (inner && inner.readyState !== "complete" && !awaited.has(inner)) {
      awaited.add(inner);
      awaitEvent(frame, ["load"], () => awaited.delete(inner));
    }
  }
}

const EVERYTHING = { subtree: true, childList: true, attributes: true, characterData: true };

// Resolves to what the page has done since it was last asked, and to whether it was still busy at the deadline.
async function settle(milliseconds) {
  let expired = false;
  let changed = true;
  // A page that was given up on before it had anything to show is waited for again.
  if (!document.body && document.readyState === "loading") addEventListener("load", hold(), { once: true });
  const deadline = later(() => {
    expired = true;
    wake();
  }, milliseconds);
  const observer = new MutationObserver(() => (changed = true));
  observer.observe(document, EVERYTHING);
  const followed = new Set();
  while (!expired && (changed || holds.size)) {
    if (holds.size) await new Promise((resolve) => (wake = resolve));
    changed = false;
    await nextTask();
    awaitFrames();
    for (const animation of document.getAnimations()) {
      const brief = animation.effect?.getComputedTiming().endTime <= SHORT_MS;
      if (brief && animation.playState === "running" && followed.size < 20 && !followed.has(animation)) {
        followed.add(animation);
        const release = hold();
        animation.finished.then(release, release);
      }
    }
  }
  observer.disconnect();
  forget(deadline);
  const loading = expired || unanswered || document.readyState === "loading";
  const news = { loading, opened_tab: openedTab, leaving, downloading, choosing };
  news.before_load = document.readyState !== "complete";
  news.has_modules = Boolean(document.querySelector("script[type=module]"));
  openedTab = leaving = downloading = choosing = unanswered = false;
  startAfresh();
  return news;
}

// What is open from before an action, such as a long poll, is not that action's effect.
function startAfresh() {
  holds.clear();
  depth = turns = 0;
}

Object.defineProperty(window, KEY, { value: { hold, noteNewTab } });

// The two worlds share only events. This target keeps its listeners when a page rewrites its document.
const mailbox = window.performance;
const [stringify, PageEvent] = [JSON.stringify, CustomEvent];

// Cancelling the event is the answer "yes".
function answer(question, reply) {
  mailbox.addEventListener(`readproof-${question}`, (event) => reply(event.detail) && event.preventDefault());
}

answer("afresh", startAfresh);
answer("settle", async (milliseconds) => {
  mailbox.dispatchEvent(new PageEvent("readproof-settled", { detail: stringify(await settle(milliseconds)) }));
});
