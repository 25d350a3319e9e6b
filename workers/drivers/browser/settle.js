// Knowing when a page has finished reacting: loaded, with no request, short timer or transition open.

const KEY = Symbol.for("readproof");
const SETTLE_MS = 10_000;
const SHORT_MS = 1_000;
// A page that polls or animates for ever would never settle, so chains of timers are followed only this far.
const CHAIN = 3;

const later = window.setTimeout.bind(window);
const forget = window.clearTimeout.bind(window);
// Taken before the page runs, since it may use the name for something of its own.
const visits = window.navigation;
const holds = new Set();
let wake = () => {};
let depth = 0;
let openedTab = false;
let leaving = false;

function outermost() {
  try {
    return top === window ? undefined : top[KEY];
  } catch {
    return undefined;
  }
}

// Returns the function that ends the wait. A frame's waits count towards the page that shows it.
function hold() {
  if (outermost()) return outermost().hold();
  const token = {};
  holds.add(token);
  return () => {
    holds.delete(token);
    wake();
  };
}

function noteNewTab() {
  if (outermost()) outermost().noteNewTab();
  else openedTab = true;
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
wrap(window, "open", (original, self, values) => {
  if (opensTab(values[1] || "_blank")) noteNewTab();
  return original.apply(window, values);
});

function opensTab(target) {
  if (!target || ["_self", "_top", "_parent"].includes(target)) return false;
  return target === "_blank" || !document.querySelector(`:is(iframe, frame)[name="${CSS.escape(target)}"]`);
}

addEventListener("click", (event) => {
  const link = event.composedPath().find((node) => node.localName === "a" && node.href);
  if (!event.defaultPrevented && opensTab(link?.target)) noteNewTab();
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
  if (event.destination.sameDocument || event.downloadRequest !== null) return;
  const release = hold();
  event.signal.addEventListener("abort", release);
  visits.addEventListener("navigatesuccess", release, { once: true });
  if (outermost()) return addEventListener("pagehide", release, { once: true });
  // A page is not told when its navigation ends in a download or an empty answer. The browser knows, and
  // holds back calls until a navigation is over, so the driver is asked to call again.
  later(() => {
    leaving = true;
    release();
  }, SHORT_MS);
});

function nextTask() {
  return new Promise((resolve) => {
    const channel = new MessageChannel();
    channel.port1.onmessage = resolve;
    channel.port2.postMessage(0);
  });
}

const EVERYTHING = { subtree: true, childList: true, attributes: true, characterData: true };

// Resolves to false if the page was still busy at the deadline.
async function settle() {
  let expired = false;
  let changed = true;
  const deadline = later(() => {
    expired = true;
    wake();
  }, SETTLE_MS);
  const observer = new MutationObserver(() => (changed = true));
  observer.observe(document, EVERYTHING);
  const followed = new Set();
  while (!expired && (changed || holds.size)) {
    if (holds.size) await new Promise((resolve) => (wake = resolve));
    changed = false;
    await nextTask();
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
  return !expired;
}

// What is open from before an action, such as a long poll, is not that action's effect.
function startAfresh() {
  holds.clear();
  depth = 0;
}
