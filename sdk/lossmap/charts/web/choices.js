// The controls that choose what is seen of a result: its pair of axes, its tab, and its slice along a third.

import { button, element, group, styled } from "./dom.js";
import { number } from "./words.js";

const TABS = ["Contours", "3-D", "Basins"];

export class Choices {
  #surfaces = [];

  /** What was chosen, in short texts, whether or not this result has it. A new one waits for `settle`. */
  view = {};

  /** `onChange(key)` hears of each choice. */
  constructor(onChange) {
    const choose = (key, value) => {
      const { [key]: _, ...rest } = this.view;
      this.view = value === null ? rest : { ...rest, [key]: String(value) };
      onChange(key);
    };
    this.pairs = element("select", {
      ariaLabel: "Axes",
      onchange: () => choose("axes", this.pairs.selectedIndex || null),
    });
    this.buttons = TABS.map((tab, k) => button(tab, () => choose("tab", k ? tab : null)));
    this.tabs = group("segments", "View", ...this.buttons);
    this.range = element("input", {
      type: "range",
      min: 0,
      oninput: () => choose("slice", this.range.value),
    });
    const onchange = () => choose("slice", this.lowest.checked ? null : this.range.value);
    this.lowest = element("input", { type: "checkbox", onchange });
    this.value = element("output", { ariaLive: "off" });
    const lowest = element("label", { title: "The lowest loss over this axis" }, this.lowest, "lowest");
    this.slider = styled("div", "slices", this.value, this.range, lowest);
  }

  open(surfaces) {
    this.#surfaces = surfaces;
    this.pairs.replaceChildren(...surfaces.map(({ label }) => new Option(label)));
    this.pairs.hidden = surfaces.length < 2;
  }

  /** Set the controls, and return the `surface`, `tab` and `frame` that they stand for. */
  settle() {
    const surface = this.#surfaces[Number(this.view.axes)] ?? this.#surfaces[0];
    this.pairs.selectedIndex = this.#surfaces.indexOf(surface);
    const offered =
      surface.frame.axes.length === 1 ? ["Curve"] : TABS.filter((tab) => tab !== "Basins" || surface.basins);
    const tab = offered.includes(this.view.tab) ? this.view.tab : offered[0];
    this.tabs.hidden = offered.length === 1;
    const shown = this.buttons.filter((each) => offered.includes(each.textContent));
    if (this.tabs.children.length !== shown.length) this.tabs.replaceChildren(...shown);
    for (const each of shown) each.ariaPressed = each.textContent === tab;
    this.slider.hidden = !surface.slider || tab === "Basins";
    const slice = this.slider.hidden ? null : this.#settleSlider(surface.slider);
    return { surface, tab, frame: tab === "Basins" ? surface.basins : (slice ?? surface.frame) };
  }

  #settleSlider({ name, values, start, frames }) {
    const index = Number(this.view.slice);
    this.lowest.checked = !frames[index];
    Object.assign(this.range, {
      ariaLabel: `Slice at ${name}`,
      max: values.length - 1,
      value: frames[index] ? index : start,
    });
    this.range.ariaValueText = this.value.value = frames[index] ? `${name} = ${number(values[index])}` : name;
    return frames[index];
  }
}
