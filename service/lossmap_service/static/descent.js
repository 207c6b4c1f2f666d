// The optimisers that race, their learning rate, and where they start.

import { button, byId } from "./charts/dom.js";
import { number } from "./charts/words.js";
import { lossTrait } from "./model.js";
import { refuse } from "./parameters.js";

const OPTIMIZERS = ["gd", "momentum", "adam", "nesterov", "rmsprop", "adagrad"];
const COLOURS = ["#f2542d", "#d6249f", "#1e9bf0", "#9b6bf2", "#b5731a", "#7a8599"];
const [slider, automatic, steps] = ["rate", "automatic", "steps-most"].map(byId);

const isOn = (chip) => chip.ariaPressed === "true";
const chips = OPTIMIZERS.map((name) => {
  const chip = button(name, () => {
    chip.ariaPressed = !isOn(chip);
    chip.dispatchEvent(new Event("change", { bubbles: true }));
  });
  chip.style.setProperty("--colour", optimizerColour(name));
  return chip;
});
byId("optimizers").append(...chips);

let rate = 0.01;
let start = {};

/** An optimiser keeps its colour, whichever others run. */
export function optimizerColour(name) {
  return COLOURS[OPTIMIZERS.indexOf(name)];
}

function showRate() {
  byId("rate-value").value = automatic.checked ? "" : number(rate);
  slider.ariaValueText = automatic.checked ? "automatic" : String(rate);
}

automatic.onchange = showRate;
slider.oninput = () => {
  rate = Number((10 ** slider.valueAsNumber).toPrecision(2));
  automatic.checked = false;
  showRate();
};

/** Without settings the controls are hidden, for a model that has no descent but its training. */
export function setDescent(settings) {
  byId("descent").hidden = !settings;
  const { optimizers = [], steps: most = 200 } = settings ?? {};
  chips.forEach((chip, k) => (chip.ariaPressed = optimizers.includes(OPTIMIZERS[k])));
  automatic.checked = settings?.rate === undefined;
  rate = settings?.rate ?? 0.01;
  slider.value = Math.log10(rate);
  steps.value = most;
  start = settings?.start ?? {};
  showRate();
}

/** Start from these parameters from now on. With no optimiser chosen, plain descent is. */
export function startAt(params) {
  start = params;
  if (!chips.some(isOn)) chips[0].ariaPressed = true;
}

/** Returns whether there was one. */
export function forgetStart() {
  const had = Object.keys(start).length > 0;
  start = {};
  return had;
}

/** Keep the start that the server chose, so that zooming does not move it. */
export function keepStart({ axes, descent: [run] }) {
  if (run) start = Object.fromEntries(axes.map(({ name }, k) => [name, run.path[0][k]]));
}

/** The request's `descent`, over the axes of `grid`. */
export function descentRuns({ grid }) {
  const most = Number(steps.value);
  if (!Number.isInteger(most) || most < 1)
    refuse(steps, "descent: the number of steps must be a whole number, at least 1.");
  const known = grid.filter(({ name }) => Object.hasOwn(start, name)).map(({ name }) => [name, start[name]]);
  return OPTIMIZERS.filter((_, k) => isOn(chips[k])).map((optimizer) => ({
    optimizer,
    ...(!automatic.checked && { learning_rate: rate }),
    steps: most,
    ...(lossTrait("smooth") && { tolerance: 1e-4 }), // At a kink, no Newton step tells of convergence.
    ...(known.length && { start: Object.fromEntries(known) }),
  }));
}
