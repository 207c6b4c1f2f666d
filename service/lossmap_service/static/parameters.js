// The model's parameters, and the fields of a request that give them their roles.

import { byId } from "./charts/dom.js";
import { count } from "./charts/words.js";
import { numberIn, refuse } from "./fields.js";
import { Parameter } from "./parameter.js";

const MOST_MEMBERS = 6;
export const MOST_CELLS = 4e6;

const known = new Map(); // Every name seen so far, so that a typing slip in the formula loses no settings.
let settings;
let shown = [];
let isStartInDoubt = false;

const having = (role) => shown.filter((each) => each.is(role));
const axes = () => [...having("grid"), ...having("slider")];

/** An object of what `read` gives for each of some parameters, where that is not undefined. */
const byName = (some, read) =>
  Object.fromEntries(some.map((each) => [each.name, read(each)]).filter(([, value]) => value !== undefined));

function find(name) {
  if (!known.has(name)) known.set(name, new Parameter(name, settings));
  return known.get(name);
}

function display(some) {
  shown = some;
  byId("parameters").replaceChildren(...shown.map(({ row }) => row));
  byId("bounds").replaceChildren(...shown.map(({ limits }) => limits));
}

/** Start afresh, with the parameters that the settings name. A network's stay on the grid. */
export function setParameters(given, isNetwork) {
  known.clear();
  [settings, isStartInDoubt] = [given, false];
  const names = [...settings.keys()]
    .map((key) => key.match(/^(.+)\.(role|from|points)$/s)?.[1])
    .filter(Boolean);
  display((isNetwork ? ["alpha", "beta"] : [...new Set(names)]).map(find));
  for (const each of isNetwork ? shown : []) {
    each.take("grid");
    each.role.disabled = each.log.disabled = true;
  }
}

/**
 * Show the parameters of a described formula. A new one goes on the grid while there is room, and else is
 * refitted. Of a parameter for each of many groups the first few are shown, and its stem stands for the rest.
 */
export function showParameters({ parameters, groups = {} }) {
  const crowded = Object.entries(groups).filter(([, members]) => members.length > MOST_MEMBERS);
  const [stems, unlisted] = [
    crowded.map(([stem]) => stem),
    new Set(crowded.flatMap(([, all]) => all.slice(2))),
  ];
  const next = [...parameters.filter((name) => !unlisted.has(name)), ...stems].map(find);
  for (const each of next) each.standFor(stems.includes(each.name) ? groups[each.name].length - 2 : 0);
  if (next.length === shown.length && next.every((each, k) => each === shown[k])) return;
  let room = 2 - having("grid").filter((each) => next.includes(each)).length;
  for (const each of next) if (!shown.includes(each) && each.is("grid") && room-- <= 0) each.take("profile");
  display(next);
  if (!having("grid").length) shown[0]?.take("grid");
}

/** Those that are not fixed, of the names in a described formula. */
export function freeNames({ parameters }) {
  const standing = (name) => shown.find((each) => each.name === name) ?? known.get(name.split("[")[0]);
  return parameters.filter((name) => !standing(name).is("fixed"));
}

function readGrid() {
  const [drawn, slid] = [having("grid"), having("slider")];
  if (!shown.length)
    refuse(byId("formula"), "The formula has no parameter. Add a name that is not a column.");
  if (!drawn.length) refuse(shown[0].role, "Nothing is on the grid. Put one or two parameters there.");
  if (drawn.length > 2)
    refuse(drawn[2].role, "The grid has two axes. Put the third on a slider, or fix or refit it.");
  if (slid.length > 1) refuse(slid[1].role, "There is one slider. Fix or refit the other parameter.");
  if (slid.length && drawn.length < 2)
    refuse(slid[0].role, "A slider needs two other parameters on the grid.");
  const grid = axes().map((each) => each.readAxis());
  const cells = grid.reduce((product, { num }) => product * num, 1);
  if (cells > MOST_CELLS)
    refuse(
      slid[0].points,
      `That is ${count(cells, "cell")}, and this page takes ${count(MOST_CELLS, "cell")}. Use fewer points.`,
    );
  return grid;
}

/** The request's `grid`, `fixed`, `profile`, `guess` and `bounds`, but for those that would be empty. */
export function parameterFields() {
  const valueOf = ({ name, value }) => numberIn(value, `The value of ${name}`);
  const fixedValue = (each) =>
    valueOf(each) ?? refuse(each.value, `Give ${each.name} a value, or have it refitted.`);
  const fields = {
    grid: readGrid(),
    fixed: byName(having("fixed"), fixedValue),
    profile: having("profile").map(({ name }) => name),
    guess: byName(having("profile"), valueOf),
    bounds: byName(shown, (each) => each.readBounds()),
  };
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => Object.keys(value).length));
}

/** Show the ranges that the server chose. Keep the best values, and the start, which no zoom may move. */
export function adoptReply({ landscape, chart }) {
  for (const [name, value] of Object.entries(chart.best.params))
    if (known.has(name)) known.get(name).best = Number(value.toPrecision(6));
  landscape.axes.forEach(({ name, values }, k) => {
    const { start } = known.get(name);
    known.get(name).showChosen(values);
    if (landscape.descent.length && start !== document.activeElement)
      start.value ||= landscape.descent[0].path[0][k];
  });
}

/** Set the axes' ranges from a map of names to ends, or back to what they were before zooming. */
export function zoom(ranges) {
  for (const each of axes()) {
    if (!ranges) each.unzoom();
    else if (ranges.has(each.name)) each.zoomTo(ranges.get(each.name));
  }
}

export function startAt(params) {
  isStartInDoubt = false;
  for (const { name, start } of axes())
    start.value = name in params ? Number(params[name].toPrecision(15)) : "";
}

/** Returns whether there was one. */
export function forgetStart() {
  const had = axes().some(({ start }) => start.value);
  for (const { start } of known.values()) start.value = "";
  return had;
}

/** The landscape has changed, so the start stays only if it lies in ranges that were typed. */
export const doubtStart = () => (isStartInDoubt = true);

export function readStart() {
  if (isStartInDoubt && !axes().every((each) => each.holdsStart)) forgetStart();
  isStartInDoubt = false;
  return byName(axes(), ({ name, start }) => numberIn(start, `The start of ${name}`));
}
