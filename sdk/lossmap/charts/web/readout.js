// The line under the chart: what is at a cell, or else what can be done there.

import { button, element, styled } from "./dom.js";
import { paramsAt, pick } from "./grid.js";
import { count, number, unbroken } from "./words.js";

const assignments = (params) =>
  Object.entries(params).map(([name, value]) => `${name} = ${number(value, 5)}`);

/** A sheet's cell: its `params` and `loss`, the `label` of its curve, and its `text`. */
export function sheetCell(frame, sheet, index) {
  const params = paramsAt(frame, sheet.params, index);
  // On further axes, or in a thinned block, the other sheet may be lowest at other parameters.
  const agrees = (other) =>
    String(Object.values(paramsAt(frame, other.params, index))) === String(Object.values(params));
  const words = (each, digits) =>
    `${each === frame.sheets[0] ? "" : "test "}loss ${number(pick(each.loss, index), digits)}`;
  const losses = frame.sheets.filter(agrees).map((each) => words(each, 5));
  const text = [...assignments(params), ...losses].join(", ");
  return { params, loss: pick(sheet.loss, index), label: `This cell, ${words(sheet)}`, text };
}

/** One of the basin map, which has no curve. */
export function basinCell(frame, index) {
  const params = paramsAt(frame, {}, index);
  const [loss, steps] = [frame.minima[pick(frame.index, index)], count(pick(frame.steps, index), "step")];
  const end = loss === undefined ? "does not converge" : `reaches loss ${number(loss, 5)} in ${steps}`;
  return { params, text: `${assignments(params).join(", ")}: ${end}` };
}

export class Readout {
  constructor(onDescend) {
    this.text = styled("p", "readout");
    this.descend = button("Descend from here", onDescend, { hidden: true });
    this.element = element("div", { className: "under" }, this.text, this.descend);
  }

  /** `spoken` is for the keyboard, and `offered` for a finger, whose tap is no click. */
  say(text, { spoken = false, offered = false } = {}) {
    this.text.ariaLive = spoken ? "polite" : "off";
    this.text.textContent = this.text.title = unbroken(text);
    this.text.classList.remove("hint");
    this.descend.hidden = !offered;
  }

  hint(isFlat, descends) {
    const mouse = isFlat
      ? `${descends ? "Click to descend from a point. " : ""}Drag to zoom.`
      : "Drag to turn. Scroll to move closer.";
    const finger = isFlat ? "Tap or slide to read a cell. Pinch to zoom." : "Drag to turn. + and − zoom.";
    this.say(matchMedia("(pointer: coarse)").matches ? finger : mouse);
    this.text.classList.add("hint");
  }
}
