// The landscape's card: its chart, tools and legend, and what the pointer and the keys do there.

import { button, element, fillLegend, group, styled } from "./dom.js";
import { cellAt, gridAxes } from "./grid.js";
import { contourFigure, curveFigure, reliefFigure } from "./landscape.js";
import { watchPointer } from "./pointer.js";
import { draw, lifter } from "./theme.js";
import { number } from "./words.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1] };

function cellText({ params, loss }) {
  const values = Object.entries(params).map(([name, value]) => `${name} = ${number(value, 5)}`);
  return `${values.join(", ")}, loss ${number(loss, 5)}`;
}

export class Viewer {
  #land;
  #axes;
  #relief = false;
  #cursor = null;
  #keyed = false;
  #asked = null; // Ranges that are being computed, for the next press of + or − to go on from.

  /**
   * `onCell(cell)` hears of the cell under the pointer, or null. `onPick(cell)` hears of a click.
   * `onZoom(ranges)` takes zooming over: it gets `[start, stop]` for each axis, or null to reset.
   */
  constructor(card, listeners) {
    Object.assign(this, listeners);
    this.title = element("h2");
    this.caption = styled("p", "caption");
    this.tabs = ["Contours", "3-D"].map((label, k) => button(label, () => this.#setRelief(k === 1)));
    this.modes = group("segments", "View", ...this.tabs);
    const zooms = [
      button("−", () => this.#zoomBy(2), { ariaLabel: "Zoom out", title: "Zoom out (−)" }),
      button("+", () => this.#zoomBy(0.5), { ariaLabel: "Zoom in", title: "Zoom in (+)" }),
      button("Reset", () => this.#reset(), { ariaLabel: "Reset zoom", title: "Reset zoom (0)" }),
    ];
    this.tools = styled("div", "tools", this.modes, group("segments", "Zoom", ...zooms));
    this.chart = element("div", { className: "chart", tabIndex: 0, role: "application" });
    this.chart.onkeydown = (event) => this.#onKey(event);
    this.chart.onblur = this.chart.onpointerleave = () => this.#point(null);
    this.readout = styled("p", "readout");
    this.legend = styled("ul", "legend");
    const heading = element("header", {}, element("div", {}, this.title, this.caption), this.tools);
    card.append(heading, this.chart, this.readout, this.legend);
  }

  /** `land` has the axes and cells, and what ../content.py adds. */
  async show(land) {
    this.#land = land;
    this.#axes = gridAxes(land);
    this.#asked = null;
    this.title.textContent = this.title.title = land.title;
    this.caption.textContent = land.caption;
    const enter = this.#pickable ? ", Enter starts a descent" : "";
    const keys = `Arrow keys move over the cells, plus and minus zoom${enter}.`;
    const names = land.axes.map(({ name }) => name).join(" and ");
    this.chart.ariaLabel = `Loss over ${names}. ${keys}`;
    this.modes.hidden = land.axes.length === 1;
    this.tabs.forEach((tab, k) => (tab.ariaPressed = this.#relief === (k === 1)));
    fillLegend(this.legend, [...land.legend, ...land.tracks]);
    const figure = land.axes.length === 1 ? curveFigure : this.#relief ? reliefFigure : contourFigure;
    const first = !this.chart.layout;
    const tallness = this.chart.clientHeight / (this.chart.clientWidth - 80);
    const drawn = draw(this.chart, figure(land, this.#axes, tallness));
    if (first) this.#listen();
    await drawn;
    const fits = this.#cursor?.length === land.axes.length;
    this.#point(fits ? this.#inside(this.#cursor) : null, this.#keyed);
  }

  get #pickable() {
    return this.onPick && !this.#land.network;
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
    this.show(this.#land);
  }

  #inside(index) {
    return this.#axes.map(({ values }, k) => Math.min(Math.max(index[k], 0), values.length - 1));
  }

  /** Say what is at a cell. `keyed` also rings it, since the keyboard has no pointer to show where it is. */
  #point(index, keyed = false) {
    if (!this.#land) return;
    this.#cursor = index;
    const cell = index && cellAt(this.#land, index);
    const clicks = this.#pickable ? "Click to descend from a point. " : "";
    const hint = this.#flat ? `${clicks}Drag to zoom.` : "Drag to turn. Scroll to move closer.";
    this.readout.ariaLive = keyed ? "polite" : "off";
    this.readout.textContent = cell ? cellText(cell) : hint;
    this.readout.classList.toggle("hint", !cell);
    if (this.#flat && (keyed || this.#keyed)) this.#ring(keyed && cell);
    this.#keyed = keyed;
    this.onCell?.(cell);
  }

  #ring(cell) {
    const shapes = (this.chart.layout.shapes ?? []).filter(({ name }) => name !== "cursor");
    if (cell) {
      const height = lifter(this.#land.height)(cell.loss);
      const [xanchor, yanchor = height] = this.#axes.map((axis) => axis.place(cell.params[axis.name]));
      const box = { xanchor, yanchor, xsizemode: "pixel", ysizemode: "pixel", x0: -7, x1: 7, y0: -7, y1: 7 };
      const ring = (color, width) => ({ ...box, name: "cursor", type: "circle", line: { color, width } });
      shapes.push(ring("black", 4), ring("white", 2));
    }
    Plotly.relayout(this.chart, { shapes });
  }

  #pick(index) {
    const cell = cellAt(this.#land, index);
    if (this.#pickable && cell.loss !== null) this.onPick(cell);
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
    const focus = (this.#cursor ? cellAt(this.#land, this.#cursor) : this.#land.best).params;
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
    else this.show(this.#land);
  }
}
