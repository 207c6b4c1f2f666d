// The fields that say what is fitted to what: the target, the formula and the loss.

import { byId } from "./charts/dom.js";
import { numberIn, refuse } from "./fields.js";
import { guessSigma, isNumeric } from "./guess.js";

const [formula, target, loss, sigma, option] = ["formula", "target", "loss", "sigma", "option"].map(byId);
const [missing, weights] = ["missing", "weights"].map(byId);

let source;
let followed; // The target that the standard deviations were last chosen for.

/** The server writes each loss's traits on its entry of the menu. */
const traits = () => loss.selectedOptions[0].dataset;
const hasTarget = () => traits().target !== "none";

function arrange() {
  byId("target-field").hidden = !hasTarget();
  byId("sigma-field").hidden = !traits().sigma;
  byId("option-field").hidden = !traits().option;
  byId("option-name").textContent = traits().option;
  option.placeholder = traits().usual ?? "";
}

loss.onchange = () => {
  option.value = "";
  arrange();
};
target.onchange = followTarget;

/** A guess of the standard deviations moves with the target, and a choice stays unless it is the target. */
function followTarget() {
  const isGuess = [guessSigma(source.columns, followed) ?? "", target.value].includes(sigma.value);
  if (isGuess) sigma.value = guessSigma(source.columns, target.value) ?? "";
  followed = target.value;
}

/** Make the menus for a source's columns. */
export function offerColumns(next) {
  source = next;
  const entries = (columns) => columns.map(({ name }) => new Option(name, name));
  const numeric = source.columns.filter(isNumeric);
  target.replaceChildren(...entries(source.columns));
  sigma.replaceChildren(new Option("Choose…", ""), ...entries(numeric));
  weights.replaceChildren(new Option("None", ""), ...entries(numeric));
  target.disabled = false;
  target.required = source.columns.length > 0;
  formula.disabled = source.kind === "network";
  byId("formula-label").textContent = { objective: "Objective", network: "Model" }[source.kind] ?? "Formula";
}

/** Once the fields are filled. */
export function showModel() {
  followed = target.value;
  sigma.value ||= guessSigma(source.columns, followed) ?? "";
  arrange();
}

/** A formula such as `y ~ a + b*x` chooses the target itself. Returns whether that changed it. */
export function obeyFormula({ target: named }) {
  target.disabled = named !== undefined;
  if (named === undefined || named === target.value) return false;
  target.value = named;
  followTarget();
  return true;
}

/** The columns that a formula may read as numbers. */
export function features() {
  const taken = [hasTarget() && target.value, traits().sigma && sigma.value, weights.value];
  return source.columns.filter((column) => isNumeric(column) && !taken.includes(column.name));
}

/** The request's fields for `text`, the formula that was described. */
export function modelFields(text) {
  if (source.kind === "objective") return { objective: text };
  if (traits().sigma && !sigma.value) refuse(sigma, "Choose the column that holds the standard deviations.");
  if (traits().sigma && sigma.value === target.value)
    refuse(sigma, "The target cannot be its own standard deviations. Choose another column.");
  const setting = traits().option && numberIn(option, `The value of ${traits().option}`);
  return {
    ...(hasTarget() && { target: target.value }),
    model: source.network ?? text,
    loss: setting === undefined ? loss.value : { name: loss.value, [traits().option]: setting },
    ...(traits().sigma && { sigma: sigma.value }),
    ...(weights.value && { weights: weights.value }),
    ...(missing.value && { missing: missing.value }),
  };
}
