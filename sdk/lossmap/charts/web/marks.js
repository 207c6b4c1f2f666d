// What is drawn over a chart: the marks of ../marks.py, and paths.
//
// `locate` turns the `{places, loss}` of some points into a trace's coordinates.

import { BLANK, INK, MUTED, line } from "./theme.js";
import { literal } from "./words.js";

const PIXELS = 1.25; // Of a line, for each point.

const dot = (symbol, size, color, rim, width = 1.2) => ({
  mode: "markers",
  marker: { symbol, size, color, line: { color: rim, width } },
});
const point = (symbol, size) => (at) => ({ ...at, ...dot(symbol, size, "white", INK), cliponaxis: false });
const stroke = (dash) => (at, mark) => line(at, mark.colour, PIXELS * mark.width, dash);
const shaded = (x, y, fillcolor) => ({ x, y, mode: "none", fill: "toself", fillcolor });
const twice = (values) => values.flatMap((value) => [value, value]);

/** Tags and bands belong to the layout, and have no trace. */
const SHAPES = {
  star: point("star", 15),
  diamond: point("diamond", 10),
  disc: point("circle", 8),
  square: point("square", 7),
  ring: (at, { colour }) => ({ ...at, ...dot("circle", 19, "rgba(0,0,0,0)", colour, 2.5) }),
  line: stroke(),
  region: stroke(),
  dashed: stroke("dash"),
  dotted: stroke("dot"),
  area: ({ x, y, z }, { colour }) => shaded([...x, ...x.toReversed()], [...y, ...z.toReversed()], colour),
  bars: ({ x, y }, { colour }) => shaded(twice(x), [0, ...twice(y), 0], `${colour}38`),
  dots(at, { colour: color, errors }) {
    const look = at.x.length <= 200 ? { size: 6, opacity: 0.8 } : { size: 3.5, opacity: 0.45 };
    const bars = errors && { error_y: { array: errors, color: MUTED, thickness: 0.8, width: 0 } };
    return { ...at, mode: "markers", marker: { ...look, color }, ...bars };
  },
  boundary(at, { colour: color, width }) {
    const contours = { start: 0.5, end: 0.5, size: 1, coloring: "none" };
    return { ...at, type: "contour", contours, line: { color, width: PIXELS * width }, showscale: false };
  },
};

function named(text) {
  const textfont = { size: 11, color: INK, shadow: "auto" };
  return { mode: "markers+text", text: `\u00a0${literal(text, 24)}`, textposition: "top right", textfont };
}

export const isDrawn = ({ places }) => places.length > 0;

export const tracesOf = (marks, locate) =>
  marks
    .filter((mark) => isDrawn(mark) && mark.shape in SHAPES)
    .map((mark) => ({ ...SHAPES[mark.shape](locate(mark), mark), ...(mark.text && named(mark.text)) }));

/** The paths up to a step, and over all of them their ends, so that no path hides where another has got to. */
export function paths({ axes, tracks, strokes, until = Infinity }, locate) {
  const drawn = strokes.map((stroke, k) => path(stroke, tracks[k], until, axes.length === 2, locate));
  return [...drawn.flatMap(({ lines }) => lines), ...drawn.flatMap(({ ends }) => ends)];
}

/** Along a curve the steps are not `joined`: lines would be chords across it. */
function path(stroke, { colour, step: steps }, until, joined, locate) {
  const count = stroke.step.findLastIndex((step) => step <= Math.max(until, steps[0])) + 1;
  const part = (...ends) =>
    locate({ places: stroke.places.map((along) => along.slice(...ends)), loss: stroke.loss.slice(...ends) });
  const mode = !joined ? "markers" : steps.length <= 60 ? "lines+markers" : "lines";
  const size = stroke.is_step.map((isStep) => (isStep ? (joined ? 4.5 : 6) : 0));
  const marker = { color: colour, size, opacity: 1, line: { width: 0 } };
  const hasHead = until < steps.at(-1) ? stroke.is_step[count - 1] : stroke.has_end;
  const lines = [
    { ...line(part(0, joined ? count : 0), "white", 3.6), name: "halo", opacity: 0.75 },
    { ...line(part(0, count), colour, 2.2), name: "path", mode, marker },
  ];
  const ends = [
    { ...part(0, stroke.has_start ? 1 : 0), ...dot("circle", 9, "white", colour, 2) },
    { ...part(hasHead ? count - 1 : count, count), ...dot("circle", 10, colour, "white") },
  ];
  return { lines, ends };
}

/** A flat trace's twin in three dimensions, where markers are drawn larger and lines thinner. */
export function inSpace(flat) {
  const trace = { ...flat, type: "scatter3d", hoverinfo: "skip", visible: flat.name !== "halo" };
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
  return x.length ? [shaded(x, y, BLANK)] : [];
}

export function tags(marks, axes) {
  const look = { font: { size: 10, color: "white" }, bgcolor: "rgba(27,34,48,0.7)", borderpad: 0 };
  const tag = ({ text, places }) => {
    const [x, y] = axes.map((axis, k) => axis.position(places[k][0]));
    return { text, x, y, ...look, showarrow: false };
  };
  return marks.filter(({ shape }) => shape === "tag").map(tag);
}

export function bands(marks, across) {
  const band = ({ places: [ends], colour }) => {
    const [x0, x1] = ends.map(across.drawn);
    return { type: "rect", x0, x1, yref: "paper", y0: 0, y1: 1, fillcolor: colour, line: { width: 0 } };
  };
  return marks.filter((mark) => mark.shape === "band" && isDrawn(mark)).map(band);
}
