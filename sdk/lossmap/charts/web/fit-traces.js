// The layers of the model over the data. `FitPanel` says what a frame holds.

import { ACCENT, INK, MUTED, edge, extent, line } from "./theme.js";

const CLASS_COLOURS = ["#4e79a7", "#f28e2b"];

const groupColour = ({ groups }, k, alone) => groups?.[k].colour ?? alone;
const rowColours = (frame, alone) => frame.membership?.map((k) => groupColour(frame, k)) ?? alone;

function dots(name, x, y, color) {
  const look = x.length <= 200 ? { size: 6, opacity: 0.8 } : { size: 3.5, opacity: 0.45 };
  return { name, x, y, mode: "markers", marker: { ...look, color } };
}

const shaded = (name, x, y, colour) => ({
  name,
  x,
  y,
  mode: "none",
  fill: "toself",
  fillcolor: `${colour}38`,
});

export function bands(frame) {
  const { band, across, pieces } = frame;
  if (!band) return [];
  return pieces.map((piece, k) => {
    const [x, low, high] = [across, band.low, band.high].map((values) => values.slice(...piece));
    const around = [
      [...x, ...x.toReversed()],
      [...low, ...high.toReversed()],
    ];
    return shaded("band", ...around, groupColour(frame, k, ACCENT));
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
    return [dots("rows", x, y, colours)];
  }
  if (mode === "histogram") {
    const twice = (values) => values.flatMap((value) => [value, value]);
    return y.map((heights, k) =>
      shaded("rows", twice(x), [0, ...twice(heights), 0], groupColour(frame, k, MUTED)),
    );
  }
  const rows = dots("rows", x, y, rowColours(frame, MUTED));
  if (errors) rows.error_y = { array: errors, color: MUTED, thickness: 0.8, width: 0 };
  return [rows];
}

/** A series with no colour of its own takes those of the groups. */
export function model(frame, { name = "best", values, colour, width = 2 }) {
  const { mode, x, across, up, pieces } = frame;
  if (mode === "agreement") return [dots(name, x, values, colour ?? rowColours(frame, INK))];
  if (mode === "boundary") {
    const z = up.map((_, j) => values.slice(j * across.length, (j + 1) * across.length));
    return [edge({ name, x: across, y: up, z }, 0.5, colour ?? INK, width)];
  }
  return pieces.map((piece, k) => {
    const points = { name, x: across.slice(...piece), y: values.slice(...piece) };
    return line(points, colour ?? groupColour(frame, k, INK), width);
  });
}

/** On a second axis, under the rest. */
export function leftOver(frame) {
  const { x, values, membership } = frame.residuals;
  const ends = Object.values(extent(x));
  const colours = frame.groups ? rowColours({ ...frame, membership }) : MUTED;
  const traces = [line({ x: ends, y: [0, 0] }, INK, 0.8), dots("residuals", x, values, colours)];
  return traces.map((trace) => ({ ...trace, yaxis: "y2" }));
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
