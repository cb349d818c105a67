// A page with a data-live element keeps itself up to date. All else works without this script.
const PAUSE_MS = 2000;
const GIVE_UP_MS = 20000;
const STALE_MS = 10000;
const FINGER_PX = 44;
const main = document.querySelector("main");
const line = document.getElementById("read-at");

// Change only what differs. Nodes that stay keep their selection, scrolling, focus and folds.
function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  // A node is known by its id, or else by its place among the nodes of its kind.
  const keyOf = (node) => `${node.nodeName} ${node.id ?? ""}`;
  const spare = new Map();
  for (const node of old.childNodes) {
    if (!spare.has(keyOf(node))) spare.set(keyOf(node), []);
    spare.get(keyOf(node)).push(node);
  }
  const children = [...fresh.childNodes].map((node) => {
    const match = spare.get(keyOf(node))?.shift();
    return match ? patch(match, node) : node;
  });
  for (const nodes of spare.values()) nodes.forEach((node) => node.remove());
  arrange(old, children);
  return old;
}

// A node that is moved loses focus and selection, so the others are moved around it.
function arrange(parent, children) {
  let next = parent.firstChild;
  for (const node of children) {
    if (node === next || (next && isInUse(node) && follows(node, next))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function isInUse(node) {
  return node.contains(document.activeElement) || node.contains(getSelection().anchorNode);
}

function follows(node, other) {
  return other.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING;
}

// What is being read stays put when things come and go above it. Rows are no guide: they move.
function keepingPlace(change) {
  const topOf = (node) => node.getBoundingClientRect().top;
  const inSight = [...main.querySelectorAll("h2, p, pre")].filter((node) => {
    const { top, bottom, height } = node.getBoundingClientRect();
    return height && bottom > 0 && top < innerHeight;
  });
  const selected = inSight.find((node) => node.contains(getSelection().anchorNode));
  const guide = selected ?? inSight.find((node) => topOf(node) < innerHeight / 2);
  const top = scrollY > 0 && guide ? topOf(guide) : null;
  change();
  if (top !== null && guide.isConnected && topOf(guide) !== top) scrollBy(0, topOf(guide) - top);
}

function ago(milliseconds) {
  const seconds = Math.floor(milliseconds / 1000);
  if (seconds < 120) return `${seconds} s ago`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min ago`;
  return `${Math.floor(seconds / 3600)} h ago`;
}

function keepLive() {
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const age = make("span", { id: "age" });
  const trouble = make("span", { id: "trouble", role: "status" });
  const pause = make("input", { type: "checkbox" });
  const label = make("label");
  label.append(pause, " Pause");
  line.append(age, label, trouble);
  line.classList.add("live");
  // By this browser's clock alone, as the server's may disagree with it.
  let readAt = Date.now();

  function showAge() {
    const elapsed = Date.now() - readAt;
    age.textContent = line.querySelector("time") ? `, ${ago(elapsed)}` : "";
    line.classList.toggle("stale", elapsed > STALE_MS || trouble.textContent !== "");
  }

  // Gives the reason why there is no update, if there is none. The last good page then stays.
  async function update() {
    const askedAt = Date.now();
    let response, page;
    try {
      response = await fetch(location.href, { signal: AbortSignal.timeout(GIVE_UP_MS) });
      page = new DOMParser().parseFromString(await response.text(), "text/html");
    } catch {
      return "Out of date: nmph ui does not answer.";
    }
    if (!page.getElementById("read-at")) {
      return `Out of date: something other than nmph ui answered (HTTP ${response.status}).`;
    }
    if (!response.ok && !main.querySelector("#cause")) {
      return `Out of date. ${page.getElementById("cause").textContent}`;
    }
    if (pause.checked) return "";
    keepingPlace(() => patch(main, page.querySelector("main")));
    patch(line.firstElementChild, page.getElementById("read-at").firstElementChild);
    document.title = page.title;
    watch();
    readAt = askedAt;
    return "";
  }

  const ticking = setInterval(showAge, 1000);
  async function refresh() {
    if (!pause.checked && !document.hidden) {
      const reason = await update();
      if (reason !== trouble.textContent) trouble.textContent = reason;
    }
    showAge();
    if (main.querySelector("[data-live]")) return setTimeout(refresh, PAUSE_MS);
    clearInterval(ticking);
    line.replaceChildren(line.firstElementChild);
    line.classList.remove("live", "stale");
  }
  showAge();
  setTimeout(refresh, PAUSE_MS);
}

if (main.querySelector("[data-live]")) keepLive();

// A data-later element gives way to the one of that id on its link's page, once it is nearly in sight.
// They are fetched one at a time, so that they never take all of the server's threads.
let queue = Promise.resolve();
async function fill(waiting) {
  const link = waiting.querySelector(".later");
  if (!link) return;
  const page = new DOMParser().parseFromString(await (await fetch(link.href)).text(), "text/html");
  const part = page.getElementById(waiting.dataset.later);
  if (part) waiting.replaceWith(part);
}
const watcher = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    watcher.unobserve(target);
    queue = queue.then(() => fill(target)).catch(() => {}); // the link itself then remains
  }
}, { rootMargin: "200px" });
const watch = () => main.querySelectorAll("[data-later]").forEach((each) => watcher.observe(each));
watch();

// After Back, a browser would show the choices that led away from this page, not those behind it.
addEventListener("pageshow", () => main.querySelectorAll(".controls").forEach((form) => form.reset()));

// A point is smaller than a finger, so a tap near one counts for the nearest.
// The place is that of the press, since a click's own is rounded to whole pixels.
let press;
main.addEventListener("pointerdown", (event) => (press = event));
main.addEventListener("click", ({ target }) => {
  let [nearest, least] = [null, FINGER_PX / 2];
  for (const circle of target.matches(".drawn image") ? target.parentNode.querySelectorAll("circle") : []) {
    const { x, y, width, height } = circle.getBoundingClientRect();
    const distance = Math.hypot(x + width / 2 - press.clientX, y + height / 2 - press.clientY);
    if (distance < least) [nearest, least] = [circle, distance];
  }
  if (nearest) location.assign(nearest.parentNode.getAttribute("href"));
});
