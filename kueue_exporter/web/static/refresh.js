// Brings the page up to date in place, so that the scroll position, the focus and open parts stay.
const EVERY_MS = 5000;
// A tab in the background still shows its title.
const HIDDEN_EVERY_MS = 60000;
const GIVE_UP_MS = 10000;
const content = document.getElementById("content");
let timer;

const isSelecting = () => !getSelection().isCollapsed && getSelection().containsNode(content, true);
const keyOf = (node) => `${node.nodeName} ${node.id || node.dataset?.key || ""}`;

function update(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  // A form holds what its reader has typed.
  if (node.tagName === "FORM" || node.isEqualNode(fresh)) return;
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (fresh.hasAttribute(name)) node.setAttribute(name, fresh.getAttribute(name));
    else node.removeAttribute(name);
  }
  const spare = new Map();
  for (const child of node.childNodes) spare.set(keyOf(child), [...(spare.get(keyOf(child)) ?? []), child]);
  const wanted = [...fresh.childNodes].map((child) => {
    const kept = spare.get(keyOf(child))?.shift();
    if (kept) update(kept, child);
    return kept ?? child;
  });
  for (const child of [...spare.values()].flat()) child.remove();
  wanted.forEach((child, index) => {
    if (node.childNodes[index] !== child) node.insertBefore(child, node.childNodes[index] ?? null);
  });
}

function show(fresh) {
  const focused = document.activeElement;
  const tops = [...content.querySelectorAll("[data-key], h2, .tiles")].map((part) => [part, part.getBoundingClientRect().top]);
  update(content, fresh.getElementById("content"));
  document.title = fresh.title;
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
  // The first part in sight that is still there stays where it was. At the very top, news comes into sight.
  const [anchor, top] = tops.find(([part, top]) => top >= 0 && part.isConnected) ?? [];
  if (anchor && scrollY > 0) scrollBy(0, anchor.getBoundingClientRect().top - top);
}

// The next page that is shown takes the mark away.
function markIfStale() {
  const headline = content.querySelector("h1");
  if (!document.querySelector("body.offline, #content.stale") || document.getElementById("stale-mark")) return;
  const instead = headline.dataset.whenStale;
  if (instead) document.title = headline.textContent = instead;
  headline.prepend(Object.assign(document.createElement("span"), { id: "stale-mark", textContent: "Stale: " }));
  document.title = `Stale: ${document.title}`;
}

async function refresh() {
  clearTimeout(timer);
  let answered = false;
  let retryAfter = 0;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(GIVE_UP_MS) });
    if (response.status === 401) return location.reload();
    retryAfter = Number(response.headers.get("Retry-After")) || 0;
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!fresh.getElementById("updated")) throw new Error("not the exporter's page");
    if (!isSelecting()) show(fresh);
    answered = true;
  } catch {
    // The notice below says so.
  }
  document.getElementById("offline").hidden = answered || retryAfter > 0;
  document.getElementById("busy").hidden = answered || !retryAfter;
  document.body.classList.toggle("offline", !answered);
  markIfStale();
  clearTimeout(timer);
  // Pages that were refused together do not all come back together.
  const pause = EVERY_MS + Math.min(retryAfter, 60) * 1000 * (1 + Math.random());
  timer = setTimeout(refresh, document.hidden ? HIDDEN_EVERY_MS + pause : pause);
}

document.addEventListener("selectionchange", () => (document.getElementById("paused").hidden = !isSelecting()));
document.addEventListener("visibilitychange", () => document.hidden || refresh());
markIfStale();
timer = setTimeout(refresh, EVERY_MS);
