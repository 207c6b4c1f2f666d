// Getting the charts of a request, asking only for what has changed since the last.

import { withPaths } from "./charts/board.js";
import { compute } from "./work.js";

const ABOUT_PATHS = ["diverged", "ill_conditioned", "lower_outside"];
const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/** Whether only the runs differ, and they need no more of the grid than its ends. */
function keepsSurface({ descent, ...problem }, { descent: _, ...shownProblem }) {
  // Without a start a run begins near a corner, and in a profile from the refit of the nearest cell.
  const hasStarts = descent?.every(({ start = {} }) => Object.keys(start).length === problem.grid.length);
  return hasStarts && !problem.profile && same(problem, shownProblem);
}

/** The shown reply with the runs of `request`, or null if they change what it says of the surface. */
async function withNewRuns({ basins, intervals, ...request }, { landscape, chart }, signal) {
  const grid = landscape.axes.map(({ name, values }) => ({
    name,
    values: [...new Set([values[0], landscape.argmin.params[name], values.at(-1)])],
    scale: landscape.scales[name],
  }));
  const fresh = await compute({ ...request, grid }, "chart", signal);
  const joined = withPaths(chart, fresh.chart);
  const ofPaths = ({ code }) => ABOUT_PATHS.includes(code);
  const notes = [
    ...landscape.notes.filter((note) => !ofPaths(note)),
    ...fresh.landscape.notes.filter(ofPaths),
  ];
  return joined && { chart: joined, landscape: { ...landscape, descent: fresh.landscape.descent, notes } };
}

/** The `{request, reply}` to show next, given those that are `shown`. */
export async function fetchCharts(request, shown, signal) {
  try {
    const canKeep = shown?.request && keepsSurface(request, shown.request);
    const joined = canKeep && (await withNewRuns(request, shown.reply, signal));
    return { request, reply: joined || (await compute(request, "chart", signal)) };
  } catch (error) {
    // Only the server can tell that a loss has kinks, where no Newton step shows that a run has converged.
    if (!/^descent.* has kinks/.test(error.message) || !request.descent[0].tolerance) throw error;
    const descent = request.descent.map(({ tolerance, ...run }) => run);
    return fetchCharts({ ...request, descent }, shown, signal);
  }
}
