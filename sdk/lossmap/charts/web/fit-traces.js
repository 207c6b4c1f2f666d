// The layers of the model over the data. `FitPanel` says what a frame holds.

import { ACCENT, INK, MUTED, edge, extent, line } from "./theme.js";

const CLASS_COLOURS = ["#4e79a7", "#f28e2b"];
const MOST_BARS = 500;

const groupColour = ({ groups }, k, alone) => groups?.[k].colour ?? alone;
const rowColours = (frame, alone) => frame.membership?.map((k) => groupColour(frame, k)) ?? alone;

function dots(x, y, color) {
  const look = x.length <= 200 ? { size: 6, opacity: 0.8 } : { size: 3.5, opacity: 0.45 };
  return { x, y, mode: "markers", marker: { ...look, color } };
}

const shaded = (x, y, colour) => ({ x, y, mode: "none", fill: "toself", fillcolor: `${colour}38` });

export function bands(frame) {
  const { band, across, pieces } = frame;
  if (!band) return [];
  return pieces.map((piece, k) => {
    const [x, low, high] = [across, band.low, band.high].map((values) => values.slice(...piece));
    return shaded([...x, ...x.toReversed()], [...low, ...high.toReversed()], groupColour(frame, k, ACCENT));
  });
}

/** What the model is set against. */
export function ground(frame) {
  const { mode, x, y, errors } = frame;
  if (mode === "agreement") {
    const ends = Object.values(extent(x));
    return [line({ x: ends, y: ends }, INK, 1, "dot")];
  }
  if (mode === "boundary") {
    const colours = frame.z.map((k) => CLASS_COLOURS[Math.round(k)]);
    return [dots(x, y, colours)];
  }
  if (mode === "histogram") {
    const twice = (values) => values.flatMap((value) => [value, value]);
    return y.map((heights, k) => shaded(twice(x), [0, ...twice(heights), 0], groupColour(frame, k, MUTED)));
  }
  const rows = dots(x, y, rowColours(frame, MUTED));
  if (errors && x.length <= MOST_BARS) rows.error_y = { array: errors, color: MUTED, thickness: 0.8, width: 0 };
  return [rows];
}

/** A series with no colour of its own takes those of the groups. */
export function model(frame, { values, colour, width = 2 }) {
  const { mode, x, across, up, pieces } = frame;
  if (mode === "agreement") return [dots(x, values, colour ?? rowColours(frame, INK))];
  if (mode === "boundary") {
    const z = up.map((_, j) => values.slice(j * across.length, (j + 1) * across.length));
    return [edge({ x: across, y: up, z }, 0.5, colour ?? INK, width)];
  }
  return pieces.map((piece, k) => {
    const points = { x: across.slice(...piece), y: values.slice(...piece) };
    return line(points, colour ?? groupColour(frame, k, INK), width);
  });
}

export function fitLegend({ mode, keys = [], groups = [], band }, series) {
  const shape = mode === "agreement" ? "dot" : "line";
  return [
    ...keys.map((label, k) => ({ label, colour: CLASS_COLOURS[k], shape: "dot" })),
    ...groups.filter(({ label }) => label).map((group) => ({ ...group, shape: "dot" })),
    ...series.map((one) => ({ colour: INK, ...one, shape })),
    ...(band ? [{ label: band.label, shape: "band" }] : []),
  ];
}
