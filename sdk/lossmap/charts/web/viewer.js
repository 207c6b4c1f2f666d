// The landscape's card: its chart, tools and legend, and what the pointer and the keys do there.

import { button, element, fillLegend } from "./dom.js";
import { cellAt, gridAxes } from "./grid.js";
import { contourFigure, curveFigure, reliefFigure } from "./landscape.js";
import { watchPointer } from "./pointer.js";
import { draw } from "./theme.js";
import { number } from "./words.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1] };

function cellText({ params, loss }) {
  const values = Object.entries(params).map(([name, value]) => `${name} = ${number(value, 5)}`);
  return `${values.join(", ")}, loss ${number(loss, 5)}`;
}

export class Viewer {
  #shown;
  #axes;
  #relief = false;
  #cursor = null;
  #keyed = false;
  #asked = null; // Ranges that are being computed, for the next press of + or − to go on from.

  /**
   * `onCell(cell)` hears of the cell under the pointer, or null. `onPick(cell)` hears of a click.
   * `onZoom(ranges)` takes zooming over: it gets `[start, stop]` for each axis, or null to reset.
   */
  constructor(card, { onCell, onPick, onZoom } = {}) {
    Object.assign(this, { onCell, onPick, onZoom });
    this.title = element("h2");
    this.caption = element("p", { className: "caption" });
    this.tabs = [
      button("Contours", () => this.#setRelief(false)),
      button("3-D", () => this.#setRelief(true)),
    ];
    this.modes = element("div", { className: "segments", role: "group", "aria-label": "View" }, ...this.tabs);
    const zooms = element(
      "div",
      { className: "segments", role: "group", "aria-label": "Zoom" },
      button("−", () => this.#zoomBy(2), { "aria-label": "Zoom out", title: "Zoom out (−)" }),
      button("+", () => this.#zoomBy(0.5), { "aria-label": "Zoom in", title: "Zoom in (+)" }),
      button("Reset", () => this.#reset(), { "aria-label": "Reset zoom", title: "Reset zoom (0)" }),
    );
    this.tools = element("div", { className: "tools" }, this.modes, zooms);
    this.chart = element("div", { className: "chart", tabIndex: 0, role: "application" });
    this.chart.onkeydown = (event) => this.#onKey(event);
    this.chart.onblur = this.chart.onpointerleave = () => this.#point(null);
    this.readout = element("p", { className: "readout" });
    this.legend = element("ul", { className: "legend" });
    const heading = element("header", {}, element("div", {}, this.title, this.caption), this.tools);
    card.append(heading, this.chart, this.readout, this.legend);
  }

  /** `land` has the axes and cells, and what ../content.py adds. `pickable` says if a click does anything. */
  async show({ land, pickable = false }) {
    this.#shown = { land, pickable };
    this.#axes = gridAxes(land);
    this.#asked = null;
    this.title.textContent = this.title.title = land.title;
    this.caption.textContent = land.caption;
    const keys = `Arrow keys move over the cells, plus and minus zoom${pickable ? ", Enter starts a descent" : ""}.`;
    this.chart.setAttribute(
      "aria-label",
      `Loss over ${land.axes.map(({ name }) => name).join(" and ")}. ${keys}`,
    );
    this.modes.hidden = land.axes.length === 1;
    this.tabs.forEach((tab, k) => tab.setAttribute("aria-pressed", this.#relief === (k === 1)));
    fillLegend(this.legend, [...land.legend, ...land.tracks]);
    const figure = land.axes.length === 1 ? curveFigure : this.#relief ? reliefFigure : contourFigure;
    const first = !this.chart.layout;
    const drawn = draw(
      this.chart,
      figure(land, this.#axes, this.chart.clientHeight / (this.chart.clientWidth - 80)),
    );
    if (first) this.#listen();
    await drawn;
    const fits = this.#cursor?.length === land.axes.length;
    this.#point(fits ? this.#inside(this.#cursor) : null, this.#keyed);
  }

  get #flat() {
    return !this.#relief || this.#axes.length === 1;
  }

  #listen() {
    const along = ([start, stop], share) => start + share * (stop - start);
    const indexAt = (place) =>
      this.#ranges().map((range, k) => this.#axes[k].nearest(along(range, place[k])));
    watchPointer(this.chart, () => (this.#flat ? this.#axes.length : 0), {
      onMove: (place) => {
        const index = place && indexAt(place);
        if (String(index) !== String(this.#cursor)) this.#point(index);
      },
      onClick: (place) => this.#pick(indexAt(place)),
      onBox: (box) => {
        this.#cursor = null;
        this.#zoomTo(this.#ranges().map((range, k) => box[k].map((share) => along(range, share))));
      },
    });
    this.chart.on("plotly_hover", ({ points: [{ x, y }] }) => {
      this.#point(this.#axes.map((axis, k) => axis.nearest(axis.straighten(axis.place([x, y][k])))));
    });
  }

  #setRelief(relief) {
    this.#relief = relief;
    this.show(this.#shown);
  }

  #inside(index) {
    return this.#axes.map(({ values }, k) => Math.min(Math.max(index[k], 0), values.length - 1));
  }

  /** Say what is at a cell. `keyed` also rings it, since the keyboard has no pointer to show where it is. */
  #point(index, keyed = false) {
    if (!this.#shown) return;
    this.#cursor = index;
    const cell = index && cellAt(this.#shown.land, index);
    const clicks = this.#shown.pickable ? "Click to descend from a point. " : "";
    const hint = this.#flat ? `${clicks}Drag to zoom.` : "Drag to turn. Scroll to move closer.";
    this.readout.setAttribute("aria-live", keyed ? "polite" : "off");
    this.readout.textContent = cell ? cellText(cell) : hint;
    this.readout.classList.toggle("hint", !cell);
    if (this.#flat && (keyed || this.#keyed)) this.#ring(keyed && cell);
    this.#keyed = keyed;
    this.onCell?.(cell);
  }

  #ring(cell) {
    const shapes = (this.chart.layout.shapes ?? []).filter(({ name }) => name !== "cursor");
    if (cell) {
      const [xanchor, yanchor = cell.loss] = this.#axes.map((axis) => axis.place(cell.params[axis.name]));
      const ring = {
        name: "cursor",
        type: "circle",
        xanchor,
        yanchor,
        xsizemode: "pixel",
        ysizemode: "pixel",
      };
      Object.assign(ring, { x0: -7, x1: 7, y0: -7, y1: 7 });
      shapes.push(
        { ...ring, line: { color: "black", width: 4 } },
        { ...ring, line: { color: "white", width: 2 } },
      );
    }
    Plotly.relayout(this.chart, { shapes });
  }

  #pick(index) {
    const cell = cellAt(this.#shown.land, index);
    if (this.#shown.pickable && cell.loss !== null) this.onPick(cell);
  }

  #onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const here = this.#cursor ?? this.#axes.map(({ values }) => values.length >> 1);
    const stride = event.shiftKey ? 10 : 1;
    if (event.key in ARROWS)
      this.#point(this.#inside(here.map((k, n) => k + stride * ARROWS[event.key][n])), true);
    else if (event.key === "Enter" || event.key === " ") this.#pick(here);
    else if (event.key === "+" || event.key === "=") this.#zoomBy(0.5);
    else if (event.key === "-") this.#zoomBy(2);
    else if (event.key === "0") this.#reset();
    else return;
    event.preventDefault();
  }

  #ranges() {
    const { xaxis, yaxis } = this.#flat ? this.chart.layout : this.chart.layout.scene;
    return this.#axes.map((_, k) => [xaxis, yaxis][k].range);
  }

  /** Inwards, towards the cell in hand or else the best one; outwards, about the centre. */
  #zoomBy(factor) {
    const { land } = this.#shown;
    const focus = this.#cursor ? cellAt(land, this.#cursor).params : land.best.params;
    const ranges = (this.#asked ?? this.#ranges()).map(([start, stop], k) => {
      const axis = this.#axes[k];
      const centre = factor < 1 ? axis.straighten(focus[axis.name]) : (start + stop) / 2;
      return [start, stop].map((end) => centre + (end - centre) * factor);
    });
    this.#zoomTo(ranges);
  }

  #zoomTo(ranges) {
    if (this.onZoom) {
      this.#asked = ranges;
      this.onZoom(new Map(ranges.map((range, k) => [this.#axes[k].name, range.map(this.#axes[k].valueAt)])));
    } else {
      const key = (k) => `${this.#flat ? "" : "scene."}${"xy"[k]}axis.range`;
      Plotly.relayout(this.chart, Object.fromEntries(ranges.map((range, k) => [key(k), range])));
    }
  }

  #reset() {
    if (this.onZoom) this.onZoom(null);
    else this.show(this.#shown);
  }
}
