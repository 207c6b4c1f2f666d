// All the cards of a landscape, in the elements #landscape, #fit, #steps and #values.

import { byId } from "./dom.js";
import { FitPanel, StepsPanel, showValues } from "./panels.js";
import { Viewer } from "./viewer.js";

const CELL_COLOUR = "#0f9d76";

export class Board {
  #options;
  #viewer;
  #fit;
  #steps;
  #frame = null; // Of the fit.
  #wanted = null; // The latest `{cell}` to draw over the data.
  #isPredicting = false;

  /**
   * `predict(params)` gives the model's values at the fit's `inputs`, or null. `onPick(cell)` hears of a start
   * for a descent, `onZoom(ranges)` of a map from names to new ends, or null to reset, and `onView()` of a
   * change of `choices.view`. Each may be left out. `residuals` says whether those are shown at first.
   */
  constructor(options) {
    this.#options = options;
    this.#viewer = new Viewer(byId("landscape"), {
      onCell: (cell) => this.#showCell(cell),
      onView: options.onView,
    });
    ({ zoom: this.zoom, choices: this.choices } = this.#viewer);
    this.#fit = new FitPanel(byId("fit"), options.residuals ?? false);
    this.#steps = new StepsPanel(byId("steps"));
  }

  /** A `frozen` result cannot be computed again, so it is zoomed within its cells. */
  show({ chart }, { frozen = false } = {}) {
    this.#frame = chart.fit;
    // Which cards there are settles the size of each, so that comes first.
    byId("fit").hidden = !chart.fit;
    byId("steps").hidden = !chart.steps;
    showValues(byId("values"), chart.values);
    const surface = this.#viewer.show(chart, frozen ? {} : this.#options);
    return Promise.all([surface, this.#fit.show(chart.fit), this.#steps.show(chart)]);
  }

  /** At most one prediction is on its way, and the latest cell is next. */
  async #showCell(cell) {
    this.#wanted = { cell };
    if (this.#isPredicting) return;
    this.#isPredicting = true;
    try {
      while (this.#wanted && this.#frame?.best && this.#options.predict) {
        const [{ cell: next }, frame] = [this.#wanted, this.#frame];
        this.#wanted = null;
        const series = next && (await this.#series(next));
        if (frame === this.#frame) await this.#fit.show(frame, series);
      }
    } finally {
      this.#isPredicting = false;
    }
  }

  async #series({ params, loss, label, colour = CELL_COLOUR }) {
    if (loss === null || !Object.values(params).every(Number.isFinite)) return null;
    // A failed prediction costs one frame of a preview, which is worth no message.
    const values = await Promise.resolve(this.#options.predict(params)).catch(() => null);
    return values && { label, colour, values };
  }
}
