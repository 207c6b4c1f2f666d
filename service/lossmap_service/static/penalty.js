// The penalty, and the slider of its strength.

import { byId } from "./charts/dom.js";
import { logSlider, numberIn, refuse } from "./fields.js";
import { quoted } from "./guess.js";

const TERMS = { ridge: (name) => `${name}^2`, lasso: (name) => `abs(${name})` };
const [kind, terms, strength] = ["penalty", "penalty-terms", "strength-value"].map(byId);
const moveSlider = logSlider(byId("strength"), strength);

/** Once the fields are filled. */
export function showPenalty() {
  terms.hidden = byId("strength-field").hidden = !kind.value;
  if (!kind.value) terms.value = "";
  moveSlider();
}

kind.onchange = showPenalty;
terms.oninput = () => (kind.value = "own");

/** The request's `penalty`. Ridge and lasso are written out over the `free` names, but for an intercept. */
export function penaltyFields(free) {
  if (!kind.value) return {};
  const weights = free.filter((name) => name !== "intercept").map(quoted);
  if (kind.value in TERMS) terms.value = weights.map(TERMS[kind.value]).join(" + ");
  if (!terms.value.trim()) refuse(terms, "Type the penalty as a formula in parameters, such as (b - 1)^2.");
  const factor = numberIn(strength, "The strength");
  if (!(factor >= 0)) refuse(strength, "The strength must be a number, zero or above.");
  return factor ? { penalty: `${factor}*(${terms.value})` } : {};
}
