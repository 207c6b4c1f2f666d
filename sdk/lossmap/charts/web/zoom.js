// The ranges that are shown, and those that have been asked for. Both are in positions, as grid.js has them.

import { clamp } from "./theme.js";

const NARROWEST = 1e-13; // Of a range's ends. Any less, and its cells would share their values.

export class Zoom {
  #axes = [];
  #onZoom; // If there is one, it has the ranges computed afresh.
  #window = null; // Without a server, the part of the grid that is shown.
  #asked = null; // With one, the ranges on their way, for the next press of + or − to go on from.
  #deferred = null; // While those are not known: the factor of the presses so far.

  /** `redraw()` shows `ranges`, and `focus()` is the positions to zoom in towards. */
  constructor(redraw, focus) {
    Object.assign(this, { redraw, focus });
  }

  /** Start from a new result, and return the factor of the presses that waited for it. */
  open(onZoom) {
    const factor = this.#deferred ?? 1;
    this.#onZoom = onZoom;
    this.abandon();
    this.whole();
    return factor;
  }

  whole() {
    this.#window = null;
  }

  /** The ranges in which to draw these axes. */
  rangesOf(axes) {
    this.#axes = axes;
    return this.#window ?? axes.map(({ range }) => range);
  }

  /** Other ranges are on their way: + and − wait for them. */
  expect() {
    this.#asked = null;
    this.#deferred = 1;
  }

  /** They will not come. */
  abandon() {
    this.#asked = this.#deferred = null;
  }

  /** Inwards, towards the focus; outwards, about the centre. */
  by(factor) {
    if (this.#deferred) {
      this.#deferred *= factor;
      return;
    }
    const focus = this.focus();
    const ranges = (this.#asked ?? this.rangesOf(this.#axes)).map((range, k) => {
      const inside = clamp(focus[k], Math.min(...range), Math.max(...range));
      const centre = factor < 1 ? inside : range[0] / 2 + range[1] / 2;
      return range.map((end) => centre + (end - centre) * factor);
    });
    this.to(ranges);
  }

  to(ranges) {
    const values = ranges.map((range, k) => range.map(this.#axes[k].valueAt));
    const isWide = ([start, stop]) => Math.abs(stop - start) > NARROWEST * Math.abs(start);
    if (this.#deferred || !values.every(isWide)) return;
    if (this.#onZoom) {
      this.#onZoom(new Map(values.map((ends, k) => [this.#axes[k].name, ends])));
      this.#asked = ranges;
    } else {
      this.#window = ranges.map((range, k) => fitted(range, this.#axes[k].range));
      this.redraw();
    }
  }

  reset() {
    this.whole();
    if (!this.#onZoom) return;
    this.#onZoom(null);
    this.expect();
  }
}

/** A range moved, and if need be cut, to lie within a whole one. Both may descend. */
function fitted([start, stop], [first, last]) {
  const [from, to] = [start, stop].map((end) => (end - first) / (last - first));
  const width = Math.min(to - from, 1);
  const low = clamp(from, 0, 1 - width);
  return [low, low + width].map((share) => first + share * (last - first));
}
