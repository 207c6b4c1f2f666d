// A reply's axes as a chart places them, and its cells.

import { axis, logScale } from "./theme.js";
import { number, rounded } from "./words.js";

/** Plotly's log axes hold only positive values, so one below zero is drawn mirrored, with minus signs. */
export function gridAxes(land) {
  return land.axes.map(({ name, values }, k) => {
    const log = land.scales[name] === "log";
    const sign = log && values[0] < 0 ? -1 : 1;
    const straighten = (value) => (log ? Math.log10(sign * value) : value);
    const range = [straighten(values[0]), straighten(values.at(-1))];
    const width = Math.abs(range[1] - range[0]);
    const spans = (value) => Math.abs(straighten(value) - range[0]) / width;
    const look = { ...(log && logScale(width)), ...(sign < 0 && mirroredTicks(range)) };
    return {
      name,
      values,
      /** Where each value is drawn. */
      places: values.map((value) => sign * value),
      straighten,
      /** Null for a point that is too far out to clip, such as the end of a diverged path. */
      place: (value) => (value !== null && spans(value) < 1e4 ? sign * value : null),
      contains: (value) => value !== null && (value - values[0]) * (value - values.at(-1)) <= 0,
      /** The parameter's value at a position along `range`. */
      valueAt: (position) => (log ? sign * 10 ** position : position),
      /** The index of the value nearest to a position along `range`. */
      nearest(position) {
        const gaps = values.map((value) => Math.abs(straighten(value) - position));
        return gaps.indexOf(Math.min(...gaps));
      },
      layout: (options) => axis(land.labels[k], { ...look, range: [...range], ...options }),
    };
  });
}

/** Listed one by one, since Plotly leaves a `tickprefix` off the labels between powers of ten. */
function mirroredTicks(range) {
  const [low, high] = [Math.min(...range), Math.max(...range)];
  const stride = Math.ceil((high - low) / 7);
  const powers = Array.from({ length: 9 }, (_, k) => 10 ** (Math.floor(low) + k * stride));
  const between = [0.1, 0.3, 0.5, 0.7, 0.9].map((share) => 10 ** (low + share * (high - low)));
  const tickvals =
    high - low < 0.9
      ? between.map((value) => rounded(value, (between[1] - between[0]) / 2))
      : powers.flatMap((power) => (high - low > 3 ? [power] : [power, 2 * power, 5 * power]));
  return { tickvals, ticktext: tickvals.map((value) => number(-value, 12)) };
}

/** The parameters, refitted ones too, and the loss at an index. */
export function cellAt(land, index) {
  const pick = (surface) => index.reduce((inner, k) => inner[k], surface);
  const params = Object.fromEntries([
    ...land.axes.map(({ name, values }, k) => [name, values[index[k]]]),
    ...Object.entries(land.profiled ?? {}).map(([name, surface]) => [name, pick(surface)]),
  ]);
  return { params, loss: pick(land.loss) };
}

/** Plotly wants a row for each value of the second axis. */
export const transposed = (cells, convert = (cell) => cell) =>
  cells[0].map((_, j) => cells.map((row) => convert(row[j])));
