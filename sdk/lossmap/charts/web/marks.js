// What is drawn over a surface: paths, the best point, confidence regions.

import { BLANK, INK, line } from "./theme.js";
import { literal } from "./words.js";

const dot = (symbol, size, color, rim, width = 1.2) => ({
  marker: { symbol, size, color, line: { color: rim, width } },
});

/** `locate` turns a point's `{places, loss}` into its coordinates. */
function trace(points, locate, look) {
  const located = points.map(locate);
  const keys = Object.keys(locate({ places: [null, null], loss: null }));
  const columns = Object.fromEntries(keys.map((key) => [key, located.map((point) => point[key])]));
  return { ...columns, type: "scatter", mode: "markers", hoverinfo: "skip", ...look };
}

/** The paths up to a step, and over all of them their ends, so that no path hides where another has got to. */
export function paths({ axes, tracks, strokes, until = Infinity }, locate) {
  const drawn = strokes.map((stroke, k) => path(stroke, tracks[k], until, axes.length === 2, locate));
  return [...drawn.flatMap(({ lines }) => lines), ...drawn.flatMap(({ ends }) => ends)];
}

/** Along a curve the steps are not `joined`: lines would be chords across it. */
function path(stroke, { colour, step: steps }, until, joined, locate) {
  const points = stroke.step
    .map((step, n) => ({
      step,
      places: stroke.places.map((along) => along[n]),
      loss: stroke.loss[n],
      isStep: stroke.is_step[n],
    }))
    .filter(({ step }) => step <= Math.max(until, steps[0]));
  const mode = !joined ? "markers" : steps.length <= 60 ? "lines+markers" : "lines";
  const size = points.map(({ isStep }) => (isStep ? (joined ? 4.5 : 6) : 0));
  const marker = { color: colour, size, opacity: 1, line: { width: 0 } };
  const hasHead = until < steps.at(-1) ? points.at(-1)?.isStep : stroke.has_end;
  const lines = [
    trace(joined ? points : [], locate, line({ name: "halo", opacity: 0.75 }, "white", 3.6)),
    trace(points, locate, { ...line({ name: "path" }, colour, 2.2), mode, marker }),
  ];
  const ends = [
    trace(stroke.has_start ? points.slice(0, 1) : [], locate, dot("circle", 9, "white", colour, 2)),
    trace(hasHead ? points.slice(-1) : [], locate, dot("circle", 10, colour, "white")),
  ];
  return { lines, ends };
}

export const star = (point, locate) =>
  trace([point], locate, { name: "best", cliponaxis: false, ...dot("star", 15, "white", INK) });

export const diamond = (point, locate) => trace([point], locate, dot("diamond", 10, "white", INK));

export const discs = (points, locate) => trace(points, locate, dot("circle", 8, "white", INK));

/** A network's own weights, and its checkpoints. */
export function network({ own, checkpoints }, locate) {
  const text = checkpoints.map(({ label }) => `\u00a0${literal(label, 24)}`);
  const textfont = { size: 11, color: INK, shadow: "auto" };
  const names = { mode: "markers+text", text, textposition: "top right", textfont, cliponaxis: false };
  return [
    ...(own ? [trace([own], locate, dot("circle", 19, "rgba(0,0,0,0)", own.colour, 2.5))] : []),
    ...(text.length ? [trace(checkpoints, locate, { ...dot("square", 7, "white", INK), ...names })] : []),
  ];
}

/** A flat trace's twin in three dimensions, where markers are drawn larger and lines thinner. */
export function inSpace(flat) {
  const trace = { ...flat, type: "scatter3d", visible: flat.name !== "halo" };
  if (flat.line) return { ...trace, mode: "lines", line: { ...flat.line, width: 6 } };
  const symbol = flat.marker.symbol.replace("star", "diamond");
  return { ...trace, marker: { ...flat.marker, symbol, size: Math.min(flat.marker.size / 2, 4.5) } };
}

/** A cover for the cells with no finite loss: a strip for each run of them, out to their finite neighbours. */
export function blanks({ loss }, axes) {
  const [x, y] = [[], []];
  const around = ({ coordinates }, first, last) => [
    coordinates[first - 1] ?? coordinates[first],
    coordinates[last + 1] ?? coordinates[last],
  ];
  loss.forEach((column, i) => {
    for (let first = column.indexOf(null), last; first >= 0; first = column.indexOf(null, last + 1)) {
      for (last = first; column[last + 1] === null;) last++;
      const [[left, right], [bottom, top]] = [around(axes[0], i, i), around(axes[1], first, last)];
      x.push(left, right, right, left, null);
      y.push(bottom, bottom, top, top, null);
    }
  });
  return x.length ? [{ name: "blank", x, y, mode: "none", fill: "toself", fillcolor: BLANK }] : [];
}

export function regionEdge([across, up], { label, edge: [x, y] }) {
  return line({ name: label, x: x.map(across.drawn), y: y.map(up.drawn) }, "white", 1.1);
}

export function regionLabel(axes, { label, label_at: places }) {
  const [x, y] = axes.map((axis, k) => axis.position(places[k]));
  const look = { font: { size: 10, color: "white" }, bgcolor: "rgba(27,34,48,0.7)", borderpad: 0 };
  return { text: label, x, y, ...look, showarrow: false };
}
