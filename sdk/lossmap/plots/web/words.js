// The words on a chart, from a JSON reply.

export const LOSSES = {
  mse: "mean squared error",
  half_mse: "half mean squared error",
  sse: "sum of squared errors",
  chi2: "χ²",
  mae: "mean absolute error",
  huber: "Huber loss",
  quantile: "quantile loss",
  log_loss: "log loss",
  poisson: "mean Poisson deviance",
  cross_entropy: "cross-entropy",
};

/** A user's text for Plotly, which reads a subset of HTML in every label, links included. */
export function literal(text, most = 48) {
  const letters = [...text];
  const short = letters.length > most ? `${letters.slice(0, most - 1).join("")}…` : text;
  return short.replace(/[&<>$]/g, (letter) => `&#${letter.charCodeAt(0)};`);
}

export function number(value, digits = 4) {
  if (!Number.isFinite(value)) return "not finite";
  const rounded = Number(value.toPrecision(digits));
  const size = Math.abs(rounded);
  const [plain, short] = [String(rounded), rounded.toExponential().replace("+", "")];
  const extreme = size >= 1e6 || (size < 1e-4 && size > 0);
  return (extreme && short.length < plain.length ? short : plain.replace("+", "")).replaceAll("-", "−");
}

export const count = (amount, noun) => `${amount.toLocaleString("en")} ${noun}${amount === 1 ? "" : "s"}`;

export const percent = (share) => `${number(100 * share, share > 0.99 ? 3 : 2)}%`;

export const lossName = (land) => LOSSES[land.model.loss];

export function modelLine({ model }) {
  return model.formula ? `${model.target} ≈ ${model.formula}` : `Network predicting ${model.target}`;
}

export function assignments(params, digits = 4) {
  return Object.entries(params)
    .map(([name, value]) => `${name} = ${number(value, digits)}`)
    .join(", ");
}

/** A network's training run comes first among its paths, and counts epochs. */
export const stepUnit = (land, k) => (k === 0 && land.network?.training ? "epoch" : "step");

export function runLabel(land, k) {
  const run = land.descent[k];
  const steps = count(run.step.at(-1), stepUnit(land, k));
  const outcomes = { converged: `converged in ${steps}`, diverged: `diverged after ${steps}` };
  return `${run.optimizer}, ${outcomes[run.status] ?? steps}`;
}
