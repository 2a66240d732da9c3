// Fits, zooms and pans the job graph. It returns what to call once the graph has been replaced.
export function startGraph(frame, refresh) {
  if (!frame) return () => {};
  const MARGIN = 8, STEP = 60, LEGIBLE = 0.7;
  // Until the user moves it, the graph follows its frame, though no smaller than is legible.
  let view = { scale: 1, x: 0, y: 0 }, least = LEGIBLE, moved = false, drag = null;
  const size = () => frame.firstElementChild.viewBox.baseVal;

  function draw() {
    const { width, height } = size();
    if (!moved) {
      const scale = Math.max(least, Math.min(1, (frame.clientWidth - 2 * MARGIN) / width, (innerHeight * 0.7 - 2 * MARGIN) / height));
      frame.style.height = `${Math.max(height * scale + 2 * MARGIN, 100)}px`;
      view = { scale, x: Math.max((frame.clientWidth - width * scale) / 2, 0), y: Math.max((frame.clientHeight - height * scale) / 2, 0) };
    }
    frame.firstElementChild.style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.scale})`;
  }

  function move(dx, dy, factor = 1) {
    view = { scale: view.scale * factor, x: view.x + dx, y: view.y + dy };
    moved = true;
    draw();
  }

  function zoom(wanted, x = frame.clientWidth / 2, y = frame.clientHeight / 2) {
    const factor = Math.min(Math.max(view.scale * wanted, 0.05), 3) / view.scale;
    move((x - view.x) * (1 - factor), (y - view.y) * (1 - factor), factor);
  }

  function fit() {
    [moved, least] = [false, 0];
    draw();
  }

  for (const button of document.querySelectorAll("[data-zoom]")) {
    button.addEventListener("click", () => (button.dataset.zoom === "fit" ? fit() : zoom(Number(button.dataset.zoom))));
  }
  frame.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const box = frame.getBoundingClientRect();
    zoom(Math.exp(-event.deltaY / 300), event.clientX - box.left, event.clientY - box.top);
  }, { passive: false });
  frame.addEventListener("keydown", (event) => {
    const action = {
      "+": () => zoom(1.25), "=": () => zoom(1.25), "-": () => zoom(0.8), 0: fit,
      ArrowLeft: () => move(STEP, 0), ArrowRight: () => move(-STEP, 0), ArrowUp: () => move(0, STEP), ArrowDown: () => move(0, -STEP),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
  // The browser scrolls to what the keyboard reaches. That becomes a move, so that there is only one offset.
  frame.addEventListener("scroll", () => {
    if (frame.scrollLeft || frame.scrollTop) move(-frame.scrollLeft, -frame.scrollTop);
    frame.scrollTo(0, 0);
  });
  frame.addEventListener("dragstart", (event) => event.preventDefault());
  frame.addEventListener("pointerdown", (event) => (drag = { x: event.clientX, y: event.clientY, far: false }));
  frame.addEventListener("pointermove", (event) => {
    if (!drag || !event.buttons || (!drag.far && Math.hypot(event.clientX - drag.x, event.clientY - drag.y) < 5)) return;
    frame.setPointerCapture(event.pointerId); // which also keeps the click from the link under it
    move(event.clientX - drag.x, event.clientY - drag.y);
    drag = { x: event.clientX, y: event.clientY, far: true };
  });
  frame.addEventListener("pointerup", () => (drag = null));
  frame.addEventListener("click", (event) => {
    const toggle = event.target.closest("[data-toggle]");
    if (!toggle) return;
    event.preventDefault();
    history.replaceState(null, "", toggle.getAttribute("href"));
    refresh();
  });
  addEventListener("resize", draw);
  frame.classList.add("movable");
  draw();
  return draw;
}
