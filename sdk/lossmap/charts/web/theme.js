// The look that all charts share, and the one call that draws them.

import { literal } from "./words.js";

export const [INK, MUTED, RULE, BLANK] = ["#1b2230", "#5d6778", "#c9ced8", "#eceef2"];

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

/** An axis over `{low, high, log}`, with a little room at both ends. */
export function paddedAxis(label, { low, high, log }, room = 0.04) {
  const [bottom, top] = log ? [Math.log10(low), Math.log10(high)] : [low, high];
  const margin = room * (top - bottom || 1);
  const range = [bottom - margin, top + margin];
  return axis(label, { ...(log && logScale(top - bottom)), range, fixedrange: true });
}

/** The axis of a `Height` from ../levels.py. One that brings its own ticks runs from 0 to 1. */
export function lossAxis(label, height) {
  if (!height.ticks) return paddedAxis(label, height);
  const [losses, ticktext] = [0, 1].map((part) => height.ticks.map((tick) => tick[part]));
  const ticks = { tickmode: "array", tickvals: losses.map(lifter(height)), ticktext };
  return { ...paddedAxis(label, { low: 0, high: 1 }), ...ticks };
}

/** Where a loss is drawn on that axis. A blow-up ends at most `beyond` its lengths off, near enough to clip. */
export function lifter({ low, high, log, base, ticks }, beyond = 1e3) {
  const lift = ticks && log ? (loss) => Math.log10(Math.max(loss, low) - base) : (loss) => loss;
  const [bottom, top] = [low, high].map(lift);
  const share = (loss) => (lift(loss) - bottom) / (top - bottom);
  const [place, start, stop] = ticks ? [share, 0, 1] : [lift, low, high];
  const far = beyond * (stop - start);
  return (loss) => (loss === null ? null : clamp(place(loss), log ? start : start - far, stop + far));
}

export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

/** A trace of lines through every point: Plotly's simplifying would cut the corners of a path. */
export function line(points, color, width, dash) {
  return { ...points, mode: "lines", line: { color, width, dash, simplify: false } };
}

/** Over a few decades, plain numbers at 1, 2 and 5, where Plotly would print bare digits. */
export function logScale(decades) {
  if (decades > 3) return { type: "log", dtick: Math.ceil(decades / 7) };
  return { type: "log", minorloglabels: "complete", tickformat: "~g", ...(decades > 0.9 && { dtick: "D2" }) };
}

export function draw(chart, { data, layout }) {
  const base = {
    font: { family: getComputedStyle(chart).fontFamily, size: 11.5, color: MUTED },
    margin: { l: 58, r: 18, t: 8, b: 44 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "white",
    showlegend: false,
    hovermode: false,
    dragmode: false,
  };
  // No tool bar: one of its buttons would send the chart, data included, to Plotly's servers.
  const config = { displayModeBar: false, showSendToCloud: false, showTips: false, doubleClick: false };
  if (!chart.layout) new ResizeObserver(() => resize(chart)).observe(chart);
  const size = { width: chart.clientWidth, height: chart.clientHeight };
  return Plotly.react(chart, data, { ...base, ...size, ...layout }, config);
}

async function resize(chart) {
  const [width, height] = [chart.clientWidth, chart.clientHeight];
  if (!width || (width === chart.layout.width && height === chart.layout.height)) return;
  await Plotly.relayout(chart, { width, height });
  chart.dispatchEvent(new Event("resized"));
}
