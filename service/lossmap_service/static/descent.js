// The optimisers that race, their learning rate, and where they start.

import { button } from "./charts/dom.js";
import { number } from "./charts/words.js";
import { lossTrait } from "./model.js";
import { refuse } from "./parameters.js";

const OPTIMIZERS = ["gd", "momentum", "adam", "nesterov", "rmsprop", "adagrad"];
const COLOURS = ["#f2542d", "#d6249f", "#1e9bf0", "#9b6bf2", "#b5731a", "#7a8599"];
const [section, slider, shownRate, automatic, steps] = [
  "descent",
  "rate",
  "rate-value",
  "automatic",
  "steps-most",
].map((id) => document.getElementById(id));

const isOn = (chip) => chip.getAttribute("aria-pressed") === "true";
const chips = OPTIMIZERS.map((name) => {
  const chip = button(name, () => {
    chip.setAttribute("aria-pressed", !isOn(chip));
    chip.dispatchEvent(new Event("change", { bubbles: true }));
  });
  chip.style.setProperty("--colour", optimizerColour(name));
  return chip;
});
document.getElementById("optimizers").append(...chips);

let rate = 0.01;
let start = {};

/** An optimiser keeps its colour, whichever others run. */
export function optimizerColour(name) {
  return COLOURS[OPTIMIZERS.indexOf(name)];
}

function showRate() {
  shownRate.value = automatic.checked ? "" : number(rate);
  slider.setAttribute("aria-valuetext", automatic.checked ? "automatic" : String(rate));
}

automatic.onchange = showRate;
slider.oninput = () => {
  rate = Number((10 ** slider.valueAsNumber).toPrecision(2));
  automatic.checked = false;
  showRate();
};

/** Null hides the controls, for a model that has no descent but its training. */
export function setDescent(settings) {
  section.hidden = settings === null;
  const { optimizers = [], steps: most = 200 } = settings ?? {};
  chips.forEach((chip, k) => chip.setAttribute("aria-pressed", optimizers.includes(OPTIMIZERS[k])));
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
  if (!chips.some(isOn)) chips[0].setAttribute("aria-pressed", true);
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
