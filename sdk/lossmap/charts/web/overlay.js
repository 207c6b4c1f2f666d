// What moves over a flat chart: a ring at a cell, paths while they play, and a cell's curve over the data.
// To move them, Plotly would draw every contour or every row again.

import { clamp } from "./theme.js";

const SVG = "http://www.w3.org/2000/svg";
const FAR = 1e4; // In lengths of an axis. A path ends at a number that single precision cannot hold.

function shape(tag, attributes) {
  const node = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** One of Plotly's traces: a line, which null breaks, or else dots. */
function shapesOf({ x, y, mode, line, marker, opacity = 1 }, pixels) {
  const points = x.map((across, k) => (across === null || y[k] === null ? null : pixels(across, y[k])));
  if (mode.includes("lines")) {
    const d = points.map((point, k) => (point ? `${points[k - 1] ? "L" : "M"}${point}` : "")).join("");
    const look = { opacity, stroke: line.color, "stroke-width": line.width, "stroke-linejoin": "round" };
    return shape("path", { d, ...look });
  }
  const look = { fill: marker.color, stroke: marker.line.color, "stroke-width": marker.line.width };
  const dot = ([cx, cy], k) => shape("circle", { cx, cy, r: (marker.size[k] ?? marker.size) / 2, ...look });
  return points.flatMap((point, k) => (point ? dot(point, k) : []));
}

export class Overlay {
  #traces = [];
  #point = null;

  constructor(chart) {
    this.chart = chart;
    this.element = shape("svg", { class: "overlay", "aria-hidden": true });
    [this.paths, this.cursor] = ["paths", "cursor"].map((name) => shape("g", { class: name, fill: "none" }));
    this.element.append(this.paths, this.cursor);
    chart.addEventListener("resized", () => {
      this.trace(this.#traces);
      this.ring(this.#point);
    });
  }

  /** `point` is `[x, y]` in a trace's coordinates, or null. */
  ring(point) {
    this.#point = point;
    const [cx, cy] = point ? this.#pixels()(...point) : [];
    const ring = (stroke, width) => shape("circle", { cx, cy, r: 7, stroke, "stroke-width": width });
    this.cursor.replaceChildren(...(point ? [ring("black", 4), ring("white", 2)] : []));
  }

  trace(traces) {
    this.#traces = traces;
    const pixels = traces.length && this.#pixels();
    this.paths.replaceChildren(...traces.flatMap((trace) => shapesOf(trace, pixels)));
  }

  /** Lay the overlay on the plotting area, which then clips it, and return what finds a point's pixel there. */
  #pixels() {
    const area = this.chart.querySelector(".nsewdrag").getBoundingClientRect();
    const parent = this.element.parentElement;
    const box = parent.getBoundingClientRect();
    const [left, top] = [area.left - box.left - parent.clientLeft, area.top - box.top - parent.clientTop];
    const sides = { left, top, width: area.width, height: area.height };
    for (const [side, length] of Object.entries(sides)) this.element.style[side] = `${length}px`;
    const share = ({ type, range: [start, stop] }, at) =>
      clamp(((type === "log" ? Math.log10(at) : at) - start) / (stop - start), -FAR, FAR);
    const { xaxis, yaxis } = this.chart.layout;
    return (x, y) => [share(xaxis, x) * area.width, (1 - share(yaxis, y)) * area.height];
  }
}
