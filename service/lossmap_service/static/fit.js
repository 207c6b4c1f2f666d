// The model over the data: the best fit, and the cell under the pointer.

import { post } from "./api.js";
import { byId } from "./charts/dom.js";
import { FitPanel } from "./charts/panels.js";
import { number } from "./charts/words.js";

const HOVER = "#0f9d76";
const panel = new FitPanel(byId("fit"));

let shown = null; // The landscape whose fit is drawn.
let wanted = null; // The latest cell to draw; at most one prediction is on its way.
let drawing = false;

export function showFit(land) {
  shown = land.fit.best && land;
  return panel.show(land.fit, [land.fit.best]);
}

/** A network's tensors travel with the request, so nothing is trained again or stored. */
function networkFields({ layers, weights, directions: [alpha, beta] }, features) {
  const directions = { kind: "given", checkpoints: ["alpha", "beta"] };
  const model = { kind: "network", layers, features, checkpoint: "weights", directions };
  return { model, tensors: { weights, alpha, beta } };
}

async function predict({ model, network, fit }, params) {
  const fields = network ? networkFields(network, model.columns) : { model: model.formula };
  const body = { ...fields, data: fit.inputs, params: { ...model.fixed, ...params } };
  return (await post("predictions", body)).predictions;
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
      if (current === shown) await panel.show(shown.fit, [shown.fit.best, ...hovered]);
    }
  } finally {
    drawing = false;
  }
}
