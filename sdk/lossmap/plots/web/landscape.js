// The three figures of a surface: contours, relief, and the curve of a one-axis sweep.

import { transposed } from "./grid.js";
import { bandPosition, contourLevels, extent, heightScale } from "./levels.js";
import { ACCENT, BLANK, INK, paddedAxis, runColour } from "./theme.js";
import { lossName, number, percent, runLabel } from "./words.js";

const best = (land) => land.optimum ?? land.argmin;

export function contourFigure(land, [across, up]) {
  const losses = land.loss.flat();
  const levels = contourLevels(losses);
  const [position, bands] = [bandPosition(levels), levels.length - 1];
  const mesh = { x: across.values.map(across.place), y: up.values.map(up.place) };
  const data = [
    {
      ...mesh,
      ...colouring(land, levels),
      type: "contour",
      // Plotly would invent values for gaps. They are set high instead, and covered below.
      z: transposed(land.loss, (loss) => (loss === null ? bands : position(loss))),
      zmin: 0,
      zmax: bands,
      contours: { start: 1, end: Math.max(1, bands - 1), size: 1 },
      line: { color: "rgba(0,0,0,0.2)", width: 0.5, smoothing: 0 },
    },
  ];
  const regions = visibleRegions(land, levels).map((level, k) => region(land, [across, up], level, k));
  data.push(...regions.map(({ trace }) => trace));
  if (losses.includes(null)) {
    const z = transposed(land.loss, (loss) => (loss === null ? 1 : null));
    data.push({ ...mesh, type: "heatmap", z, colorscale: [[0, BLANK], [1, BLANK]], showscale: false, zorder: 1 });
  }
  const locate = ([x, y]) => ({ x: across.place(x), y: up.place(y) });
  data.push(...marks(land, locate).map((trace) => ({ ...trace, zorder: 2 })));
  const frame = { showgrid: false, mirror: true };
  const annotations = regions.map(({ label }) => label);
  const margin = { l: 58, r: 86, t: 8, b: 44 };
  return { data, layout: { xaxis: across.layout(frame), yaxis: up.layout(frame), annotations, margin } };
}

/** The edge of the k-th confidence region, and its label: below and above by turns, so that none collide. */
function region(land, [across, up], { probability, loss: level }, k) {
  const inside = land.loss.flatMap((row, i) => row.flatMap((loss, j) => (loss !== null && loss < level ? [[i, j]] : [])));
  // Only the block of cells around it is traced.
  const [wide, tall] = [0, 1]
    .map((side) => extent(inside.map((index) => index[side])))
    .map(({ low, high }) => (list) => list.slice(Math.max(low - 1, 0), high + 2));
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

/** `tallness` is the chart's height over its width. */
export function reliefFigure(land, [across, up], tallness) {
  const losses = land.loss.flat();
  const [levels, height] = [contourLevels(losses), heightScale(losses)];
  const position = bandPosition(levels);
  const lift = (loss) => (loss === null ? null : Math.min(Math.max(loss, height.low), height.high));
  const surface = {
    ...colouring(land, levels),
    type: "surface",
    x: across.values.map(across.place),
    y: up.values.map(up.place),
    z: transposed(land.loss, lift),
    surfacecolor: transposed(land.loss, position),
    cmin: 0,
    cmax: levels.length - 1,
    contours: { x: { highlight: false }, y: { highlight: false }, z: { highlight: false } },
    lighting: { ambient: 0.8, diffuse: 0.35, specular: 0.05 },
    hoverinfo: "none",
  };
  // Paths float a little above the surface, which would otherwise swallow half of each line.
  const raise = (z) => (height.log ? z * (height.high / height.low) ** 0.012 : z + 0.012 * (height.high - height.low));
  const locate = ([x, y], loss) =>
    across.contains(x) && up.contains(y) && loss !== null
      ? { x: across.place(x), y: up.place(y), z: raise(lift(loss)) }
      : { x: null, y: null, z: null };
  const wall = { showspikes: false, ticks: "", nticks: 6, gridcolor: "#dde1e8" };
  // The camera looks in over the lowest quarter, so that no wall hides the valley.
  const half = (list, second) => (second ? list.slice(list.length >> 1) : list.slice(0, list.length >> 1));
  const bulk = ([i, j]) => half(surface.z, j).flatMap((row) => half(row, i)).reduce((sum, z) => sum + (z ?? 0), 0);
  const [i, j] = [[0, 0], [1, 0], [0, 1], [1, 1]].reduce((lowest, next) => (bulk(next) < bulk(lowest) ? next : lowest));
  const away = Math.max(1.05, 1.2 * tallness);
  const scene = {
    xaxis: across.layout(wall),
    yaxis: up.layout(wall),
    zaxis: { ...paddedAxis("loss", height), ...wall },
    dragmode: "turntable",
    aspectratio: { x: 1, y: 1, z: 0.7 },
    camera: { eye: { x: away * (i ? 1.2 : -1.2), y: away * (j ? 1.6 : -1.6), z: away * 1.05 }, center: { z: -0.18 } },
    uirevision: JSON.stringify([across.name, up.name, land.model.formula]),
  };
  const layout = { scene, uirevision: true, hovermode: "closest", margin: { l: 0, r: 86, t: 0, b: 0 } };
  return { data: [surface, ...marks(land, locate).map(inSpace)], layout };
}

export function curveFigure(land, [across]) {
  const height = heightScale(land.loss);
  const lift = (loss) => (loss === null ? null : Math.min(Math.max(loss, height.low), height.high * 1e3 + 1));
  const curve = { x: across.values.map(across.place), y: land.loss.map(lift) };
  const dots = marks(land, ([x], loss) => ({ x: across.place(x), y: lift(loss) }), false);
  const shapes = intervals(land).map(({ interval: [low, high] }) => ({
    type: "rect",
    x0: across.place(low ?? Math.min(...across.values)),
    x1: across.place(high ?? Math.max(...across.values)),
    yref: "paper",
    y0: 0,
    y1: 1,
    fillcolor: ACCENT,
    opacity: 0.12,
    line: { width: 0 },
  }));
  return {
    data: [{ ...curve, mode: "lines", line: { color: ACCENT, width: 2.2, simplify: false } }, ...dots],
    layout: { xaxis: across.layout(), yaxis: paddedAxis(lossName(land), height), shapes },
  };
}

export function legendEntries(land) {
  const { params, loss, stderr } = best(land);
  const errors = new Map(Object.entries(stderr ?? {}));
  const values = Object.entries(params).slice(0, 6).map(([name, value]) => {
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
  return [...entries, ...land.descent.map((_, k) => ({ colour: runColour(land, k), label: runLabel(land, k) }))];
}

const intervals = (land) => (land.confidence ?? []).filter((level) => level.interval);

/** A region that holds no cell cannot be traced, and one that holds them all has no edge here. */
function visibleRegions(land, levels) {
  return (land.confidence ?? []).filter(({ loss }) => levels[0] < loss && loss < levels.at(-1));
}

function colouring(land, levels) {
  const ticks = [...levels.keys()].slice(1, -1).filter((k) => levels.length <= 10 || k % 2);
  const colorbar = {
    title: { text: lossName(land), side: "right", font: { size: 12, color: INK } },
    tickvals: ticks,
    ticktext: ticks.map((k) => number(levels[k], 15)),
    thickness: 11,
    outlinewidth: 0,
    xpad: 4,
    ypad: 0,
    x: 1.01,
  };
  return { colorscale: "Viridis", colorbar };
}

/** The paths, checkpoints and best point. `locate` turns parameter values and a loss into coordinates. */
function marks(land, locate, joined = true) {
  const trace = (points, look) => {
    const columns = Object.keys(points[0]).map((key) => [key, points.map((point) => point[key])]);
    return { ...Object.fromEntries(columns), type: "scatter", mode: "markers", hoverinfo: "skip", ...look };
  };
  const dot = (symbol, size, color, edge, width = 1.2) => ({ marker: { symbol, size, color, line: { color: edge, width } } });
  const at = ({ params, loss }) => locate(land.axes.map(({ name }) => params[name]), loss);
  const traces = land.descent.flatMap((run, k) => {
    const colour = runColour(land, k);
    const points = beforeLeaving(land, run).map((values, step) => locate(values, run.loss[step]));
    const halo = trace(points, { name: "halo", mode: "lines", line: { color: "white", width: 3.6, simplify: false }, opacity: 0.75 });
    const mode = joined ? (points.length <= 60 ? "lines+markers" : "lines") : "markers";
    return [
      ...(joined ? [halo] : []),
      trace(points, { name: "path", mode, line: { color: colour, width: 2.2, simplify: false }, marker: { color: colour, size: 4.5 } }),
      trace(points.slice(0, 1), dot("circle", 9, "white", colour, 2)),
      ...(run.status === "diverged" ? [] : [trace(points.slice(-1), dot("circle", 9, colour, "white"))]),
    ];
  });
  if (land.network?.points.length) traces.push(trace(land.network.points.map(at), dot("square", 7, "white", INK)));
  return [...traces, trace([at(best(land))], dot("star", 15, "white", INK))];
}

/** A diverged run is cut where it leaves for good: its ever wider swings would stripe the whole picture. */
function beforeLeaving({ axes }, { path, status }) {
  if (status !== "diverged") return path;
  const inside = (point) => axes.every(({ values }, k) => (point[k] - values[0]) * (point[k] - values.at(-1)) <= 0);
  return path.slice(0, Math.max(path.findLastIndex(inside), 0) + 2);
}

/** A flat trace's twin in three dimensions, where markers are drawn larger and lines thinner. */
function inSpace({ marker, line, ...trace }) {
  return {
    ...trace,
    type: "scatter3d",
    visible: trace.name !== "halo",
    ...(line && { line: { ...line, width: 6 } }),
    ...(marker && { marker: { ...marker, size: Math.min(marker.size / 2, 4.5), symbol: marker.symbol?.replace("star", "diamond") } }),
  };
}
