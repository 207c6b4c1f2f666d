// The pointer on a flat chart. Plotly's own box zoom would redraw the old cells before it told of the new
// range, which doubles the wait for them, and would keep a finger from scrolling the page.

import { element } from "./dom.js";

const LEAST_DRAG = 6; // Pixels. Less is a click.

/**
 * A place is `[across, up]` in shares of the plotting area. `onMove` and `onClick` get one, and `onBox` a
 * `[low, high]` for each direction. `dimensions()` is the number of axes to zoom, or 0 to stand aside.
 */
export function watchPointer(chart, dimensions, { onMove, onClick, onBox }) {
  const outline = element("div", { className: "zoom-box", hidden: true });
  chart.after(outline);
  const area = () => chart.querySelector(".nsewdrag")?.getBoundingClientRect();
  let start = null;
  let box = null;

  function place({ clientX, clientY }) {
    const { left, bottom, width, height } = area();
    return [(clientX - left) / width, (bottom - clientY) / height];
  }
  const within = (event) => dimensions() && area() && place(event).every((share) => share >= 0 && share <= 1);

  /** A direction in which the pointer has hardly moved keeps its whole range. */
  function stretch(event) {
    const { left, bottom, width, height } = area();
    const end = place(event).map((share) => Math.min(Math.max(share, 0), 1));
    const distances = [width, height].map((size, k) => Math.abs(end[k] - start[k]) * size);
    const moved = distances.map((distance, k) => k < dimensions() && distance >= LEAST_DRAG);
    box = moved.includes(true)
      ? end.map((share, k) => (moved[k] ? [share, start[k]].sort((a, b) => a - b) : [0, 1]))
      : null;
    outline.hidden = !box;
    if (!box) return;
    const [[x0, x1], [y0, y1]] = box;
    const corner = { left: left + x0 * width, top: bottom - y1 * height };
    const sides = { ...corner, width: (x1 - x0) * width, height: (y1 - y0) * height };
    for (const [side, pixels] of Object.entries(sides)) outline.style[side] = `${pixels}px`;
  }

  function release() {
    start = box = null;
    outline.hidden = true;
  }

  chart.onpointerdown = (event) => {
    if (event.button !== 0 || !within(event)) return;
    start = place(event);
    chart.setPointerCapture(event.pointerId);
  };
  chart.onpointermove = (event) => {
    if (start) stretch(event);
    else if (dimensions()) onMove(within(event) ? place(event) : null);
  };
  chart.onpointerup = () => {
    if (box) onBox(box);
    else if (start) onClick(start);
    release();
  };
  chart.onpointercancel = release;
}
