// All the cards of a landscape.

import { byId } from "./dom.js";
import { FitPanel, StepsPanel } from "./panels.js";
import { Viewer } from "./viewer.js";
import { number } from "./words.js";

export const withPaths = (shown, fresh) => ({ ...shown, tracks: fresh.tracks });

export class Board {
  #land;

  constructor({ predict, onPick, onZoom }) {
    const onCell = async (cell) => {
      const { fit } = this.#land;
      if (!fit.best) return;
      const values = cell && (await predict(cell.params).catch(() => null));
      const hovered = values ? [{ label: `This cell, loss ${number(cell.loss)}`, colour: "#0f9d76", values }] : [];
      if (fit === this.#land.fit) this.fit.show(fit, [fit.best, ...hovered]);
    };
    this.viewer = new Viewer(byId("landscape"), { onCell, onPick, onZoom });
    this.fit = new FitPanel(byId("fit"));
    this.steps = new StepsPanel(byId("steps"));
    byId("values").hidden = true;
  }

  show({ chart, landscape }) {
    const land = (this.#land = { ...landscape, ...chart });
    return Promise.all([this.fit.show(land.fit, [land.fit.best]), this.viewer.show(land), this.steps.show(land)]);
  }

  expect() {}

  abandon() {}
}
