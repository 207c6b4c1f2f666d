// What is drawn over a surface: paths, the best point, confidence regions.

import { transposed } from "./grid.js";
import { INK, edge, line } from "./theme.js";
import { literal } from "./words.js";

/** The paths, a network and its checkpoints, and the best point.
 * `locate` turns parameter values and a loss into coordinates. */
export function marks(land, axes, locate, joined = true) {
  const trace = (points, look) => {
    const columns = Object.keys(points[0]).map((key) => [key, points.map((point) => point[key])]);
    return { ...Object.fromEntries(columns), type: "scatter", mode: "markers", hoverinfo: "skip", ...look };
  };
  const dot = (symbol, size, color, rim, width = 1.2) => ({
    marker: { symbol, size, color, line: { color: rim, width } },
  });
  const valuesIn = (params) => axes.map(({ name }) => params[name]);
  const at = ({ params, loss }) => locate(valuesIn(params), loss);
  const traces = land.tracks.flatMap((run) => {
    const { colour } = run;
    const points = beforeLeaving(axes, run).map((values, step) => locate(values, run.loss[step]));
    const halo = trace(points, line({ name: "halo", opacity: 0.75 }, "white", 3.6));
    const mode = joined ? (points.length <= 60 ? "lines+markers" : "lines") : "markers";
    return [
      ...(joined ? [halo] : []),
      trace(points, { ...line({ name: "path" }, colour, 2.2), mode, marker: { color: colour, size: 4.5 } }),
      trace(points.slice(0, 1), dot("circle", 9, "white", colour, 2)),
      ...(run.status === "diverged" ? [] : [trace(points.slice(-1), dot("circle", 9, colour, "white"))]),
    ];
  });
  if (land.own) traces.push(trace([at(land.own)], dot("circle", 19, "rgba(0,0,0,0)", land.own.colour, 2.5)));
  if (land.checkpoints.length) {
    const text = land.checkpoints.map(({ label }) => literal(label, 24));
    const textfont = { size: 11, color: INK, shadow: "auto" };
    const names = { mode: "markers+text", text, textposition: "top right", textfont };
    traces.push(trace(land.checkpoints.map(at), { ...dot("square", 7, "white", INK), ...names }));
  }
  return [...traces, trace([at(land.best)], { ...dot("star", 15, "white", INK), cliponaxis: false })];
}

/** A diverged run is cut where it leaves for good: its ever wider swings would stripe the whole picture. */
function beforeLeaving(axes, { params, status }) {
  const path = transposed(params);
  if (status !== "diverged") return path;
  const inside = (point) => axes.every((axis, k) => axis.contains(point[k]));
  return path.slice(0, Math.max(path.findLastIndex(inside), 0) + 2);
}

/** A flat trace's twin in three dimensions, where markers are drawn larger and lines thinner. */
export function inSpace(flat) {
  const trace = { ...flat, type: "scatter3d", visible: flat.name !== "halo" };
  trace.line &&= { ...flat.line, width: 6 };
  if (flat.marker) {
    const symbol = flat.marker.symbol?.replace("star", "diamond");
    trace.marker = { ...flat.marker, symbol, size: Math.min(flat.marker.size / 2, 4.5) };
  }
  return trace;
}

/** The edge of a confidence region, traced through the block of cells around it. */
export function regionEdge(land, [across, up], { loss: level, block: [wide, tall] }) {
  const cells = land.loss.slice(...wide).map((row) => row.slice(...tall));
  // As a share of the rise to the level, since a loss may be negative.
  const lowest = Math.min(...cells.map((row) => Math.min(...row.map((loss) => loss ?? Infinity))));
  const z = transposed(cells, (loss) => Math.min(((loss ?? Infinity) - lowest) / (level - lowest), 1e3));
  return edge({ x: across.places.slice(...wide), y: up.places.slice(...tall), z }, 1, "white", 1.1);
}

export function regionLabel([across, up], { label, label_at: [x, y] }) {
  return {
    text: label,
    x: across.straighten(x),
    y: up.straighten(y),
    font: { size: 10, color: "white" },
    bgcolor: "rgba(27,34,48,0.7)",
    borderpad: 0,
    showarrow: false,
  };
}
