// Shows a log of any length through a window of lines, which moves as the user scrolls or the job prints.
// The lines are consecutive, except where a shut group's have been left out.
export function startLog(log) {
  if (!log) return;
  const MAX_LINES = 2400, MAX_HIDDEN = 50, NEAR_PX = 2500, RETRY_MS = 1000;
  const numberOf = (line) => Number(line?.id.slice(1) ?? 0);
  const first = () => numberOf(log.firstElementChild), last = () => numberOf(log.lastElementChild);
  const below = () => log.scrollHeight - log.scrollTop - log.clientHeight;
  const topmost = () => [...log.children].find((line) => line.offsetHeight && line.offsetTop >= log.scrollTop);
  const target = document.getElementById(`L${log.dataset.target}`);
  const marked = "marked" in log.dataset ? target?.id : undefined;
  const matters = (line) => line.id === marked || line.classList.contains("error");
  const chosen = new Map(); // whether a group is open, once that is settled
  let growing = "growing" in log.dataset, end = Infinity, loading = false, stream = null, rewound = false, seekHead = true;

  // groups lists those in the window. Each belongs to one step, since steps can overlap. One that began before the window has no head.
  function groups() {
    const all = [], current = new Map();
    for (const line of log.children) {
      const step = line.dataset.step;
      if (!current.has(step)) all.push(current.set(step, { step, members: [] }).get(step));
      const group = current.get(step);
      if (!line.matches(".group, .step, .endgroup")) {
        group?.members.push(line);
        continue;
      }
      if (group) group.end = line;
      current.set(step, line.matches(".group") ? { step, head: line, members: [] } : null);
      if (current.get(step)) all.push(current.get(step));
    }
    return all;
  }

  // A group is shut unless it is still being printed, or holds an error, the line that was asked for, or the one being read.
  function fold(read) {
    for (const { head, members, end: closing } of groups()) {
      if (!head?.isConnected) continue;
      if (members.some(matters) || members.includes(read)) chosen.set(head.id, chosen.get(head.id) ?? true);
      const open = chosen.get(head.id) ?? (growing && !closing);
      Object.assign(head, { tabIndex: 0, role: "button", ariaExpanded: String(open) });
      for (const line of members) if (line.hidden === open) line.hidden = !open;
      if (open) refill(head, closing);
      else for (const line of members.slice(MAX_HIDDEN, -1)) line.remove();
    }
    let heading;
    for (const line of log.children) {
      if (line.matches(".step")) heading = line.dataset.step;
      line.classList.toggle("aside", Boolean(heading) && line.dataset.step !== heading && line.dataset.step !== "0");
      line.classList.toggle("target", line.id === marked);
    }
  }

  // refill ends the window where lines of an open group were left out, so that they are fetched.
  function refill(line, closing) {
    while (line !== closing && numberOf(line.nextElementSibling) === numberOf(line) + 1) line = line.nextElementSibling;
    if (line === closing || !line.nextElementSibling) return;
    while (line.nextElementSibling) line.nextElementSibling.remove();
    rewound = true;
    stop();
  }

  // add keeps in place what the user is looking at, and drops lines that are far from it.
  function add(html, atStart) {
    const following = growing && !atStart && !rewound && below() < 30, anchor = following ? undefined : topmost();
    const offset = anchor && anchor.offsetTop - log.scrollTop;
    rewound = false;
    log.insertAdjacentHTML(atStart ? "afterbegin" : "beforeend", html);
    fold(anchor);
    const isFar = (line) => following || (atStart ? line.offsetTop - anchor.offsetTop : anchor.offsetTop - line.offsetTop - line.offsetHeight) > 2 * NEAR_PX;
    const lines = atStart ? [...log.children].reverse() : [...log.children];
    // The cut is at a line that shows, so that no group loses its head and keeps its hidden lines.
    const cut = anchor || following ? lines.slice(0, Math.max(lines.length - MAX_LINES, 0) + 1).findLastIndex((line) => line.offsetHeight && isFar(line)) : 0;
    for (const line of lines.slice(0, Math.max(cut, 0))) line.remove();
    if (atStart && cut > 0) stop();
    if (following) log.scrollTop = log.scrollHeight;
    else if (anchor) log.scrollTop = anchor.offsetTop - offset;
  }

  function stop() {
    stream?.close();
    stream = null;
  }

  // follow always asks for the line after the last one here, so no break leaves a gap or a repeat.
  function follow() {
    stream = new EventSource(`${log.dataset.follow}&from=${last() + 1}`);
    stream.onmessage = ({ data }) => {
      add(data, false);
      if (below() > 2 * NEAR_PX) stop();
    };
    stream.addEventListener("end", () => {
      [growing, end] = [false, last()];
      stop();
    });
    stream.onerror = () => {
      stop();
      setTimeout(fill, RETRY_MS);
    };
  }

  // skip has the server pass over the rest of a group that nobody is looking into.
  function skip(atStart) {
    const unread = (group) => group.end.matches(".endgroup") && !group.members.some(matters) && numberOf(topmost()) > numberOf(group.end);
    const group = groups().find((each) => (atStart ? !each.head && each.end && unread(each) : !each.end && each.head?.ariaExpanded === "false"));
    return group ? `&skip=${group.step}` : "";
  }

  async function fill() {
    if (loading) return;
    // The head of a group is fetched as soon as its end is here, so that it is shut before the user scrolls into it.
    const nearEnd = below() < NEAR_PX, atStart = first() > 1 && (log.scrollTop < NEAR_PX || (seekHead && skip(true) !== ""));
    seekHead = false;
    if (nearEnd && growing && !stream) follow();
    if (!atStart && (!nearEnd || growing || last() >= end)) return;
    loading = true;
    const edge = atStart ? first : last, asked = edge();
    const skipping = skip(atStart);
    const html = await fetch(`${log.dataset.lines}&${atStart ? `before=${asked}` : `from=${asked + 1}`}${skipping}`)
      .then((response) => (response.ok && !response.redirected ? response.text() : null)).catch(() => null);
    if (html && edge() === asked) add(html, atStart);
    else if (html === "" && !atStart) end = asked;
    [loading, seekHead] = [false, atStart && !skipping];
    setTimeout(fill, html === null ? RETRY_MS : 0);
  }

  function toggle(event) {
    const head = event.target.closest(".group");
    if (!head || event.target.closest("a") || (event.key && event.key !== "Enter" && event.key !== " ")) return;
    event.preventDefault();
    chosen.set(head.id, head.ariaExpanded !== "true");
    fold();
    fill();
  }

  function place() {
    log.scrollTop = marked && target ? target.offsetTop - log.clientHeight / 3 : target ? log.scrollHeight : 0;
    scrollTo(0, Math.max(scrollY + log.getBoundingClientRect().bottom - innerHeight, 0));
  }

  log.addEventListener("click", toggle);
  log.addEventListener("keydown", toggle);
  log.addEventListener("scroll", fill, { passive: true });
  fold();
  place();
  // The browser's own jump to #L1 comes later, and would put the line at the very top.
  if (location.hash) addEventListener("load", () => requestAnimationFrame(place), { once: true });
  fill();
}
