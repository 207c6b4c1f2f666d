// What is drawn over a surface: paths, the best point, confidence regions.

import { transposed } from "./grid.js";
import { INK } from "./theme.js";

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
  const traces = land.tracks.flatMap((run) => {
    const { colour } = run;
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
  if (land.checkpoints.length) traces.push(trace(land.checkpoints.map(at), dot("square", 7, "white", INK)));
  return [...traces, trace([at(land.best)], { ...dot("star", 15, "white", INK), cliponaxis: false })];
}

/** A diverged run is cut where it leaves for good: its ever wider swings would stripe the whole picture. */
function beforeLeaving({ axes }, { params, status }) {
  const path = transposed(params);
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

/** The edge of a confidence region, traced through the block of cells around it. */
export function regionEdge(land, [across, up], { loss: level, block: [wide, tall] }) {
  const cells = land.loss.slice(...wide).map((row) => row.slice(...tall));
  return {
    type: "contour",
    x: across.values.slice(...wide).map(across.place),
    y: up.values.slice(...tall).map(up.place),
    z: transposed(cells, (loss) => Math.min((loss ?? Infinity) / level, 1e3)),
    contours: { start: 1, end: 1, size: 1, coloring: "none" },
    line: { color: "white", width: 1.1 },
    showscale: false,
  };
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
