// The fields that say what is fitted to what: the data's target, the formula and the loss.

import { ShownError, post } from "./api.js";
import { button, byId } from "./charts/dom.js";
import { count } from "./charts/words.js";
import { quoted } from "./source.js";

const MOST_CHIPS = 100;
const [formula, target, loss, sigma, missing] = ["formula", "target", "loss", "sigma", "missing"].map(byId);

let names = [];
let numeric = [];
let network = null;
let described = {};

/** A trait of the chosen loss. The server writes them on the menu's options. */
export const lossTrait = (trait) => loss.selectedOptions[0].dataset[trait] === "1";

loss.onchange = () => (byId("sigma-field").hidden = !lossTrait("needs_sigma"));

export function showSource({ name, rows, columns }) {
  byId("source-name").textContent = byId("source-name").title = name;
  byId("source-size").textContent = `${count(rows, "row")}, ${count(columns.length, "column")}`;
}

/** Fill the fields for new data. A `model` that is no formula is shown by its `description`. */
export function setModel(source, settings) {
  names = source.columns.map(({ name }) => name);
  numeric = source.columns.filter(({ type }) => ["number", "boolean"].includes(type)).map(({ name }) => name);
  described = {};
  target.disabled = false;
  network = typeof settings.model === "string" ? null : settings.model;
  for (const select of [target, sigma]) select.replaceChildren(...names.map((name) => new Option(name, name)));
  target.value = settings.target ?? names.at(-1);
  sigma.value = names.find((name) => /sig|err|std|unc/i.test(name)) ?? names.at(-1);
  missing.value = "error";
  loss.value = settings.loss ?? "mse";
  loss.onchange();
  formula.value = network ? settings.description : settings.model;
  formula.disabled = byId("columns").hidden = network !== null;
  const chips = names
    .slice(0, MOST_CHIPS)
    .map((name) => button(name, () => insert(name), { title: `Insert ${name}` }));
  byId("columns").replaceChildren("Columns", ...chips);
}

function insert(name) {
  formula.setRangeText(quoted(name), formula.selectionStart, formula.selectionEnd, "end");
  formula.focus();
  formula.dispatchEvent(new Event("input", { bubbles: true }));
}

/** The formula's parameters, as the server reads it; null for a network. */
export async function parameterNames(signal) {
  if (network) return null;
  const model = formula.value;
  if (!model.trim())
    throw new ShownError("model: type a formula in columns and parameters, such as a + b*x.");
  const taken = [target.value, ...(lossTrait("needs_sigma") ? [sigma.value] : [])];
  const asked = { model, columns: names, features: numeric.filter((name) => !taken.includes(name)) };
  const key = JSON.stringify(asked);
  if (described.key !== key) {
    const reply = await post("formulas", asked, signal);
    signal.throwIfAborted();
    described = { key, model, ...reply };
  }
  // A formula such as `y ~ a + b*x` chooses the target itself.
  target.disabled = "target" in described;
  target.value = described.target ?? target.value;
  return described.parameters;
}

export function modelFields() {
  return {
    target: target.value,
    model: network ?? described.model,
    loss: loss.value,
    ...(lossTrait("needs_sigma") && { sigma: sigma.value }),
    ...(missing.value === "drop" && { missing: "drop" }),
  };
}
