// The formula's names: which are columns, which parameters, and which may be slips for a column.

import { post } from "./api.js";
import { button, byId, element } from "./charts/dom.js";
import { enter, refuse } from "./fields.js";
import { quoted } from "./guess.js";
import { message } from "./messages.js";
import { features, obeyFormula } from "./model.js";

const MOST_CHIPS = 100;
const [formula, kept] = ["formula", "kept"].map(byId);
const and = (words) => new Intl.ListFormat("en-GB").format(words);

let described = {};

function insert(name) {
  formula.setRangeText(quoted(name), formula.selectionStart, formula.selectionEnd, "end");
  formula.focus();
  formula.dispatchEvent(new Event("input", { bubbles: true }));
}

/** A button for each column. Those that the formula reads come first. */
export function showColumns({ columns }, read = []) {
  const chips = (label, className, names) => [
    ...(names.length ? [element("span", {}, label)] : []),
    ...names
      .slice(0, MOST_CHIPS)
      .map((name) => button(name, () => insert(name), { className, title: `Insert ${name}` })),
  ];
  const others = columns.map(({ name }) => name).filter((name) => !read.includes(name));
  const reads = read.length > 1 ? "Reads the columns" : "Reads the column";
  byId("columns").replaceChildren(
    ...chips(reads, "read", read),
    ...chips(read.length ? "Others" : "Columns", "", others),
  );
}

/** The server's account of the formula's names, with the `text` that it is of. */
export async function describeFormula(source, signal) {
  const text = formula.value;
  if (!text.trim()) {
    const example =
      source.kind === "objective"
        ? "parameters, such as x^2 + y^2"
        : "columns and parameters, such as a + b*x";
    refuse(formula, `Type a formula in ${example}.`);
  }
  const asked = { model: text, ...source.fields, features: features().map(({ name }) => name), exact: true };
  const key = JSON.stringify(asked);
  if (described.key !== key) {
    const reply = await post("formulas", asked, signal);
    signal.throwIfAborted();
    described = { key, text, ...reply };
  }
  if (source.kind === "data" && obeyFormula(described)) return describeFormula(source, signal);
  showColumns(source, described.columns);
  const likely = openSuggestions().filter((each) => each.likely);
  if (likely.length) refuse(formula, ...question(likely));
  return described;
}

// No name can hold a backtick, so that parts those which the user has said are parameters.
const keptNames = () => kept.value.split("`").filter(Boolean);
const openSuggestions = () => (described.suggestions ?? []).filter(({ name }) => !keptNames().includes(name));

/** The text and the offers of a message. */
function question(suggestions) {
  const [names, columns] = ["name", "column"].map((part) => suggestions.map((each) => each[part]));
  const [are, parameters, plural] = names.length > 1 ? ["are", "parameters", "s"] : ["is", "a parameter", ""];
  const uses = suggestions.map(({ column, model }) => [`Use ${column}`, () => enter(formula, model)]);
  const keep = [`Keep as ${parameters}`, () => enter(kept, [...keptNames(), ...names].join("`"))];
  return [
    `${and(names)} ${are} read as ${parameters}. Did you mean the column${plural} ${and(columns)}?`,
    [...uses, keep],
  ];
}

/** Mention the near matches that were no reason to stop. */
export function showSuggestions() {
  if (described.text !== formula.value) return;
  const unlikely = openSuggestions().filter((each) => !each.likely);
  if (unlikely.length) byId("model-messages").append(message("note", ...question(unlikely)));
}
