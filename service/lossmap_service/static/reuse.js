// Asking only for what has changed: a zoom keeps the paths, and a new descent keeps the surface.

const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const names = (grid) => grid.map(({ name }) => name);

function combine(surface, paths) {
  const ofPaths = ({ code }) => code === "diverged";
  const notes = [...surface.notes.filter((note) => !ofPaths(note)), ...paths.notes.filter(ofPaths)];
  return { ...surface, descent: paths.descent, tracks: paths.tracks, notes };
}

/** What to `ask` for, and how to `complete` its reply into that of `request`, given what is `shown`. */
export function shortcut(request, shown) {
  const whole = { ask: request, complete: (land) => land };
  const { grid, descent, ...problem } = request;
  const { grid: shownGrid, descent: shownDescent, ...shownProblem } = shown?.request ?? {};
  if (!descent || !same(problem, shownProblem) || !same(names(grid), names(shownGrid))) return whole;
  // Without a start of its own, a run begins near a corner of the grid.
  if (!descent.every(({ start }) => Object.keys(start ?? {}).length === grid.length)) return whole;
  const { land } = shown;

  // Backtracking sizes its first step by the grid.
  const gridless = descent.every((run) => run.learning_rate || run.optimizer !== "gd");
  if (gridless && !same(grid, shownGrid) && same(descent, shownDescent)) {
    return { ask: { ...request, descent: [] }, complete: (surface) => combine(surface, land) };
  }
  // A profile's run starts from the refit of the nearest cell, so it needs them all.
  if (same(grid, shownGrid) && !request.profile) {
    const ends = land.axes.map(({ name, values }) => ({
      name,
      values: [...new Set([values[0], land.argmin.params[name], values.at(-1)])],
      scale: land.scales[name],
    }));
    return { ask: { ...request, grid: ends, polish: false }, complete: (paths) => combine(land, paths) };
  }
  return whole;
}
