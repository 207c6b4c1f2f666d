// A frame's axes as a chart places them, and its cells. A value is drawn at its *place*, which ../rulers.py
// gives. Plotly's ranges are in *positions*, which on a log axis are the places' exponents.

import { axis, clamp, logScale } from "./theme.js";
import { number, rounded } from "./words.js";

const VAST = 1e300;

/** Plotly's log axes hold only positive values, so one below zero is drawn mirrored, with minus signs. */
export function gridAxis({ name, label, values, places, log, origin, unit, exponents }) {
  const sign = log && places[0] < 0 ? -1 : 1;
  const drawn = (place) => (place === null ? null : sign * place);
  const straighten = (coordinate) => (log ? Math.log10(coordinate) : coordinate);
  const position = (place) => (place === null ? null : straighten(drawn(place)));
  const positions = places.map(position);
  const power = (position) => clamp(10 ** position, 1 / VAST, VAST);
  return {
    name,
    values,
    positions,
    /** Of the whole grid. */
    range: [positions[0], positions.at(-1)],
    /** From a place to a flat trace's coordinate, and to a position. */
    drawn,
    position,
    coordinates: places.map(drawn),
    valueAt: (position) =>
      log || exponents ? sign * unit * power(position) : clamp(origin + unit * position, -VAST, VAST),
    /** The index of the value nearest to a position. */
    nearest(position) {
      const gaps = positions.map((each) => Math.abs(each - position));
      return gaps.indexOf(Math.min(...gaps));
    },
    layout(range, options) {
      const look = log && {
        ...logScale(Math.abs(range[1] - range[0])),
        ...(sign < 0 && logTicks(range, sign)),
      };
      return axis(label, { ...look, range: [...range], ...options });
    },
    /** In three dimensions positions are drawn as they are, on a linear axis. */
    spatialLayout(range, options) {
      const { tickvals, ticktext } = log ? logTicks(range, sign) : {};
      return axis(label, { tickvals: tickvals?.map(straighten), ticktext, range: [...range], ...options });
    },
  };
}

/** Listed one by one, since Plotly leaves a `tickprefix` off the labels between powers of ten. */
function logTicks(range, sign) {
  const [low, high] = [Math.min(...range), Math.max(...range)];
  const stride = Math.ceil((high - low) / 7);
  const powers = Array.from({ length: 9 }, (_, k) => 10 ** (Math.floor(low) + k * stride));
  const between = [0.1, 0.3, 0.5, 0.7, 0.9].map((share) => 10 ** (low + share * (high - low)));
  const tickvals =
    high - low < 0.9
      ? between.map((value) => rounded(value, (between[1] - between[0]) / 2))
      : powers.flatMap((power) => (high - low > 3 ? [power] : [power, 2 * power, 5 * power]));
  return { tickvals, ticktext: tickvals.map((value) => number(sign * value, 12)) };
}

/** An axis's positions evenly spaced, if none has to move by a step. Plotly subdivides an uneven surface. */
export function evened({ positions, range: [start, stop] }) {
  const step = (stop - start) / (positions.length - 1);
  const even = positions.map((_, k) => start + k * step);
  return positions.every((position, k) => Math.abs(position - even[k]) < Math.abs(step)) ? even : positions;
}

export const pick = (cells, index) => index.reduce((inner, k) => inner[k], cells);

/** The parameters at an index, with a sheet's own: those that were refitted, or found on further axes. */
export function paramsAt({ axes, held }, own, index) {
  const found = Object.entries(own).map(([name, cells]) => [name, pick(cells, index)]);
  return Object.fromEntries([
    ...axes.map(({ name, values }, k) => [name, values[index[k]]]),
    ...Object.entries(held),
    ...found.filter(([, value]) => value !== null),
  ]);
}

/** Plotly wants a row for each value of the second axis. */
export const transposed = (cells, convert = (cell) => cell) =>
  cells[0].map((_, j) => cells.map((row) => convert(row[j])));
