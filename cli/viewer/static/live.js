// While the page says that it is live, fetch it again and swap in what changed, keeping the reader's place.
const FOCUSABLE = "a, button, input, select, summary, [tabindex]";
let shown = document.querySelector("main").outerHTML;

async function refresh() {
  const main = document.querySelector("main");
  const busy = () => document.hidden || main.querySelector("form:focus-within") || String(getSelection());
  if (busy()) return;
  const html = await (await fetch(location.href)).text();
  const next = new DOMParser().parseFromString(html, "text/html").querySelector("main");
  if (!next || next.outerHTML === shown || busy()) return;
  shown = next.outerHTML;
  const focused = document.activeElement;
  const place = [...main.querySelectorAll(FOCUSABLE)].indexOf(focused);
  const opened = [...main.querySelectorAll("details[open][id]")].map((details) => details.id);
  main.replaceWith(next);
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  const controls = [...next.querySelectorAll(FOCUSABLE)];
  const same = focused.href && controls.find((control) => control.href === focused.href);
  if (place >= 0) (same || controls[place])?.focus({ preventScroll: true });
}

(async () => {
  while (document.querySelector("main").hasAttribute("data-live")) {
    await new Promise((resolve) => setTimeout(resolve, 2000));
    // The viewer may be restarting.
    await refresh().catch(() => {});
  }
})();
