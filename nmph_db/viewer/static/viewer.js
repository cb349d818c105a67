// A page with a data-live element keeps itself up to date. All else works without this script.
const PAUSE_MS = 2000;
const main = document.querySelector("main");
const state = document.createElement("span");
const pause = document.createElement("input");
let latest = "";

// Folds stay open and the keyboard keeps its place, by their ids.
function replaceWith(page) {
  const opened = [...main.querySelectorAll("details[open]")].map((fold) => fold.id);
  const focused = document.activeElement.id;
  main.replaceChildren(...page.querySelector("main").childNodes);
  document.title = page.title;
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  document.getElementById(focused)?.focus({ preventScroll: true });
}

async function refresh() {
  if (!pause.checked && !document.hidden && getSelection().isCollapsed) {
    try {
      const text = await (await fetch(location.href)).text();
      if (text !== latest) replaceWith(new DOMParser().parseFromString(text, "text/html"));
      latest = text;
      state.className = "";
      state.textContent = `Updated at ${new Date().toLocaleTimeString()}. `;
    } catch {
      state.className = "badge failed";
      state.textContent = "Out of date: nmph ui does not answer.";
    }
  }
  if (main.querySelector("[data-live]")) setTimeout(refresh, PAUSE_MS);
  else document.getElementById("live").remove();
}

if (main.querySelector("[data-live]")) {
  const line = Object.assign(document.createElement("p"), { id: "live", className: "quiet" });
  const label = document.createElement("label");
  pause.type = "checkbox";
  state.textContent = "This page updates by itself. ";
  label.append(pause, " Pause");
  line.append(state, " ", label);
  main.before(line);
  setTimeout(refresh, PAUSE_MS);
}
