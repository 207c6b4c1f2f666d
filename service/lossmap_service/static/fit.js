// The model over the data: the best fit, and the cell under the pointer.

import { post } from "./api.js";
import { FitPanel } from "./charts/panels.js";
import { number } from "./charts/words.js";

const HOVER = "#0f9d76";
const panel = new FitPanel(document.getElementById("fit"));

let shown = null; // The `{land, request}` that is drawn.
let wanted = null; // The latest cell to draw; at most one prediction is on its way.
let drawing = false;

export function showFit(next) {
  const { fit } = next.land;
  shown = fit && next;
  panel.card.hidden = !fit;
  return fit && panel.show(fit, [fit.best]);
}

async function predict({ land: { model, fit }, request }, params) {
  if (model.formula) {
    const body = { data: fit.inputs, model: model.formula, params: { ...model.fixed, ...params } };
    return (await post("predictions", body)).predictions;
  }
  // A network's weights would have to be stored first. It is asked for the best fit on a grid of one cell.
  const grid = Object.entries(params).map(([name, value]) => ({ name, values: [value] }));
  return (await post("landscapes?format=chart", { ...request, grid, surface: false })).chart.fit.best.values;
}

export async function showCell(cell) {
  wanted = { cell: cell && Object.values(cell.params).every(Number.isFinite) ? cell : null };
  if (drawing) return;
  drawing = true;
  try {
    while (wanted && shown) {
      const [{ cell: next }, current] = [wanted, shown];
      wanted = null;
      // A failed prediction costs one frame of a preview, which is worth no message.
      const values = next && (await predict(current, next.params).catch(() => null));
      const hovered = values
        ? [{ label: `This cell, loss ${number(next.loss)}`, colour: HOVER, values, width: 2.5 }]
        : [];
      if (current === shown) await panel.show(shown.land.fit, [shown.land.fit.best, ...hovered]);
    }
  } finally {
    drawing = false;
  }
}
