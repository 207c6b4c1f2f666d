// One chart of a surface, which tells where it is pointed at in the indices of cells.

import { element, styled } from "./dom.js";
import { pick } from "./grid.js";
import { basinFigure, contourFigure, curveFigure, firstCamera, reliefFigure } from "./landscape.js";
import { watchPointer } from "./pointer.js";
import { draw, lifter } from "./theme.js";

const FIGURES = { Contours: contourFigure, "3-D": reliefFigure, Basins: basinFigure, Curve: curveFigure };

const along = ([start, stop], share) => start + share * (stop - start);

export class Pane {
  #scene;
  #listeners;
  #sight = null; // The camera's first place.
  #revisions = 0;

  /** `onMove`, `onTouch` and `onClick` get an index, and `onRanges` those to zoom to. */
  constructor(listeners) {
    this.#listeners = listeners;
    this.heading = styled("p", "heading");
    this.chart = element("div", { className: "chart", role: "application" });
    this.cursor = element("div", { className: "cursor", hidden: true });
    this.element = styled("div", "pane", this.heading, this.chart, this.cursor);
  }

  /** `scene.tab` names the figure, and landscape.js says what else a scene holds. */
  draw(scene) {
    const isFirst = !this.#scene;
    this.#scene = scene;
    this.heading.textContent = scene.tab === "Curve" ? "" : (scene.sheet?.heading ?? "");
    this.chart.classList.toggle("flat", this.#isFlat);
    const drawn = draw(this.chart, this.#figure(scene));
    if (isFirst) this.#listen();
    return drawn;
  }

  /** Draw the paths up to a step. A flat chart keeps its cells, which take far longer. */
  advance(until) {
    const { data } = this.#figure({ ...this.#scene, until });
    const traces = [...data.keys()].filter((k) => data[k].meta === "moves");
    const timing = { frame: { duration: 0, redraw: !this.#isFlat }, transition: { duration: 0 } };
    return Plotly.animate(this.chart, { data: traces.map((k) => data[k]), traces }, timing);
  }

  resetCamera() {
    this.#sight = null;
  }

  remove() {
    Plotly.purge(this.chart);
    this.element.remove();
  }

  /** Ring a cell, for the keyboard and for a finger, which leave no pointer to show where they are. */
  ring(index) {
    const area = index && this.#isFlat && this.chart.querySelector(".nsewdrag")?.getBoundingClientRect();
    this.cursor.hidden = !area;
    if (!area) return;
    const { frame, sheet, axes } = this.#scene;
    const { xaxis, yaxis } = this.chart.layout;
    const positions = axes.map((axis, k) => axis.positions[index[k]]);
    if (axes.length === 1) {
      const height = lifter(frame.height, 0)(pick(sheet.loss, index) ?? Infinity);
      positions.push(yaxis.type === "log" ? Math.log10(height) : height);
    }
    const [x, y] = [xaxis, yaxis].map(({ range: [start, stop] }, k) => (positions[k] - start) / (stop - start));
    const { left, top } = this.element.getBoundingClientRect();
    this.cursor.style.left = `${area.left - left + x * area.width}px`;
    this.cursor.style.top = `${area.bottom - top - y * area.height}px`;
  }

  get #isFlat() {
    return this.#scene.tab !== "3-D";
  }

  #figure(scene) {
    if (!this.#isFlat && !this.#sight) {
      const camera = firstCamera(scene.frame, this.chart.clientWidth, this.chart.clientHeight);
      this.#sight = { camera, revision: ++this.#revisions };
    }
    return FIGURES[scene.tab](scene, this.#sight);
  }

  #listen() {
    const { onMove, onTouch, onClick, onRanges } = this.#listeners;
    const indexAt = (spot) => this.#scene.axes.map((axis, k) => axis.nearest(along(this.#scene.ranges[k], spot[k])));
    watchPointer(this.chart, () => (this.#isFlat ? this.#scene.axes.length : 0), {
      onMove: (spot) => onMove(spot && indexAt(spot)),
      onTouch: (spot) => onTouch(indexAt(spot)),
      onClick: (spot) => onClick(indexAt(spot)),
      onBox: (box) => onRanges(this.#scene.ranges.map((range, k) => box[k].map((share) => along(range, share)))),
    });
    let isFinger = false;
    this.chart.addEventListener("pointerdown", ({ pointerType }) => (isFinger = pointerType === "touch"), true);
    this.chart.on("plotly_hover", ({ points: [{ x, y }] }) => {
      const index = this.#scene.axes.map((axis, k) => axis.nearest(axis.straighten([x, y][k])));
      (isFinger ? onTouch : onMove)(index);
    });
  }
}
