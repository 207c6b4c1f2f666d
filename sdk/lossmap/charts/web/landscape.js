// The three figures of a surface: contours, relief, and the curve of a one-axis sweep.

import { transposed } from "./grid.js";
import { inSpace, marks, regionEdge, regionLabel } from "./marks.js";
import { ACCENT, BLANK, INK, lifter, line, paddedAxis } from "./theme.js";
import { literal } from "./words.js";

export function contourFigure(land, [across, up]) {
  const { bands, regions } = land;
  const mesh = { x: across.places, y: up.places };
  const data = [
    {
      ...mesh,
      ...colouring(land),
      type: "contour",
      // Plotly would invent values for gaps. They are set high instead, and covered below.
      z: transposed(land.positions, (position) => position ?? bands),
      zmin: 0,
      zmax: bands,
      contours: { start: 1, end: Math.max(1, bands - 1), size: 1 },
      line: { color: "rgba(0,0,0,0.2)", width: 0.5, smoothing: 0 },
    },
    ...regions.map((region) => regionEdge(land, [across, up], region)),
  ];
  if (land.loss.some((row) => row.includes(null))) {
    const z = transposed(land.loss, (loss) => (loss === null ? 1 : null));
    const colorscale = [0, 1].map((end) => [end, BLANK]);
    data.push({ ...mesh, type: "heatmap", z, colorscale, showscale: false, zorder: 1 });
  }
  const locate = ([x, y]) => ({ x: across.place(x), y: up.place(y) });
  data.push(...marks(land, [across, up], locate).map((trace) => ({ ...trace, zorder: 2 })));
  const frame = { showgrid: false, mirror: true };
  const annotations = regions.filter(({ label_at: at }) => at).map((one) => regionLabel([across, up], one));
  const margin = { l: 58, r: 86, t: 8, b: 44 };
  return { data, layout: { xaxis: across.layout(frame), yaxis: up.layout(frame), annotations, margin } };
}

/** `tallness` is the chart's height over its width. */
export function reliefFigure(land, [across, up], tallness) {
  const { height } = land;
  const lift = lifter(height, 0);
  const surface = {
    ...colouring(land),
    type: "surface",
    x: across.places,
    y: up.places,
    z: transposed(land.loss, lift),
    surfacecolor: transposed(land.positions, (position) => position ?? 0),
    cmin: 0,
    cmax: land.bands,
    contours: { x: { highlight: false }, y: { highlight: false }, z: { highlight: false } },
    lighting: { ambient: 0.8, diffuse: 0.35, specular: 0.05 },
    hoverinfo: "none",
  };
  // Paths float a little above the surface, which would otherwise swallow half of each line.
  const [bottom, top] = [height.low, height.high].map(lift);
  const raise = (z) => (height.log ? z * (top / bottom) ** 0.012 : z + 0.012 * (top - bottom));
  const locate = ([x, y], loss) =>
    across.contains(x) && up.contains(y) && loss !== null
      ? { x: across.place(x), y: up.place(y), z: raise(lift(loss)) }
      : { x: null, y: null, z: null };
  const wall = { showspikes: false, ticks: "", nticks: 6, gridcolor: "#dde1e8" };
  const [i, j] = land.lowest_quarter;
  const away = Math.max(1, 0.97 * tallness);
  const scene = {
    xaxis: across.layout(wall),
    yaxis: up.layout(wall),
    zaxis: { ...paddedAxis("loss", height), ...wall },
    dragmode: "turntable",
    aspectratio: { x: 1, y: 1, z: 0.7 },
    camera: {
      eye: { x: away * (i ? 1.2 : -1.2), y: away * (j ? 1.6 : -1.6), z: away * 1.35 },
      center: { z: -0.18 },
    },
    uirevision: JSON.stringify([across.name, up.name, land.title]),
  };
  const layout = { scene, uirevision: true, hovermode: "closest", margin: { l: 0, r: 86, t: 0, b: 0 } };
  return { data: [surface, ...marks(land, [across, up], locate).map(inSpace)], layout };
}

export function curveFigure(land, [across]) {
  const { height } = land;
  const lift = lifter(height);
  const curve = line({ x: across.places, y: land.loss.map(lift) }, ACCENT, 2.2);
  const onCurve = (loss) => (loss === null ? null : lift(Math.max(loss, height.low)));
  const locate = ([x], loss) => ({ x: across.place(x), y: onCurve(loss) });
  const dots = marks(land, [across], locate, false);
  const band = { type: "rect", yref: "paper", y0: 0, y1: 1, fillcolor: ACCENT, opacity: land.interval_opacity };
  const shapes = land.intervals
    .map((ends) => ends.map(across.place))
    .map(([x0, x1]) => ({ ...band, x0, x1, line: { width: 0 } }));
  const layout = { xaxis: across.layout(), yaxis: paddedAxis(land.loss_name, height), shapes };
  return { data: [curve, ...dots], layout };
}

function colouring(land) {
  const colorbar = {
    title: { text: literal(land.loss_name), side: "right", font: { size: 12, color: INK } },
    tickvals: land.ticks.map(([band]) => band),
    ticktext: land.ticks.map(([, text]) => `${text}\u00a0\u00a0`),
    thickness: 11,
    outlinewidth: 0,
    xpad: 4,
    ypad: 0,
    x: 1.01,
  };
  return { colorscale: "Viridis", colorbar };
}
