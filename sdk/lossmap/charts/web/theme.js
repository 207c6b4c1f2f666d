// The look that all charts share, and the one call that draws them.

import { literal, number, rounded } from "./words.js";

export const [INK, MUTED, RULE, BLANK, ACCENT] = ["#1b2230", "#5d6778", "#c9ced8", "#eceef2", "#31688e"];

export function axis(label, options = {}) {
  return {
    title: { text: literal(label), standoff: 8, font: { size: 13, color: INK } },
    type: "linear",
    gridcolor: BLANK,
    linecolor: RULE,
    tickcolor: RULE,
    ticks: "outside",
    ticklen: 4,
    showline: true,
    zeroline: false,
    exponentformat: "power",
    minexponent: 4,
    automargin: true,
    ...options,
  };
}

export function extent(values) {
  const finite = values.filter(Number.isFinite);
  return { low: finite.reduce((a, b) => Math.min(a, b)), high: finite.reduce((a, b) => Math.max(a, b)) };
}

/**
 * An axis over `{low, high, log, base}`, with a little room at both ends. A log axis of negative losses
 * holds their excess over `base`, and is labelled with the losses themselves.
 */
export function paddedAxis(label, { low, high, log, base = 0 }, room = 0.04) {
  const [bottom, top] = log ? [Math.log10(low - base), Math.log10(high - base)] : [low, high];
  const margin = room * (top - bottom || 1);
  const range = [bottom - margin, top + margin];
  const ticks = base ? ticksAbove(base, bottom, top) : {};
  return axis(label, { ...(log && logScale(top - bottom)), ...ticks, range, fixedrange: true });
}

function ticksAbove(base, bottom, top) {
  const excesses = [0.04, 0.22, 0.41, 0.59, 0.78, 0.96].map((share) => 10 ** (bottom + share * (top - bottom)));
  const losses = [...new Set(excesses.map((excess) => rounded(base + excess, excess / 2)))];
  const ticktext = losses.map((loss) => number(loss, 15));
  return { tickmode: "array", tickvals: losses.map((loss) => loss - base), ticktext };
}

/** Where a loss is drawn on such an axis. By default a blow-up ends far off, yet near enough to be clipped. */
export function lifter({ low, high, log, base = 0 }, beyond = 1e3 * (high - low) || 1) {
  const floor = log ? low : low - beyond;
  return (loss) => (loss === null ? null : Math.min(Math.max(loss, floor), high + beyond) - base);
}

/** A trace of lines through every point: Plotly's simplifying would cut the corners of a path. */
export function line(points, color, width, dash) {
  return { ...points, mode: "lines", line: { color, width, dash, simplify: false } };
}

/** A trace of the one contour at a level. */
export function edge(mesh, level, color, width) {
  const contours = { start: level, end: level, size: 1, coloring: "none" };
  return { ...mesh, type: "contour", contours, line: { color, width }, showscale: false };
}

/** Over a few decades, plain numbers at 1, 2 and 5, where Plotly would print bare digits. */
export function logScale(decades) {
  if (decades > 3) return { type: "log", dtick: Math.ceil(decades / 7) };
  return { type: "log", minorloglabels: "complete", tickformat: "~g", ...(decades > 0.9 && { dtick: "D2" }) };
}

export function draw(chart, { data, layout }) {
  const base = {
    font: { family: getComputedStyle(chart).fontFamily, size: 11.5, color: MUTED },
    margin: { l: 58, r: 12, t: 8, b: 44 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "white",
    showlegend: false,
    hovermode: false,
    dragmode: false,
  };
  // No tool bar: one of its buttons would send the chart, data included, to Plotly's servers.
  const config = { displayModeBar: false, showSendToCloud: false, showTips: false, doubleClick: false };
  if (!chart.layout) new ResizeObserver(() => refit(chart)).observe(chart);
  const size = { width: chart.clientWidth, height: chart.clientHeight };
  return Plotly.react(chart, data, { ...base, ...size, ...layout }, config);
}

function refit(chart) {
  const [width, height] = [chart.clientWidth, chart.clientHeight];
  const changed = width !== chart.layout.width || height !== chart.layout.height;
  if (width && changed) Plotly.relayout(chart, { width, height });
}
