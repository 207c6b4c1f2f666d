// The model over the data: the best fit, and the cell under the pointer.

import { Problem, post } from "./api.js";
import { extent } from "./charts/levels.js";
import { FitPanel } from "./charts/panels.js";
import { INK } from "./charts/theme.js";
import { number } from "./charts/words.js";
import { networkOutputs } from "./network.js";

const HOVER = "#0f9d76";
const panel = new FitPanel(document.getElementById("fit"));

let scene = null; // What is drawn, and how to predict for it.
let wanted = null; // The latest cell to draw; at most one prediction is on its way.
let drawing = false;

function steps(values, count) {
  const { low, high } = extent(values);
  return Array.from({ length: count }, (_, k) => low + ((high - low) * k) / (count - 1));
}

/** The frame for `FitPanel`, and the rows to predict at. */
function arrange({ columns, target, classes, loss }, sample, rows) {
  const observed = sample[target].map((value) =>
    classes && typeof value === "string" ? classes.indexOf(value) : value,
  );
  const usable = [...observed.keys()].filter(
    (k) => observed[k] !== null && columns.every((name) => sample[name][k] !== null),
  );
  if (!usable.length) throw new Problem("Every sampled row has a missing value.");
  const pick = (values) => usable.map((k) => values[k]);
  const [y, inputs] = [pick(observed), columns.map((name) => pick(sample[name]))];
  const data = (...values) => Object.fromEntries(columns.map((name, k) => [name, values[k]]));
  const frame = { rows, classes, target };
  if (columns.length === 1) {
    const across = steps(inputs[0], 240);
    return [{ ...frame, mode: "curve", labels: [columns[0], target], x: inputs[0], y, across }, data(across)];
  }
  if (columns.length === 2 && loss === "log_loss") {
    const [across, up] = inputs.map((values) => steps(values, 40));
    const mesh = data(
      up.flatMap(() => across),
      up.flatMap((value) => across.map(() => value)),
    );
    return [
      { ...frame, mode: "boundary", labels: columns, x: inputs[0], y: inputs[1], z: y, across, up },
      mesh,
    ];
  }
  const labels = [`observed ${target}`, `predicted ${target}`];
  return [
    { ...frame, mode: "agreement", labels, x: y, y },
    columns.length ? data(...inputs) : { [target]: y },
  ];
}

/** The landscape stands even if its fit cannot be drawn, so that failure is told here and goes no further. */
export async function showFit(land, source, signal) {
  scene = null;
  try {
    await drawFit(land, source, signal);
  } catch (error) {
    signal.throwIfAborted();
    if (!(error instanceof Problem)) throw error;
    panel.explain(`The fit cannot be drawn. ${error.message}`);
  }
}

async function drawFit(land, source, signal) {
  const { columns, target, fixed, formula } = land.model;
  const sample = await source.sample([...new Set([...columns, target])]);
  const [frame, data] = arrange(land.model, sample, source.rows);
  const predict = async (params, abort) => {
    if (land.network) return networkOutputs(land, data, params);
    const body = { data, model: formula, params: { ...fixed, ...params } };
    return (await post("predictions", body, abort)).predictions;
  };
  const { params, loss } = land.optimum ?? land.argmin;
  const best = {
    label: `${land.optimum ? "Best fit" : "Lowest cell"}, loss ${number(loss)}`,
    colour: INK,
    values: await predict(params, signal),
  };
  signal.throwIfAborted();
  scene = { frame, best, predict };
  await panel.show(frame, [best]);
}

export async function showCell(cell) {
  if (!scene) return;
  wanted = { cell: cell && Object.values(cell.params).every(Number.isFinite) ? cell : null };
  if (drawing) return;
  drawing = true;
  try {
    while (wanted && scene) {
      const [{ cell: next }, current] = [wanted, scene];
      wanted = null;
      // A failed prediction costs one frame of a preview, which is worth no message.
      const values = next && (await current.predict(next.params).catch(() => null));
      const hovered = values
        ? [{ label: `This cell, loss ${number(next.loss)}`, colour: HOVER, values, width: 2.5 }]
        : [];
      if (current === scene) await panel.show(scene.frame, [scene.best, ...hovered]);
    }
  } finally {
    drawing = false;
  }
}
