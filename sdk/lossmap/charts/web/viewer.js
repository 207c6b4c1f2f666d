// The landscape's card: its charts, tools and legend, and what the pointer and the keys do there.

import { Choices } from "./choices.js";
import { button, element, fillLegend, group, styled } from "./dom.js";
import { gridAxis } from "./grid.js";
import { Pane } from "./pane.js";
import { Player, stateAt } from "./player.js";
import { Readout, basinCell, sheetCell } from "./readout.js";
import { clamp } from "./theme.js";
import { number } from "./words.js";
import { Zoom } from "./zoom.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1] };

export class Viewer {
  #chart;
  #scene;
  #onCell;
  #onPick;
  #panes = [];
  #cursor = null; // The `{index, side, by}` in hand: a cell, its pane, and "mouse", "finger" or "key".

  /** `onCell(cell)` hears of the cell in hand, or null, and `onView()` of a change of `choices`. */
  constructor(card, { onCell, onView }) {
    this.card = card;
    this.#onCell = onCell;
    this.zoom = new Zoom(
      () => this.#draw(),
      () => this.#focus(),
    );
    this.player = new Player(
      (step) => this.#showStep(step),
      () => this.#draw(),
    );
    this.readout = new Readout(() => this.#pick(this.#cursor));
    this.choices = new Choices((key) => {
      if (key === "axes") this.#startAfresh();
      this.#draw();
      onView?.();
    });
    const zooms = [
      button("−", () => this.zoom.by(2), { ariaLabel: "Zoom out", title: "Zoom out (−)" }),
      button("+", () => this.zoom.by(0.5), { ariaLabel: "Zoom in", title: "Zoom in (+)" }),
      button("Reset", () => this.#reset(), { ariaLabel: "Reset zoom", title: "Reset the view (0)" }),
    ];
    const { pairs, tabs, slider } = this.choices;
    this.tools = styled("div", "tools", pairs, tabs, this.player.button, group("segments", "Zoom", ...zooms));
    this.tools.hidden = slider.hidden = true; // Until there is a result.
    [this.title, this.caption, this.legend] = [element("h2"), styled("p", "caption"), styled("ul", "legend")];
    this.panes = element("div", { className: "panes", onkeydown: (event) => this.#onKey(event) });
    this.panes.addEventListener("focusout", () => this.#cursor?.by === "key" && this.#point(null));
    const heading = element("header", {}, this.title, this.tools, this.caption);
    card.append(heading, this.panes, slider, this.readout.element, this.legend);
  }

  /** `chart` is from ../content.py. `onPick(cell)` hears of a click, and `onZoom` takes zooming over. */
  async show(chart, { onPick, onZoom }) {
    if (chart.title !== this.#chart?.title) this.#startAfresh();
    this.#chart = chart;
    this.#onPick = chart.descends ? onPick : null;
    this.card.hidden = !chart.surfaces.length;
    if (this.card.hidden) return;
    this.tools.hidden = false;
    this.title.textContent = chart.title;
    this.title.classList.toggle("long", chart.title.length > 60);
    this.choices.open(chart.surfaces);
    this.player.open(chart.tracks);
    const factor = this.zoom.open(onZoom);
    await this.#draw();
    if (factor !== 1) this.zoom.by(factor);
  }

  #startAfresh() {
    this.#cursor = null;
    this.zoom.whole();
    for (const pane of this.#panes) pane.resetCamera();
  }

  async #draw() {
    this.player.stop();
    const { surface, tab, frame } = this.choices.settle();
    const { tracks, loss_name: lossName } = this.#chart;
    const axes = frame.axes.map(gridAxis);
    this.#scene = { tab, frame, axes, ranges: this.zoom.rangesOf(axes), tracks, lossName };
    this.caption.textContent = frame.caption;
    const isShown = ({ shape }) => tab !== "3-D" || !["region", "none"].includes(shape);
    const sheets = frame.sheets.map((sheet) => ({ ...sheet, marks: sheet.marks.filter(isShown) }));
    fillLegend(this.legend, [...sheets.flatMap(({ marks }) => marks), ...tracks]);
    this.#setPanes(tab === "Curve" ? 1 : sheets.length);
    const enter = this.#onPick ? ", Enter starts a descent" : "";
    const help = `Arrow keys move over the cells, plus and minus zoom${enter}.`;
    const names = axes.map(({ name }) => name).join(" and ");
    const drawn = this.#panes.map((pane, side) => {
      pane.chart.ariaLabel = `${side ? "Test loss" : "Loss"} over ${names}. ${help}`;
      return pane.draw({ ...this.#scene, sheet: sheets[side], strokes: side ? [] : surface.strokes });
    });
    await Promise.all(drawn);
    const { index, side } = this.#cursor ?? {};
    const fits = index?.length === this.#scene.axes.length && side < this.#panes.length;
    this.#point(fits ? { ...this.#cursor, index: this.#inside(index) } : null);
  }

  #setPanes(count) {
    for (const pane of this.#panes.splice(count)) pane.remove();
    for (let side = this.#panes.length; side < count; side++) {
      const pane = new Pane({
        onMove: (index) =>
          String(index) !== String(this.#cursor?.index ?? null) &&
          this.#point(index && { index, side, by: "mouse" }),
        onTouch: (index) => this.#point({ index, side, by: "finger" }),
        onClick: (index) => this.#pick({ index, side }),
        onRanges: (ranges) => {
          this.#point(null);
          this.zoom.to(ranges);
        },
      });
      pane.chart.tabIndex = side ? -1 : 0;
      this.#panes.push(pane);
      this.panes.append(pane.element);
    }
    this.card.classList.toggle("paired", count > 1);
  }

  /** The nearest cell that is in sight. */
  #inside(index) {
    return this.#scene.axes.map((axis, k) => clamp(index[k], ...this.#scene.ranges[k].map(axis.nearest)));
  }

  #cellAt({ index, side }) {
    const { tab, frame } = this.#scene;
    return tab === "Basins" ? basinCell(frame, index) : sheetCell(frame, frame.sheets[side], index);
  }

  #point(cursor) {
    this.#cursor = cursor;
    // With two panes, a ring shows the same cell in the one that the mouse is not over.
    this.#panes.forEach((pane, side) =>
      pane.ring(cursor?.by === "mouse" && cursor.side === side ? null : cursor?.index),
    );
    if (this.player.isPlaying) return;
    const cell = cursor && this.#cellAt(cursor);
    const offered = cursor?.by === "finger" && Boolean(this.#onPick) && cell.loss !== null;
    if (cell) this.readout.say(cell.text, { spoken: cursor.by === "key", offered });
    else this.readout.hint(this.#scene.tab !== "3-D", this.#onPick);
    this.#onCell(cell?.label ? cell : null);
  }

  #pick(cursor) {
    const { params, loss } = this.#cellAt(cursor);
    if (loss !== null) this.#onPick?.({ params, loss });
  }

  /** The first path's curve moves over the data. */
  #showStep(step) {
    const { tracks } = this.#chart;
    const states = tracks.map((track) => stateAt(track, step));
    const losses = tracks.map(({ name }, k) => `${name} ${number(states[k].loss)}`);
    const [{ name, unit, colour }] = tracks;
    this.readout.say(`Loss at ${unit} ${step}: ${losses.join(", ")}`);
    // A network's path is only projected on the plane, so the curve there is not its own.
    if (this.#chart.descends) this.#onCell({ ...states[0], label: `${name}, ${unit} ${step}`, colour });
    return this.#panes[0].advance(step);
  }

  #onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { axes, ranges } = this.#scene;
    const middle = () => axes.map((axis, k) => axis.nearest(ranges[k][0] / 2 + ranges[k][1] / 2));
    const here = { index: this.#cursor?.index ?? middle(), side: 0, by: "key" };
    if (event.key in ARROWS) {
      const moved = here.index.map((at, k) => at + (event.shiftKey ? 10 : 1) * ARROWS[event.key][k]);
      this.#point({ ...here, index: this.#inside(moved) });
    } else if (event.key === "Enter" || event.key === " ") this.#pick(here);
    else if (event.key === "+" || event.key === "=") this.zoom.by(0.5);
    else if (event.key === "-") this.zoom.by(2);
    else if (event.key === "0") this.#reset();
    else return;
    event.preventDefault();
  }

  /** The positions of the cell in hand, or else of the best point. */
  #focus() {
    const { axes, frame } = this.#scene;
    if (this.#cursor) return axes.map((axis, k) => axis.positions[this.#cursor.index[k]]);
    const { places } = frame.sheets[0].marks.find(({ shape }) => shape === "star");
    return axes.map((axis, k) => axis.position(places[k][0] ?? null) ?? axis.range[0]);
  }

  #reset() {
    this.#startAfresh();
    this.zoom.reset();
    this.#draw();
  }
}
