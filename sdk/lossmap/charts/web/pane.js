// One chart of a surface, which tells where it is pointed at in the indices of cells.

import { element, styled } from "./dom.js";
import { pick } from "./grid.js";
import {
  basinFigure,
  contourFigure,
  curveFigure,
  firstCamera,
  flatPaths,
  reliefFigure,
} from "./landscape.js";
import { Overlay } from "./overlay.js";
import { watchPointer } from "./pointer.js";
import { draw, lifter } from "./theme.js";

const FIGURES = { Contours: contourFigure, "3-D": reliefFigure, Basins: basinFigure, Curve: curveFigure };

const NARROW = 400; // Pixels.

const along = ([start, stop], share) => start + share * (stop - start);

export class Pane {
  #scene;
  #listeners;
  #overlay;
  #isPlaying = false;
  #sight = null; // The camera's first place.
  #revisions = 0;

  /** `onMove`, `onTouch` and `onClick` get an index, and `onRanges` those to zoom to. */
  constructor(listeners) {
    this.#listeners = listeners;
    this.heading = styled("p", "heading");
    this.chart = element("div", { className: "chart", role: "application" });
    this.#overlay = new Overlay(this.chart);
    this.element = styled("div", "pane", this.heading, this.chart, this.#overlay.element);
  }

  /** `scene.tab` names the figure, and landscape.js says what else a scene holds. */
  draw(scene) {
    const isFirst = !this.#scene;
    this.#scene = { ...scene, isNarrow: this.chart.clientWidth < NARROW };
    this.#isPlaying = false;
    this.#overlay.trace([]);
    this.heading.textContent = scene.tab === "Curve" ? "" : (scene.sheet.heading ?? "");
    this.chart.classList.toggle("flat", this.#isFlat);
    const drawn = draw(this.chart, this.#figure(this.#scene));
    if (isFirst) this.#listen();
    return drawn;
  }

  /** Draw the paths up to a step, until the next `draw`. */
  async advance(until) {
    const scene = { ...this.#scene, until };
    if (!this.#isFlat) return draw(this.chart, this.#figure(scene));
    if (!this.#isPlaying) draw(this.chart, this.#figure({ ...scene, strokes: [] }));
    this.#isPlaying = true;
    return this.#overlay.trace(flatPaths(scene));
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
    const { frame, sheet, axes } = this.#scene;
    const point = index && this.#isFlat ? axes.map((axis, k) => axis.coordinates[index[k]]) : null;
    if (point?.length === 1) point.push(lifter(frame.height, 0)(pick(sheet.loss, index) ?? Infinity));
    this.#overlay.ring(point);
  }

  get #isFlat() {
    return this.#scene.tab !== "3-D";
  }

  #figure(scene) {
    if (!this.#isFlat && !this.#sight) {
      const camera = firstCamera(scene, this.chart.clientWidth, this.chart.clientHeight);
      this.#sight = { camera, revision: ++this.#revisions };
    }
    return FIGURES[scene.tab](scene, this.#sight);
  }

  #listen() {
    const { onMove, onTouch, onClick, onRanges } = this.#listeners;
    const indexAt = (spot) =>
      this.#scene.axes.map((axis, k) => axis.nearest(along(this.#scene.ranges[k], spot[k])));
    watchPointer(this.chart, () => (this.#isFlat ? this.#scene.axes.length : 0), {
      onMove: (spot) => onMove(spot && indexAt(spot)),
      onTouch: (spot) => onTouch(indexAt(spot)),
      onClick: (spot) => onClick(indexAt(spot)),
      onBox: (box) =>
        onRanges(this.#scene.ranges.map((range, k) => box[k].map((share) => along(range, share)))),
    });
    // In three dimensions only Plotly knows what is under the pointer. A tap comes as a click.
    let isFinger = false;
    this.chart.addEventListener(
      "pointerdown",
      ({ pointerType }) => (isFinger = pointerType === "touch"),
      true,
    );
    const onPoint = ({ points: [{ x, y }] }) => {
      const index = this.#scene.axes.map((axis, k) => axis.nearest([x, y][k]));
      if (!this.#isFlat) (isFinger ? onTouch : onMove)(index);
    };
    this.chart.on("plotly_hover", onPoint);
    this.chart.on("plotly_click", onPoint);
  }
}
