// The model of one cell, at the places where the fit is drawn.

import { post } from "./api.js";

/** A network's tensors travel with the request, so nothing is trained again or stored. */
function networkFields({ layers, weights, directions: [alpha, beta] }, features) {
  const directions = { kind: "given", checkpoints: beta ? ["alpha", "beta"] : ["alpha"] };
  const model = { kind: "network", layers, features, checkpoint: "weights", directions };
  return { model, tensors: { weights, alpha, beta } };
}

/** Null for a large network, whose tensors the reply leaves out. */
export async function predict({ landscape: { model, network }, chart }, params) {
  if (network && !network.directions) return null;
  const fields = network ? networkFields(network, model.columns) : { model: model.formula };
  const read = Object.entries({ ...model.fixed, ...params }).filter(
    ([name]) => !model.loss_parameters.includes(name),
  );
  const body = { ...fields, data: chart.fit.inputs, params: Object.fromEntries(read) };
  return (await post("predictions", body)).predictions;
}
