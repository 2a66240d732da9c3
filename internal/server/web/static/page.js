// Keeps a page current, and sends its forms without leaving it. Everything that it inserts is HTML that the server made.
import { startGraph } from "./graph.js";
import { startLog } from "./log.js";

const REFRESH_MS = 1500;
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const regionsOf = (page) => [...page.querySelectorAll("[data-region]")];
const served = new Map(regionsOf(document).map((region) => [region.id, region.innerHTML]));
const toggled = new Map();
const redraw = startGraph(document.getElementById("graph"), refresh);
startLog(document.getElementById("log"));

// Given the tag of a large run's page, the server answers with no content until it has a newer one.
async function refresh(seen = "") {
  const address = location.href;
  const response = await fetch(address, { headers: { "Baton-Refresh": "1", "Baton-Seen": seen } }).catch(() => null);
  const html = response?.ok && (await response.text().catch(() => null));
  document.getElementById("offline").hidden = Boolean(html) || response?.status === 204;
  if (response?.redirected || response?.status === 404) return location.reload();
  if (!html || address !== location.href) return;
  const page = parse(html);
  document.title = page.title;
  document.body.toggleAttribute("data-live", page.body.hasAttribute("data-live"));
  document.body.dataset.tag = page.body.dataset.tag;
  regionsOf(page).forEach(replace);
  redraw();
}

function replace(fresh) {
  const region = document.getElementById(fresh.id);
  if (region?.dataset.reload !== fresh.dataset.reload) return location.reload();
  if (!region || served.get(fresh.id) === fresh.innerHTML) return;
  const selecting = !getSelection().isCollapsed && region.contains(getSelection().anchorNode);
  if (selecting && document.body.hasAttribute("data-live")) return;
  served.set(fresh.id, fresh.innerHTML);
  const focused = region.contains(document.activeElement) && document.activeElement;
  const place = [...region.querySelectorAll("a, button, summary")].indexOf(focused);
  region.replaceChildren(...fresh.childNodes);
  for (const details of region.querySelectorAll("details[id]")) details.open = toggled.get(details.id) ?? details.open;
  if (focused) (focused.id ? document.getElementById(focused.id) : region.querySelectorAll("a, button, summary")[place])?.focus({ preventScroll: true });
}

async function stayCurrent() {
  if (!document.body.hasAttribute("data-live")) return;
  if (!document.hidden) await refresh(document.body.dataset.tag);
  setTimeout(stayCurrent, REFRESH_MS);
}
setTimeout(stayCurrent, REFRESH_MS);

document.addEventListener("click", (event) => {
  const details = event.target.closest("summary")?.parentElement;
  if (details?.id) toggled.set(details.id, !details.open);
});

// A form that is refused keeps what was typed.
document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (!form.classList.contains("do")) return;
  event.preventDefault();
  if (submitter.dataset.confirm && !confirm(submitter.dataset.confirm)) return;
  const body = new URLSearchParams(new FormData(form, submitter));
  submitter.disabled = true;
  const response = await fetch(form.action, { method: "POST", body }).catch(() => null);
  if (response?.ok) return location.assign(response.url);
  submitter.disabled = false;
  const said = response && parse(await response.text()).getElementById("problem")?.textContent;
  form.querySelector(".refusal")?.remove();
  form.append(Object.assign(document.createElement("p"), { className: "refusal sentence", role: "alert", textContent: said ?? "The server did not take it. Try again." }));
});
