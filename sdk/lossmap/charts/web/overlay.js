// What moves over a flat chart: a ring at a cell, and paths while they play.
// To move them, Plotly would draw every contour again.

const SVG = "http://www.w3.org/2000/svg";

function shape(tag, attributes) {
  const node = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

export class Overlay {
  constructor(chart) {
    this.chart = chart;
    this.element = shape("svg", { class: "overlay", "aria-hidden": true });
    [this.paths, this.cursor] = ["paths", "cursor"].map((name) => shape("g", { class: name, fill: "none" }));
    this.element.append(this.paths, this.cursor);
  }

  /** `point` is `[x, y]` in a trace's coordinates, or null. */
  ring(point) {
    const [cx, cy] = point ? this.#pixels()(...point) : [];
    const ring = (stroke, width) => shape("circle", { cx, cy, r: 7, stroke, "stroke-width": width });
    this.cursor.replaceChildren(...(point ? [ring("black", 4), ring("white", 2)] : []));
  }

  /** Plotly's own traces: each is a line, which null breaks, or else a dot. */
  trace(traces) {
    const pixels = traces.length && this.#pixels();
    const shapes = traces.flatMap(({ x, y, mode, line, marker, opacity = 1 }) => {
      const points = x.map((across, k) => (across === null || y[k] === null ? null : pixels(across, y[k])));
      if (mode.includes("lines")) {
        const d = points.map((point, k) => (point ? `${points[k - 1] ? "L" : "M"}${point}` : "")).join("");
        return shape("path", {
          d,
          opacity,
          stroke: line.color,
          "stroke-width": line.width,
          "stroke-linejoin": "round",
        });
      }
      const look = { fill: marker.color, stroke: marker.line.color, "stroke-width": marker.line.width };
      const radius = (k) => (marker.size[k] ?? marker.size) / 2;
      return points.flatMap((point, k) =>
        point ? shape("circle", { cx: point[0], cy: point[1], r: radius(k), ...look }) : [],
      );
    });
    this.paths.replaceChildren(...shapes);
  }

  /** Lay the overlay on the plotting area, which then clips it, and return what finds a point's pixel there. */
  #pixels() {
    const area = this.chart.querySelector(".nsewdrag").getBoundingClientRect();
    const { left, top } = this.element.parentElement.getBoundingClientRect();
    const sides = { left: area.left - left, top: area.top - top, width: area.width, height: area.height };
    for (const [side, length] of Object.entries(sides)) this.element.style[side] = `${length}px`;
    const share = ({ type, range: [start, stop] }, at) =>
      ((type === "log" ? Math.log10(at) : at) - start) / (stop - start);
    const { xaxis, yaxis } = this.chart.layout;
    return (x, y) => [share(xaxis, x) * area.width, (1 - share(yaxis, y)) * area.height];
  }
}
