// What is drawn over a surface, and the legend that explains it: paths, the best point, confidence regions.

import { transposed } from "./grid.js";
import { contourLevels, extent } from "./levels.js";
import { INK, runColour } from "./theme.js";
import { number, percent, runLabel } from "./words.js";

const best = (land) => land.optimum ?? land.argmin;

/** The paths, checkpoints and best point. `locate` turns parameter values and a loss into coordinates. */
export function marks(land, locate, joined = true) {
  const trace = (points, look) => {
    const columns = Object.keys(points[0]).map((key) => [key, points.map((point) => point[key])]);
    return { ...Object.fromEntries(columns), type: "scatter", mode: "markers", hoverinfo: "skip", ...look };
  };
  const dot = (symbol, size, color, edge, width = 1.2) => ({
    marker: { symbol, size, color, line: { color: edge, width } },
  });
  const at = ({ params, loss }) =>
    locate(
      land.axes.map(({ name }) => params[name]),
      loss,
    );
  const traces = land.descent.flatMap((run, k) => {
    const colour = runColour(land, k);
    const points = beforeLeaving(land, run).map((values, step) => locate(values, run.loss[step]));
    const halo = trace(points, {
      name: "halo",
      mode: "lines",
      line: { color: "white", width: 3.6, simplify: false },
      opacity: 0.75,
    });
    const mode = joined ? (points.length <= 60 ? "lines+markers" : "lines") : "markers";
    return [
      ...(joined ? [halo] : []),
      trace(points, {
        name: "path",
        mode,
        line: { color: colour, width: 2.2, simplify: false },
        marker: { color: colour, size: 4.5 },
      }),
      trace(points.slice(0, 1), dot("circle", 9, "white", colour, 2)),
      ...(run.status === "diverged" ? [] : [trace(points.slice(-1), dot("circle", 9, colour, "white"))]),
    ];
  });
  if (land.network?.points.length)
    traces.push(trace(land.network.points.map(at), dot("square", 7, "white", INK)));
  return [...traces, trace([at(best(land))], { ...dot("star", 15, "white", INK), cliponaxis: false })];
}

/** A diverged run is cut where it leaves for good: its ever wider swings would stripe the whole picture. */
function beforeLeaving({ axes }, { path, status }) {
  if (status !== "diverged") return path;
  const inside = (point) =>
    axes.every(({ values }, k) => (point[k] - values[0]) * (point[k] - values.at(-1)) <= 0);
  return path.slice(0, Math.max(path.findLastIndex(inside), 0) + 2);
}

/** A flat trace's twin in three dimensions, where markers are drawn larger and lines thinner. */
export function inSpace({ marker, line, ...trace }) {
  return {
    ...trace,
    type: "scatter3d",
    visible: trace.name !== "halo",
    ...(line && { line: { ...line, width: 6 } }),
    ...(marker && {
      marker: {
        ...marker,
        size: Math.min(marker.size / 2, 4.5),
        symbol: marker.symbol?.replace("star", "diamond"),
      },
    }),
  };
}

/** The edge of the k-th confidence region, and its label: below and above by turns, so that none collide. */
export function region(land, [across, up], { probability, loss: level }, k) {
  const inside = land.loss.flatMap((row, i) =>
    row.flatMap((loss, j) => (loss !== null && loss < level ? [[i, j]] : [])),
  );
  // Only the block of cells around it is traced.
  const [wide, tall] = [0, 1]
    .map((side) => extent(inside.map((index) => index[side])))
    .map(
      ({ low, high }) =>
        (list) =>
          list.slice(Math.max(low - 1, 0), high + 2),
    );
  const trace = {
    type: "contour",
    x: wide(across.values).map(across.place),
    y: tall(up.values).map(up.place),
    z: transposed(wide(land.loss).map(tall), (loss) => Math.min((loss ?? Infinity) / level, 1e3)),
    contours: { start: 1, end: 1, size: 1, coloring: "none" },
    line: { color: "white", width: 1.1 },
    showscale: false,
  };
  const { low, high } = extent(inside.map(([, j]) => j));
  const rim = inside.filter(([, j]) => j === (k % 2 ? high : low));
  const [i, j] = rim[rim.length >> 1];
  const label = {
    text: percent(probability),
    x: across.straighten(across.values[i]),
    y: up.straighten(up.values[j]),
    font: { size: 10, color: "white" },
    bgcolor: "rgba(27,34,48,0.7)",
    borderpad: 0,
    showarrow: false,
    visible: high - low > 0.1 * up.values.length, // Else it would cover the region.
  };
  return { trace, label };
}

export function legendEntries(land) {
  const { params, loss, stderr } = best(land);
  const errors = new Map(Object.entries(stderr ?? {}));
  const values = Object.entries(params)
    .slice(0, 6)
    .map(([name, value]) => {
      const error = errors.has(name) ? ` ± ${number(errors.get(name), 2)}` : "";
      return name + ` = ${number(value)}${error}`.replaceAll(" ", "\u00a0");
    });
  const what = land.optimum ? "Optimum" : "Lowest cell";
  const entries = [{ shape: "star", label: `${what}: ${values.join(", ")}, loss ${number(loss)}` }];
  const losses = land.loss.flat();
  const regions = land.axes.length === 2 ? visibleRegions(land, contourLevels(losses)) : [];
  if (regions.length) {
    const shares = regions.map(({ probability }) => percent(probability));
    entries.push({ shape: "region", label: `${shares.join(", ")} joint confidence` });
  }
  for (const { probability, interval } of intervals(land)) {
    const ends = interval.map((end) => (end === null ? "beyond the grid" : number(end)));
    entries.push({ shape: "band", label: `${percent(probability)} confidence: ${ends.join(" to ")}` });
  }
  if (losses.includes(null)) entries.push({ shape: "blank", label: "Loss not finite" });
  if (land.network?.points.length) entries.push({ shape: "square", label: "Checkpoints" });
  return [
    ...entries,
    ...land.descent.map((_, k) => ({ colour: runColour(land, k), label: runLabel(land, k) })),
  ];
}

export const intervals = (land) => (land.confidence ?? []).filter((level) => level.interval);

/** A region that holds no cell cannot be traced, and one that holds them all has no edge here. */
export function visibleRegions(land, levels) {
  return (land.confidence ?? []).filter(({ loss }) => levels[0] < loss && loss < levels.at(-1));
}
