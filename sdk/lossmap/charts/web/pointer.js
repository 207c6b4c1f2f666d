// The mouse and fingers on a flat chart. Plotly's own box zoom would redraw the old cells before it told of
// the new range, which doubles the wait for them, and would keep a finger from scrolling the page.
//
// A *spot* is `[across, up]` in shares of the plotting area, and a *box* a `[low, high]` for each direction.

import { element } from "./dom.js";
import { clamp } from "./theme.js";

const LEAST_DRAG = 6; // Pixels. Less is a click.
const LEAST_PINCH = 0.05;

/**
 * `onMove` gets a spot or null, and `onTouch` and `onClick` a spot. `onBox` gets the box to zoom to, which
 * after a pinch may reach beyond the area. `dimensions()` is the number of axes to zoom, or 0 to stand aside.
 */
export function watchPointer(chart, dimensions, { onMove, onTouch, onClick, onBox }) {
  const outline = element("div", { className: "zoom-box", hidden: true });
  chart.after(outline);
  const area = () => chart.querySelector(".nsewdrag")?.getBoundingClientRect();
  const pressed = new Map(); // Where each pointer went down, and where it is.
  let box = null;

  function spot({ clientX, clientY }) {
    const { left, bottom, width, height } = area();
    return [(clientX - left) / width, (bottom - clientY) / height];
  }
  const within = (event) => dimensions() && area() && spot(event).every((share) => share >= 0 && share <= 1);
  const kept = (shares) => shares.map((share) => clamp(share, 0, 1));
  const pixels = (from, to) =>
    [area().width, area().height].map((size, k) => Math.abs(to[k] - from[k]) * size);

  function show(shown) {
    outline.hidden = !shown;
    if (!shown) return;
    const [{ left, bottom, width, height }, [[x0, x1], [y0, y1]]] = [area(), shown.map(kept)];
    const corner = { left: left + x0 * width, top: bottom - y1 * height };
    const sides = { ...corner, width: (x1 - x0) * width, height: (y1 - y0) * height };
    for (const [side, length] of Object.entries(sides)) outline.style[side] = `${length}px`;
  }

  /** A direction in which the mouse has hardly moved keeps its whole range. */
  function stretch({ start, now }) {
    const end = kept(now);
    const moved = pixels(start, end).map((distance, k) => k < dimensions() && distance >= LEAST_DRAG);
    const side = (share, k) => (moved[k] ? [share, start[k]].sort((a, b) => a - b) : [0, 1]);
    show((box = moved.includes(true) ? end.map(side) : null));
  }

  /** What was between the fingers stays between them. The smaller view, old or new, is outlined. */
  function pinch(one, other) {
    const gap = (when) => Math.max(Math.hypot(...pixels(one[when], other[when])), LEAST_DRAG);
    const middle = (when, k) => (one[when][k] + other[when][k]) / 2;
    const mapped = (from, to) =>
      [0, 1].map((k) =>
        [0, 1].map((end) =>
          k < dimensions() ? middle(to, k) + ((end - middle(from, k)) * gap(to)) / gap(from) : end,
        ),
      );
    const next = mapped("now", "start");
    box = next.flat().some((share, n) => Math.abs(share - (n % 2)) > LEAST_PINCH) ? next : null;
    show(box && (gap("now") > gap("start") ? box : mapped("start", "now")));
  }

  function release() {
    pressed.clear();
    show((box = null));
  }

  chart.onpointerdown = (event) => {
    if (event.button !== 0 || !(pressed.size || within(event))) return;
    pressed.set(event.pointerId, { start: spot(event), now: spot(event) });
    chart.setPointerCapture(event.pointerId);
  };
  chart.onpointermove = (event) => {
    const own = pressed.get(event.pointerId);
    const isFinger = event.pointerType === "touch";
    if (own) own.now = spot(event);
    if (pressed.size > 1) pinch(...pressed.values());
    else if (own && isFinger) onTouch(kept(own.now));
    else if (own) stretch(own);
    else if (dimensions() && !isFinger) onMove(within(event) ? spot(event) : null);
  };
  chart.onpointerup = ({ pointerId, pointerType }) => {
    const own = pressed.size === 1 && pressed.get(pointerId);
    if (box) onBox(box);
    else if (own && pointerType === "touch") onTouch(kept(own.now));
    else if (own) onClick(own.start);
    release();
  };
  chart.onpointerleave = ({ pointerType }) => pointerType !== "touch" && onMove(null);
  chart.onpointercancel = release;
  // One finger may scroll the page, but two are the chart's.
  chart.addEventListener("touchmove", (event) => pressed.size > 1 && event.preventDefault(), {
    passive: false,
  });
}
