// The figures of a surface: contours, relief, basins, and the curve of a one-axis sweep.
//
// Each takes a *scene*: a `frame` from ../surface_content.py, its `axes` and their `ranges`, the `sheet` to
// draw, the `tracks` and their `strokes` up to the step `until`, the `lossName`, and whether it `isNarrow`.

import { evened, transposed } from "./grid.js";
import { bands, blanks, inSpace, paths, tags, tracesOf } from "./marks.js";
import { INK, lifter, lossAxis } from "./theme.js";
import { literal } from "./words.js";

const [BAR, LEVEL_BAR, EDGE] = [86, 50, 16]; // Margins: for a colour bar at the side, one above, and none.

function onFlat({ frame, axes: [across, up] }) {
  const heights = ({ places, loss }) => (up ? places[1].map(up.drawn) : loss.map(lifter(frame.height)));
  return (points) => ({ x: points.places[0].map(across.drawn), y: heights(points) });
}

export const flatPaths = (scene) => paths(scene, onFlat(scene));

/** The paths lie over the lines and under the points. */
function drawnOver(scene, locate) {
  const traces = tracesOf(scene.sheet.marks, locate);
  const [lines, points] = [traces.filter((trace) => trace.line), traces.filter((trace) => !trace.line)];
  return [...lines, ...paths(scene, locate), ...points];
}

function mapLayout({ axes: [across, up], ranges: [wide, tall], isNarrow }, hasBar) {
  const framed = { showgrid: false, mirror: true, nticks: 8 };
  const margin = { l: 50, r: hasBar && !isNarrow ? BAR : EDGE, t: hasBar && isNarrow ? LEVEL_BAR : 8, b: 42 };
  const xaxis = across.layout(wide, framed);
  delete xaxis.title.standoff; // With a level colour bar, Plotly would set the title among the ticks.
  return { xaxis, yaxis: up.layout(tall, framed), margin };
}

export function contourFigure(scene) {
  const { frame, sheet, axes } = scene;
  const contours = {
    ...colouring(scene),
    type: "contour",
    x: axes[0].coordinates,
    y: axes[1].coordinates,
    // Plotly would invent values for gaps. They are set high instead, and covered below.
    z: transposed(sheet.positions, (position) => position ?? frame.bands),
    zmin: 0,
    zmax: frame.bands,
    contours: { start: 1, end: Math.max(1, frame.bands - 1), size: 1 },
    line: { color: "rgba(0,0,0,0.2)", width: 0.5, smoothing: 0 },
  };
  const data = [contours, ...blanks(sheet, axes), ...drawnOver(scene, onFlat(scene))];
  return { data, layout: { ...mapLayout(scene, true), annotations: tags(sheet.marks, axes) } };
}

/** Its `frame` is a surface's `basins`. */
export function basinFigure(scene) {
  const { frame, axes } = scene;
  const last = frame.palette.length - 1;
  const colorscale = frame.palette.map((colour, k) => [k / last, `rgb(${colour})`]);
  const cells = { x: axes[0].coordinates, y: axes[1].coordinates, z: transposed(frame.colours) };
  const map = { ...cells, type: "heatmap", colorscale, zmin: 0, zmax: last, showscale: false };
  return { data: [map, ...drawnOver(scene, onFlat(scene))], layout: mapLayout(scene, false) };
}

/** `camera` is kept, or moved by the user, until its `revision` changes. */
export function reliefFigure(scene, { camera, revision }) {
  const { frame, sheet, axes, ranges, lossName } = scene;
  const lift = lifter(frame.height, 0);
  const surface = {
    ...colouring(scene),
    type: "surface",
    x: evened(axes[0]),
    y: evened(axes[1]),
    z: transposed(sheet.loss, lift),
    surfacecolor: transposed(sheet.positions, (position) => position ?? 0),
    cmin: 0,
    cmax: frame.bands,
    contours: { x: { highlight: false }, y: { highlight: false }, z: { highlight: false } },
    lighting: { ambient: 0.8, diffuse: 0.35, specular: 0.05 },
    hoverinfo: "none",
  };
  // Paths float a little above the surface, which would otherwise swallow half of each line.
  const locate = ({ places: [x, y], loss }) => ({
    x: x.map(axes[0].position),
    y: y.map(axes[1].position),
    z: loss.map((each) => (each === null ? null : lift(each) + 0.012)),
  });
  const wall = { showspikes: false, ticks: "", nticks: 6, gridcolor: "#dde1e8" };
  const box = {
    xaxis: axes[0].spatialLayout(ranges[0], wall),
    yaxis: axes[1].spatialLayout(ranges[1], wall),
    zaxis: { ...lossAxis("", frame.height), ...wall },
    dragmode: "turntable",
    aspectratio: { x: 1, y: 1, z: 0.7 },
    camera: structuredClone(camera),
    uirevision: revision,
  };
  // In the scene, the height's title would swing out of the picture as that turns.
  const text = `Height: ${literal(lossName)}${frame.height.log ? ", on a log scale" : ""}`;
  const corner = { xref: "paper", yref: "paper", x: 0, y: 1, xanchor: "left", yanchor: "top" };
  const annotations = [{ ...corner, text, font: { size: 12, color: INK }, showarrow: false }];
  const margin = { l: 0, r: scene.isNarrow ? 0 : BAR, t: scene.isNarrow ? LEVEL_BAR : 0, b: 0 };
  const layout = { scene: box, annotations, uirevision: revision, hovermode: "closest", margin };
  return { data: [surface, ...drawnOver(scene, locate).map(inSpace)], layout };
}

/** It looks in over the lowest quarter, from far enough for a chart of that size to hold every label. */
export function firstCamera({ frame, isNarrow }, width, height) {
  const [i, j] = frame.lowest_quarter;
  const away = Math.max(1, (1.05 * height) / (isNarrow ? width : width - BAR));
  const eye = { x: away * (i ? 1.2 : -1.2), y: away * (j ? 1.6 : -1.6), z: away * 1.35 };
  return { eye, center: { x: 0, y: 0, z: -0.18 }, up: { x: 0, y: 0, z: 1 } };
}

export function curveFigure(scene) {
  const { frame, sheet, axes, ranges, lossName } = scene;
  const [xaxis, yaxis] = [axes[0].layout(ranges[0]), lossAxis(lossName, frame.height)];
  return {
    data: drawnOver(scene, onFlat(scene)),
    layout: { xaxis, yaxis, shapes: bands(sheet.marks, axes[0]) },
  };
}

/** In a narrow chart the bar lies above the cells, and leaves them the width. */
function colouring({ frame: { ticks }, lossName, isNarrow }) {
  const shown = isNarrow && ticks.length > 5 ? ticks.filter((_, k) => k % 2 === 0) : ticks;
  const colorbar = {
    title: { text: literal(lossName), side: isNarrow ? "top" : "right", font: { size: 12, color: INK } },
    tickvals: shown.map(([band]) => band),
    ticktext: shown.map(([, text]) => (isNarrow ? text : `${text}\u00a0\u00a0`)),
    thickness: isNarrow ? 8 : 11,
    outlinewidth: 0,
    ...(isNarrow
      ? { orientation: "h", tickangle: 0, yref: "container", y: 1, yanchor: "top", xpad: 0, ypad: 5 }
      : { x: 1.01, xpad: 4, ypad: 0 }),
  };
  return { colorscale: "Viridis", colorbar };
}
