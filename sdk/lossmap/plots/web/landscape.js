// The three figures of a surface: contours, relief, and the curve of a one-axis sweep.

import { transposed } from "./grid.js";
import { bandPosition, contourLevels, heightScale } from "./levels.js";
import { inSpace, intervals, marks, region, visibleRegions } from "./marks.js";
import { ACCENT, BLANK, INK, paddedAxis } from "./theme.js";
import { lossName, number } from "./words.js";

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
    data.push({
      ...mesh,
      type: "heatmap",
      z,
      colorscale: [
        [0, BLANK],
        [1, BLANK],
      ],
      showscale: false,
      zorder: 1,
    });
  }
  const locate = ([x, y]) => ({ x: across.place(x), y: up.place(y) });
  data.push(...marks(land, locate).map((trace) => ({ ...trace, zorder: 2 })));
  const frame = { showgrid: false, mirror: true };
  const annotations = regions.map(({ label }) => label);
  const margin = { l: 58, r: 86, t: 8, b: 44 };
  return { data, layout: { xaxis: across.layout(frame), yaxis: up.layout(frame), annotations, margin } };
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
  const raise = (z) =>
    height.log ? z * (height.high / height.low) ** 0.012 : z + 0.012 * (height.high - height.low);
  const locate = ([x, y], loss) =>
    across.contains(x) && up.contains(y) && loss !== null
      ? { x: across.place(x), y: up.place(y), z: raise(lift(loss)) }
      : { x: null, y: null, z: null };
  const wall = { showspikes: false, ticks: "", nticks: 6, gridcolor: "#dde1e8" };
  // The camera looks in over the lowest quarter, so that no wall hides the valley.
  const half = (list, second) => (second ? list.slice(list.length >> 1) : list.slice(0, list.length >> 1));
  const bulk = ([i, j]) =>
    half(surface.z, j)
      .flatMap((row) => half(row, i))
      .reduce((sum, z) => sum + (z ?? 0), 0);
  const [i, j] = [
    [0, 0],
    [1, 0],
    [0, 1],
    [1, 1],
  ].reduce((lowest, next) => (bulk(next) < bulk(lowest) ? next : lowest));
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

function colouring(land, levels) {
  const ticks = [...levels.keys()].slice(1, -1).filter((k) => levels.length <= 10 || k % 2);
  const colorbar = {
    title: { text: lossName(land), side: "right", font: { size: 12, color: INK } },
    tickvals: ticks,
    ticktext: ticks.map((k) => `${number(levels[k], 15)}\u00a0\u00a0`),
    thickness: 11,
    outlinewidth: 0,
    xpad: 4,
    ypad: 0,
    x: 1.01,
  };
  return { colorscale: "Viridis", colorbar };
}
