// Getting the charts of a request, asking only for what has changed since the last: its runs or its cells.

import { compute } from "./work.js";

const ABOUT_RUNS = ["diverged", "overshot", "ill_conditioned", "lower_outside"];
const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const isBetween = (value, one, other) => (value - one) * (value - other) <= 0;

/** Without a start, a run begins near a corner of the grid. */
const hasStarts = ({ descent, grid }) =>
  descent?.every(({ start = {} }) => Object.keys(start).length === grid.length);

/** Whether only the runs differ, and they need no more of the grid than its ends. */
function keepsCells(request, shown) {
  const problem = ({ descent, ...rest }) => rest;
  // In a profile, a run begins from the refit of the nearest cell.
  return hasStarts(request) && !request.profile && same(problem(request), problem(shown.request));
}

/** Whether only the ranges differ, they still hold the best point, and the paths as drawn serve them too. */
function keepsRuns(request, { request: before, reply: { chart, landscape } }) {
  const unranged = ({ grid, ...rest }) => [rest, grid.map(({ start, stop, ...axis }) => axis)];
  if (!hasStarts(request) || !same(unranged(request), unranged(before))) return false;
  // Without a rate, gd measures its steps by the ranges.
  if (request.descent.some((run) => run.optimizer === "gd" && !run.learning_rate)) return false;
  const holdsBest = request.grid.every(({ name, start, stop }) =>
    isBetween(chart.best.params[name], start, stop),
  );
  const isNarrower = landscape.axes.every(({ values }, k) =>
    [request.grid[k].start, request.grid[k].stop].every((end) => isBetween(end, values[0], values.at(-1))),
  );
  const isUncut = (stroke) => stroke.has_end && stroke.is_step.every(Boolean);
  const areUncut = chart.surfaces.every(({ strokes }) => strokes.every(isUncut));
  return request.descent.length > 0 && holdsBest && (isNarrower || areUncut);
}

/** The request with only three cells along each axis: its ends and the argmin. */
function forRunsAlone({ basins, intervals, ...request }, { axes, argmin, scales }) {
  const grid = axes.map(({ name, values }) => ({
    name,
    values: [...new Set([values[0], argmin.params[name], values.at(-1)])],
    scale: scales[name],
  }));
  return { ...request, grid };
}

/** Whether two charts have the same best point, and would draw a value at the same place. */
function agree(one, other) {
  const isAsLow = Math.abs(one.best.loss - other.best.loss) <= 1e-6 * Math.abs(one.best.loss) + 1e-20;
  const outline = ({ best, surfaces }) => [
    [best.name, best.has_levels],
    surfaces.map(({ frame }) => frame.axes.map(({ origin, unit, exponents }) => [origin, unit, exponents])),
  ];
  return isAsLow && same(outline(one), outline(other));
}

/** One reply's cells under another's runs, or null if those would change what is said of the cells. */
function joined(cells, runs) {
  if (!agree(cells.chart, runs.chart)) return null;
  const { tracks, steps, surfaces: drawn } = runs.chart;
  const surfaces = cells.chart.surfaces.map((surface, k) => ({ ...surface, strokes: drawn[k].strokes }));
  const notes = [
    ...cells.landscape.notes.filter(({ code }) => !ABOUT_RUNS.includes(code)),
    ...runs.landscape.notes.filter(({ code }) => ABOUT_RUNS.includes(code)),
  ];
  return {
    chart: { ...cells.chart, surfaces, tracks, steps },
    landscape: { ...cells.landscape, descent: runs.landscape.descent, notes },
  };
}

/** The reply to `request`, made in part from the `shown` one, or null where none of that will do. */
async function updated(request, shown, signal) {
  const chartOf = (part) => compute(part, "chart", signal);
  if (keepsCells(request, shown))
    return joined(shown.reply, await chartOf(forRunsAlone(request, shown.reply.landscape)));
  return keepsRuns(request, shown) ? joined(await chartOf({ ...request, descent: [] }), shown.reply) : null;
}

/** The `{request, reply}` to show next, given any that are `shown` of the same source. */
export async function fetchCharts(request, shown, signal) {
  try {
    const reply = shown && (await updated(request, shown, signal));
    return { request, reply: reply ?? (await compute(request, "chart", signal)) };
  } catch (error) {
    // Only the server can tell that a loss has kinks, where no Newton step shows that a run has converged.
    if (!/^descent.* has kinks/.test(error.message) || !request.descent[0].tolerance) throw error;
    const descent = request.descent.map(({ tolerance, ...run }) => run);
    return fetchCharts({ ...request, descent }, shown, signal);
  }
}
