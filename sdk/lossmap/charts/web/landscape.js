// The figures of a surface: contours, relief, basins, and the curve of a one-axis sweep.
//
// Each takes a *scene*: a `frame` from ../surface_content.py, its `axes` and their `ranges`, the `sheet` to
// draw, the `tracks` and their `strokes` up to the step `until`, the `lossName`, and whether it `isNarrow`.

import { evened, transposed } from "./grid.js";
import { blanks, diamond, discs, inSpace, network, paths, regionEdge, regionLabel, star } from "./marks.js";
import { ACCENT, INK, MUTED, lifter, line, lossAxis } from "./theme.js";
import { literal } from "./words.js";

const TEST = "#35a779";
const [BAR, LEVEL_BAR, EDGE] = [86, 50, 16]; // Margins: for a colour bar at the side, one above, and none.

const onMap =
  ([across, up]) =>
  ({ places: [x, y] }) => ({ x: across.drawn(x), y: up.drawn(y) });

function onCurve({ frame, axes: [across] }) {
  const lift = lifter(frame.height);
  return ({ places: [x], loss }) => ({ x: across.drawn(x), y: lift(loss) });
}

export const flatPaths = (scene) =>
  paths(scene, scene.axes.length === 1 ? onCurve(scene) : onMap(scene.axes));

const isTest = ({ frame, sheet }) => sheet !== frame.sheets[0];

/** The training's best point is on the test surface too, to compare with its own. */
function marks(scene, locate) {
  const { frame, sheet } = scene;
  const [training] = frame.sheets;
  if (!isTest(scene)) return [...paths(scene, locate), ...network(sheet, locate), star(sheet.best, locate)];
  const trained = { ...training.best, loss: training.best.test_loss };
  return [...network(sheet, locate), diamond(sheet.best, locate), star(trained, locate)];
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
  const regions = isTest(scene) ? [] : frame.regions;
  const edges = regions.map((region) => regionEdge(axes, region));
  const data = [contours, ...blanks(sheet, axes), ...edges, ...marks(scene, onMap(axes))];
  const annotations = regions.filter(({ label_at: at }) => at).map((region) => regionLabel(axes, region));
  return { data, layout: { ...mapLayout(scene, true), annotations } };
}

/** Its `frame` is a surface's `basins`. */
export function basinFigure(scene) {
  const { frame, axes } = scene;
  const last = frame.palette.length - 1;
  const colorscale = frame.palette.map((colour, k) => [k / last, `rgb(${colour})`]);
  const cells = { x: axes[0].coordinates, y: axes[1].coordinates, z: transposed(frame.colours) };
  const map = { ...cells, type: "heatmap", colorscale, zmin: 0, zmax: last, showscale: false };
  const [locate, [best, ...others]] = [onMap(axes), frame.minima];
  const data = [map, ...paths(scene, locate), discs(others, locate), ...(best ? [star(best, locate)] : [])];
  return { data, layout: mapLayout(scene, false) };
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
    x: axes[0].position(x),
    y: axes[1].position(y),
    z: loss === null ? null : lift(loss) + 0.012,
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
  const corner = {
    xref: "paper",
    yref: "paper",
    x: 0,
    y: 1,
    xanchor: "left",
    yanchor: "top",
    showarrow: false,
  };
  const annotations = [{ ...corner, text, font: { size: 12, color: INK } }];
  const margin = { l: 0, r: scene.isNarrow ? 0 : BAR, t: scene.isNarrow ? LEVEL_BAR : 0, b: 0 };
  const layout = { scene: box, annotations, uirevision: revision, hovermode: "closest", margin };
  return { data: [surface, ...marks(scene, locate).map(inSpace)], layout };
}

/** It looks in over the lowest quarter, from far enough for a chart of that size to hold every label. */
export function firstCamera({ frame, isNarrow }, width, height) {
  const [i, j] = frame.lowest_quarter;
  const away = Math.max(1, (1.05 * height) / (isNarrow ? width : width - BAR));
  const eye = { x: away * (i ? 1.2 : -1.2), y: away * (j ? 1.6 : -1.6), z: away * 1.35 };
  return { eye, center: { x: 0, y: 0, z: -0.18 }, up: { x: 0, y: 0, z: 1 } };
}

export function curveFigure(scene) {
  const {
    frame,
    axes: [across],
    ranges: [range],
    lossName,
  } = scene;
  const [training, test] = frame.sheets;
  const lift = lifter(frame.height);
  const curve = ({ loss }, ...look) => line({ x: across.coordinates, y: loss.map(lift) }, ...look);
  const locate = onCurve(scene);
  const data = [
    curve(training, ACCENT, 2.2),
    ...(test ? [curve(test, TEST, 2.2, "dash"), diamond(test.best, locate)] : []),
    ...frame.barrier.map(([x, loss]) =>
      line({ x: x.map(across.drawn), y: loss.map(lift) }, MUTED, 1.5, "dot"),
    ),
    ...paths(scene, locate),
    ...network(training, locate),
    star(training.best, locate),
  ];
  const band = {
    type: "rect",
    yref: "paper",
    y0: 0,
    y1: 1,
    fillcolor: ACCENT,
    opacity: frame.interval_opacity,
  };
  const shapes = frame.intervals
    .map((ends) => ends.map(across.drawn))
    .map(([x0, x1]) => ({ ...band, x0, x1, line: { width: 0 } }));
  return { data, layout: { xaxis: across.layout(range), yaxis: lossAxis(lossName, frame.height), shapes } };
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
