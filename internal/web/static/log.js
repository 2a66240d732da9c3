// Shows a log of any length through a window of consecutive lines, which moves as the user scrolls or the job prints.
export function startLog(log) {
  if (!log) return;
  const MAX_LINES = 2400, NEAR_PX = 2500, RETRY_MS = 1000;
  const numberOf = (line) => Number(line?.id.slice(1) ?? 0);
  const first = () => numberOf(log.firstElementChild), last = () => numberOf(log.lastElementChild);
  const below = () => log.scrollHeight - log.scrollTop - log.clientHeight;
  const chosen = new Map(); // groups that the user has opened or shut
  let growing = "growing" in log.dataset, end = Infinity, loading = false, stream = null;
  const target = document.getElementById(`L${log.dataset.target}`);
  const marked = "marked" in log.dataset ? target?.id : undefined;

  // A group is shut if it has ended within the window, and holds neither an error nor the line that was asked for.
  function fold() {
    let head = null, members = [];
    const close = (ended) => {
      const open = !head || (chosen.get(head.id) ?? (!ended || members.some((line) => line.id === marked || line.classList.contains("error"))));
      if (head) Object.assign(head, { tabIndex: 0, role: "button", ariaExpanded: String(open) });
      for (const line of members) if (line.hidden === open) line.hidden = !open;
      [head, members] = [null, []];
    };
    for (const line of log.children) {
      if (line.id === marked) line.classList.add("target");
      if (line.matches(".group, .step, .endgroup")) close(true);
      else members.push(line);
      if (line.classList.contains("group")) head = line;
    }
    close(false);
  }

  // add keeps in place what the user is looking at, and drops lines that are far from it.
  function add(html, atStart) {
    const following = growing && !atStart && below() < 30;
    const anchor = [...log.children].find((line) => line.offsetHeight && line.offsetTop >= log.scrollTop);
    const offset = anchor && anchor.offsetTop - log.scrollTop;
    if (anchor && !following) keepOpen(anchor);
    log.insertAdjacentHTML(atStart ? "afterbegin" : "beforeend", html);
    const far = () => (atStart ? log.lastElementChild : log.firstElementChild);
    const spare = atStart ? last() - numberOf(anchor) - MAX_LINES / 4 : following ? Infinity : numberOf(anchor) - first() - MAX_LINES / 4;
    const surplus = Math.min(log.childElementCount - MAX_LINES, spare);
    for (let i = 0; i < surplus; i++) far().remove();
    if (atStart && surplus > 0) stop();
    fold();
    if (following) log.scrollTop = log.scrollHeight;
    else if (anchor) log.scrollTop = anchor.offsetTop - offset;
    if (anchor && !following && !anchor.offsetHeight) reveal(anchor, offset);
  }

  function headOf(line) {
    while (line && !line.matches(".group, .step, .endgroup")) line = line.previousElementSibling;
    return line?.matches(".group") ? line : null;
  }

  function keepOpen(line) {
    const head = headOf(line);
    if (head && head !== line) chosen.set(head.id, true);
  }

  function reveal(line, offset) {
    keepOpen(line);
    fold();
    log.scrollTop = line.offsetTop - offset;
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

  async function fill() {
    if (loading) return;
    const nearEnd = below() < NEAR_PX, atStart = first() > 1 && log.scrollTop < NEAR_PX;
    if (nearEnd && growing && !stream) follow();
    if (!atStart && (!nearEnd || growing || last() >= end)) return;
    loading = true;
    const edge = atStart ? first : last, asked = edge();
    const html = await fetch(`${log.dataset.lines}&${atStart ? `before=${asked}` : `from=${asked + 1}`}`)
      .then((response) => (response.ok && !response.redirected ? response.text() : null)).catch(() => null);
    if (html && edge() === asked) add(html, atStart);
    else if (html === "" && !atStart) end = asked;
    loading = false;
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

  log.addEventListener("click", toggle);
  log.addEventListener("keydown", toggle);
  log.addEventListener("scroll", fill, { passive: true });
  fold();
  const place = () => (log.scrollTop = marked ? target.offsetTop - log.clientHeight / 3 : target ? log.scrollHeight : 0);
  place();
  // The browser's own jump to #L1 comes later, and would put the line at the very top.
  if (location.hash) addEventListener("load", () => requestAnimationFrame(() => (scrollTo(0, 0), place())), { once: true });
  fill();
}
