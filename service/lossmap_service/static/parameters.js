// A row for each of the model's parameters: on the grid, fixed or refitted.

import { ShownError } from "./api.js";
import { byId, element, group, styled } from "./charts/dom.js";
import { rounded } from "./charts/words.js";

const ROLES = { grid: "On the grid", fixed: "Fixed", profile: "Refitted" };
const POINTS = 101;
const MOST_POINTS = 1001;

const list = byId("parameters");
const rows = new Map(); // Every name seen so far, so that a typing slip in the formula loses no settings.
let shown = [];
const home = new Map(); // The ranges as they were before any zoom.

/** The number in a field; undefined if it is blank. */
function numberIn(input, field, what) {
  const text = input.value.trim().replace("−", "-");
  if (text === "") return undefined;
  return Number.isFinite(Number(text))
    ? Number(text)
    : refuse(input, `${field}: ${what} is not a number. Write it like 0.5 or 2e-3.`);
}

export function refuse(input, message) {
  throw Object.assign(new ShownError(message), { input });
}

function makeRow(name, { role, start = "", stop = "", num = POINTS, log = false, value = "" }) {
  const input = (label, text, options) =>
    element("input", { value: text, ariaLabel: `${name} ${label}`, ...options });
  const roles = Object.entries(ROLES).map(([key, text]) => new Option(text, key, false, key === role));
  const row = {
    name,
    role: element("select", { ariaLabel: `${name} role`, onchange: () => arrange(row) }, ...roles),
    start: input("from", start, { placeholder: "auto", oninput: () => home.clear() }),
    stop: input("to", stop, { placeholder: "auto", oninput: () => home.clear() }),
    num: input("points", num, { className: "points", inputMode: "numeric" }),
    log: input("log scale", "", { type: "checkbox", checked: log }),
    value: input("value", value),
  };
  row.scale = styled("label", "check", row.log, "log");
  row.range = styled("div", "range", row.start, "to", row.stop, "in", row.num, "points");
  const title = element("span", { className: "name one-line", title: name }, name);
  const head = styled("div", "head", title, row.scale, row.value, row.role);
  row.element = group("parameter", name, head, row.range);
  arrange(row);
  return row;
}

function arrange(row) {
  const role = row.role.value;
  row.range.hidden = row.scale.hidden = role !== "grid";
  row.value.hidden = role === "grid";
  row.value.placeholder = role === "fixed" ? "value" : "first guess";
  if (role === "fixed" && row.value.value === "") row.value.value = row.best ?? 1;
}

/** Start afresh, with settings by name. `locked` rows stay on the grid. */
export function setParameters(settings = {}, locked = false) {
  rows.clear();
  home.clear();
  for (const [name, setting] of Object.entries(settings)) rows.set(name, makeRow(name, setting));
  for (const row of rows.values()) row.role.disabled = row.log.disabled = locked;
  shown = [];
  list.replaceChildren();
  showParameters([...rows.keys()]);
}

/** Show the rows of these names. A new one goes on the grid while there is room, and else is refitted. */
export function showParameters(names) {
  if (names.length === shown.length && names.every((name, k) => shown[k].name === name)) return;
  const staying = shown.filter(({ name }) => names.includes(name));
  let room = 2 - onGrid(staying).length;
  shown = names.map((name) => {
    if (!rows.has(name)) rows.set(name, makeRow(name, { role: "grid" }));
    const row = rows.get(name);
    if (!staying.includes(row) && row.role.value === "grid" && room-- <= 0) row.role.value = "profile";
    arrange(row);
    return row;
  });
  list.replaceChildren(...shown.map((row) => row.element));
}

const onGrid = (some = shown) => some.filter((row) => row.role.value === "grid");

/** The request's `grid`, `fixed`, `profile` and `guess`. */
export function parameterFields() {
  const axes = onGrid();
  if (!shown.length)
    throw new ShownError("model: the formula has no parameter. Add a name that is not a column.");
  if (!axes.length) refuse(shown[0].role, "grid: nothing is on the grid. Put one or two parameters there.");
  if (axes.length > 2)
    refuse(axes[2].role, "grid: this page draws at most two axes. Fix or refit one parameter.");
  const values = (role, field) =>
    shown
      .filter((row) => row.role.value === role)
      .map((row) => [row.name, numberIn(row.value, field, `the value of ${row.name}`)]);
  const [fixed, profiled] = [values("fixed", "fixed"), values("profile", "guess")];
  const [blank] = fixed.find(([, value]) => value === undefined) ?? [];
  if (blank) refuse(rows.get(blank).value, `fixed: ${blank} has no value. Give it one, or have it refitted.`);
  const guess = profiled.filter(([, value]) => value !== undefined);
  return {
    grid: axes.map(readAxis),
    ...(fixed.length && { fixed: Object.fromEntries(fixed) }),
    ...(profiled.length && { profile: profiled.map(([name]) => name) }),
    ...(guess.length && { guess: Object.fromEntries(guess) }),
  };
}

function readAxis(row) {
  const { name } = row;
  const num = Number(row.num.value);
  if (!Number.isInteger(num) || num < 2 || num > MOST_POINTS) {
    const cause = `this page draws from 2 to ${MOST_POINTS} points along an axis`;
    refuse(row.num, `grid: ${cause}. Give ${name} a number in between.`);
  }
  const axis = { name, num, ...(row.log.checked && { scale: "log" }) };
  const given = [row.start, row.stop].map((end) => numberIn(end, "grid", `an end of ${name}`));
  if (given.every((end) => end === undefined)) return axis;
  // With one end typed, the other is the automatic one that its field shows.
  const [start, stop] = [row.start, row.stop].map((end, k) => given[k] ?? Number(end.placeholder));
  if (Number.isNaN(start + stop) || start === stop) {
    const remedy = "Leave both blank for a range around the optimum.";
    refuse(row.stop, `grid: ${name} needs two different ends. ${remedy}`);
  }
  return { name, start, stop, ...axis };
}

/** Round the ends of a range, as far as the eye cannot tell. */
function tidy([start, stop], log) {
  const step = (end) =>
    (log ? Math.abs(end) * Math.min(1, Math.abs(Math.log(stop / start))) : Math.abs(stop - start)) / 200;
  return [start, stop].map((end) => (step(end) > 0 ? rounded(end, step(end)) : end));
}

/** Show the ranges that the server chose, and keep the best values for a parameter that is fixed next. */
export function adoptReply(land) {
  for (const { name, values } of land.axes) {
    const row = rows.get(name);
    const ends = tidy([values[0], values.at(-1)], land.scales[name] === "log");
    [row.start, row.stop].forEach((end, k) => (end.placeholder = end.value === "" ? ends[k] : "auto"));
  }
  for (const [name, value] of Object.entries(land.best.params)) {
    if (rows.has(name)) rows.get(name).best = Number(value.toPrecision(6));
  }
}

/** Set the axes' ranges from a map of names to ends, or back to what they were before zooming. */
export function zoom(ranges) {
  for (const row of onGrid()) {
    if (!home.has(row)) home.set(row, [row.start.value, row.stop.value]);
    const ends = ranges?.has(row.name) ? tidy(ranges.get(row.name), row.log.checked) : home.get(row);
    [row.start.value, row.stop.value] = ends;
  }
}
