// The optimisers that race, and their learning rate.

import { byId } from "./charts/dom.js";
import { enter, logSlider, numberIn, refuse } from "./fields.js";

const [chosen, rate, slider, automatic, steps] = [
  "chosen",
  "rate-value",
  "rate",
  "automatic",
  "steps-most",
].map(byId);
const chips = [...byId("optimizers").children];
const moveSlider = logSlider(slider, rate);

const isOn = (chip) => chosen.value.split(",").includes(chip.value);
const optimizers = () => chips.filter(isOn).map(({ value }) => value);

/** Once the fields are filled. */
export function showDescent() {
  for (const chip of chips) chip.ariaPressed = isOn(chip);
  automatic.checked = rate.value === "";
  if (automatic.checked) slider.value = -2;
  moveSlider();
}

for (const chip of chips) {
  chip.onclick = () => {
    const wanted = chips.filter((each) => isOn(each) !== (each === chip));
    enter(chosen, wanted.map(({ value }) => value).join(","));
  };
}
chosen.onchange = showDescent;
rate.oninput = slider.oninput = () => (automatic.checked = rate.value === "");
automatic.onchange = () => {
  rate.value = automatic.checked ? "" : "0.01";
  showDescent();
};

/** With no optimiser chosen, plain descent is. */
export function chooseSomeOptimizer() {
  if (!optimizers().length) chosen.value = chips[0].value;
  showDescent();
}

/** The settings of each chosen optimiser's run, or with `orPlain` those of `gd` where none is chosen. */
export function readRuns({ rows }, orPlain = false) {
  const most = Number(steps.value);
  if (!Number.isInteger(most) || most < 1)
    refuse(steps, "The number of steps must be a whole number, at least 1.");
  const learningRate = numberIn(rate, "The learning rate");
  if (learningRate <= 0) refuse(rate, "The learning rate must be above zero.");
  const names = orPlain && !optimizers().length ? ["gd"] : optimizers();
  return names.map((optimizer) => ({
    optimizer,
    ...(learningRate && { learning_rate: learningRate }),
    steps: most,
    // One standard error is about 1/rows of the loss, and a run that has converged is well within that.
    tolerance: Math.min(1e-4, 0.01 / rows),
  }));
}
